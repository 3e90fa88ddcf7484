//! Gives small USM copies to the device's [`Courier`], where that is all that they need.

use std::slice;

use ur_context::gpu::{Context, Courier};
use ur_core::{Addr, Result};
use ur_driver::gpu::{MemoryKind, Pinned};
use ur_event::Enqueue;
use ur_queue::gpu::Queue;
use ur_sys::ur_queue_flags_t;

use super::copy::SMALL_UPLOAD;
use crate::usm::check_range;

/// Returns whether it has made the copy. If not, it has done nothing.
#[inline]
pub fn try_copy(
    enqueue: &Enqueue,
    blocking: bool,
    target: Addr,
    source: Addr,
    size: usize,
) -> Result<bool> {
    let (owner, profiled) = (&enqueue.queue.context, ur_queue_flags_t::PROFILING_ENABLE);
    let ur_queue::Native::Gpu(queue) = &enqueue.queue.native else {
        return Ok(false);
    };
    if size > SMALL_UPLOAD
        || !queue.may_be_at_rest()
        || !enqueue.waits.is_empty()
        || enqueue.queue.capture.is_set()
        || enqueue.queue.flags.contains(profiled)
    {
        return Ok(false);
    }

    let context = owner.native.gpu()?;
    match [target, source].map(|end| is_on_device(context, queue, end)) {
        [Some(true), None] if blocking && Pinned::first_edge(source, size).is_none() => {
            check_range(owner, target, size)?;
            queue.with_courier(|courier, stream| courier.deliver(stream, target, source, size))
        }
        [None, Some(true)]
            if Courier::can_fetch(source, size) && !queue.station.raw().manages(target)? =>
        {
            check_range(owner, source, size)?;
            queue.with_courier(|courier, stream| {
                // SAFETY: the program vouches for its plain memory, and nothing queued can use it.
                let bytes = unsafe { slice::from_raw_parts_mut(target.pointer(), size) };
                courier.fetch(stream, source, bytes)
            })
        }
        _ => Ok(false),
    }
}

/// `None` if the address is in no allocation of the context's.
#[inline]
fn is_on_device(context: &Context, queue: &Queue, address: Addr) -> Option<bool> {
    context.allocations.find(address, |found| {
        found.kind == MemoryKind::Device && found.station.device == queue.station.device
    })
}
