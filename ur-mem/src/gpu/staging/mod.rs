//! Copies to and from plain host memory.
//!
//! The device can only reach pinned memory, and one thread cannot copy as fast as the bus moves. So
//! a large copy passes through a pinned ring, which several threads fill or empty while it is in flight.

mod ring;
mod uncached;

use ur_context::gpu::{Block, Depot, Outcome};
use ur_core::{Addr, Result, host_copy, settings};
use ur_driver::gpu::{MemoryKind, Stream, Transfer};

use crate::helpers::WORTH_SHARING;
use ring::Ring;

/// A copy with plain host memory at one end or both.
#[derive(Clone, Copy)]
pub struct Job {
    pub target: Addr,
    pub source: Addr,
    pub size: usize,
    pub plain_target: bool,
    pub plain_source: bool,
}

impl Job {
    /// Runs in the stream's order. The plain memory is done with when the stream is.
    pub fn run(self, depot: &Depot, stream: &Stream) -> Result<Outcome> {
        if self.plain_source && self.plain_target {
            stream.synchronize()?;
            host_copy::plain(self.target, self.source, self.size);
            return Ok(Outcome::Idle);
        }
        let parallel = self.size >= WORTH_SHARING;
        // The driver's own way is as fast for a small upload.
        let worthwhile = if parallel {
            settings::get().threads
        } else {
            self.plain_target
        };
        let room = if parallel {
            Ring::room_for(self.size)
        } else {
            self.size
        };
        let Some(pinned) = worthwhile.then(|| pinned_block(depot, room)).flatten() else {
            stream.transfer(&self.with_target(self.target))?;
            return Ok(Outcome::Busy);
        };

        if !parallel {
            stream.transfer(&self.with_target(pinned.start()))?;
            return self.collect(pinned, depot, stream);
        }
        // Helpers would only spin behind earlier work.
        stream.synchronize()?;
        let moved = Ring::new(self, pinned.start()).drive(stream);
        stream.synchronize()?;
        depot.free(pinned);
        moved.map(|()| Outcome::Idle)
    }

    /// Ends a download whose data the stream is putting in `pinned`.
    pub fn collect(self, pinned: Block, depot: &Depot, stream: &Stream) -> Result<Outcome> {
        stream.synchronize()?;
        host_copy::plain(self.target, pinned.start(), self.size);
        depot.free(pinned);
        Ok(Outcome::Idle)
    }

    fn with_target(self, target: Addr) -> Transfer {
        Transfer::Copy {
            target,
            source: self.source,
            size: self.size,
        }
    }
}

/// Memory to stage through. Without the cache, pinning it would cost more than staging saves.
pub fn pinned_block(depot: &Depot, size: usize) -> Option<Block> {
    settings::get()
        .caching
        .then(|| depot.allocate(MemoryKind::Host, size).ok())?
}
