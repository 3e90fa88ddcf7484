//! Counts or refuses the adapter's heap allocations. The suite stands in for the C library's
//! allocation functions, and passes each call on.

use std::cell::Cell;
use std::ffi::{CStr, c_void};

thread_local! {
    static COUNT: Cell<Option<usize>> = const { Cell::new(None) };
    static LARGEST: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// What the whole process has from the C library and has not freed.
pub fn heap_bytes() -> usize {
    // SAFETY: it only reads counters.
    let counters = unsafe { libc::mallinfo2() };
    counters.uordblks + counters.hblkhd
}

/// What it has freed, and the C library keeps for reuse.
pub fn spare_heap_bytes() -> usize {
    // SAFETY: it only reads counters.
    unsafe { libc::mallinfo2() }.fordblks
}

/// How many allocations the adapter's own code makes on this thread during `body`.
pub fn allocations_in<T>(body: impl FnOnce() -> T) -> (usize, T) {
    COUNT.set(Some(0));
    let result = body();
    (COUNT.take().unwrap_or_default(), result)
}

/// Runs `body` as on a nearly full host, where the adapter gets no more than `largest` bytes at once.
pub fn with_room_for<T>(largest: usize, body: impl FnOnce() -> T) -> T {
    LARGEST.set(largest);
    let (_, result) = allocations_in(body);
    LARGEST.set(usize::MAX);
    result
}

/// Whether the allocation may go ahead. Must be called by the allocation function itself, whose
/// caller is then the third frame.
#[inline(never)]
fn note(size: usize) -> bool {
    // Taken, because unwinding may allocate.
    let Some(count) = COUNT.take() else {
        return true;
    };
    let mut frames = [std::ptr::null_mut(); 3];
    // SAFETY: there is room for three frames, and a file's name lasts while it is loaded.
    let file = unsafe {
        libc::backtrace(frames.as_mut_ptr(), 3);
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(frames[2], &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    };
    let file = file.unwrap_or_default().to_string_lossy();
    let is_ours = ["libur_ffi", "libur_adapter"]
        .iter()
        .any(|name| file.contains(name));
    COUNT.set(Some(count + usize::from(is_ours)));
    !is_ours || size <= LARGEST.get()
}

macro_rules! stand_ins {
    ($($name:ident = $real:ident($($parameter:ident: $type:ty),*) of $size:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> *mut c_void {
            unsafe extern "C" {
                fn $real($($parameter: $type),*) -> *mut c_void;
            }
            if !note($size) {
                return std::ptr::null_mut();
            }
            // SAFETY: it is the function that the caller meant.
            unsafe { $real($($parameter),*) }
        }
    )*};
}

stand_ins! {
    malloc = __libc_malloc(size: usize) of size;
    calloc = __libc_calloc(count: usize, size: usize) of count.saturating_mul(size);
    realloc = __libc_realloc(old: *mut c_void, size: usize) of size;
}
