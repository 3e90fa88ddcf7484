//! USM copies that the calling thread makes itself, where the device's memory is the host's.

use ur_core::{Addr, Result, host_copy};
use ur_event::Enqueue;

use crate::usm::check_range;

/// Copying this much takes about as long as an enqueue.
const LONGEST_UNASKED: usize = 64 << 10;
/// The driver shares a larger copy among its cores.
const LONGEST_ALONE: usize = 256 << 10;
/// With so few cores, that does not repay waking them.
const FEW_CORES: u32 = 2;
/// From this size, little of the target would stay in the cache.
const STREAMED: usize = 8 << 20;

/// Returns whether it has made the copy. If not, it has done nothing.
#[inline]
pub fn try_copy(
    enqueue: &Enqueue,
    blocking: bool,
    target: Addr,
    source: Addr,
    size: usize,
) -> Result<bool> {
    let ur_queue::Native::OpenCl(queue) = &enqueue.queue.native else {
        return Ok(false);
    };
    let device = enqueue.queue.device().native.opencl()?;
    let longest = match blocking {
        false => LONGEST_UNASKED,
        true if device.compute_units > FEW_CORES => LONGEST_ALONE,
        true => usize::MAX,
    };
    if !device.platform.usm_is_system_memory
        || size > longest
        || !queue.lane.may_be_bypassed()
        || !enqueue.waits.is_empty()
        || enqueue.queue.capture.is_set()
        // An overlap is for the driver to refuse.
        || target.0.abs_diff(source.0) < size
    {
        return Ok(false);
    }
    for end in [target, source] {
        check_range(&enqueue.queue.context, end, size)?;
    }
    Ok(queue.lane.bypass(|| match size {
        STREAMED.. => host_copy::streaming(target, source, size),
        _ => host_copy::plain(target, source, size),
    }))
}
