//! Large memory of a CPU device, in huge pages. Faulting it in 4 KiB at a time costs more than using it.

use std::ffi::c_void;
use std::ptr;

use opencl_sys::*;
use ur_core::{Addr, Error, Result, ensure};

use super::{Context, Mem, call};

const HUGE_PAGE: usize = 2 << 20;
/// Memory of this size has a whole huge page in it, wherever it starts.
pub const WORTH_HUGE_PAGES: usize = 2 * HUGE_PAGE;

/// Asks for huge pages within a range of ordinary memory. The system is free to refuse.
pub(super) fn advise(start: Addr, size: usize) {
    if size >= WORTH_HUGE_PAGES {
        let first = Addr(start.0.next_multiple_of(HUGE_PAGE));
        let length = (start.0 + size - first.0) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(first.pointer(), length, libc::MADV_HUGEPAGE) };
    }
}

impl Mem {
    /// A buffer over memory of its own, for a platform whose devices use the host's in place.
    pub fn in_huge_pages(
        context: &Context,
        access: cl_mem_flags,
        size: usize,
        contents: Option<Addr>,
    ) -> Result<Self> {
        extern "C" fn free(_: cl_mem, storage: *mut c_void) {
            // SAFETY: it is the memory from below, and its buffer is gone.
            unsafe { libc::free(storage) }
        }
        let mut storage = ptr::null_mut();
        // SAFETY: the storage has `size` bytes, and the program vouches for as many of its own.
        unsafe {
            let refusal = libc::posix_memalign(&mut storage, HUGE_PAGE, size);
            ensure!(refusal == 0, ERROR_OUT_OF_HOST_MEMORY);
            advise(Addr::of(storage), size);
            if let Some(contents) = contents {
                ptr::copy_nonoverlapping::<u8>(contents.pointer(), storage.cast(), size);
            }
        }
        let make = || {
            let flags = access | CL_MEM_USE_HOST_PTR;
            let buffer = Self::buffer(context, flags, size, Some(Addr::of(storage)))?;
            // SAFETY: the buffer is alive, and the driver calls back once.
            unsafe {
                call!(clSetMemObjectDestructorCallback(
                    buffer.raw(),
                    Some(free),
                    storage
                ))
            }?;
            Ok::<_, Error>(buffer)
        };
        make().inspect_err(|_| free(ptr::null_mut(), storage))
    }
}
