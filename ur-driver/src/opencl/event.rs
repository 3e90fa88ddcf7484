//! Events.

use std::ffi::c_void;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use opencl_sys::*;
use ur_core::Result;

use super::{Context, Event, call, create, info, workers};

/// How long a passive wait spins before it sleeps, since waking costs as much as a few small commands.
/// A longer spin gains nothing, and takes time from the driver's threads where cores are shared.
const SPIN: Duration = Duration::from_micros(30);

type Task = Box<dyn FnOnce(cl_int) + Send>;

impl Event {
    /// An event that ends when [`Event::signal`] says so.
    pub fn user(context: &Context) -> Result<Self> {
        // SAFETY: the context is alive.
        unsafe { Self::adopt(create!(clCreateUserEvent(context.raw()))?) }
    }

    /// Ends a user event, with `CL_COMPLETE` or an error code.
    pub fn signal(&self, status: cl_int) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(clSetUserEventStatus(self.raw(), status)) }
    }

    /// An event of `context` that ends when this one does. A wait list takes no other context's.
    pub fn relay(&self, context: &Context) -> Result<Self> {
        let relay = Self::user(context)?;
        let signalled = relay.clone();
        self.when(CL_COMPLETE, move |status| _ = signalled.signal(status))?;
        Ok(relay)
    }

    #[inline]
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the list is this one event.
        unsafe { call!(clWaitForEvents(1, &self.raw())) }
    }

    /// Waits without entering the driver's own wait, in which this thread may be given other work.
    pub fn wait_passively(&self) -> Result<()> {
        extern "C" fn wake(_: cl_event, _: cl_int, ended: *mut c_void) {
            // SAFETY: the driver calls this once, with the sender from below.
            drop(unsafe { Box::from_raw(ended.cast::<mpsc::Sender<()>>()) });
        }
        let start = Instant::now();
        while self.status()? > CL_COMPLETE && start.elapsed() < SPIN {
            std::thread::yield_now();
        }
        if self.status()? > CL_COMPLETE {
            let (sender, ended) = mpsc::channel::<()>();
            let sender = Box::into_raw(Box::new(sender));
            // SAFETY: the box is the callback's, or ours again if the driver refuses.
            unsafe {
                call!(clSetEventCallback(
                    self.raw(),
                    CL_COMPLETE,
                    Some(wake),
                    sender.cast()
                ))
                .inspect_err(|_| drop(Box::from_raw(sender)))
            }?;
            _ = ended.recv();
            // The callback may come just before the status changes.
            while self.status()? > CL_COMPLETE {
                std::thread::yield_now();
            }
        }
        // It has ended, so this only gives its error. On Intel's runtime the status does not show one.
        self.wait()
    }

    /// `CL_COMPLETE`, an earlier stage, which is above it, or an error code, which is below.
    pub fn status(&self) -> Result<cl_int> {
        self.info(CL_EVENT_COMMAND_EXECUTION_STATUS).value()
    }

    /// Whether it is known not to have ended. One that failed has ended.
    pub fn is_pending(&self) -> bool {
        self.status().is_ok_and(|status| status > CL_COMPLETE)
    }

    pub fn time(&self, name: cl_profiling_info) -> Result<u64> {
        // SAFETY: the event is alive.
        unsafe { info!(clGetEventProfilingInfo(self.raw(), name)) }.value()
    }

    /// Runs `task` once the event has reached `stage` or failed, with its status. It runs on a thread
    /// of ours, since a driver's callback may not block, and the last release of a queue may.
    /// One event's tasks run one at a time.
    pub fn when(&self, stage: cl_int, task: impl FnOnce(cl_int) + Send + 'static) -> Result<()> {
        extern "C" fn notify(event: cl_event, status: cl_int, task: *mut c_void) {
            // SAFETY: the driver calls this once, with the box from below.
            let task = unsafe { Box::from_raw(task.cast::<Task>()) };
            workers::run_in_turn(event.addr(), move || task(status));
        }
        // Keeping the event keeps its address from naming another's tasks.
        let (kept, expected) = (self.clone(), workers::Expected::new());
        let task = Box::into_raw(Box::<Task>::new(Box::new(move |status| {
            drop(expected);
            task(status);
            drop(kept);
        })));
        // SAFETY: the box is the callback's, or ours again if the driver refuses.
        unsafe {
            call!(clSetEventCallback(
                self.raw(),
                stage,
                Some(notify),
                task.cast()
            ))
            .inspect_err(|_| drop(Box::from_raw(task)))
        }
    }
}
