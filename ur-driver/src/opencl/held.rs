//! Handles that may be the program's. UR promises not to retain one that it does not own.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};

use ur_core::{NativeOwnership, Result};

use super::handle::Handle;

/// A handle that is released only if we have a reference to it.
pub struct Held<H: Handle> {
    handle: ManuallyDrop<H>,
    has_reference: AtomicBool,
}

impl<H: Handle> From<H> for Held<H> {
    fn from(handle: H) -> Self {
        Self {
            handle: ManuallyDrop::new(handle),
            has_reference: AtomicBool::new(true),
        }
    }
}

impl<H: Handle> Held<H> {
    /// A handle that the program vouches for, until [`Held::settle`] or [`Held::outlive_loan`].
    #[inline]
    pub fn lent(handle: usize) -> Result<Self> {
        Ok(Self {
            handle: H::view(handle)?,
            has_reference: AtomicBool::new(false),
        })
    }

    /// Ends an import that has succeeded: takes the program's reference if it is now ours.
    #[inline]
    pub fn settle(&mut self, ownership: NativeOwnership) {
        if ownership == NativeOwnership::Owned {
            H::count(1);
            *self.has_reference.get_mut() = true;
        }
    }

    /// Makes sure of a reference, since we may need the object after the program is done with it.
    pub fn outlive_loan(&self) {
        // Most handles are ours already, and their releases should not pay for a swap.
        let is_lent = !self.has_reference.load(Ordering::Relaxed);
        if is_lent && !self.has_reference.swap(true, Ordering::Relaxed) {
            std::mem::forget(H::clone(&self.handle));
        }
    }
}

impl<H: Handle> Deref for Held<H> {
    type Target = H;

    #[inline]
    fn deref(&self) -> &H {
        &self.handle
    }
}

impl<H: Handle> Drop for Held<H> {
    #[inline]
    fn drop(&mut self) {
        if *self.has_reference.get_mut() {
            // SAFETY: the handle is not used again.
            unsafe { ManuallyDrop::drop(&mut self.handle) }
        }
    }
}
