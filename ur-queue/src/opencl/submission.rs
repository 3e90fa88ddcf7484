//! Puts one command on a queue.

use std::any::Any;

use parking_lot::Mutex;
use smallvec::SmallVec;
use ur_context::Context;
use ur_context::opencl::{Lane, LaneKind};
use ur_core::{Fallible, Ref, Result};
use ur_driver::opencl::{Event, Operand, Platform, Step, sys::*};

use super::Queue;
use crate::gpu::Ordering;

/// Where the steps of a command go: a queue, or a recording. Each step follows the one before.
pub trait Sink {
    fn context(&self) -> &Ref<Context>;

    /// The index of the device in its context.
    fn slot(&self) -> usize;

    /// Whether the steps will run later, perhaps many times, so that nothing may be done for them now.
    fn is_recording(&self) -> bool;

    /// Must come before the steps of a command that may have more than one.
    fn expect_several(&mut self);

    /// Keeps what the steps read until they have ended. Must come before them.
    fn keep(&mut self, data: Box<dyn Any + Send + Sync>);

    fn step(&mut self, step: Step) -> Result<()>;

    /// A step that runs on a thread of ours, and so may call into UR.
    fn host(&mut self, work: Box<dyn Fn() + Send + Sync>) -> Result<()>;
}

pub struct Request<'a> {
    /// The index of the queue's device in its context.
    pub slot: usize,
    pub ordering: Ordering,
    pub waits: &'a [&'a Event],
    pub blocking: bool,
    /// Whether an event is wanted.
    pub mark: bool,
}

pub struct Submitted {
    /// The first step's event, if there were several and the queue is profiled.
    pub start: Option<Event>,
    /// There if it was asked for.
    pub end: Option<Event>,
    /// So many of the queue's commands have ended when this one has.
    pub covers: u64,
    /// How many commands the queue had been given with this one.
    pub position: u64,
}

struct Submission<'a> {
    context: &'a Ref<Context>,
    platform: &'static Platform,
    lane: &'a Lane,
    barrier: &'a Mutex<Option<Event>>,
    request: &'a Request<'a>,
    several: bool,
    has_steps: bool,
    /// Whether the caller has nothing more to wait for.
    has_waited: bool,
    kept: Vec<Box<dyn Any + Send + Sync>>,
    start: Option<Event>,
    last: Option<Event>,
}

impl Queue {
    /// Submits the steps that `describe` gives to its sink.
    #[inline]
    pub fn submit(
        &self,
        request: &Request,
        describe: impl FnOnce(&mut dyn Sink) -> Result<()>,
    ) -> Result<Submitted> {
        let lane = &*self.lane;
        let entered = lane.enter();
        let before = lane.submitted();
        let mut submission = Submission {
            context: &self.context,
            platform: self.context.native.opencl()?.platform,
            lane,
            barrier: &self.barrier,
            request,
            several: false,
            has_steps: false,
            has_waited: !request.blocking,
            kept: Vec::new(),
            start: None,
            last: None,
        };
        let described = describe(&mut submission).and_then(|()| submission.stand_in());
        let position = if submission.has_steps {
            lane.count_command() + 1
        } else {
            before
        };
        drop(entered);
        let is_next = position == before + 1;
        submission.let_go();
        described?;

        let is_last = lane.is_in_order()
            || (request.waits.is_empty() && !matches!(request.ordering, Ordering::Free(_)));
        let covers = if is_last {
            before + u64::from(is_next)
        } else {
            0
        };
        if request.blocking {
            if let (false, Some(end)) = (submission.has_waited, &submission.last) {
                lane.wait(end, position)?;
            }
            lane.note_ended(covers);
        }
        Ok(Submitted {
            start: submission.start,
            end: submission.last.filter(|_| request.mark),
            covers,
            position,
        })
    }

    /// An event that is timed at this point of a queue that has no profiling, and the point's end.
    pub fn stamp(&self, slot: usize, after: &Event) -> Result<(Event, Event)> {
        let context = self.context.native.opencl()?;
        let mut timer = self.timer.lock();
        let kind = LaneKind {
            flags: CL_QUEUE_PROFILING_ENABLE,
            priority: None,
        };
        let timer = match &*timer {
            Some(timer) => timer,
            None => timer.insert(context.take_lane(&self.context.devices[slot], kind)?),
        };
        let follow = |lane: &Lane, event: &Event| {
            let _alone = lane.turn_to_enqueue();
            let marker =
                Step::Marker.enqueue(context.platform, &lane.raw, &[event], false, true)?;
            lane.count_command();
            lane.flush()?;
            Ok::<_, ur_core::Error>(marker.expect("an event was asked for"))
        };
        let stamp = follow(timer, after)?;
        follow(&self.lane, &stamp).map(|end| (stamp, end))
    }
}

impl Submission<'_> {
    /// A command with no steps still has its place in the queue's order.
    #[inline]
    fn stand_in(&mut self) -> Result<()> {
        let Request {
            ordering,
            waits,
            blocking,
            mark,
            ..
        } = *self.request;
        let orders =
            !waits.is_empty() || (ordering == Ordering::Barrier && !self.lane.is_in_order());
        if self.has_steps || !(orders || mark || blocking) {
            return Ok(());
        }
        // A marker would have to be handed to one of the driver's threads and back.
        let is_over = self.platform.usm_is_system_memory
            && matches!(ordering, Ordering::Free(_))
            && waits.is_empty()
            && self.lane.may_be_bypassed();
        if is_over {
            let end = self
                .last
                .insert(Event::user(&self.context.native.opencl()?.raw)?);
            self.has_waited = true;
            return end.signal(CL_COMPLETE);
        }
        self.step(if ordering == Ordering::Barrier {
            Step::Barrier
        } else {
            Step::Marker
        })
    }

    /// Makes a copy a [`Step::SystemCopy`] if the driver's free need not know of it: it is between
    /// USM of ours, or it starts at once and ends within the call.
    #[inline]
    fn cheapest<'s>(&self, step: Step<'s>) -> Result<Step<'s>> {
        let Step::Copy {
            target: (Operand::Address(target), to),
            source: (Operand::Address(source), from),
            size,
        } = step
        else {
            return Ok(step);
        };
        let context = self.context.native.opencl()?;
        let is_brief =
            self.request.blocking && self.request.waits.is_empty() && self.lane.is_known_idle();
        let may_hide = self.platform.usm_is_system_memory
            && (is_brief || (context.hides_use_of(target) && context.hides_use_of(source)));
        Ok(match may_hide {
            true => Step::SystemCopy {
                target: target + to,
                source: source + from,
                size,
            },
            false => step,
        })
    }

    fn pending_barrier(&self) -> Option<Event> {
        let barrier = self.barrier.lock().clone();
        barrier.filter(Event::is_pending)
    }

    fn would_lift_barrier(&self) -> Result<bool> {
        Ok(!self.has_steps
            && !self.request.waits.is_empty()
            && !self.lane.is_in_order()
            && self.context.devices[self.request.slot]
                .native
                .opencl()?
                .forgets_barriers)
    }

    /// Hands what was kept to the last step, to drop when it ends.
    #[inline]
    fn let_go(&mut self) {
        if let (false, Some(last)) = (self.kept.is_empty(), &self.last) {
            let kept = std::sync::Arc::new(std::mem::take(&mut self.kept));
            let share = kept.clone();
            if last.when(CL_COMPLETE, move |_| drop(share)).is_err() {
                _ = last.wait();
            }
        }
    }

    #[inline]
    fn enqueue(&mut self, step: Step, gate: Option<&Event>, mark: bool) -> Result<()> {
        if matches!(step, Step::Barrier) && self.would_lift_barrier()? {
            // A marker does follow the earlier barrier, and the new one follows the marker.
            self.several = true;
            self.enqueue(Step::Marker, None, true)?;
        }
        let alone = self.lane.turn_to_enqueue();
        let may_block =
            alone.is_none() && self.request.blocking && !self.several && step.can_block();
        let turn = if may_block {
            self.lane.turn_to_wait()?
        } else {
            None
        };
        let blocks = turn.is_some();
        let step = self.cheapest(step)?;
        let is_unordered = !self.lane.is_in_order();
        let mut raised =
            (is_unordered && matches!(step, Step::Barrier)).then(|| self.barrier.lock());
        let mark = mark
            || raised.is_some()
            || self.request.mark
            || (self.request.blocking && !blocks)
            || (self.several && is_unordered)
            || !self.kept.is_empty();
        let previous = gate.or(self.last.as_ref());
        let waits = if self.has_steps || gate.is_some() {
            previous.as_slice()
        } else {
            self.request.waits
        };
        // On Intel's runtime, a marker with a wait list follows nothing else.
        let is_loose = is_unordered && matches!(step, Step::Marker) && !waits.is_empty();
        let event = match is_loose.then(|| self.pending_barrier()).flatten() {
            Some(barrier) => {
                let mut all = SmallVec::<_, 8>::new();
                all.try_extend(waits.iter().copied().chain([&barrier]))?;
                step.enqueue(self.platform, &self.lane.raw, &all, blocks, mark)
            }
            None => step.enqueue(self.platform, &self.lane.raw, waits, blocks, mark),
        }?;
        if let Some(raised) = &mut raised {
            raised.clone_from(&event);
        }
        let previous = std::mem::replace(&mut self.last, event);
        if self.start.is_none() && self.lane.kind.flags & CL_QUEUE_PROFILING_ENABLE != 0 {
            self.start = previous;
        }
        self.has_steps = true;
        self.has_waited |= blocks;
        Ok(())
    }
}

impl Sink for Submission<'_> {
    fn context(&self) -> &Ref<Context> {
        self.context
    }

    fn slot(&self) -> usize {
        self.request.slot
    }

    fn is_recording(&self) -> bool {
        false
    }

    fn expect_several(&mut self) {
        self.several = true;
    }

    fn keep(&mut self, data: Box<dyn Any + Send + Sync>) {
        self.kept.push(data);
    }

    #[inline]
    fn step(&mut self, step: Step) -> Result<()> {
        self.enqueue(step, None, false)
    }

    fn host(&mut self, work: Box<dyn Fn() + Send + Sync>) -> Result<()> {
        self.several = true;
        // A marker with no wait list would follow everything, which the work need not.
        if self.lane.is_in_order() || !self.request.waits.is_empty() {
            self.enqueue(Step::Marker, None, true)?;
        } else if let Some(barrier) = self.pending_barrier() {
            self.enqueue(Step::Marker, Some(&barrier), true)?;
        }
        let ready = self.last.clone();
        let gate = Event::user(&self.context.native.opencl()?.raw)?;
        self.enqueue(Step::Marker, Some(&gate), false)?;
        let opener = gate.clone();
        let run = move |status| {
            if status == CL_COMPLETE {
                work();
            }
            _ = opener.signal(status);
        };
        match ready {
            Some(ready) => ready
                .when(CL_COMPLETE, run)
                .inspect_err(|_| _ = gate.signal(CL_COMPLETE))?,
            None => ur_driver::opencl::workers::run(move || run(CL_COMPLETE)),
        }
        self.lane.flush()
    }
}
