//! The calls that enqueue a copy, a fill or a hint.

use ur_context::Context;
use ur_core::{Addr, Extent, Out, Ref, Result};
use ur_event::{Command, Enqueue};
use ur_queue::Queue;
use ur_sys::{
    ur_command_t as Kind, ur_queue_flags_t, ur_rect_offset_t as Origin, ur_rect_region_t,
    ur_usm_advice_flags_t, ur_usm_migration_flags_t,
};

use crate::opencl::shortcut;
use crate::{Copy, Fill, Hint, HintKind, Mem, Place, gpu};

#[doc(alias = "urEnqueueUSMMemcpy")]
pub fn usm_copy(enqueue: Enqueue, blocking: bool, dst: Addr, src: Addr, size: usize) -> Result<()> {
    if gpu::try_copy(&enqueue, blocking, dst, src, size)? {
        return enqueue.report_done(Kind::USM_MEMCPY);
    }
    let copy = Copy::linear(&enqueue.queue.context, (dst, 0), (src, 0), size)?;
    shortcut::submit(enqueue, blocking, Kind::USM_MEMCPY, &copy)
}

#[doc(alias = "urEnqueueUSMMemcpy2D")]
pub fn usm_copy_2d(
    enqueue: Enqueue,
    blocking: bool,
    dst: Addr,
    dst_pitch: usize,
    src: Addr,
    src_pitch: usize,
    width: usize,
    height: usize,
) -> Result<()> {
    let extent = Extent {
        width,
        height,
        depth: 1,
    };
    let target = Place::rectangle(dst, Origin::default(), dst_pitch, 0, extent)?;
    let source = Place::rectangle(src, Origin::default(), src_pitch, 0, extent)?;
    let copy = Copy::new(&enqueue.queue.context, target, source, extent)?;
    shortcut::submit(enqueue, blocking, Kind::USM_MEMCPY_2D, &copy)
}

#[doc(alias = "urEnqueueUSMFill")]
pub fn usm_fill(enqueue: Enqueue, mem: Addr, pattern: &[u8], size: usize) -> Result<()> {
    let fill = Fill::linear(&enqueue.queue.context, (mem, 0), size, pattern)?;
    shortcut::submit(enqueue, false, Kind::USM_FILL, &fill)
}

#[doc(alias = "urEnqueueUSMFill2D")]
pub fn usm_fill_2d(
    enqueue: Enqueue,
    mem: Addr,
    pitch: usize,
    pattern: &[u8],
    width: usize,
    height: usize,
) -> Result<()> {
    let extent = Extent {
        width,
        height,
        depth: 1,
    };
    let fill = Fill::new(
        &enqueue.queue.context,
        Place::rectangle(mem, Origin::default(), pitch, 0, extent)?,
        extent,
        pattern,
    )?;
    shortcut::submit(enqueue, false, Kind::USM_FILL_2D, &fill)
}

#[doc(alias = "urEnqueueUSMPrefetch")]
pub fn usm_prefetch(
    enqueue: Enqueue,
    mem: Addr,
    size: usize,
    flags: ur_usm_migration_flags_t,
) -> Result<()> {
    let hint = Hint::new(&enqueue.queue.context, mem, size, HintKind::Prefetch(flags))?;
    enqueue.submit(Kind::USM_PREFETCH, &hint)
}

#[doc(alias = "urEnqueueUSMAdvise")]
pub fn usm_advise(
    enqueue: Enqueue,
    mem: Addr,
    size: usize,
    advice: ur_usm_advice_flags_t,
) -> Result<()> {
    let hint = Hint::new(&enqueue.queue.context, mem, size, HintKind::Advise(advice))?;
    enqueue.submit(Kind::USM_ADVISE, &hint)
}

#[doc(alias = "urEnqueueMemBufferRead")]
pub fn buffer_read(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    blocking: bool,
    offset: usize,
    size: usize,
    dst: Addr,
) -> Result<()> {
    let copy = Copy::linear(&enqueue.queue.context, (dst, 0), (buffer, offset), size)?;
    shortcut::submit(enqueue, blocking, Kind::MEM_BUFFER_READ, &copy)
}

#[doc(alias = "urEnqueueMemBufferWrite")]
pub fn buffer_write(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    blocking: bool,
    offset: usize,
    size: usize,
    src: Addr,
) -> Result<()> {
    let copy = Copy::linear(&enqueue.queue.context, (buffer, offset), (src, 0), size)?;
    shortcut::submit(enqueue, blocking, Kind::MEM_BUFFER_WRITE, &copy)
}

#[doc(alias = "urEnqueueMemBufferCopy")]
pub fn buffer_copy(
    enqueue: Enqueue,
    buffer_src: &Ref<Mem>,
    buffer_dst: &Ref<Mem>,
    src_offset: usize,
    dst_offset: usize,
    size: usize,
) -> Result<()> {
    let copy = Copy::linear(
        &enqueue.queue.context,
        (buffer_dst, dst_offset),
        (buffer_src, src_offset),
        size,
    )?;
    shortcut::submit(enqueue, false, Kind::MEM_BUFFER_COPY, &copy)
}

#[doc(alias = "urEnqueueMemBufferFill")]
pub fn buffer_fill(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    pattern: &[u8],
    offset: usize,
    size: usize,
) -> Result<()> {
    let fill = Fill::linear(&enqueue.queue.context, (buffer, offset), size, pattern)?;
    shortcut::submit(enqueue, false, Kind::MEM_BUFFER_FILL, &fill)
}

#[doc(alias = "urEnqueueMemBufferReadRect")]
pub fn buffer_read_rect(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    blocking: bool,
    buffer_origin: Origin,
    host_origin: Origin,
    region: ur_rect_region_t,
    buffer_row_pitch: usize,
    buffer_slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    dst: Addr,
) -> Result<()> {
    let target = Place::rectangle(
        dst,
        host_origin,
        host_row_pitch,
        host_slice_pitch,
        region.into(),
    )?;
    let source = Place::rectangle(
        buffer,
        buffer_origin,
        buffer_row_pitch,
        buffer_slice_pitch,
        region.into(),
    )?;
    let copy = Copy::new(&enqueue.queue.context, target, source, region.into())?;
    shortcut::submit(enqueue, blocking, Kind::MEM_BUFFER_READ_RECT, &copy)
}

#[doc(alias = "urEnqueueMemBufferWriteRect")]
pub fn buffer_write_rect(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    blocking: bool,
    buffer_origin: Origin,
    host_origin: Origin,
    region: ur_rect_region_t,
    buffer_row_pitch: usize,
    buffer_slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    src: Addr,
) -> Result<()> {
    let target = Place::rectangle(
        buffer,
        buffer_origin,
        buffer_row_pitch,
        buffer_slice_pitch,
        region.into(),
    )?;
    let source = Place::rectangle(
        src,
        host_origin,
        host_row_pitch,
        host_slice_pitch,
        region.into(),
    )?;
    let copy = Copy::new(&enqueue.queue.context, target, source, region.into())?;
    shortcut::submit(enqueue, blocking, Kind::MEM_BUFFER_WRITE_RECT, &copy)
}

#[doc(alias = "urEnqueueMemBufferCopyRect")]
pub fn buffer_copy_rect(
    enqueue: Enqueue,
    buffer_src: &Ref<Mem>,
    buffer_dst: &Ref<Mem>,
    src_origin: Origin,
    dst_origin: Origin,
    region: ur_rect_region_t,
    src_row_pitch: usize,
    src_slice_pitch: usize,
    dst_row_pitch: usize,
    dst_slice_pitch: usize,
) -> Result<()> {
    let target = Place::rectangle(
        buffer_dst,
        dst_origin,
        dst_row_pitch,
        dst_slice_pitch,
        region.into(),
    )?;
    let source = Place::rectangle(
        buffer_src,
        src_origin,
        src_row_pitch,
        src_slice_pitch,
        region.into(),
    )?;
    let copy = Copy::new(&enqueue.queue.context, target, source, region.into())?;
    shortcut::submit(enqueue, false, Kind::MEM_BUFFER_COPY_RECT, &copy)
}

/// Carries out a command outside any of the program's queues, before returning.
pub(crate) fn run_now(
    context: &Ref<Context>,
    slot: usize,
    kind: Kind,
    command: &impl Command,
) -> Result<()> {
    let queue = Queue::new(context, &context.devices[slot], ur_queue_flags_t::EMPTY)?;
    Enqueue {
        queue: &queue,
        waits: &[],
        event: Out::default(),
    }
    .submit_and(true, kind, command)
}
