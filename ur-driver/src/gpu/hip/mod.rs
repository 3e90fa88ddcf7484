//! AMD's runtime, HIP, behind the shared table.

mod attributes;
mod bundle;
mod code_object;
mod comgr;
mod exit;
mod images;
mod mapping;
mod program;
mod shims;
mod table;
#[cfg(test)]
mod tests;

#[allow(dead_code, nonstandard_style, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
#[path = "generated/types.rs"]
mod sys;

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use libloading::Library;
use ur_core::{Backend, Result, ensure, error};

use super::{Device, Driver, Family, Traits, call};
use sys::*;

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::{bundle::select, code_object::CodeObject};
}

/// Declares a table of the functions that we use from one library.
macro_rules! functions {
    ($table:ident { $($name:ident($($parameter:ty),*) -> $output:ty;)* }) => {
        #[allow(non_snake_case)]
        struct $table {
            $($name: Option<unsafe extern "C" fn($($parameter),*) -> $output>,)*
        }

        impl $table {
            #[cfg(test)]
            const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// # Safety
            /// `library` is the one that the table was generated from.
            unsafe fn resolve(library: &'static Library) -> Self {
                // SAFETY: each symbol has the type that its header gave it.
                Self {$($name: unsafe { library.get(stringify!($name).as_bytes()) }.ok().map(|symbol| *symbol),)*}
            }
        }
    };
}
include!("generated/functions.rs");

/// Shims are plain C functions, so they find the runtime here.
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// Calls the runtime and gives its code. Must be used in an `unsafe` block.
macro_rules! hip {
    ($function:ident($($argument:expr),* $(,)?)) => {
        match $crate::gpu::hip::RUNTIME.get().and_then(|runtime| runtime.$function) {
            Some(function) => $crate::gpu::hip::exit::admit(|| function($($argument),*)),
            None => hipErrorNotSupported,
        }
    };
}
use hip;

/// Newest first. Older runtimes number their enums and lay out their structures otherwise.
const LIBRARIES: [&str; 2] = ["libamdhip64.so.7", "libamdhip64.so.6"];

/// Opens the first of `names` that can be.
fn open(names: &[&str]) -> Result<&'static Library> {
    let mut failures = Vec::new();
    for name in names {
        // SAFETY: ROCm's libraries may be loaded at any time.
        match unsafe { crate::library::open(name) } {
            Ok(library) => return Ok(library),
            Err(failure) => failures.push(failure),
        }
    }
    Err(error!(
        ERROR_UNINITIALIZED,
        "ROCm 6.0 or later is needed: {}",
        failures.join("; ")
    ))
}

pub(super) fn load() -> Result<Driver> {
    let library = open(&LIBRARIES)?;
    // SAFETY: the library is the runtime.
    let runtime = RUNTIME.get_or_init(|| unsafe { Runtime::resolve(library) });
    let (major, minor) = version();
    let driver = Driver {
        backend: Backend::Hip,
        api: table::fill(runtime),
        version: (major, minor),
        traits: Traits {
            platform_name: "AMD HIP BACKEND",
            vendor: "AMD Corporation",
            vendor_id: 0x1002,
            api_name: "HIP",
            target: "amdgcn",
            triple: "amdgcn-amd-amdhsa",
            batches_launches: false,
            has_contexts: false,
            loading_waits: false,
            host_fills_wait: true,
            // ROCm 6.3 would free it on its signal thread, which then waits for itself.
            keeps_graphs: false,
            image_accessors: false,
            rich_sampling: false,
            owns_imports: false,
            family,
            load: program::load,
            link: program::link,
            builtin_kernels: program::builtin_kernels,
        },
        describe: Box::new(describe),
        devices: OnceLock::new(),
    };
    // SAFETY: takes no pointers.
    unsafe { call!(driver, cuInit(0)) }?;
    exit::watch();
    ensure!(
        major >= 6,
        ERROR_UNSUPPORTED_VERSION,
        "the runtime is HIP {major}.{minor}; 6.0 or later is needed"
    );
    Ok(driver)
}

/// Major and minor.
fn version() -> (u32, u32) {
    let mut number = 0;
    // SAFETY: writes one integer.
    unsafe { hip!(hipDriverGetVersion(&mut number)) };
    (number as u32 / 10_000_000, number as u32 / 100_000 % 100)
}

fn describe(code: c_int) -> String {
    let name = RUNTIME.get().and_then(|runtime| runtime.hipGetErrorName);
    // SAFETY: it gives a static string for any code.
    let name = name.map_or(c"", |name| unsafe { CStr::from_ptr(name(code)) });
    name.to_string_lossy().into_owned()
}

/// The processor and its features, such as `gfx942:sramecc+:xnack-`.
fn target(device: &Device) -> Result<String> {
    // SAFETY: zero is a valid value of every field.
    let mut properties: hipDeviceProp_tR0600 = unsafe { std::mem::zeroed() };
    // SAFETY: the call writes one such structure.
    let ask = || unsafe { hip!(hipGetDevicePropertiesR0600(&mut properties, device.raw)) };
    device.driver.attempt("hipGetDeviceProperties", ask)?;
    let name = properties.gcnArchName.map(|byte| byte as u8);
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(name.to_string_lossy().into_owned())
}

fn family(device: &Device) -> Result<Family> {
    let name = target(device)?;
    Ok(Family {
        processor: name.split(':').next().unwrap_or_default().to_owned(),
        name,
        arguments: 4096,
        // A dispatch counts the items of each axis in 32 bits.
        items: u32::MAX as usize,
        half: true,
        wide_atomics: true,
        system_atomics: true,
        independent_progress: false,
        async_barrier: false,
        images: attributes::has_images(device.raw),
    })
}
