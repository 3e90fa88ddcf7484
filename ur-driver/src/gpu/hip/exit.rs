//! The end of the process. ROCm's destructors take memory away from running kernels, and during or
//! after them a call crashes, where CUDA's fails.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ur_core::fork;

use super::sys::*;
use super::{RUNTIME, Runtime};

/// How many calls are in the runtime, plus [`HAS_BEGUN`].
static CALLS: AtomicUsize = AtomicUsize::new(0);
const HAS_BEGUN: usize = 1 << (usize::BITS - 1);

/// The thread that exits may itself be in a call, if it does so from a signal handler.
const PATIENCE: Duration = Duration::from_secs(5);

/// Called once ROCm has registered its own handlers, which thus run later.
pub fn watch() {
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(end) };
}

/// Makes a call that exit waits for, or refuses it if exit has begun.
pub fn admit(call: impl FnOnce() -> c_int) -> c_int {
    let enter = |calls| (calls < HAS_BEGUN).then_some(calls + 1);
    if CALLS.try_update(SeqCst, SeqCst, enter).is_err() {
        return hipErrorDeinitialized;
    }
    let code = call();
    CALLS.fetch_sub(1, SeqCst);
    code
}

extern "C" fn end() {
    let Some(runtime) = RUNTIME.get().filter(|_| !fork::is_child()) else {
        CALLS.fetch_or(HAS_BEGUN, SeqCst);
        return;
    };
    // Other threads' waits for kernels end with this one.
    wait_for_devices(runtime);
    CALLS.fetch_or(HAS_BEGUN, SeqCst);
    let start = Instant::now();
    while CALLS.load(SeqCst) > HAS_BEGUN && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_micros(100));
    }
    // They may have launched more in the meantime.
    wait_for_devices(runtime);
}

/// As a program that hipcc built does.
fn wait_for_devices(runtime: &Runtime) -> Option<()> {
    let mut count = 0;
    // SAFETY: the first writes one integer, and the others take no pointers.
    unsafe {
        runtime.hipGetDeviceCount?(&mut count);
        for device in 0..count {
            runtime.hipSetDevice?(device);
            runtime.hipDeviceSynchronize?();
        }
    }
    Some(())
}

/// Stands for one of the runtime's functions.
pub trait Entry {
    fn address() -> *const ();
}

/// A function type whose calls can go through [`admit`].
pub trait Admitted {
    /// # Safety
    /// `E` must stand for `self`.
    unsafe fn admitted<E: Entry>(self) -> Self;
}

macro_rules! admitted {
    ($($parameter:ident)*) => {
        impl<$($parameter),*> Admitted for unsafe extern "C" fn($($parameter),*) -> c_int {
            unsafe fn admitted<E: Entry>(self) -> Self {
                #[allow(non_snake_case)]
                unsafe extern "C" fn call<E: Entry, $($parameter),*>($($parameter: $parameter),*) -> c_int {
                    // SAFETY: the entry has this type, and the caller meant to call it.
                    admit(|| unsafe {
                        let function: unsafe extern "C" fn($($parameter),*) -> c_int =
                            std::mem::transmute(E::address());
                        function($($parameter),*)
                    })
                }
                call::<E, $($parameter),*>
            }
        }
        admitted!(@fewer $($parameter)*);
    };
    (@fewer) => {};
    (@fewer $first:ident $($rest:ident)*) => { admitted!($($rest)*); };
}
admitted!(P0 P1 P2 P3 P4 P5 P6 P7 P8 P9 P10);
