//! A device or sub-device, with its version and extensions.

use std::ffi::c_void;

use opencl_sys::*;
use ur_core::{NativeOwnership, Result};

use super::handle::DeviceId;
use super::info::until_nul;
use super::platform::{ids, version_in};
use super::{Info, Version, call};

/// Major, minor and patch.
type ExtensionVersion = (u32, u32, u32);

#[derive(Clone)]
pub struct Device {
    id: DeviceId,
    pub version: Version,
    pub is_intel: bool,
    extensions: Box<[(String, ExtensionVersion)]>,
}

impl Device {
    /// Takes a reference of our own to a handle that the program vouches for.
    pub fn borrow(handle: usize) -> Result<Self> {
        Self::new(DeviceId::borrow(handle)?)
    }

    fn new(id: DeviceId) -> Result<Self> {
        let version = version_in(&id.info(CL_DEVICE_VERSION).text()?);
        let extensions: Box<[(String, _)]> = if version >= (3, 0) {
            let listed = id
                .info(CL_DEVICE_EXTENSIONS_WITH_VERSION)
                .array::<cl_name_version>()?;
            let split = |version: u32| (version >> 22, version >> 12 & 0x3ff, version & 0xfff);
            listed
                .iter()
                .map(|entry| (until_nul(&entry.name), split(entry.version)))
                .collect()
        } else {
            let names = id.info(CL_DEVICE_EXTENSIONS).text()?;
            names
                .split_whitespace()
                .map(|name| (name.to_owned(), (1, 0, 0)))
                .collect()
        };
        Ok(Self {
            id,
            version,
            is_intel: extensions
                .iter()
                .any(|(name, _)| name == "cl_intel_device_attribute_query"),
            extensions,
        })
    }

    /// Ends an import that has succeeded: gives up the program's reference if it is now ours.
    pub fn settle(&self, ownership: NativeOwnership) {
        self.id.settle(ownership);
    }

    #[inline]
    pub fn raw(&self) -> cl_device_id {
        self.id.raw()
    }

    pub fn native(&self) -> usize {
        self.id.native()
    }

    pub fn info(
        &self,
        name: cl_device_info,
    ) -> Info<impl Fn(usize, *mut c_void, *mut usize) -> Result<()>> {
        self.id.info(name)
    }

    /// Before OpenCL 3.0, every extension's version is 1.0.0.
    pub fn extension(&self, name: &str) -> Option<ExtensionVersion> {
        self.extensions
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, version)| *version)
    }

    pub fn has(&self, extension: &str) -> bool {
        self.extension(extension).is_some()
    }

    pub fn is_intel_cpu(&self) -> bool {
        let types = self.info(CL_DEVICE_TYPE).value::<cl_device_type>();
        self.is_intel && types.is_ok_and(|types| types & CL_DEVICE_TYPE_CPU != 0)
    }

    pub fn partition(
        &self,
        scheme: cl_device_partition_property,
        values: &[u32],
    ) -> Result<Vec<Self>> {
        let values = values
            .iter()
            .map(|value| *value as cl_device_partition_property);
        // One zero ends a list of counts, and another the properties.
        let properties: Vec<_> = [scheme].into_iter().chain(values).chain([0, 0]).collect();
        let parts = ids(
            // SAFETY: the properties are ended, and `ids` gives a list of the stated length.
            |length, list, count| unsafe {
                call!(clCreateSubDevices(
                    self.raw(),
                    properties.as_ptr(),
                    length,
                    list,
                    count
                ))
            },
            CL_SUCCESS,
        )?;
        // SAFETY: each was just created.
        let parts: Vec<_> = parts
            .into_iter()
            .map(|id| unsafe { DeviceId::adopt(id) })
            .collect();
        parts.into_iter().map(|id| Self::new(id?)).collect()
    }

    /// The device's clock, which profiling uses, and the host's at the same moment.
    pub fn clocks(&self) -> Result<(u64, u64)> {
        ur_core::ensure!(self.version >= (2, 1), ERROR_UNSUPPORTED_FEATURE);
        let (mut device, mut host) = (0, 0);
        // SAFETY: the call writes two integers.
        match unsafe {
            call!(clGetDeviceAndHostTimer(
                self.raw(),
                &raw mut device,
                &raw mut host
            ))
        } {
            Err(error) if error.driver_code() == CL_INVALID_OPERATION => {
                Err(ur_core::Error::unsupported())
            }
            other => other.map(|()| (device, host)),
        }
    }
}
