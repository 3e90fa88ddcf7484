//! Finds the device under a UR library, and builds the kernels for it.

use std::path::Path;

use anyhow::{Result, bail};
use ur_client::{self as client, Library, Queries};
use ur_sys::{ur_backend_t, ur_device_info_t, ur_platform_info_t};

use super::{Api, Device, ur::Ur};
use crate::{options::Backend, protocol::Identity};

pub struct Listed {
    library: &'static Library,
    backend: Backend,
    adapter: &'static client::Adapter,
    platform: client::Platform,
    device: client::Device,
}

impl Listed {
    /// Finds the back end's first device under an adapter that is, or is not, ours.
    pub fn find(path: &Path, backend: Backend, ours: bool) -> Result<Self> {
        // SAFETY: the user says that this is a UR library. In `Ur`, handles come from `Owned` objects
        // that are alive, spans are checked, and transfers of lent host memory block.
        let library = unsafe { Library::open(path) }?;
        library.init(&[])?;
        let wanted = match backend {
            Backend::Cuda => ur_backend_t::CUDA,
            Backend::Opencl => ur_backend_t::OPENCL,
        };
        for adapter in &*library.adapters()?.leak() {
            if adapter.backend()? != wanted {
                continue;
            }
            for platform in adapter.platforms()? {
                if platform.is_ur_rs()? == ours
                    && let Some(device) = platform.devices()?.into_iter().next()
                {
                    return Ok(Self {
                        library,
                        backend,
                        adapter,
                        platform,
                        device,
                    });
                }
            }
        }
        // The loader is silent about an adapter that it cannot open, so ask the linker why.
        if let Some(adapter) = std::env::var_os(crate::contest::FORCE_LOAD) {
            // SAFETY: the loader has just tried to open the same file.
            std::mem::forget(unsafe { libloading::Library::new(adapter) }?);
        }
        bail!(
            "no {} device from {}",
            backend.name(),
            if ours {
                "ur-rs"
            } else {
                "an adapter other than ur-rs"
            }
        )
    }
}

impl Device for Listed {
    fn identity(&self) -> Result<Identity> {
        Ok(Identity {
            platform: self.platform.text(ur_platform_info_t::VERSION)?,
            device: self.device.text(ur_device_info_t::NAME)?,
            driver: self.device.text(ur_device_info_t::DRIVER_VERSION)?,
        })
    }

    fn open(self: Box<Self>, image: &'static [u8]) -> Result<&'static dyn Api> {
        let Self {
            library,
            backend,
            adapter,
            device,
            ..
        } = *self;
        let context = device.context()?;
        let program = match backend {
            Backend::Cuda => context.program_from_binary(&[&device], image, &[])?,
            Backend::Opencl => context.program_from_il(image)?,
        };
        program.build(&context, c"")?;
        Ok(Box::leak(Box::new(Ur {
            library,
            adapter,
            device,
            context,
            program,
        })))
    }
}
