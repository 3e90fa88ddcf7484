//! The counters and switches that the simulated driver exports beside the vendor's API.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null;
use std::sync::Mutex;

use libloading::os::unix::{Library, RTLD_NOW};
use ur_client::sys::ur_backend_t;

const HANDLE_KINDS: [&CStr; 6] = [
    c"context",
    c"stream",
    c"event",
    c"module",
    c"graph",
    c"allocation",
];

#[derive(Clone, Copy)]
pub struct Simulator {
    live: unsafe extern "C" fn(*const c_char) -> u64,
    calls: unsafe extern "C" fn(*const c_char) -> u64,
    fail_call: unsafe extern "C" fn(*const c_char, u64, c_int),
    failures_injected: unsafe extern "C" fn() -> u64,
    take_log: unsafe extern "C" fn(*mut c_char, usize) -> usize,
    misuses: unsafe extern "C" fn() -> u64,
}

/// The vendor library that the adapter has loaded for `backend`. It then stays loaded.
pub fn loaded_driver(backend: ur_backend_t) -> Option<&'static Library> {
    let names: &[&str] = match backend {
        ur_backend_t::CUDA => &["libcuda.so.1"],
        ur_backend_t::HIP => &["libamdhip64.so.7", "libamdhip64.so.6"],
        _ => &[],
    };
    static FOUND: Mutex<Vec<(ur_backend_t, &Library)>> = Mutex::new(Vec::new());
    let mut found = FOUND.lock().ok()?;
    if let Some((_, library)) = found.iter().find(|(own, _)| *own == backend) {
        return Some(library);
    }
    // SAFETY: with `RTLD_NOLOAD` no initialiser runs.
    let library = names
        .iter()
        .find_map(|name| unsafe { Library::open(Some(*name), RTLD_NOW | libc::RTLD_NOLOAD) }.ok());
    let library = &*Box::leak(Box::new(library?));
    found.push((backend, library));
    Some(library)
}

impl Simulator {
    /// `None` if the back end runs on a real driver.
    pub fn behind(backend: ur_backend_t) -> Option<Self> {
        let driver = loaded_driver(backend)?;
        // SAFETY: the fields have the types with which the simulator exports these names.
        unsafe {
            Some(Self {
                live: *driver.get(b"urSimLive").ok()?,
                calls: *driver.get(b"urSimCalls").ok()?,
                fail_call: *driver.get(b"urSimFailCall").ok()?,
                failures_injected: *driver.get(b"urSimFailuresInjected").ok()?,
                take_log: *driver.get(b"urSimTakeLog").ok()?,
                misuses: *driver.get(b"urSimMisuses").ok()?,
            })
        }
    }

    /// How many handles of a kind exist, or `device_bytes`, `host_bytes` or `all`.
    pub fn live(&self, kind: &CStr) -> u64 {
        // SAFETY: it takes a C string.
        let count = unsafe { (self.live)(kind.as_ptr()) };
        assert_ne!(count, u64::MAX, "the simulator does not count {kind:?}");
        count
    }

    /// How often a driver function was called, or any of them.
    pub fn calls(&self, function: Option<&CStr>) -> u64 {
        // SAFETY: it takes a C string or null.
        unsafe { (self.calls)(function.map_or(null(), CStr::as_ptr)) }
    }

    /// Makes the `nth` next call of a function, or of any, return `code`. Zero cancels that.
    pub fn fail_call(&self, function: Option<&CStr>, nth: u64, code: i32) {
        // SAFETY: it takes a C string or null.
        unsafe { (self.fail_call)(function.map_or(null(), CStr::as_ptr), nth, code) }
    }

    /// The functions that were called since this last was. The first call starts the log.
    pub fn take_log(&self) -> Vec<CString> {
        let mut text = vec![0u8; 4 << 20];
        // SAFETY: the buffer has the size given.
        let length = unsafe { (self.take_log)(text.as_mut_ptr().cast(), text.len()) };
        let lines = text[..length]
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.is_empty());
        lines.flat_map(CString::new).collect()
    }

    pub fn failures_injected(&self) -> u64 {
        // SAFETY: it has no preconditions.
        unsafe { (self.failures_injected)() }
    }

    pub fn assert_well_used(&self) {
        // SAFETY: it has no preconditions.
        let misuses = unsafe { (self.misuses)() };
        assert_eq!(
            misuses, 0,
            "the driver was misused; UR_SIM_TRACE=1 shows how"
        );
    }

    pub fn assert_nothing_live(&self) {
        let counts = HANDLE_KINDS.map(|kind| (kind, self.live(kind)));
        assert_eq!(self.live(c"all"), 0, "native handles are left: {counts:?}");
        assert_eq!(
            self.live(c"swept"),
            0,
            "native handles went only with their context"
        );
    }
}
