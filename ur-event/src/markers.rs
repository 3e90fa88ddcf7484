//! Commands that only order others.

use std::sync::Arc;

use ur_core::Result;
use ur_queue::gpu::{Ordering, Role, Sink};
use ur_sys::ur_command_t;

use crate::{Command, Enqueue, Kept};

/// A command with no work.
#[derive(Clone, Copy)]
pub struct Empty(Ordering);

impl Empty {
    /// Follows its wait list and nothing else, as a command that turned out to have no work does.
    pub const COMMAND: Self = Self(Ordering::Free(Role::Compute));
    pub const MARKER: Self = Self(Ordering::Marker);
    pub const BARRIER: Self = Self(Ordering::Barrier);
}

impl Command for Empty {
    fn keep(&self) -> Result<Kept> {
        Ok(Arc::new(*self))
    }

    fn ordering(&self) -> Ordering {
        self.0
    }

    fn gpu(&self, _: &mut dyn Sink) -> Result<()> {
        Ok(())
    }

    fn opencl(&self, _: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        Ok(())
    }
}

impl Enqueue<'_> {
    /// Gives the event, if one is wanted, of a command that the caller has carried out.
    #[inline]
    pub fn report_done(self, kind: ur_command_t) -> Result<()> {
        match self.event.is_wanted() {
            true => self.submit(kind, &Empty::COMMAND),
            false => Ok(()),
        }
    }
}

#[doc(alias = "urEnqueueEventsWait")]
pub fn marker(enqueue: Enqueue) -> Result<()> {
    let marker = if enqueue.waits.is_empty() {
        Empty::MARKER
    } else {
        Empty::COMMAND
    };
    enqueue.submit(ur_command_t::EVENTS_WAIT, &marker)
}

#[doc(alias = "urEnqueueEventsWaitWithBarrier")]
pub fn barrier(enqueue: Enqueue) -> Result<()> {
    enqueue.submit(ur_command_t::EVENTS_WAIT_WITH_BARRIER, &Empty::BARRIER)
}

#[doc(alias = "urEnqueueTimestampRecordingExp")]
pub fn timestamp(enqueue: Enqueue, blocking: bool) -> Result<()> {
    enqueue.submit_and(
        blocking,
        ur_command_t::TIMESTAMP_RECORDING_EXP,
        &Empty::MARKER,
    )
}
