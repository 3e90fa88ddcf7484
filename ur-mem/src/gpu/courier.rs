//! Gives the smallest USM copies to the device's [`Courier`], where that is all that they need.

use std::slice;

use ur_context::gpu::{Context, Courier};
use ur_core::{Addr, Result};
use ur_driver::gpu::MemoryKind;
use ur_event::Enqueue;
use ur_queue::gpu::Queue;
use ur_sys::ur_queue_flags_t;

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
    if !(Courier::carries(target, size) || Courier::carries(source, size))
        || !queue.may_be_at_rest()
        || !enqueue.waits.is_empty()
        || enqueue.queue.capture.is_set()
        || enqueue.queue.flags.contains(profiled)
    {
        return Ok(false);
    }

    let context = owner.native.gpu()?;
    let [to, from] = [target, source].map(|end| is_on_device(context, queue, end));
    let (on_device, on_host) = match (to, from) {
        // An upload that need not wait is quicker through the driver.
        (Some(true), None) if blocking => (target, source),
        (None, Some(true)) => (source, target),
        _ => return Ok(false),
    };
    if !Courier::carries(on_device, size) || queue.station.raw().manages(on_host)? {
        return Ok(false);
    }
    check_range(owner, on_device, size)?;
    // SAFETY: the program vouches for its plain memory, and nothing queued can use it.
    queue.with_courier(|courier, stream| unsafe {
        if on_device == target {
            courier.deliver(
                stream,
                target,
                slice::from_raw_parts(source.pointer(), size),
            )
        } else {
            let bytes = slice::from_raw_parts_mut(target.pointer(), size);
            courier.fetch(stream, source, bytes)
        }
    })
}

/// `None` if the address is in no allocation of the context's.
#[inline]
fn is_on_device(context: &Context, queue: &Queue, address: Addr) -> Option<bool> {
    context.allocations.find(address, |found| {
        found.kind == MemoryKind::Device && found.station.device == queue.station.device
    })
}
