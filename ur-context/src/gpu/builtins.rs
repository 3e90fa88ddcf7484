//! Our own kernels, loaded on a device.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use ur_core::{Result, error, settings};
use ur_driver::gpu::{Device, Function, FunctionAttribute, JitOptions, Module};

use super::Courier;

pub struct Builtins {
    pub fill: Function,
    pub copy: Function,
    /// Converts the pixels of images. Not every driver has it.
    pub pixels: Option<Function>,
    fetch: Option<Function>,
    /// Made when it is first wanted.
    courier: Mutex<Option<Courier>>,
    _module: Module,
}

impl Builtins {
    pub(super) fn load(device: &'static Device) -> Result<Self> {
        let module =
            JitOptions::new(None).load(device, &(device.driver.traits.builtin_kernels)(device)?)?;
        let find = |name| {
            let function = module
                .function(name)?
                .ok_or(error!(ERROR_INVALID_KERNEL_NAME))?;
            // The driver loads a function when it is first asked about, which may wait for the device.
            function
                .attribute(device, FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)
                .map(|_| function)
        };
        let optional = |name| module.function(name)?.map(|_| find(name)).transpose();
        Ok(Self {
            fill: find(c"ur_rs_fill")?,
            copy: find(c"ur_rs_copy")?,
            pixels: optional(c"ur_rs_pixels")?,
            fetch: optional(c"ur_rs_fetch")?.filter(|_| settings::get().threads),
            courier: Mutex::default(),
            _module: module,
        })
    }

    #[inline]
    pub(super) fn courier(&self, device: &'static Device) -> Option<MappedMutexGuard<'_, Courier>> {
        let (function, mut courier) = (self.fetch?, self.courier.try_lock()?);
        if courier.is_none() {
            *courier = Courier::new(device, function).ok();
        }
        MutexGuard::try_map(courier, Option::as_mut).ok()
    }
}
