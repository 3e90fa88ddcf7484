//! Puts one command on a queue.

use std::sync::Arc;

use smallvec::SmallVec;
use ur_context::gpu::{Context, Fence, HostWork, Lane, Point, Schedule, Station, Writer};
use ur_core::{Fallible, Result, error};
use ur_driver::gpu::{EventKind, Function, Launch, Transfer};

use super::{Queue, Role};

/// Where the steps of a command go: a queue, or a recording.
pub trait Sink {
    fn context(&self) -> &Context;

    fn station(&self) -> &Arc<Station>;

    /// The index of the device in its context.
    fn slot(&self) -> usize;

    /// Whether the steps will run later, perhaps many times, so that nothing may be done for them now.
    fn is_recording(&self) -> bool;

    /// Tells a recording of memory that must be brought to the device before each of its runs.
    fn bring_each_time(&mut self, _memory: Arc<dyn Migrant>, _writes: bool) {}

    /// Tells a recording that the command would have other steps if given other arguments.
    fn note_variable_steps(&mut self) {}

    /// Tells a recording how to get the prompt twin of the next launch's function.
    fn offer_twin(&mut self, _twin: &dyn Fn() -> Option<Function>) {}

    /// Whether host work is queued ahead of the command, so that its steps will be sent later.
    fn is_stalled(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Adds to what the command follows. Comes before any of the calls below.
    fn follow(&mut self, fence: &Fence) -> Result<()>;

    /// Whether the queue is busy with work that a launch could join or follow faster than a transfer.
    fn is_batching(&mut self) -> Result<bool>;

    fn launch(&mut self, launch: &Launch) -> Result<()>;

    fn transfer(&mut self, transfer: Transfer) -> Result<()>;

    fn host(&mut self, schedule: Schedule, work: HostWork) -> Result<()>;
}

/// Memory that moves between the devices of a context.
pub trait Migrant: Send + Sync {
    /// Makes the sink's command follow the arrival of the data on its device.
    fn bring(&self, sink: &mut dyn Sink, writes: bool) -> Result<()>;
}

/// How a command is ordered beyond its wait list. An in-order queue needs none of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ordering {
    Free(Role),
    /// With an empty wait list, follows every earlier command.
    Marker,
    /// A marker that every later command follows.
    Barrier,
}

pub struct Request<'a> {
    pub context: &'a Context,
    pub slot: usize,
    pub ordering: Ordering,
    pub waits: &'a [&'a Point],
    /// The kind of point wanted at the command's end. A timed one also gets a point at its start.
    pub mark: Option<EventKind>,
}

pub struct Submitted<'a> {
    pub lane: &'a Arc<Lane>,
    pub start: Option<Point>,
    pub end: Option<Point>,
}

struct Submission<'a, 'r> {
    queue: &'a Queue,
    request: &'r Request<'r>,
    /// What the command follows besides its wait list.
    further_waits: SmallVec<Point, 1>,
    /// The index of its lane, where that is settled beforehand.
    index: Option<usize>,
    /// Opened by the first step, so that the command can prepare without the lane's lock.
    open: Option<(&'a Arc<Lane>, Writer<'a>)>,
    start: Option<Point>,
}

impl Queue {
    /// Submits the steps that `describe` gives to its sink.
    #[inline]
    pub fn submit<'a>(
        &'a self,
        request: &Request,
        describe: impl FnOnce(&mut dyn Sink) -> Result<()>,
    ) -> Result<Submitted<'a>> {
        let mut submission = Submission {
            queue: self,
            request,
            further_waits: SmallVec::new(),
            index: None,
            open: None,
            start: None,
        };
        let Some(router) = self
            .router
            .as_ref()
            .filter(|_| !matches!(request.ordering, Ordering::Free(_)))
        else {
            let described = describe(&mut submission);
            return submission.close(described, request.mark);
        };

        let mut barrier = router.lock_barrier();
        let (index, covers) = router.gather(
            self,
            &barrier,
            request.waits.is_empty(),
            &mut submission.further_waits,
        )?;
        submission.index = Some(index);
        let described = describe(&mut submission);
        if request.ordering == Ordering::Marker {
            return submission.close(described, request.mark);
        }
        let mut submitted = submission.close(described, request.mark.or(Some(EventKind::Plain)))?;
        let end = submitted.end.take().expect("a point was asked for");
        submitted.end = request.mark.map(|_| end.clone());
        router.raise(&mut barrier, index, end, covers);
        Ok(submitted)
    }
}

impl<'a> Submission<'a, '_> {
    #[inline]
    fn writer(&mut self) -> Result<&mut Writer<'a>> {
        if self.open.is_none() {
            self.open()?;
        }
        Ok(&mut self.open.as_mut().expect("it was just opened").1)
    }

    fn open(&mut self) -> Result<()> {
        let (queue, request) = (self.queue, self.request);
        let mut spread = 1;
        let (lane, ahead) = match (&queue.router, self.index, request.ordering) {
            (Some(router), Some(index), _) => (router.lane(queue, index)?, None),
            (Some(router), None, Ordering::Free(role)) => {
                let index;
                (index, spread) = router.choose(queue, role, request.waits);
                let ahead = router
                    .barrier_ahead(index)
                    .map(|(point, number)| (point, router, index, number));
                (router.lane(queue, index)?, ahead)
            }
            _ => (&queue.first, None),
        };

        let all = request
            .waits
            .iter()
            .copied()
            .chain(&self.further_waits)
            .chain(ahead.as_ref().map(|ahead| &ahead.0));
        let mut waits = SmallVec::new();
        waits.make_room(all.size_hint().0)?;
        needed_waits(lane, all, &mut waits);
        let writer = &mut self.open.insert((lane, Writer::new(lane, &waits)?)).1;
        writer.set_spread(spread);
        if let Some((_, router, index, number)) = &ahead {
            router.pass(*index, *number);
        }
        if request.mark == Some(EventKind::Timed) {
            self.start = Some(writer.mark_start()?);
        }
        Ok(())
    }

    #[inline]
    fn close(&mut self, described: Result<()>, mark: Option<EventKind>) -> Result<Submitted<'a>> {
        let end = described.and_then(|()| {
            let writer = self.writer()?;
            mark.map(|kind| writer.mark(kind)).transpose()
        });
        // Even a command that failed may have left steps on its lane.
        let Some((lane, writer)) = self.open.take() else {
            return Err(end.err().unwrap_or(error!(ERROR_UNKNOWN)));
        };
        drop(writer);
        self.queue.station.note_busy(lane);
        end.map(|end| Submitted {
            lane,
            start: self.start.take(),
            end,
        })
    }
}

/// Drops the waits that `lane`'s own order, a later point on the same lane, or the past make needless.
fn needed_waits<'p>(
    lane: &Arc<Lane>,
    all: impl Iterator<Item = &'p Point>,
    needed: &mut SmallVec<&'p Point, 16>,
) {
    let lane_of = |point: &Point| point.lane().map(Arc::as_ptr);
    needed.extend(
        all.filter(|point| lane_of(point) != Some(Arc::as_ptr(lane)) && !point.is_known_reached()),
    );
    if needed.len() > 1 {
        needed.sort_unstable_by_key(|point| (lane_of(point), std::cmp::Reverse(point.position())));
        // Positions do not count what others put on an exposed stream.
        let is_implied = |point: &Point| point.lane().is_some_and(|lane| !lane.is_exposed());
        needed
            .dedup_by(|earlier, latest| lane_of(earlier) == lane_of(latest) && is_implied(earlier));
    }
}

impl Sink for Submission<'_, '_> {
    fn context(&self) -> &Context {
        self.request.context
    }

    fn station(&self) -> &Arc<Station> {
        &self.queue.station
    }

    fn slot(&self) -> usize {
        self.request.slot
    }

    fn is_recording(&self) -> bool {
        false
    }

    fn follow(&mut self, fence: &Fence) -> Result<()> {
        debug_assert!(self.open.is_none());
        self.further_waits.extend(fence.points.iter().cloned());
        Ok(())
    }

    fn is_stalled(&mut self) -> Result<bool> {
        Ok(self.writer()?.is_stalled())
    }

    fn is_batching(&mut self) -> Result<bool> {
        Ok(self.writer()?.is_batching())
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        self.writer()?.launch(launch)
    }

    fn transfer(&mut self, transfer: Transfer) -> Result<()> {
        self.writer()?.transfer(transfer)
    }

    fn host(&mut self, schedule: Schedule, work: HostWork) -> Result<()> {
        self.writer()?.host(schedule, work)
    }
}
