//! Enqueues: a queue, a wait list and whether an event is wanted, then the command.

use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use smallvec::SmallVec;
use ur_sys::*;

use crate::{Address, Buffer, Event, Library, Queue, Result, call, enqueue};

/// What a command gives back.
pub trait Output {
    type Value;

    /// Runs an enqueue, handing it the pointer for its event.
    fn collect(
        ur: &'static Library,
        enqueue: impl FnOnce(*mut ur_event_handle_t) -> Result<()>,
    ) -> Result<Self::Value>;
}

/// The command has no event.
pub struct Untracked;

/// The command returns its event.
pub struct Tracked;

impl Output for Untracked {
    type Value = ();

    #[inline]
    fn collect(
        _: &'static Library,
        enqueue: impl FnOnce(*mut ur_event_handle_t) -> Result<()>,
    ) -> Result<()> {
        enqueue(null_mut())
    }
}

impl Output for Tracked {
    type Value = Event;

    #[inline]
    fn collect(
        ur: &'static Library,
        enqueue: impl FnOnce(*mut ur_event_handle_t) -> Result<()>,
    ) -> Result<Event> {
        Event::create(ur, enqueue)
    }
}

/// A command about to be enqueued. Up to eight events fit in its wait list without allocating.
#[must_use]
pub struct Command<'a, O = Untracked> {
    queue: &'a Queue,
    waits: SmallVec<ur_event_handle_t, 8>,
    blocking: bool,
    output: PhantomData<O>,
}

impl Queue {
    /// A command with no wait list and no event.
    #[inline]
    pub fn enqueue(&self) -> Command<'_> {
        Command {
            queue: self,
            waits: SmallVec::new(),
            blocking: false,
            output: PhantomData,
        }
    }

    #[inline]
    pub fn tracked(&self) -> Command<'_, Tracked> {
        self.enqueue().tracked()
    }

    #[inline]
    pub fn after<'a>(&'a self, events: impl IntoIterator<Item = &'a Event>) -> Command<'a> {
        self.enqueue().after(events)
    }

    #[inline]
    pub fn blocking(&self) -> Command<'_> {
        self.enqueue().blocking()
    }
}

impl<'a, O: Output> Command<'a, O> {
    /// Asks for an event.
    #[inline]
    pub fn tracked(self) -> Command<'a, Tracked> {
        Command {
            queue: self.queue,
            waits: self.waits,
            blocking: self.blocking,
            output: PhantomData,
        }
    }

    /// Adds to the wait list.
    #[inline]
    pub fn after(mut self, events: impl IntoIterator<Item = &'a Event>) -> Self {
        self.waits.extend(events.into_iter().map(Event::raw));
        self
    }

    /// Sets the `blocking` argument of the commands below that have one.
    #[inline]
    pub fn blocking(self) -> Self {
        Self {
            blocking: true,
            ..self
        }
    }

    /// Hands `enqueue` the library, the queue, the wait list's length and start, and the event's pointer.
    #[inline]
    pub fn submit(
        self,
        enqueue: impl FnOnce(
            &'static Library,
            ur_queue_handle_t,
            u32,
            *const ur_event_handle_t,
            *mut ur_event_handle_t,
        ) -> Result<()>,
    ) -> Result<O::Value> {
        let Queue { ur, raw } = *self.queue;
        let waits = if self.waits.is_empty() {
            null()
        } else {
            self.waits.as_ptr()
        };
        O::collect(ur, |event| {
            enqueue(ur, raw, self.waits.len() as u32, waits, event)
        })
    }

    #[inline]
    pub fn marker(self) -> Result<O::Value> {
        enqueue!(self, urEnqueueEventsWait())
    }

    #[inline]
    pub fn barrier(self) -> Result<O::Value> {
        enqueue!(self, urEnqueueEventsWaitWithBarrier())
    }

    #[inline]
    pub fn copy(
        self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        size: usize,
    ) -> Result<O::Value> {
        let (blocking, to, from) = (self.blocking, to.into(), from.into());
        enqueue!(
            self,
            urEnqueueUSMMemcpy(blocking, to.ptr(), from.ptr(), size)
        )
    }

    /// Each side is an address and its pitch.
    pub fn copy_2d(
        self,
        to: (Address, usize),
        from: (Address, usize),
        width: usize,
        height: usize,
    ) -> Result<O::Value> {
        let blocking = self.blocking;
        enqueue!(
            self,
            urEnqueueUSMMemcpy2D(
                blocking,
                to.0.ptr(),
                to.1,
                from.0.ptr(),
                from.1,
                width,
                height
            )
        )
    }

    #[inline]
    pub fn fill(self, to: impl Into<Address>, pattern: &[u8], size: usize) -> Result<O::Value> {
        let to = to.into();
        enqueue!(
            self,
            urEnqueueUSMFill(to.ptr(), pattern.len(), pattern.as_ptr().cast(), size)
        )
    }

    /// `to` is an address and its pitch.
    pub fn fill_2d(
        self,
        to: (Address, usize),
        pattern: &[u8],
        width: usize,
        height: usize,
    ) -> Result<O::Value> {
        enqueue!(
            self,
            urEnqueueUSMFill2D(
                to.0.ptr(),
                to.1,
                pattern.len(),
                pattern.as_ptr().cast(),
                width,
                height
            )
        )
    }

    #[inline]
    pub fn read(
        self,
        buffer: &Buffer,
        offset: usize,
        size: usize,
        to: impl Into<Address>,
    ) -> Result<O::Value> {
        let (blocking, to) = (self.blocking, to.into());
        enqueue!(
            self,
            urEnqueueMemBufferRead(buffer.raw, blocking, offset, size, to.ptr())
        )
    }

    #[inline]
    pub fn write(
        self,
        buffer: &Buffer,
        offset: usize,
        size: usize,
        from: impl Into<Address>,
    ) -> Result<O::Value> {
        let (blocking, from) = (self.blocking, from.into());
        enqueue!(
            self,
            urEnqueueMemBufferWrite(buffer.raw, blocking, offset, size, from.ptr())
        )
    }

    /// Each side is a buffer and an offset.
    pub fn copy_buffer(
        self,
        to: (&Buffer, usize),
        from: (&Buffer, usize),
        size: usize,
    ) -> Result<O::Value> {
        enqueue!(
            self,
            urEnqueueMemBufferCopy(from.0.raw, to.0.raw, from.1, to.1, size)
        )
    }

    pub fn fill_buffer(
        self,
        buffer: &Buffer,
        pattern: &[u8],
        offset: usize,
        size: usize,
    ) -> Result<O::Value> {
        enqueue!(
            self,
            urEnqueueMemBufferFill(
                buffer.raw,
                pattern.as_ptr().cast(),
                pattern.len(),
                offset,
                size
            )
        )
    }

    pub fn map(
        self,
        buffer: &Buffer,
        flags: ur_map_flags_t,
        offset: usize,
        size: usize,
    ) -> Result<(Address, O::Value)> {
        let (blocking, mut mapped) = (self.blocking, null_mut());
        let output = self.submit(|ur, queue, count, waits, event| {
            let buffer = buffer.raw;
            call!(
                ur,
                urEnqueueMemBufferMap(
                    queue,
                    buffer,
                    blocking,
                    flags,
                    offset,
                    size,
                    count,
                    waits,
                    event,
                    &mut mapped
                )
            )
        })?;
        Ok((mapped.into(), output))
    }

    pub fn unmap(self, buffer: &Buffer, mapped: Address) -> Result<O::Value> {
        enqueue!(self, urEnqueueMemUnmap(buffer.raw, mapped.ptr()))
    }
}
