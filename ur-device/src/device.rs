//! What all devices share: listing, identity and the choice of binary.

use std::ffi::CStr;

use parking_lot::Mutex;
use ur_core::{List, NativeOwnership, Out, Query, Ref, Result, clock, error, native, object};
use ur_platform::{Adapter, Platform};
use ur_sys::{ur_device_info_t, ur_device_type_t};

use crate::{gpu, opencl};

#[doc(alias = "ur_device_handle_t")]
pub struct Device {
    pub platform: Ref<Platform>,
    pub kind: ur_device_type_t,
    pub native: Native,
    /// For a sub-device, the device that it is part of.
    pub parent: Option<Ref<Device>>,
}

object! {
    Device,
    ur_device_handle_t_,
    ERROR_INVALID_DEVICE,
    const MOST_LISTED: usize = 4096;

    fn is_counted(&self) -> bool {
        self.parent.is_some()
    }
}

native!(Native { Gpu(gpu::Device) => gpu, OpenCl(opencl::Device) => opencl });

/// The target of each binary that a program offers.
pub struct BinaryTargets<'a>(pub Vec<&'a CStr>);

/// Every root device that has been listed. A device keeps its handle for good.
static ROOTS: Mutex<Vec<Ref<Device>>> = Mutex::new(Vec::new());

impl Device {
    pub(crate) fn create(
        platform: &Ref<Platform>,
        parent: Option<&Ref<Self>>,
        kind: ur_device_type_t,
        native: Native,
    ) -> Ref<Self> {
        Ref::new(
            platform.backend(),
            Self {
                platform: platform.clone(),
                kind,
                native,
                parent: parent.cloned(),
            },
        )
    }

    pub fn roots(platform: &Ref<Platform>) -> Result<Vec<Ref<Self>>> {
        let mut roots = ROOTS.lock();
        if !roots.iter().any(|device| device.platform == *platform) {
            let found: Vec<_> = match &platform.native {
                ur_platform::Native::Gpu(driver) => {
                    let devices = driver.devices()?.iter();
                    devices
                        .map(|device| {
                            Ok((
                                ur_device_type_t::GPU,
                                Native::Gpu(gpu::Device::new(device)?),
                            ))
                        })
                        .collect::<Result<_>>()?
                }
                ur_platform::Native::OpenCl(driver) => {
                    let wrap = |raw: &ur_driver::opencl::Device| {
                        opencl::Device::new(driver, raw.clone())
                            .map(|device| (device.kind, Native::OpenCl(device)))
                    };
                    driver.devices.iter().map(wrap).collect::<Result<_>>()?
                }
            };
            let wrap = |(kind, native)| Self::create(platform, None, kind, native);
            roots.extend(found.into_iter().map(wrap));
        }
        Ok(roots
            .iter()
            .filter(|device| device.platform == *platform)
            .cloned()
            .collect())
    }

    #[doc(alias = "urDeviceGet")]
    pub fn list(
        platform: &Ref<Platform>,
        device_type: ur_device_type_t,
        devices: List<Ref<Self>>,
    ) -> Result<()> {
        devices.fill(
            Self::roots(platform)?
                .into_iter()
                .filter(|device| device.is_of(device_type)),
        )
    }

    /// Not on CUDA, HIP: the driver makes no devices of a GPU's parts. It can only confine a context or a stream to some of its cores.
    #[doc(alias = "urDevicePartition")]
    pub fn partition(
        this: &Ref<Self>,
        properties: opencl::Partition,
        sub_devices: List<Ref<Self>>,
    ) -> Result<()> {
        sub_devices.fill(opencl::partition(this, &properties)?)
    }

    pub fn name(&self) -> Result<String> {
        match &self.native {
            Native::Gpu(device) => device.raw.name(),
            Native::OpenCl(device) => device
                .raw
                .info(ur_driver::opencl::sys::CL_DEVICE_NAME)
                .text(),
        }
    }

    pub fn is_of(&self, kind: ur_device_type_t) -> bool {
        matches!(kind, ur_device_type_t::ALL | ur_device_type_t::DEFAULT) || kind == self.kind
    }

    #[doc(alias = "urDeviceGetInfo")]
    pub fn info(this: &Ref<Self>, name: ur_device_info_t, query: Query) -> Result<()> {
        match (name, &this.native) {
            (ur_device_info_t::TYPE, _) => query.value(this.kind),
            (ur_device_info_t::PLATFORM, _) => query.handle(&this.platform),
            (ur_device_info_t::REFERENCE_COUNT, _) => query.value(this.count()),
            (ur_device_info_t::PARENT_DEVICE, _) => query.optional_handle(this.parent.as_ref()),
            (_, Native::Gpu(device)) => device.info(name, query),
            (_, Native::OpenCl(device)) => device.info(name, query),
        }
    }

    /// Picks the binary that suits the device best.
    #[doc(alias = "urDeviceSelectBinary")]
    pub fn select_binary(&self, binaries: BinaryTargets) -> Result<u32> {
        let wanted = match &self.native {
            Native::Gpu(device) => vec![device.raw.driver.traits.target],
            Native::OpenCl(device) => device.targets()?,
        };
        let found = wanted.iter().find_map(|wanted| {
            binaries
                .0
                .iter()
                .position(|target| target.to_bytes() == wanted.as_bytes())
        });
        found
            .map(|index| index as u32)
            .ok_or(error!(ERROR_INVALID_BINARY))
    }

    #[doc(alias = "urDeviceGetNativeHandle")]
    pub fn native_handle(&self) -> Result<usize> {
        match &self.native {
            Native::Gpu(device) => Ok(device.raw.raw as usize),
            Native::OpenCl(device) => Ok(device.raw.native()),
        }
    }

    #[doc(alias = "urDeviceCreateWithNativeHandle")]
    pub fn import(
        native_device: usize,
        adapter: &Ref<Adapter>,
        properties: NativeOwnership,
    ) -> Result<Ref<Self>> {
        for platform in adapter.platforms() {
            let is_it = |device: &Ref<Self>| {
                device
                    .native_handle()
                    .is_ok_and(|handle| handle == native_device)
            };
            if let Some(device) = Self::roots(platform)?.into_iter().find(is_it) {
                return Ok(device);
            }
        }
        match adapter.backend {
            ur_core::Backend::OpenCl if !adapter.platforms().is_empty() => {
                opencl::import(native_device, adapter, properties)
            }
            _ => Err(error!(ERROR_INVALID_DEVICE)),
        }
    }

    #[doc(alias = "urDeviceGetGlobalTimestamps")]
    pub fn timestamps(&self, device_timestamp: Out<u64>, host_timestamp: Out<u64>) -> Result<()> {
        let (device, host) = match &self.native {
            // Profiling times are put on the host's clock.
            Native::Gpu(_) => [clock::now(); 2].into(),
            Native::OpenCl(device) => device.raw.clocks()?,
        };
        device_timestamp.set(device);
        host_timestamp.set(host);
        Ok(())
    }
}
