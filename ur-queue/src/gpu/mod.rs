//! A queue on a GPU: one lane if it is in order, and several if it is not.

mod router;
mod submission;

use std::sync::Arc;

use ur_context::gpu::{Courier, Lane, Station};
use ur_core::{NativeOwnership, Result};
use ur_driver::gpu::{Priority, Stream};
use ur_sys::ur_queue_flags_t as Flags;

pub use router::Role;
use router::Router;
pub use submission::{Migrant, Ordering, Request, Sink, Submitted};

pub struct Queue {
    pub station: Arc<Station>,
    priority: Priority,
    /// The only lane of an in-order queue.
    first: Arc<Lane>,
    router: Option<Box<Router>>,
}

impl Queue {
    pub(crate) fn new(station: &Arc<Station>, flags: Flags) -> Result<Self> {
        let priority = match flags {
            _ if flags.contains(Flags::PRIORITY_HIGH) => Priority::High,
            _ if flags.contains(Flags::PRIORITY_LOW) => Priority::Low,
            _ => Priority::Normal,
        };
        if flags.contains(Flags::USE_DEFAULT_STREAM) {
            return Ok(Self::import(station, 0, NativeOwnership::Borrowed));
        }
        if flags.contains(Flags::SYNC_WITH_DEFAULT_STREAM) {
            return Ok(Self::shared_with_program(
                station,
                Stream::blocking(station.raw(), priority)?,
            ));
        }
        let router = flags
            .contains(Flags::OUT_OF_ORDER_EXEC_MODE_ENABLE)
            .then(Box::default);
        Ok(Self {
            station: station.clone(),
            priority,
            first: station.take_lane(priority)?,
            router,
        })
    }

    pub(crate) fn import(
        station: &Arc<Station>,
        handle: usize,
        ownership: NativeOwnership,
    ) -> Self {
        Self::shared_with_program(station, Stream::import(station.raw(), handle, ownership))
    }

    fn shared_with_program(station: &Arc<Station>, stream: Stream) -> Self {
        let first = Lane::new(stream);
        first.expose();
        station.note_busy(&first);
        Self {
            station: station.clone(),
            priority: Priority::Normal,
            first,
            router: None,
        }
    }

    /// The lane that every command goes to, if the queue is in order.
    pub fn only_lane(&self) -> Option<&Arc<Lane>> {
        self.router.is_none().then_some(&self.first)
    }

    /// A quick first look at whether [`Queue::with_courier`] could succeed.
    #[inline]
    pub fn may_be_at_rest(&self) -> bool {
        self.first.is_known_idle()
    }

    /// Runs `errand` as the queue's next command, if the device has no other work. Says whether it did.
    #[inline]
    pub fn with_courier(
        &self,
        errand: impl FnOnce(&mut Courier, &Stream) -> Result<()>,
    ) -> Result<bool> {
        let Some(mut courier) = self.station.courier() else {
            return Ok(false);
        };
        self.first.while_idle(|stream| errand(&mut courier, stream))
    }

    fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        std::iter::once(&self.first)
            .chain(self.router.iter().flat_map(|router| router.further_lanes()))
    }

    /// Inside a native command, the stream that the command is on. Otherwise a stream that has
    /// all earlier commands ahead of it.
    pub(crate) fn native_handle(&self) -> Result<usize> {
        if let Some(stream) = self.lanes().find_map(|lane| lane.stream_for_host_work()) {
            return Ok(stream.raw().expose_provenance());
        }
        if let Some(router) = &self.router {
            router.converge(self)?;
        }
        let stream = self.first.expose();
        self.station.note_busy(&self.first);
        Ok(stream.raw().expose_provenance())
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.lanes().for_each(|lane| lane.flush());
        Ok(())
    }

    pub(crate) fn finish(&self) -> Result<()> {
        // All lanes get their work before we wait for any.
        self.lanes()
            .skip(1)
            .filter(|lane| !lane.is_known_idle())
            .for_each(|lane| lane.flush());
        let result = self
            .lanes()
            .map(|lane| lane.finish())
            .fold(Ok(()), Result::and);
        self.station.collect();
        result
    }

    pub(crate) fn is_idle(&self) -> Result<bool> {
        self.lanes()
            .try_fold(true, |idle, lane| Ok(idle && lane.is_idle()?))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // The first lane goes back last, to be the next queue's first with its graphs.
        let lanes: smallvec::SmallVec<_, 1> = self.lanes().cloned().collect();
        lanes
            .into_iter()
            .rev()
            .for_each(|lane| self.station.put_lane(lane, self.priority));
    }
}
