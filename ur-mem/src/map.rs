//! Mapping a buffer into host memory.

use parking_lot::Mutex;
use ur_core::{Addr, Ref, Result, check_span, error};
use ur_event::Enqueue;
use ur_sys::ur_map_flags_t as Flags;

use crate::{Mem, Native, gpu, opencl};

/// A range of a buffer that the program has mapped.
pub(crate) struct Mapping {
    pub address: Addr,
    pub offset: usize,
    pub size: usize,
    pub flags: Flags,
    /// Whether `address` is in an OpenCL buffer itself, and the driver knows of no map.
    pub is_direct: bool,
    /// The memory at `address`, where it is ours.
    pub _window: Option<gpu::Window>,
}

#[derive(Default)]
pub(crate) struct Mappings(Mutex<Vec<Mapping>>);

#[doc(alias = "urEnqueueMemBufferMap")]
pub fn map(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    blocking: bool,
    flags: Flags,
    offset: usize,
    size: usize,
) -> Result<Addr> {
    buffer.check_context(&enqueue.queue.context)?;
    buffer.check_buffer()?;
    check_span(offset, size, buffer.size()?)?;
    let mapping = match &buffer.native {
        Native::OpenCl(_) => opencl::map(enqueue, buffer, blocking, flags, offset, size)?,
        Native::Gpu(_) | Native::GpuImage(_) => {
            gpu::map(enqueue, buffer, blocking, flags, offset, size)?
        }
    };
    let address = mapping.address;
    buffer.mappings.0.lock().push(mapping);
    Ok(address)
}

#[doc(alias = "urEnqueueMemUnmap")]
pub fn unmap(enqueue: Enqueue, mem: &Ref<Mem>, mapped: Addr) -> Result<()> {
    mem.check_context(&enqueue.queue.context)?;
    let mut mappings = mem.mappings.0.lock();
    let index = mappings
        .iter()
        .rposition(|mapping| mapping.address == mapped);
    let mapping = mappings.remove(index.ok_or_else(|| {
        error!(
            ERROR_INVALID_VALUE,
            "the address is not a mapping of this buffer"
        )
    })?);
    drop(mappings);

    let result = match &mem.native {
        Native::OpenCl(_) => opencl::unmap(enqueue, mem, &mapping),
        Native::Gpu(_) | Native::GpuImage(_) => gpu::unmap(enqueue, mem, &mapping),
    };
    if result.is_err() {
        // What the program wrote is still there for another try.
        mem.mappings.0.lock().push(mapping);
    }
    result
}
