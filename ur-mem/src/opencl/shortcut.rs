//! Copies and fills that the calling thread makes itself, where the device's memory is the host's.

use ur_context::opencl::Lane;
use ur_core::host_copy::{self, Boxes};
use ur_core::{Addr, Extent, Layout, Result, settings};
use ur_event::{Command, Enqueue};
use ur_sys::ur_command_t;

use super::shared_copy;
use crate::helpers::WORTH_SHARING;
use crate::image::copy::{End, ImageCopy, extent_of};
use crate::{Base, Copy, Fill, Place};

/// Copying this much takes about as long as an enqueue.
const LONGEST_UNASKED: usize = 64 << 10;
/// The driver shares a larger copy among its cores.
const LONGEST_ALONE: usize = 256 << 10;
/// On so few cores, our helper threads share one better.
const FEW_CORES: u32 = 2;

/// A command that the host may be able to carry out.
pub trait HostWork: Command {
    /// `None` if it is over `longest` bytes, or if its memory is out of the host's reach.
    fn host_work(&self, longest: usize) -> Option<impl FnOnce()>;
}

/// [`Enqueue::submit_and`], except that the calling thread does the work where that is quicker.
#[inline]
pub fn submit(
    enqueue: Enqueue,
    blocking: bool,
    kind: ur_command_t,
    command: &impl HostWork,
) -> Result<()> {
    // One that blocks anyway can wait for the commands ahead of it.
    let can_start = |lane: &&Lane| lane.is_known_idle() || (blocking && lane.is_in_order());
    if let Some(lane) = plain_lane(&enqueue).filter(can_start) {
        let longest = match enqueue.queue.device().native.opencl()?.compute_units {
            _ if !blocking => LONGEST_UNASKED,
            1 => usize::MAX,
            ..=FEW_CORES if settings::get().threads => usize::MAX,
            _ => LONGEST_ALONE,
        };
        if let Some(work) = command.host_work(longest) {
            if blocking {
                lane.finish()?;
            }
            if lane.bypass(work) {
                return enqueue.report_done(kind);
            }
        }
    }
    enqueue.submit_and(blocking, kind, command)
}

/// The command's lane, if only that lane's work has to come before the command, and nothing has to see it pass.
#[inline]
pub(super) fn plain_lane<'a>(enqueue: &Enqueue<'a>) -> Option<&'a Lane> {
    let ur_queue::Native::OpenCl(queue) = &enqueue.queue.native else {
        return None;
    };
    let platform = enqueue.queue.context.native.opencl().ok()?.platform;
    let is_free = platform.usm_is_system_memory
        && queue.lane.is_plain()
        && enqueue.waits.is_empty()
        && !enqueue.queue.capture.is_set();
    is_free.then_some(&queue.lane)
}

impl Place {
    fn on_host(&self) -> Option<(Addr, Layout)> {
        let start = match &self.base {
            Base::Address(address) => *address,
            Base::Buffer(buffer) => buffer.native.opencl().ok()?.storage?,
        };
        Some((start, self.layout))
    }
}

impl End {
    fn on_host(&self) -> Option<(Addr, Layout)> {
        match self {
            Self::Image { image, origin } => {
                let start = image.native.opencl().ok()?.storage?;
                Some((start, image.description().ok()?.packed_from(*origin)))
            }
            Self::Linear { start, layout } => Some((*start, *layout)),
            Self::Array { .. } => None,
        }
    }
}

#[inline]
fn copy(
    target: (Addr, Layout),
    source: (Addr, Layout),
    extent: Extent,
    longest: usize,
) -> Option<impl FnOnce()> {
    let span = |(start, layout): (Addr, Layout)| {
        Some((start + layout.offset).0..(start + layout.end(extent).ok()?).0)
    };
    let (to, from) = (span(target)?, span(source)?);
    // An overlap is for the driver to judge.
    let are_apart = to.end <= from.start || from.end <= to.start;
    let boxes = Boxes {
        target,
        source,
        extent,
    };
    (are_apart && extent.bytes() <= longest).then_some(move || match extent.bytes() {
        WORTH_SHARING.. if settings::get().threads => shared_copy::run(boxes),
        _ => boxes.copy(),
    })
}

impl HostWork for Copy {
    #[inline]
    fn host_work(&self, longest: usize) -> Option<impl FnOnce()> {
        let (target, source) = (self.target.on_host()?, self.source.on_host()?);
        copy(target, source, self.extent, longest)
    }
}

impl HostWork for ImageCopy {
    fn host_work(&self, longest: usize) -> Option<impl FnOnce()> {
        let (target, source) = (self.target.on_host()?, self.source.on_host()?);
        copy(target, source, extent_of(self.region, self.pixel), longest)
    }
}

impl HostWork for Fill {
    fn host_work(&self, longest: usize) -> Option<impl FnOnce()> {
        let target = self.target.on_host()?;
        (self.extent.bytes() <= longest)
            .then_some(move || host_copy::fill(target, self.extent, &self.pattern))
    }
}
