//! Handles that own one reference: cloning retains and dropping releases.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::null;

use smallvec::SmallVec;
use ur_sys::*;

use crate::library::listed;
use crate::{Library, Queries, Result, call, descriptor, returned};

macro_rules! handle {
    ($type:ident, $raw:ty, $get_info:ident($name:ty)) => {
        pub struct $type {
            pub(crate) ur: &'static Library,
            pub(crate) raw: $raw,
        }

        // SAFETY: the specification lets any thread use a handle.
        unsafe impl Send for $type {}
        // SAFETY: as above.
        unsafe impl Sync for $type {}

        impl $type {
            /// Takes over a reference that the caller owns.
            #[inline]
            pub fn from_raw(ur: &'static Library, raw: $raw) -> Self {
                Self { ur, raw }
            }

            /// Wraps the handle that `create` writes to its argument.
            #[inline]
            pub fn create(
                ur: &'static Library,
                create: impl FnOnce(*mut $raw) -> Result<()>,
            ) -> Result<Self> {
                Ok(Self {
                    ur,
                    raw: returned(create)?,
                })
            }

            #[inline]
            pub fn raw(&self) -> $raw {
                self.raw
            }

            #[inline]
            pub fn library(&self) -> &'static Library {
                self.ur
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.raw == other.raw
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:p})", stringify!($type), self.raw)
            }
        }

        impl Queries for $type {
            type Name = $name;

            #[inline]
            fn query(
                &self,
                name: $name,
                size: usize,
                value: *mut c_void,
                size_out: *mut usize,
            ) -> Result<()> {
                let raw = (self.raw, value, size_out);
                call!(self.ur, $get_info(raw.0, name, size, raw.1, raw.2))
            }
        }
    };
    ($type:ident, $raw:ty, $get_info:ident($name:ty), $retain:ident, $release:ident) => {
        handle!($type, $raw, $get_info($name));

        impl $type {
            /// Gives up the reference without releasing it.
            pub fn into_raw(self) -> $raw {
                ManuallyDrop::new(self).raw
            }

            /// Drops it and tells how that went.
            pub fn release(self) -> Result<()> {
                let this = ManuallyDrop::new(self);
                call!(this.ur, $release(this.raw))
            }
        }

        impl Clone for $type {
            #[inline]
            fn clone(&self) -> Self {
                call!(self.ur, $retain(self.raw)).expect("a live handle can be retained");
                Self {
                    ur: self.ur,
                    raw: self.raw,
                }
            }
        }

        impl Drop for $type {
            #[inline]
            fn drop(&mut self) {
                self.ur.note_release(call!(self.ur, $release(self.raw)));
            }
        }
    };
}

handle!(
    Adapter,
    ur_adapter_handle_t,
    urAdapterGetInfo(ur_adapter_info_t),
    urAdapterRetain,
    urAdapterRelease
);
handle!(
    Platform,
    ur_platform_handle_t,
    urPlatformGetInfo(ur_platform_info_t)
);
handle!(
    Device,
    ur_device_handle_t,
    urDeviceGetInfo(ur_device_info_t),
    urDeviceRetain,
    urDeviceRelease
);
handle!(
    Context,
    ur_context_handle_t,
    urContextGetInfo(ur_context_info_t),
    urContextRetain,
    urContextRelease
);
handle!(
    Queue,
    ur_queue_handle_t,
    urQueueGetInfo(ur_queue_info_t),
    urQueueRetain,
    urQueueRelease
);
handle!(
    Event,
    ur_event_handle_t,
    urEventGetInfo(ur_event_info_t),
    urEventRetain,
    urEventRelease
);
handle!(
    Program,
    ur_program_handle_t,
    urProgramGetInfo(ur_program_info_t),
    urProgramRetain,
    urProgramRelease
);
handle!(
    Kernel,
    ur_kernel_handle_t,
    urKernelGetInfo(ur_kernel_info_t),
    urKernelRetain,
    urKernelRelease
);
handle!(
    Buffer,
    ur_mem_handle_t,
    urMemGetInfo(ur_mem_info_t),
    urMemRetain,
    urMemRelease
);
handle!(
    CommandBuffer,
    ur_exp_command_buffer_handle_t,
    urCommandBufferGetInfoExp(ur_exp_command_buffer_info_t),
    urCommandBufferRetainExp,
    urCommandBufferReleaseExp
);

impl Adapter {
    pub fn backend(&self) -> Result<ur_backend_t> {
        self.info(ur_adapter_info_t::BACKEND)
    }

    /// They are valid while the adapter lives.
    pub fn platforms(&self) -> Result<Vec<Platform>> {
        let handles =
            listed(|count, out, total| call!(self.ur, urPlatformGet(self.raw, count, out, total)))?;
        Ok(handles
            .into_iter()
            .map(|raw| Platform::from_raw(self.ur, raw))
            .collect())
    }

    /// The message and the driver's code behind this thread's last `ERROR_ADAPTER_SPECIFIC`.
    pub fn last_error(&self) -> (String, i32) {
        let (mut message, mut code) = (null(), 0);
        // Some adapters return the stored error as this call's own status.
        let _ = call!(
            self.ur,
            urAdapterGetLastError(self.raw, &mut message, &mut code)
        );
        if message.is_null() {
            return (String::new(), code);
        }
        // SAFETY: the adapter owns a NUL-terminated string there until this thread's next error.
        (
            unsafe { CStr::from_ptr(message) }
                .to_string_lossy()
                .into_owned(),
            code,
        )
    }
}

impl Clone for Platform {
    fn clone(&self) -> Self {
        Self::from_raw(self.ur, self.raw)
    }
}

impl Platform {
    pub fn devices(&self) -> Result<Vec<Device>> {
        self.devices_of(ur_device_type_t::ALL)
    }

    pub fn devices_of(&self, kind: ur_device_type_t) -> Result<Vec<Device>> {
        let handles = listed(|count, out, total| {
            call!(self.ur, urDeviceGet(self.raw, kind, count, out, total))
        })?;
        Ok(handles
            .into_iter()
            .map(|raw| Device::from_raw(self.ur, raw))
            .collect())
    }

    pub fn is_ur_rs(&self) -> Result<bool> {
        Ok(self.text(ur_platform_info_t::VERSION)?.contains("ur-rs"))
    }
}

impl Device {
    /// A new context of this device alone.
    pub fn context(&self) -> Result<Context> {
        Context::new(self.ur, &[self])
    }

    pub(crate) fn handles(devices: &[&Self]) -> Vec<ur_device_handle_t> {
        devices.iter().map(|device| device.raw).collect()
    }
}

impl Context {
    pub fn new(ur: &'static Library, devices: &[&Device]) -> Result<Self> {
        let devices = Device::handles(devices);
        Self::create(ur, |out| {
            call!(
                ur,
                urContextCreate(devices.len() as u32, devices.as_ptr(), null(), out)
            )
        })
    }

    pub fn queue(&self, device: &Device, flags: ur_queue_flags_t) -> Result<Queue> {
        let properties = descriptor!(ur_queue_properties_t, QUEUE_PROPERTIES, flags: flags);
        Queue::create(self.ur, |out| {
            call!(
                self.ur,
                urQueueCreate(self.raw, device.raw, &properties, out)
            )
        })
    }
}

impl Queue {
    #[inline]
    pub fn finish(&self) -> Result<()> {
        call!(self.ur, urQueueFinish(self.raw))
    }

    #[inline]
    pub fn flush(&self) -> Result<()> {
        call!(self.ur, urQueueFlush(self.raw))
    }
}

impl Event {
    #[inline]
    pub fn wait(&self) -> Result<()> {
        call!(self.ur, urEventWait(1, &self.raw))
    }

    /// One `urEventWait` for all of them, or none if there are none.
    pub fn wait_all<'a>(events: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let mut events = events.into_iter().peekable();
        let Some(ur) = events.peek().map(|event| event.ur) else {
            return Ok(());
        };
        let handles: SmallVec<_, 8> = events.map(Self::raw).collect();
        call!(ur, urEventWait(handles.len() as u32, handles.as_ptr()))
    }

    #[inline]
    pub fn status(&self) -> Result<ur_event_status_t> {
        self.info(ur_event_info_t::COMMAND_EXECUTION_STATUS)
    }

    #[inline]
    pub fn is_complete(&self) -> Result<bool> {
        Ok(self.status()? == ur_event_status_t::COMPLETE)
    }

    /// Its times, each a `u64` of nanoseconds.
    pub fn profiling(&self) -> impl Queries<Name = ur_profiling_info_t> {
        crate::queries(|name, size, value, size_out| {
            call!(
                self.ur,
                urEventGetProfilingInfo(self.raw, name, size, value, size_out)
            )
        })
    }
}
