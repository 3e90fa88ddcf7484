//! The platforms that the loader finds.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use opencl_sys::*;
use ur_core::{Addr, Error, Result};

use super::{Device, Extensions, Info, api, call, info};

/// Major and minor.
pub type Version = (u32, u32);

pub struct Platform {
    id: Addr,
    pub version: Version,
    pub is_pocl: bool,
    /// Intel's CPU runtime, whose USM is ordinary memory of the process and so is system SVM too.
    /// Given as that, it is spared the driver's bookkeeping, and the driver's free does not wait for it.
    pub usm_is_system_memory: bool,
    pub devices: Box<[Device]>,
    pub extensions: Extensions,
}

impl Platform {
    /// The platforms, listed on first use. With no loader, this says why; with no driver, it is empty.
    pub fn all() -> Result<&'static [Self]> {
        static ALL: OnceLock<Result<Vec<Platform>>> = OnceLock::new();
        let list = || {
            api::load()?;
            // SAFETY: `ids` gives a list of the stated length.
            let found = ids(
                |length, list, count| unsafe { call!(clGetPlatformIDs(length, list, count)) },
                CL_PLATFORM_NOT_FOUND_KHR,
            )?;
            // One broken driver must not hide the others.
            let usable = found.into_iter().filter_map(|id| {
                Self::new(id)
                    .inspect_err(|error| {
                        ur_core::log!(
                            warn,
                            ur_core::Backend::OpenCl,
                            "leaving out a platform: {error}"
                        )
                    })
                    .ok()
            });
            Ok(usable.collect())
        };
        ALL.get_or_init(list).as_deref().map_err(Error::clone)
    }

    fn new(id: cl_platform_id) -> Result<Self> {
        // SAFETY: platforms last as long as the process.
        let version =
            version_in(&unsafe { info!(clGetPlatformInfo(id, CL_PLATFORM_VERSION)) }.text()?);
        // SAFETY: as above.
        let name = unsafe { info!(clGetPlatformInfo(id, CL_PLATFORM_NAME)) }.text()?;
        ur_core::ensure!(
            version >= (1, 2),
            ERROR_UNSUPPORTED_VERSION,
            "it is older than OpenCL 1.2"
        );
        let devices = ids(
            // SAFETY: `ids` gives a list of the stated length.
            |length, list, count| unsafe {
                call!(clGetDeviceIDs(id, CL_DEVICE_TYPE_ALL, length, list, count))
            },
            CL_DEVICE_NOT_FOUND,
        )?;
        let devices: Box<[_]> = devices
            .into_iter()
            .map(|id| Device::borrow(id.expose_provenance()))
            .collect::<Result<_>>()?;
        let extensions = Extensions::resolve(id, |name, least| {
            devices.iter().any(|device| {
                device
                    .extension(name)
                    .is_some_and(|version| version >= least)
            })
        });
        let shares_memory = |device: &Device| {
            let svm = device.info(CL_DEVICE_SVM_CAPABILITIES).value::<u64>();
            device.is_intel_cpu() && svm.is_ok_and(|svm| svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0)
        };
        Ok(Self {
            usm_is_system_memory: version >= (2, 0) && devices.iter().all(shares_memory),
            id: Addr::of(id),
            version,
            is_pocl: name == "Portable Computing Language",
            devices,
            extensions,
        })
    }

    pub fn native(&self) -> usize {
        self.id.0
    }

    pub fn info(
        &self,
        name: cl_platform_info,
    ) -> Info<impl Fn(usize, *mut c_void, *mut usize) -> Result<()>> {
        // SAFETY: platforms last as long as the process.
        unsafe { info!(clGetPlatformInfo(self.id.pointer(), name)) }
    }
}

/// Runs a call that lists handles. The error `none` means an empty list.
pub(super) fn ids(
    list: impl Fn(u32, *mut *mut c_void, *mut u32) -> Result<()>,
    none: i32,
) -> Result<Vec<*mut c_void>> {
    let mut count = 0;
    match list(0, ptr::null_mut(), &raw mut count) {
        Err(error) if error.driver_code() == none => return Ok(Vec::new()),
        other => other?,
    }
    let mut ids = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        list(count, ids.as_mut_ptr(), ptr::null_mut())?;
    }
    Ok(ids)
}

/// Reads "OpenCL major.minor anything".
pub(super) fn version_in(text: &str) -> Version {
    let numbers = || {
        let (major, minor) = text.split_whitespace().nth(1)?.split_once('.')?;
        major.parse().ok().zip(minor.parse().ok())
    };
    numbers().unwrap_or((1, 0))
}
