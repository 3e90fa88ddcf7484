//! NVIDIA's management library, which knows a card's fans, power and clocks.
//!
//! Starting it takes as long as starting the driver, so that is left to the first question.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;
use ur_core::{Backend, Error, Result, error, log};
use ur_sys::ur_device_throttle_reasons_flags_t as Throttle;

use super::Device;

const NOT_SUPPORTED: c_int = 3;
const NO_PERMISSION: c_int = 4;

type Card = *mut c_void;

static LIBRARY: LazyLock<Option<&'static Library>> = LazyLock::new(|| {
    start()
        .inspect_err(|error| log!(info, Backend::Cuda, "NVML is not available: {error}"))
        .ok()
});

/// Calls a function by name. Must be used in an `unsafe` block, with the function's own parameter types.
macro_rules! nvml {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        match $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(function) => check(stringify!($name), function($($argument),*)),
            Err(_) => Err(Error::unknown_query()),
        }
    };
}

fn start() -> Result<&'static Library> {
    // SAFETY: the library may be loaded at any time, and its first call takes no arguments.
    unsafe {
        let library = crate::library::open("libnvidia-ml.so.1")
            .map_err(|cause| error!(ERROR_UNINITIALIZED, "{cause}"))?;
        nvml!(library, nvmlInit_v2()).map(|()| library)
    }
}

fn check(function: &str, code: c_int) -> Result<()> {
    match code {
        0 => Ok(()),
        NOT_SUPPORTED | NO_PERMISSION => Err(Error::unknown_query()),
        _ => Err(error!(
            ERROR_ADAPTER_SPECIFIC,
            "{function} failed with error {code}"
        )),
    }
}

/// One card's sensors. What it or the system lacks is an unknown query.
pub struct Sensors {
    library: &'static Library,
    card: Card,
}

impl Sensors {
    pub fn of(device: &Device) -> Result<Self> {
        let library = (device.driver.backend == Backend::Cuda)
            .then(|| LIBRARY.as_ref())
            .flatten();
        let library = library.ok_or(Error::unknown_query())?;
        // NVML numbers cards in its own order, and ignores `CUDA_VISIBLE_DEVICES`.
        let address = CString::new(device.pci_address()?).unwrap_or_default();
        let mut card = std::ptr::null_mut();
        // SAFETY: reads a string and writes one handle.
        unsafe {
            nvml!(library, nvmlDeviceGetHandleByPciBusId_v2(address.as_ptr() => *const c_char, &mut card => *mut Card))
        }?;
        Ok(Self { library, card })
    }

    /// In percent of the most.
    pub fn fan_speed(&self) -> Result<u32> {
        let mut speed = 0;
        // SAFETY: writes one integer.
        unsafe {
            nvml!(self.library, nvmlDeviceGetFanSpeed(self.card => Card, &mut speed => *mut c_uint))
        }?;
        Ok(speed)
    }

    /// The least and the most that the power limit can be set to, in milliwatts.
    pub fn power_limits(&self) -> Result<(u32, u32)> {
        let (mut least, mut most) = (0, 0);
        // SAFETY: the calls write two integers and one.
        unsafe {
            nvml!(self.library, nvmlDeviceGetPowerManagementLimitConstraints(self.card => Card, &mut least => *mut c_uint, &mut most => *mut c_uint))
                .map(|()| (least, most))
                // A limit that cannot be set is its own least and most.
                .or_else(|_| nvml!(self.library, nvmlDeviceGetPowerManagementLimit(self.card => Card, &mut most => *mut c_uint)).map(|()| (most, most)))
        }
    }

    pub fn throttle_reasons(&self) -> Result<Throttle> {
        const IDLE: u64 = 0x1;
        const KNOWN: [(u64, Throttle); 4] = [
            (0x2, Throttle::SW_RANGE),
            (0x4, Throttle::POWER_CAP),
            (0x20 | 0x40, Throttle::THERMAL_LIMIT),
            (0x80, Throttle::PSU_ALERT),
        ];
        let mut bits = 0;
        // SAFETY: each call writes one integer. The second is the name before driver 535.
        unsafe {
            nvml!(self.library, nvmlDeviceGetCurrentClocksEventReasons(self.card => Card, &mut bits => *mut u64))
                .or_else(|_| nvml!(self.library, nvmlDeviceGetCurrentClocksThrottleReasons(self.card => Card, &mut bits => *mut u64)))
        }?;
        let other = KNOWN
            .iter()
            .fold(bits & !IDLE, |rest, (mask, _)| rest & !mask);
        Ok(KNOWN
            .iter()
            .fold(Throttle::OTHER.when(other != 0), |all, (mask, reason)| {
                all | reason.when(bits & mask != 0)
            }))
    }
}
