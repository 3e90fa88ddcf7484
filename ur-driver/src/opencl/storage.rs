//! Memory of ours under a CPU device's buffers and images.

use std::ffi::c_void;
use std::ptr;

use ur_core::{Addr, Result, ensure};

use super::{Mem, call};

const HUGE_PAGE: usize = 2 << 20;
/// Memory of this size has a whole huge page in it, wherever it starts.
const WORTH_HUGE_PAGES: usize = 2 * HUGE_PAGE;

/// Asks for huge pages within a range of ordinary memory, since faulting it in 4 KiB at a time costs
/// more than using it. The system is free to refuse.
pub(super) fn advise_huge_pages(start: Addr, size: usize) {
    if size >= WORTH_HUGE_PAGES {
        let first = Addr(start.0.next_multiple_of(HUGE_PAGE));
        let length = (start.0 + size - first.0) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(first.pointer(), length, libc::MADV_HUGEPAGE) };
    }
}

impl Mem {
    /// Allocates `size` bytes, which live as long as the object that `make` builds over them.
    pub fn with_storage(
        size: usize,
        alignment: usize,
        make: impl FnOnce(Addr) -> Result<Self>,
    ) -> Result<(Self, Addr)> {
        extern "C" fn free(_: *mut c_void, storage: *mut c_void) {
            // SAFETY: it is the memory from below, and its object is gone.
            unsafe { libc::free(storage) }
        }
        let alignment = match size {
            WORTH_HUGE_PAGES.. => HUGE_PAGE,
            _ => alignment,
        };
        let mut storage = ptr::null_mut();
        // SAFETY: the call writes one pointer.
        let refusal = unsafe { libc::posix_memalign(&mut storage, alignment, size) };
        ensure!(refusal == 0, ERROR_OUT_OF_HOST_MEMORY);
        let start = Addr::of(storage);
        advise_huge_pages(start, size);
        let made = make(start).and_then(|mem| {
            // SAFETY: the object is alive, and the driver calls back once.
            unsafe {
                call!(clSetMemObjectDestructorCallback(
                    mem.raw(),
                    Some(free),
                    storage
                ))
            }?;
            Ok((mem, start))
        });
        made.inspect_err(|_| free(ptr::null_mut(), storage))
    }
}
