//! UR objects and the counted references that are their handles.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;

use ur_sys::{MOST_SLOTS, ur_result_t};

use crate::leaks::{self, Owner};
use crate::{Backend, Error, Result};

/// The tables, in the layout of the loader in use. It reaches them through each handle's first word.
pub static DISPATCH: [AtomicPtr<c_void>; MOST_SLOTS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MOST_SLOTS];

/// One type of object. Its address is the tag that each handle carries.
pub struct Kind {
    pub name: &'static str,
    /// The answer to a handle that is not of this type.
    pub invalid: ur_result_t,
}

/// A type that C programs hold by handle. Implemented with [`object!`](crate::object!).
pub trait Object: Send + Sync + Sized + 'static {
    /// What the C handle points at.
    type Raw;

    /// The most handles in one list that a call takes.
    const MOST_LISTED: usize = usize::MAX;

    fn kind() -> &'static Kind;

    /// False for an object that lasts as long as the process, whatever the program releases.
    fn is_counted(&self) -> bool {
        true
    }
}

/// Implements [`Object`]: the type, its C pointee, its "invalid" code, then any overrides.
#[macro_export]
macro_rules! object {
    ($type:ident, $raw:ident, $invalid:ident $(, $($overrides:tt)+)?) => {
        impl $crate::Object for $type {
            type Raw = $crate::ur_sys::$raw;

            fn kind() -> &'static $crate::Kind {
                static KIND: $crate::Kind = $crate::Kind {
                    name: stringify!($type),
                    invalid: $crate::ur_sys::ur_result_t::$invalid,
                };
                &KIND
            }

            $($($overrides)+)?
        }
    };
}

#[repr(C)]
struct Header {
    dispatch: &'static [AtomicPtr<c_void>; MOST_SLOTS],
    kind: &'static Kind,
    backend: Backend,
}

impl Drop for Header {
    #[inline]
    fn drop(&mut self) {
        leaks::count(Owner::Ur, self.kind.name, -1);
    }
}

#[repr(C)]
struct Shell<T> {
    header: Header,
    object: T,
}

/// An `Arc` with the bits of the C handle, so that a borrowed handle is a `&Ref<T>` and an array of
/// handles is a `&[Ref<T>]`. Retain and release are its count.
#[repr(transparent)]
pub struct Ref<T: Object>(NonNull<Shell<T>>);

// SAFETY: this is an `Arc` of a type that is `Send` and `Sync`.
unsafe impl<T: Object> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Object> Sync for Ref<T> {}

impl<T: Object> Ref<T> {
    #[inline]
    pub fn new(backend: Backend, object: T) -> Self {
        // One that is not counted never goes, and is no leak.
        leaks::count(Owner::Ur, T::kind().name, object.is_counted().into());
        let header = Header {
            dispatch: &DISPATCH,
            kind: T::kind(),
            backend,
        };
        Self::of(Arc::new(Shell { header, object }))
    }

    fn of(shared: Arc<Shell<T>>) -> Self {
        let shell = Arc::into_raw(shared);
        // SAFETY: an `Arc` is never null.
        Self(unsafe { NonNull::new_unchecked(shell.cast_mut()) })
    }

    /// Borrows a handle, after checking that it is one of this type.
    ///
    /// # Safety
    /// `handle` is null, or a handle of any type that stays alive for the borrow.
    #[inline]
    pub unsafe fn from_handle(handle: &*mut T::Raw) -> Result<&Self> {
        // SAFETY: every handle starts with a header.
        let header = unsafe { handle.cast::<Header>().as_ref() };
        let header = header.ok_or(Error::new(ur_result_t::ERROR_INVALID_NULL_HANDLE))?;
        if !ptr::eq(header.dispatch, &DISPATCH) || !ptr::eq(header.kind, T::kind()) {
            return Err(Error::new(T::kind().invalid));
        }
        // SAFETY: the pointer is not null and is a `Shell<T>`, which is all that `Ref` is.
        Ok(unsafe { &*ptr::from_ref(handle).cast::<Self>() })
    }

    /// The handle, with no reference of its own.
    pub fn handle(&self) -> *mut T::Raw {
        self.0.as_ptr().cast()
    }

    /// The handle, which now carries this reference.
    pub fn into_handle(self) -> *mut T::Raw {
        ManuallyDrop::new(self).handle()
    }

    pub fn backend(&self) -> Backend {
        self.shell().header.backend
    }

    /// The answer to a reference-count query. It includes the references of other objects.
    pub fn count(&self) -> u32 {
        if !self.is_counted() {
            return 1;
        }
        Arc::strong_count(&self.shared()) as u32
    }

    pub fn downgrade(&self) -> Weak<T> {
        Weak(Arc::downgrade(&self.shared()))
    }

    fn shared(&self) -> ManuallyDrop<Arc<Shell<T>>> {
        // SAFETY: the pointer came from `Arc::into_raw`, and the `Arc` is not dropped.
        ManuallyDrop::new(unsafe { Arc::from_raw(self.0.as_ptr()) })
    }

    fn shell(&self) -> &Shell<T> {
        // SAFETY: this reference keeps the shell alive.
        unsafe { self.0.as_ref() }
    }
}

/// A reference that does not keep its object alive.
pub struct Weak<T>(std::sync::Weak<Shell<T>>);

impl<T> Clone for Weak<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Object> Weak<T> {
    pub fn upgrade(&self) -> Option<Ref<T>> {
        self.0.upgrade().map(Ref::of)
    }

    pub fn is_of(&self, object: &Ref<T>) -> bool {
        ptr::eq(self.0.as_ptr(), object.0.as_ptr())
    }

    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// The back end of a handle of any type, or `None` if it is null or not ours.
///
/// # Safety
/// `handle` is null or alive.
pub unsafe fn backend_of(handle: *const c_void) -> Option<Backend> {
    // SAFETY: every adapter's handles start with the address of its tables.
    let dispatch = unsafe { handle.cast::<*const c_void>().as_ref() }?;
    // SAFETY: a handle with our tables has our header.
    ptr::addr_eq(*dispatch, &DISPATCH).then(|| unsafe { (*handle.cast::<Header>()).backend })
}

impl<T: Object> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.shell().object
    }
}

impl<T: Object> Clone for Ref<T> {
    fn clone(&self) -> Self {
        // SAFETY: the pointer came from `Arc::into_raw`, and `self` keeps it alive.
        unsafe { Arc::increment_strong_count(self.0.as_ptr()) };
        Self(self.0)
    }
}

impl<T: Object> Drop for Ref<T> {
    fn drop(&mut self) {
        // SAFETY: gives up the one count that `self` owns.
        unsafe { Arc::decrement_strong_count(self.0.as_ptr()) };
    }
}

/// Two references are equal when they are the same object.
impl<T: Object> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Object> Eq for Ref<T> {}
