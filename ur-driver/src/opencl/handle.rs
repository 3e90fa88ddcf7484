//! Owned handles. Cloning one retains it, and dropping one releases it.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use opencl_sys::*;
use ur_core::leaks::{self, Owner};
use ur_core::{NativeOwnership, Result, error};

use super::{Device, Info, Platform, call, create, info};

pub trait Handle: Clone {
    /// A handle that the program vouches for, with no reference of ours.
    fn view(handle: usize) -> Result<ManuallyDrop<Self>>;

    /// Each value is one reference. Root devices keep theirs, so devices are not counted.
    fn count(change: isize);
}

macro_rules! handles {
    ($($name:ident: $retain:ident, $release:ident $(, info $info:ident)?;)*) => {$(
        #[derive(PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(NonNull<c_void>);

        // SAFETY: OpenCL's functions may be called from any thread. The exceptions, which set a
        // kernel's state, are `unsafe` here.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Handle for $name {
            #[inline]
            fn view(handle: usize) -> Result<ManuallyDrop<Self>> {
                let raw = NonNull::new(ptr::with_exposed_provenance_mut(handle));
                raw.map(|raw| ManuallyDrop::new(Self(raw))).ok_or(error!(ERROR_INVALID_NULL_HANDLE))
            }

            #[inline]
            fn count(change: isize) {
                if stringify!($name) != "DeviceId" {
                    leaks::count(Owner::Driver, stringify!($name), change);
                }
            }
        }

        impl $name {
            #[inline]
            fn wrap(raw: NonNull<c_void>) -> Self {
                Self::count(1);
                Self(raw)
            }

            /// Takes over one reference.
            ///
            /// # Safety
            /// `raw` is null, or a handle of this type whose reference the caller gives up.
            #[inline]
            pub unsafe fn adopt(raw: *mut c_void) -> Result<Self> {
                NonNull::new(raw).map(Self::wrap).ok_or(error!(ERROR_INVALID_NULL_HANDLE))
            }

            /// Takes a reference of our own to a handle that the program vouches for.
            pub fn borrow(handle: usize) -> Result<Self> {
                let raw = Self::view(handle)?.0;
                // SAFETY: the program vouches for the handle.
                unsafe { call!($retain(raw.as_ptr())) }?;
                Ok(Self::wrap(raw))
            }

            /// Ends an import that has succeeded: gives up the program's reference if it is now ours.
            pub fn settle(&self, ownership: NativeOwnership) {
                if ownership == NativeOwnership::Owned {
                    drop(Self::wrap(self.0));
                }
            }

            #[inline]
            pub fn raw(&self) -> *mut c_void {
                self.0.as_ptr()
            }

            /// The handle as UR's native-handle calls pass it.
            pub fn native(&self) -> usize {
                self.raw().expose_provenance()
            }

            $(
                #[inline]
                pub fn info(&self, name: cl_uint) -> Info<impl Fn(usize, *mut c_void, *mut usize) -> Result<()>> {
                    // SAFETY: the result borrows the handle.
                    unsafe { info!($info(self.raw(), name)) }
                }
            )?
        }

        impl Clone for $name {
            fn clone(&self) -> Self {
                // SAFETY: the handle is alive.
                _ = unsafe { call!($retain(self.raw())) };
                Self::wrap(self.0)
            }
        }

        impl Drop for $name {
            #[inline]
            fn drop(&mut self) {
                Self::count(-1);
                // SAFETY: gives up the one reference that `self` owns.
                _ = unsafe { call!($release(self.raw())) };
            }
        }
    )*};
}

handles! {
    DeviceId: clRetainDevice, clReleaseDevice, info clGetDeviceInfo;
    Context: clRetainContext, clReleaseContext, info clGetContextInfo;
    Queue: clRetainCommandQueue, clReleaseCommandQueue, info clGetCommandQueueInfo;
    Event: clRetainEvent, clReleaseEvent, info clGetEventInfo;
    Mem: clRetainMemObject, clReleaseMemObject, info clGetMemObjectInfo;
    Sampler: clRetainSampler, clReleaseSampler, info clGetSamplerInfo;
    Program: clRetainProgram, clReleaseProgram, info clGetProgramInfo;
    Kernel: clRetainKernel, clReleaseKernel, info clGetKernelInfo;
}

/// A list as OpenCL takes it: null if it is empty.
#[inline]
pub(super) fn list<T>(items: &[T]) -> *const T {
    if items.is_empty() {
        ptr::null()
    } else {
        items.as_ptr()
    }
}

pub(super) fn raw_devices(devices: &[&Device]) -> Vec<cl_device_id> {
    devices.iter().map(|device| device.raw()).collect()
}

impl Context {
    pub fn new(platform: &Platform, devices: &[&Device]) -> Result<Self> {
        let properties = [
            CL_CONTEXT_PLATFORM,
            platform.native() as cl_context_properties,
            0,
        ];
        let devices = raw_devices(devices);
        // SAFETY: the properties end in a zero, and the list has the stated length.
        unsafe {
            Self::adopt(create!(clCreateContext(
                properties.as_ptr(),
                devices.len() as u32,
                list(&devices),
                None,
                ptr::null_mut()
            ))?)
        }
    }
}
