//! Every environment variable that ur-rs reads, parsed in this one place.

use std::sync::LazyLock;

use crate::log::Destination;
use crate::trace::TraceFile;

const DEVICE_SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
const PREFIX: &str = "UR_RS_";
/// The package cache of `cargo xtask`, which contributors keep set.
const BUILD_CACHE: &str = "UR_RS_CACHE";

/// One row of the settings table.
pub struct Description {
    pub variable: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $field:ident: $type:ty = $variable:literal or $default:literal;)*) => {
        pub struct Settings {
            $($(#[doc = $doc])+ pub $field: $type,)*
            /// A sentence about each variable that is ignored.
            pub mistakes: Vec<String>,
        }

        pub const DESCRIPTIONS: &[Description] = &[
            $(Description { variable: $variable, default: $default, meaning: concat!($($doc),+) },)*
            Description {
                variable: DEVICE_SELECTOR,
                default: "",
                meaning: "Which devices `urDeviceGetSelected` lists in a program that links ur-rs \
                    directly, in oneAPI's syntax, such as `cuda:0,1`. It is read at each call. Under \
                    SYCL, oneAPI applies it itself.",
            },
        ];

        static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
            let mut mistakes = unknown_names();
            Settings { $($field: read($variable, $default, &mut mistakes),)* mistakes }
        });
    };
}

settings! {
    /// On GPUs, `0` turns off launch batching, early starts in recordings, shortcuts for small copies, staged copies and every
    /// helper thread. Host tasks and event callbacks then run inside the call that asks for them. On OpenCL, it turns off the threads that help with copies.
    threads: bool = "UR_RS_THREADS" or "1";
    /// `0` gives memory back to the driver as soon as it is freed, which memory checkers need.
    caching: bool = "UR_RS_CACHING" or "1";
    /// `1` prints how many UR and native objects of each type are alive when the last adapter is released.
    leaks: bool = "UR_RS_LEAKS" or "0";
    /// A file to write a trace of calls, kernels and copies to.
    trace: Option<TraceFile> = "UR_RS_TRACE" or "";
    /// The CUDA back end's log: `level:debug|info|warning|error|quiet`, and
    /// `output:stdout|stderr|file,PATH`, joined by `;`.
    log_cuda: Destination = "UR_LOG_CUDA" or "level:error";
    /// The HIP back end's log, in the same syntax.
    log_hip: Destination = "UR_LOG_HIP" or "level:error";
    /// The OpenCL back end's log, in the same syntax.
    log_opencl: Destination = "UR_LOG_OPENCL" or "level:quiet";
    /// Lowers the local memory that a work-group may use on CUDA to this many bytes.
    cuda_local_memory: Option<usize> = "UR_CUDA_MAX_LOCAL_MEM_SIZE" or "";
    /// The name that SYCL gives the setting above, used where that is not set.
    sycl_cuda_local_memory: Option<usize> = "SYCL_PI_CUDA_MAX_LOCAL_MEM_SIZE" or "";
}

/// The settings, read from the environment on first use.
#[inline]
pub fn get() -> &'static Settings {
    &SETTINGS
}

/// `ONEAPI_DEVICE_SELECTOR` as it is now. Programs set it between calls, as the loader allows.
pub fn device_selector() -> String {
    std::env::var_os(DEVICE_SELECTOR)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The type of a setting.
pub trait Value: Sized {
    /// Reads text that has no space around it. An error says what was expected.
    fn parse(text: &str) -> Result<Self, String>;
}

fn unknown_names() -> Vec<String> {
    let known = || DESCRIPTIONS.iter().map(|setting| setting.variable);
    let ours = known().filter(|name| name.starts_with(PREFIX));
    let ours = ours.collect::<Vec<_>>().join(", ");
    std::env::vars_os()
        .map(|(name, _)| name.to_string_lossy().into_owned())
        .filter(|name| name.to_ascii_uppercase().starts_with(PREFIX))
        .filter(|name| name != BUILD_CACHE && known().all(|known| known != name))
        .map(|name| format!("ignoring {name:?}, which is not one of {ours}"))
        .collect()
}

fn read<T: Value>(variable: &str, default: &str, mistakes: &mut Vec<String>) -> T {
    let given = std::env::var_os(variable).unwrap_or_default();
    let given = given.to_string_lossy();
    let default = || T::parse(default).expect("defaults are valid");
    match given.trim() {
        "" => default(),
        text => T::parse(text).unwrap_or_else(|problem| {
            mistakes.push(format!("ignoring {variable}={text:?}: {problem}"));
            default()
        }),
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "1" | "on" | "true" | "yes" => Ok(true),
            "0" | "off" | "false" | "no" => Ok(false),
            _ => Err("expected 0 or 1".to_owned()),
        }
    }
}

impl Value for usize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .ok()
            .filter(|number| *number > 0)
            .ok_or("expected a whole number above 0".to_owned())
    }
}

impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }
}
