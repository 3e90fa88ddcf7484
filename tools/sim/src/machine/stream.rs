//! Streams and events.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;

use super::capture::Frontier;
use super::context::this_thread;
use super::graph::Action;
use super::scheduler::OpId;
use super::work::Work;
use super::{Handle, Sim, State};
use crate::error::{self, Result};

pub const LEGACY: Handle = 1;
pub const PER_THREAD: Handle = 2;

pub struct Stream {
    pub context: Handle,
    /// Ordered with the legacy stream.
    pub blocking: bool,
    pub priority: i32,
    pub built_in: bool,
    pub capture: Option<Frontier>,
    last: OpId,
}

impl Stream {
    pub fn built_in(context: Handle) -> Self {
        Self {
            context,
            blocking: true,
            priority: 0,
            built_in: true,
            capture: None,
            last: 0,
        }
    }
}

#[derive(Clone, Default)]
pub enum Record {
    #[default]
    Never,
    Submitted(OpId, Rc<Cell<u64>>),
    Captured(Frontier),
}

pub struct Event {
    pub context: Handle,
    pub timed: bool,
    pub interprocess: bool,
    /// Shared with the events opened from its interprocess handle.
    pub record: Rc<RefCell<Record>>,
}

impl State {
    pub fn create_stream(&mut self, blocking: bool, priority: i32) -> Result<Handle> {
        let (context, priority) = (
            self.current()?,
            priority.clamp(super::limits::HIGHEST_PRIORITY, 0),
        );
        Ok(self.streams.add(Stream {
            blocking,
            priority,
            built_in: false,
            ..Stream::built_in(context)
        }))
    }

    /// The live stream that a handle names, and its context, which has not faulted.
    pub fn resolve(&mut self, stream: Handle) -> Result<(Handle, Handle)> {
        let stream = match stream {
            0 | LEGACY => self.contexts.get(self.current()?)?.legacy_stream,
            PER_THREAD => {
                let context = self.current()?;
                let streams = self
                    .contexts
                    .get_mut(context)?
                    .thread_streams
                    .entry(this_thread());
                *streams.or_insert_with(|| self.streams.add(Stream::built_in(context)))
            }
            stream => stream,
        };
        let context = self.streams.get(stream)?.context;
        self.healthy(context)?;
        Ok((stream, context))
    }

    /// As `resolve`, for a stream that must belong to the current context.
    pub fn resolve_current(&mut self, stream: Handle) -> Result<(Handle, Handle)> {
        let (stream, context) = self.resolve(stream)?;
        self.require_current(context).map(|()| (stream, context))
    }

    /// What the stream's next work would wait for.
    pub(super) fn predecessors(&mut self, stream: Handle) -> Result<SmallVec<OpId, 2>> {
        let &Stream {
            context,
            blocking,
            last,
            ..
        } = self.streams.get(stream)?;
        let (legacy, mut after) = (
            self.contexts.get(context)?.legacy_stream,
            SmallVec::from([last]),
        );
        if stream == legacy {
            self.refuse_if_capturing(
                |each| each.context == context && each.blocking,
                error::STREAM_CAPTURE_IMPLICIT,
            )?;
            after.extend(self.contexts.get(context)?.unjoined.values().copied());
        } else if blocking {
            after.push(self.streams.get(legacy)?.last);
        }
        Ok(after)
    }

    pub fn create_event(&mut self, timed: bool, interprocess: bool) -> Result<Handle> {
        Ok(self.events.add(Event {
            context: self.current()?,
            timed,
            interprocess,
            record: Rc::default(),
        }))
    }

    /// The work that an event stands for, and its context.
    fn awaited(&mut self, event: Handle) -> Result<(OpId, Handle)> {
        let Event {
            context, record, ..
        } = self.events.get(event)?;
        let (context, record) = (*context, record.borrow().clone());
        match record {
            Record::Never => Ok((0, context)),
            Record::Submitted(id, _) => Ok((id, context)),
            Record::Captured(frontier) => {
                Err(self.invalidate(frontier.capture, error::CAPTURED_EVENT))
            }
        }
    }
}

impl Sim {
    /// Puts work on a resolved stream that is not capturing.
    pub(super) fn append(&mut self, stream: Handle, also_after: OpId, work: Work) -> Result<OpId> {
        let after = self.predecessors(stream)?;
        let &Stream {
            context, blocking, ..
        } = self.streams.get(stream)?;
        let id = self.submit(context, after.into_iter().chain([also_after]), work);
        self.streams.get_mut(stream)?.last = id;
        let context = self.contexts.get_mut(context)?;
        if stream == context.legacy_stream {
            context.unjoined.clear();
        } else if blocking {
            context.unjoined.insert(stream, id);
        }
        Ok(id)
    }

    /// Puts work on a stream, or in the graph that it is capturing.
    pub fn enqueue(&mut self, stream: Handle, work: Work) -> Result<OpId> {
        let (stream, _) = self.resolve(stream)?;
        if self.streams.get(stream)?.capture.is_some() {
            return self.capture(stream, Action::Work(work)).map(|()| 0);
        }
        let id = self.append(stream, 0, work)?;
        self.relieve();
        Ok(id)
    }

    /// Waits for a stream, or if not `block` only asks.
    pub fn synchronise(&mut self, stream: Handle, block: bool) -> Result {
        let (stream, context) = self.resolve(stream)?;
        self.refuse_in_capture(stream)?;
        let targets = self.predecessors(stream)?;
        self.finish(&targets, context, block)
    }

    pub fn synchronise_event(&mut self, event: Handle, block: bool) -> Result {
        let (id, context) = self.awaited(event)?;
        self.finish(&[id], context, block)
    }

    pub(super) fn finish(&mut self, targets: &[OpId], context: Handle, block: bool) -> Result {
        if block {
            self.wait(targets);
            self.trim_pools();
        }
        let done = self.poll(targets);
        self.healthy(context)?;
        if done { Ok(()) } else { Err(error::NOT_READY) }
    }

    /// Its work goes on.
    pub fn destroy_stream(&mut self, stream: Handle) -> Result {
        if self.streams.get(stream)?.built_in {
            return Err(error::INVALID_HANDLE.misuse("a default stream cannot be destroyed"));
        }
        let context = self.streams.remove(stream)?.context;
        self.abandon_captures_of(stream);
        let state = &mut **self;
        state
            .contexts
            .get_mut(context)?
            .unjoined
            .retain(|_, id| state.scheduler.ops.contains_key(id));
        self.healthy(context).map(drop)
    }

    /// In a capture, an `external` record becomes a node.
    pub fn record(&mut self, event: Handle, stream: Handle, external: bool) -> Result {
        let (stream, context) = self.resolve(stream)?;
        if self.events.get(event)?.context != context {
            return Err(error::INVALID_HANDLE
                .misuse("the event and the stream belong to different contexts"));
        }
        let record = match self.streams.get(stream)?.capture.clone() {
            Some(_) if external => return self.capture(stream, Action::Record(event)),
            Some(frontier) => self
                .capturing(&frontier)
                .map(|_| Record::Captured(frontier.clone()))?,
            None if external => return Err(error::ILLEGAL_STATE),
            None => {
                let time = Rc::<Cell<u64>>::default();
                Record::Submitted(self.append(stream, 0, Work::Stamp(time.clone()))?, time)
            }
        };
        self.events.get(event)?.record.replace(record);
        Ok(())
    }

    /// In a capture, an `external` wait becomes a node.
    pub fn wait_for_event(&mut self, stream: Handle, event: Handle, external: bool) -> Result {
        let (stream, _) = self.resolve(stream)?;
        let record = self.events.get(event)?.record.borrow().clone();
        match (
            self.streams
                .get(stream)?
                .capture
                .as_ref()
                .map(|frontier| frontier.capture),
            record,
        ) {
            (Some(_), _) if external => self.capture(stream, Action::Wait(event)),
            (None, _) if external => Err(error::ILLEGAL_STATE),
            (_, Record::Never) => Ok(()),
            (_, Record::Captured(frontier)) => self.join_capture(stream, frontier),
            (Some(capture), Record::Submitted(..)) => {
                Err(self.invalidate(capture, error::STREAM_CAPTURE_ISOLATION))
            }
            (None, Record::Submitted(id, _)) => self.append(stream, id, Work::Nothing).map(drop),
        }
    }

    pub fn elapsed_milliseconds(&mut self, start: Handle, end: Handle) -> Result<f32> {
        if self.events.get(start)?.context != self.events.get(end)?.context {
            return Err(error::INVALID_HANDLE.misuse("the events belong to different contexts"));
        }
        let [start, end] = [start, end].map(|event| {
            let (id, context) = self.awaited(event)?;
            self.healthy(context)?;
            let event = self.events.get(event)?;
            match &*event.record.borrow() {
                Record::Submitted(_, time) if event.timed => {
                    Ok((!self.is_pending(id)).then(|| time.get()))
                }
                _ => Err(error::INVALID_HANDLE.misuse("the event is unrecorded or has no timing")),
            }
        });
        let (start, end) = start?.zip(end?).ok_or(error::NOT_READY)?;
        Ok((end.wrapping_sub(start) as i64 as f64 / 1e6) as f32)
    }
}
