//! An event on a GPU: the point at the end of its command.

use std::sync::Arc;

use smallvec::SmallVec;
use ur_context::gpu::{Context, Epoch, Point};
use ur_core::{Error, Fallible, NativeOwnership, Result, clock, error};
use ur_driver::gpu::{self as driver, EventKind};
use ur_queue::gpu::{Queue, Request};
use ur_sys::{ur_command_t, ur_event_status_t, ur_profiling_info_t, ur_queue_flags_t};

use crate::{Command, Enqueue};

#[derive(Clone)]
pub struct Event {
    pub end: Point,
    profile: Option<Profile>,
}

#[derive(Clone)]
struct Profile {
    queued: u64,
    start: Point,
    epoch: Arc<Epoch>,
}

#[inline]
pub(crate) fn submit(
    queue: &Queue,
    enqueue: &Enqueue,
    blocking: bool,
    kind: ur_command_t,
    command: &impl Command,
    traced: bool,
) -> Result<Option<Event>> {
    let mut waits = SmallVec::<&Point, 16>::new();
    for event in enqueue.waits {
        waits.try_push(&event.native.gpu()?.end)?;
    }
    let is_timestamp = kind == ur_command_t::TIMESTAMP_RECORDING_EXP;
    let timed = is_timestamp
        || traced
        || enqueue
            .queue
            .flags
            .contains(ur_queue_flags_t::PROFILING_ENABLE);
    let mark = (traced || enqueue.event.is_wanted()).then_some(if timed {
        EventKind::Timed
    } else {
        EventKind::Plain
    });
    let timing = if mark == Some(EventKind::Timed) {
        Some((queue.station.epoch()?, clock::now()))
    } else {
        None
    };

    let request = Request {
        context: enqueue.queue.context.native.gpu()?,
        slot: enqueue.queue.slot,
        ordering: command.ordering(),
        waits: &waits,
        mark,
    };
    let submitted = queue.submit(&request, |sink| command.gpu(sink))?;
    if blocking {
        submitted
            .end
            .as_ref()
            .map_or_else(|| submitted.lane.finish(), Point::wait)?;
    }
    Ok(submitted.end.map(|end| {
        // A timestamp is one instant.
        let start = if is_timestamp {
            Some(end.clone())
        } else {
            submitted.start
        };
        Event {
            end,
            profile: timing.zip(start).map(|((epoch, queued), start)| Profile {
                queued,
                start,
                epoch,
            }),
        }
    }))
}

impl Event {
    pub(crate) fn import(
        context: &Context,
        handle: usize,
        ownership: NativeOwnership,
    ) -> Result<Self> {
        let device = context.stations[0].raw();
        Ok(Self::at(Point::import(driver::Event::import(
            device, handle, ownership,
        ))))
    }

    pub(crate) fn at(end: Point) -> Self {
        Self { end, profile: None }
    }

    pub(crate) fn status(&self) -> Result<ur_event_status_t> {
        Ok(if self.end.is_reached()? {
            ur_event_status_t::COMPLETE
        } else {
            ur_event_status_t::SUBMITTED
        })
    }

    /// When it started and ended, once it has. Never waits, and leaves failures for the program to find.
    pub(crate) fn span(&self) -> Result<Option<(u64, u64)>> {
        let profile = self.profile.as_ref().ok_or(Error::unsupported())?;
        if !self.end.is_reached()? {
            return Ok(None);
        }
        let first = profile.start.event()?;
        let start = profile.epoch.time_of(first)?.max(profile.queued);
        Ok(Some((start, start + self.end.event()?.since(first)?)))
    }

    pub(crate) fn time(&self, name: ur_profiling_info_t) -> Result<u64> {
        let profile = self
            .profile
            .as_ref()
            .ok_or(error!(ERROR_PROFILING_INFO_NOT_AVAILABLE))?;
        let start = || {
            profile.start.wait()?;
            // The clocks agree to some microseconds, which must not put a start before its enqueue.
            Ok::<_, Error>(
                profile
                    .epoch
                    .time_of(profile.start.event()?)?
                    .max(profile.queued),
            )
        };
        match name {
            ur_profiling_info_t::COMMAND_QUEUED | ur_profiling_info_t::COMMAND_SUBMIT => {
                Ok(profile.queued)
            }
            ur_profiling_info_t::COMMAND_START => start(),
            ur_profiling_info_t::COMMAND_END | ur_profiling_info_t::COMMAND_COMPLETE => {
                self.end.wait()?;
                Ok(start()? + self.end.event()?.since(profile.start.event()?)?)
            }
            _ => Err(Error::unknown_query()),
        }
    }
}
