//! One staged copy. Its chunks pass through a pinned ring: any thread copies them on the host, and
//! only the caller talks to the driver, whose locks would otherwise put the threads to sleep.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ur_core::{Addr, Result, host_copy};
use ur_driver::gpu::{Event, EventKind, Stream, Transfer};

use super::{Job, uncached};
use crate::helpers::{self, Chore};

/// Chunks in the ring, and in one transfer over the bus.
const SLOTS: usize = 64;
const BATCH: usize = 8;
const SMALLEST_CHUNK: usize = 32 << 10;
const LARGEST_CHUNK: usize = 512 << 10;
/// The ring of a larger copy is pushed out of the cores' caches by the copy itself.
const STAYS_IN_CACHES: usize = 8 << 20;

pub struct Ring {
    job: Job,
    pinned: Addr,
    chunk: usize,
    chunks: usize,
    /// The next chunk to copy on the host, and the first that may not be copied yet.
    next: AtomicUsize,
    allowed: AtomicUsize,
    /// For each slot, one more than the last chunk that was copied there.
    copied: [AtomicUsize; SLOTS],
}

fn chunk_for(size: usize) -> usize {
    (size / SLOTS)
        .next_power_of_two()
        .clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
}

impl Ring {
    /// The pinned memory that a copy of `size` bytes needs.
    pub fn room_for(size: usize) -> usize {
        SLOTS * chunk_for(size)
    }

    pub fn new(job: Job, pinned: Addr) -> Arc<Self> {
        let chunk = chunk_for(job.size);
        Arc::new(Self {
            job,
            pinned,
            chunk,
            chunks: job.size.div_ceil(chunk),
            next: AtomicUsize::new(0),
            allowed: AtomicUsize::new(if job.plain_source { SLOTS } else { 0 }),
            copied: [const { AtomicUsize::new(0) }; SLOTS],
        })
    }

    /// Carries out the copy. When it returns no thread touches host memory, but the stream may be busy.
    pub fn drive(self: &Arc<Self>, stream: &Stream) -> Result<()> {
        helpers::call(self.clone());
        let mut copied = 0;
        let result = self.pump(stream, &mut copied);
        let taken = self.next.swap(self.chunks, Ordering::AcqRel);
        while self.advance(&mut copied) < taken {
            std::thread::yield_now();
        }
        helpers::dismiss(&**self);
        result
    }

    fn pump(&self, stream: &Stream, copied: &mut usize) -> Result<()> {
        let upload = self.job.plain_source;
        let events = (0..SLOTS / BATCH).map(|_| Event::new(stream.device, EventKind::Plain));
        let events = events.collect::<Result<Vec<_>>>()?;
        let event_of = |chunk: usize| &events[chunk % SLOTS / BATCH];
        // The chunks that the bus has been given, and those that it has moved.
        let (mut issued, mut moved) = (0, 0);

        let mut patience = helpers::Patience::default();
        while self.advance(copied) < self.chunks || issued < self.chunks {
            let end = (issued + BATCH).min(self.chunks);
            if issued < end
                && end <= *copied + if upload { 0 } else { SLOTS }
                && end <= moved + SLOTS
            {
                let (offset, slot, size) = self.span(issued, BATCH);
                let (target, source) = if upload {
                    (self.job.target + offset, slot)
                } else {
                    (slot, self.job.source + offset)
                };
                stream.transfer(&Transfer::Copy {
                    target,
                    source,
                    size,
                })?;
                stream.record(event_of(issued))?;
                issued = end;
            } else if moved < issued && event_of(moved).is_reached()? {
                moved = (moved + BATCH).min(self.chunks);
                self.allowed
                    .store(moved + if upload { SLOTS } else { 0 }, Ordering::Release);
            } else if !self.help() {
                patience.wait();
                continue;
            }
            patience = helpers::Patience::default();
        }
        Ok(())
    }

    /// Moves `copied` past the chunks that the host is done with.
    fn advance(&self, copied: &mut usize) -> usize {
        while self.copied[*copied % SLOTS].load(Ordering::Acquire) > *copied {
            *copied += 1;
        }
        *copied
    }

    /// The offset in the copy, the place in the ring, and the size of `count` chunks from `first`.
    fn span(&self, first: usize, count: usize) -> (usize, Addr, usize) {
        let offset = first * self.chunk;
        let size = (count * self.chunk).min(self.job.size - offset);
        (offset, self.pinned + first % SLOTS * self.chunk, size)
    }
}

impl Chore for Ring {
    fn wants_help(&self) -> bool {
        self.next.load(Ordering::Relaxed) < self.chunks
    }

    fn help(&self) -> bool {
        let ready = self.allowed.load(Ordering::Acquire).min(self.chunks);
        let take = |next| (next < ready).then_some(next + 1);
        let Ok(index) = self
            .next
            .try_update(Ordering::AcqRel, Ordering::Relaxed, take)
        else {
            return false;
        };
        let (offset, slot, size) = self.span(index, 1);
        match (self.job.plain_source, self.job.size <= STAYS_IN_CACHES) {
            (true, true) => host_copy::streaming(slot, self.job.source + offset, size),
            (true, false) => host_copy::plain(slot, self.job.source + offset, size),
            (false, true) => uncached::load(self.job.target + offset, slot, size),
            (false, false) => host_copy::plain(self.job.target + offset, slot, size),
        }
        self.copied[index % SLOTS].store(index + 1, Ordering::Release);
        true
    }
}
