//! NVIDIA's driver.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use libloading::Library;
use ur_core::{Backend, Result, ensure, error};

use super::{Api, Attribute, Device, Driver, Family, Image, JitOptions, Traits, call};

/// The driver's own name. `libcuda.so` may be a toolkit's stub, which is only for linking.
const LIBRARY: &str = "libcuda.so.1";

pub(super) fn load() -> Result<Driver> {
    // SAFETY: the driver may be loaded at any time.
    let library = unsafe { crate::library::open(LIBRARY) }
        .map_err(|cause| error!(ERROR_UNINITIALIZED, "{cause}"))?;

    let mut version = 0;
    // SAFETY: the library is the driver, and the call writes one integer.
    let api = unsafe {
        if let Some(get_version) = Api::resolve(library, 0).cuDriverGetVersion {
            get_version(&mut version);
        }
        Api::resolve(library, version)
    };
    let driver = Driver::cuda(api, version, Box::new(|code| describe(library, code)));
    // SAFETY: takes no pointers.
    unsafe { call!(driver, cuInit(0)) }?;
    let (major, minor) = driver.version;
    ensure!(
        major >= 12,
        ERROR_UNSUPPORTED_VERSION,
        "the driver is for CUDA {major}.{minor}; 12.0 or later is needed"
    );
    Ok(driver)
}

impl Driver {
    /// NVIDIA's driver of this version, reached through `api`. `describe` explains its error codes.
    pub fn cuda(
        api: Api,
        version: c_int,
        describe: Box<dyn Fn(c_int) -> String + Send + Sync>,
    ) -> Self {
        Self {
            backend: Backend::Cuda,
            api,
            version: (version as u32 / 1000, version as u32 % 1000 / 10),
            traits: Traits {
                platform_name: "NVIDIA CUDA BACKEND",
                vendor: "NVIDIA Corporation",
                vendor_id: 0x10de,
                api_name: "CUDA",
                target: "nvptx64",
                triple: "nvptx64-nvidia-cuda",
                batches_launches: true,
                has_contexts: true,
                loading_waits: true,
                host_fills_wait: false,
                keeps_graphs: true,
                image_accessors: true,
                rich_sampling: true,
                owns_imports: true,
                family,
                load: JitOptions::load_in_driver,
                link: JitOptions::link_in_driver,
                builtin_kernels: |_| Image::new(include_bytes!("builtin.ptx")),
            },
            describe,
            devices: OnceLock::new(),
        }
    }
}

fn family(device: &Device) -> Result<Family> {
    let major = device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let large_arguments = major >= 7 && device.driver.version >= (12, 1);
    Ok(Family {
        name: format!("{major}.{minor}"),
        processor: format!("sm_{major}{minor}"),
        arguments: if large_arguments { 32_764 } else { 4096 },
        items: usize::MAX,
        half: (major, minor) >= (5, 3),
        wide_atomics: major >= 6,
        system_atomics: major >= 7,
        independent_progress: major >= 7,
        async_barrier: major >= 8,
        images: true,
    })
}

/// Outside the table, because here a code that cudarc's enum lacks is an argument.
fn describe(library: &Library, code: c_int) -> String {
    let text = |symbol: &[u8]| {
        let mut text = std::ptr::null();
        // SAFETY: both functions have this type, and give a static string or leave it null.
        unsafe {
            library
                .get::<unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int>(symbol)
                .ok()?(code, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        }
    };
    match (text(b"cuGetErrorName\0"), text(b"cuGetErrorString\0")) {
        (Some(name), Some(meaning)) => format!("{name}, {meaning}"),
        _ => "an unknown error".to_owned(),
    }
}
