//! An OpenCL event.

use std::sync::OnceLock;

use smallvec::SmallVec;
use ur_context::opencl::Context;
use ur_core::{Error, Fallible, NativeOwnership, Ref, Result, ensure};
use ur_driver::opencl::{self as driver, sys::*};
use ur_queue::gpu::{Ordering, Role};
use ur_queue::opencl::{Queue, Request, Sink, Submitted};
use ur_sys::{ur_command_t, ur_event_status_t, ur_profiling_info_t as Time, ur_queue_flags_t};

use crate::{Command, Enqueue};

#[derive(Clone)]
pub struct Event {
    pub raw: driver::Event,
    /// Where the command's first times are, if not in `raw`.
    start: Option<driver::Event>,
    /// Whether all its times are the end of its start.
    is_instant: bool,
    /// So many of its queue's commands have ended when it has.
    covers: u64,
    /// Its place among them, from 1.
    position: u64,
    /// Set once a wait has succeeded. Intel's status calls a command complete that was cancelled.
    complete: OnceLock<()>,
    /// The queue of an imported event, once it has been asked for.
    imported_queue: OnceLock<Option<Ref<ur_queue::Queue>>>,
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
    let mut relays = Vec::new();
    let mut waits = SmallVec::<_, 16>::new();
    for event in enqueue.waits {
        // A driver may hold a command back until its own queue is flushed.
        if let Some(other) = event.queue().filter(|other| *other != enqueue.queue) {
            other.flush()?;
        }
        let raw = &event.native.opencl()?.raw;
        if *event.context() == enqueue.queue.context {
            waits.try_push(raw)?;
        } else {
            relays.try_push(raw.relay(&enqueue.queue.context.native.opencl()?.raw)?)?;
        }
    }
    waits.try_extend(&relays)?;
    let slot = enqueue.queue.slot;
    let request = Request {
        slot,
        ordering: command.ordering(),
        waits: &waits,
        blocking,
        mark: traced || enqueue.event.is_wanted(),
    };
    let Submitted {
        mut start,
        end,
        covers,
        position,
    } = queue.submit(&request, |sink| command.opencl(sink))?;
    let Some(mut raw) = end else { return Ok(None) };

    let is_instant = kind == ur_command_t::TIMESTAMP_RECORDING_EXP;
    if is_instant
        && !enqueue
            .queue
            .flags
            .contains(ur_queue_flags_t::PROFILING_ENABLE)
    {
        queue.lane.flush()?;
        (start, raw) = queue
            .stamp(slot, &raw)
            .map(|(stamp, end)| (Some(stamp), end))?;
        if blocking {
            raw.wait_passively()?;
        }
    }
    Ok(Some(Event {
        raw,
        start,
        is_instant,
        covers,
        position,
        complete: OnceLock::new(),
        imported_queue: OnceLock::new(),
    }))
}

impl From<driver::Event> for Event {
    fn from(raw: driver::Event) -> Self {
        Self {
            raw,
            start: None,
            is_instant: false,
            covers: 0,
            position: 0,
            complete: OnceLock::new(),
            imported_queue: OnceLock::new(),
        }
    }
}

impl Event {
    pub(crate) fn import(
        context: &Context,
        handle: usize,
        ownership: NativeOwnership,
    ) -> Result<Self> {
        let raw = driver::Event::borrow(handle)?;
        ensure!(
            raw.info(CL_EVENT_CONTEXT).value::<usize>()? == context.raw.native(),
            ERROR_INVALID_CONTEXT,
            "the event is of another context"
        );
        raw.settle(ownership);
        Ok(raw.into())
    }

    #[inline]
    pub(crate) fn wait(&self, queue: Option<&Ref<ur_queue::Queue>>) -> Result<()> {
        if self.complete.get().is_some() {
            return Ok(());
        }
        match queue {
            Some(queue) => queue.native.opencl()?.lane.wait(&self.raw, self.position),
            None => self.raw.wait(),
        }?;
        _ = self.complete.set(());
        self.note_end(queue)
    }

    #[inline]
    fn note_end(&self, queue: Option<&Ref<ur_queue::Queue>>) -> Result<()> {
        if let Some(queue) = queue {
            queue.native.opencl()?.lane.note_ended(self.covers);
        }
        Ok(())
    }

    /// Its place among its queue's commands, if it follows all that have an earlier one.
    #[inline]
    pub(crate) fn rank(&self) -> Option<u64> {
        (self.covers == self.position && self.position > 0).then_some(self.position)
    }

    pub(crate) fn imported_queue(
        &self,
        context: &Ref<ur_context::Context>,
    ) -> Option<&Ref<ur_queue::Queue>> {
        let import = || {
            let handle = self.raw.info(CL_EVENT_COMMAND_QUEUE).value().ok()?;
            ur_queue::Queue::import(handle, context, None, NativeOwnership::Borrowed).ok()
        };
        self.imported_queue.get_or_init(import).as_ref()
    }

    pub(crate) fn status(&self, queue: Option<&Ref<ur_queue::Queue>>) -> Result<ur_event_status_t> {
        if self.complete.get().is_some() {
            return Ok(ur_event_status_t::COMPLETE);
        }
        Ok(match self.raw.status()? {
            CL_COMPLETE => self.note_end(queue).map(|()| ur_event_status_t::COMPLETE)?,
            CL_RUNNING => ur_event_status_t::RUNNING,
            CL_SUBMITTED => ur_event_status_t::SUBMITTED,
            // Polling must end, and SYCL knows no stage before "submitted".
            CL_QUEUED => queue
                .map_or(Ok(()), |queue| queue.flush())
                .map(|()| ur_event_status_t::SUBMITTED)?,
            _ => ur_event_status_t::ERROR,
        })
    }

    /// When it started and ended, once it has, on the clock by which it was enqueued at `enqueued`.
    pub(crate) fn span(&self, enqueued: u64) -> Result<Option<(u64, u64)>> {
        if self.raw.status()? > CL_COMPLETE {
            return Ok(None);
        }
        let first = self.start.as_ref().unwrap_or(&self.raw);
        let queued = first.time(CL_PROFILING_COMMAND_QUEUED)?;
        let on_host = |time: u64| enqueued + time.saturating_sub(queued);
        Ok(Some((
            on_host(first.time(CL_PROFILING_COMMAND_START)?),
            on_host(self.raw.time(CL_PROFILING_COMMAND_END)?),
        )))
    }

    pub(crate) fn time(&self, name: Time, queue: Option<&Ref<ur_queue::Queue>>) -> Result<u64> {
        let is_profiled =
            queue.is_none_or(|queue| queue.flags.contains(ur_queue_flags_t::PROFILING_ENABLE));
        ensure!(
            is_profiled || self.is_instant,
            ERROR_PROFILING_INFO_NOT_AVAILABLE
        );
        let start = self.start.as_ref().unwrap_or(&self.raw);
        let (event, name) = match name {
            Time::COMMAND_QUEUED if !self.is_instant => (start, CL_PROFILING_COMMAND_QUEUED),
            Time::COMMAND_QUEUED | Time::COMMAND_SUBMIT => (start, CL_PROFILING_COMMAND_SUBMIT),
            Time::COMMAND_START | Time::COMMAND_END | Time::COMMAND_COMPLETE if self.is_instant => {
                (start, CL_PROFILING_COMMAND_END)
            }
            Time::COMMAND_START => (start, CL_PROFILING_COMMAND_START),
            // The two differ only for kernels that enqueue others, which SYCL's cannot.
            Time::COMMAND_END | Time::COMMAND_COMPLETE => (&self.raw, CL_PROFILING_COMMAND_END),
            _ => return Err(Error::unknown_query()),
        };
        // OpenCL gives no time before the command has ended.
        self.wait(queue)?;
        // Intel's runtime leaves a marker's early times at zero. The next one stands in.
        let mut times = (name..=CL_PROFILING_COMMAND_END).map(|name| event.time(name));
        times.find(|time| !matches!(time, Ok(0))).unwrap_or(Ok(0))
    }
}

/// A command that is one step, and exists only on OpenCL.
pub struct Single<'a>(pub driver::Step<'a>);

impl Command for Single<'_> {
    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Transfer)
    }

    fn gpu(&self, _: &mut dyn ur_queue::gpu::Sink) -> Result<()> {
        Err(Error::unsupported())
    }

    fn opencl(&self, sink: &mut dyn Sink) -> Result<()> {
        sink.step(self.0)
    }
}
