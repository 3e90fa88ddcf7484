//! Native queues, and what is known about their work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use smallvec::SmallVec;
use ur_core::{Ref, Result};
use ur_device::Device;
use ur_driver::opencl::sys::*;
use ur_driver::opencl::{self as driver, Event, Queue, Step};

/// What a native queue is made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LaneKind {
    pub flags: cl_command_queue_properties,
    pub priority: Option<u32>,
}

/// A native queue, and how much of its work is known to have ended.
pub struct Lane {
    pub raw: Queue,
    pub kind: LaneKind,
    pub(super) device: Ref<Device>,
    /// The native handle of its context.
    context: usize,
    submitted: AtomicU64,
    ended: AtomicU64,
    /// Whether the program has its handle, and so may enqueue without us.
    exposed: AtomicBool,
    /// Intel's out-of-order queues lose dependencies when two threads use one at once.
    enqueuing: Option<Mutex<()>>,
    /// Shared by commands on their way to the driver, and held alone by one that the host runs.
    entry: RwLock<()>,
}

/// Work that a wait for a whole device or context must cover.
struct Everything {
    lanes: Vec<std::sync::Weak<Lane>>,
    remains: Vec<Remains>,
}

/// The end of a released queue, after the native handles of its device and context.
type Remains = (usize, usize, Arc<Event>);

static EVERYTHING: Mutex<Everything> = Mutex::new(Everything {
    lanes: Vec::new(),
    remains: Vec::new(),
});

/// Where a driver enlists its callers, several that wait can take all of its workers' places, and
/// then wait for work that nobody can start. So one thread at a time waits in such a driver.
static ENLISTED: Mutex<()> = Mutex::new(());

/// Leave to wait inside the driver, for as long as this lives.
pub struct Turn(#[expect(dead_code)] Option<MutexGuard<'static, ()>>);

impl Lane {
    pub(super) fn new(
        context: &driver::Context,
        device: &Ref<Device>,
        raw: Queue,
        kind: LaneKind,
    ) -> Arc<Self> {
        let is_fragile = kind.flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0
            && device.native.opencl().is_ok_and(|it| it.enlists_callers);
        let lane = Arc::new(Self {
            raw,
            kind,
            device: device.clone(),
            context: context.native(),
            submitted: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            exposed: AtomicBool::new(false),
            enqueuing: is_fragile.then(Mutex::default),
            entry: RwLock::default(),
        });
        let lanes = &mut EVERYTHING.lock().lanes;
        if lanes.len() == lanes.capacity() {
            lanes.retain(|lane| lane.strong_count() > 0);
        }
        lanes.push(Arc::downgrade(&lane));
        lane
    }

    /// Leaves the end of its work behind, for waits that cover everything.
    pub(super) fn leave_remains(&self) {
        if let (Ok(end), Ok(device)) = (self.mark(), self.device.native_handle()) {
            sweep_remains();
            EVERYTHING
                .lock()
                .remains
                .push((device, self.context, Arc::new(end)));
        }
    }

    /// How many commands have been enqueued.
    #[inline]
    pub fn submitted(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    /// Counts a command that has been enqueued, and gives the number before it.
    #[inline]
    pub fn count_command(&self) -> u64 {
        self.submitted.fetch_add(1, Ordering::AcqRel)
    }

    /// Notes that the first `count` commands have ended.
    #[inline]
    pub fn note_ended(&self, count: u64) {
        self.ended.fetch_max(count, Ordering::AcqRel);
    }

    /// Whether some wait has shown that the first `count` commands have ended.
    pub fn has_ended(&self, count: u64) -> bool {
        self.ended.load(Ordering::Acquire) >= count
    }

    #[inline]
    pub fn is_known_idle(&self) -> bool {
        !self.is_exposed() && self.ended.load(Ordering::Acquire) == self.submitted()
    }

    /// Whether all its commands come through us, and need no times from the driver.
    #[inline]
    pub fn is_plain(&self) -> bool {
        !self.is_exposed() && self.kind.flags & CL_QUEUE_PROFILING_ENABLE == 0
    }

    /// Whether it is plain, and a command could start at once.
    #[inline]
    pub fn may_be_bypassed(&self) -> bool {
        self.is_plain() && self.is_known_idle()
    }

    /// Runs `work` in the place of a command if the driver may be bypassed, and tells whether it did.
    #[inline]
    pub fn bypass(&self, work: impl FnOnce()) -> bool {
        let alone = self.entry.try_write().filter(|_| self.may_be_bypassed());
        alone.map(|_alone| work()).is_some()
    }

    /// To be held from before a command's first step until it is counted.
    #[inline]
    pub fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.entry.read()
    }

    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.exposed.load(Ordering::Acquire)
    }

    pub fn expose(&self) -> usize {
        self.exposed.store(true, Ordering::Release);
        self.raw.native()
    }

    #[inline]
    pub fn is_in_order(&self) -> bool {
        self.kind.flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    /// To be held during an enqueue, which then must not block.
    #[inline]
    pub fn turn_to_enqueue(&self) -> Option<MutexGuard<'_, ()>> {
        self.enqueuing.as_ref().map(Mutex::lock)
    }

    /// Without a turn, a thread must wait passively.
    #[inline]
    pub fn turn_to_wait(&self) -> Result<Option<Turn>> {
        Ok(if self.device.native.opencl()?.enlists_callers {
            ENLISTED.try_lock().map(|guard| Turn(Some(guard)))
        } else {
            Some(Turn(None))
        })
    }

    #[inline]
    pub fn finish(&self) -> Result<()> {
        if self.is_known_idle() {
            return Ok(());
        }
        let count = self.submitted();
        match self.turn_to_wait()? {
            // `clFinish` would need the turn to enqueue, and keep other threads out for too long.
            Some(_turn) if self.enqueuing.is_some() => self.mark()?.wait(),
            Some(_turn) => self.raw.finish(),
            None => self.mark()?.wait_passively(),
        }?;
        self.note_ended(count);
        Ok(())
    }

    /// Makes sure that the work so far starts, without waiting for any.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        if self.device.native.opencl()?.enlists_callers {
            Ok(())
        } else {
            self.raw.flush()
        }
    }

    /// Waits for the event of the command that was `position`th, and for none that came later.
    #[inline]
    pub fn wait(&self, event: &Event, position: u64) -> Result<()> {
        let is_last = position == self.submitted() && !self.is_exposed();
        if (is_last || !self.device.native.opencl()?.enlists_callers)
            && let Some(_turn) = self.turn_to_wait()?
        {
            event.wait()
        } else {
            event.wait_passively()
        }
    }

    /// An event that follows all the work so far.
    pub fn mark(&self) -> Result<Event> {
        let _alone = self.turn_to_enqueue();
        let marker = Step::Marker.enqueue(
            self.device.native.opencl()?.platform,
            &self.raw,
            &[],
            false,
            true,
        )?;
        self.flush()?;
        Ok(marker.expect("an event was asked for"))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        // The program decides when a queue that it holds goes.
        if self.enqueuing.is_some() && !self.is_exposed() {
            let end = (!self.is_known_idle()).then(|| self.mark().ok()).flatten();
            super::parking::park(self.raw.clone(), end);
        }
    }
}

/// Forgets the released queues whose work has ended.
pub(super) fn sweep_remains() {
    let remains = &mut EVERYTHING.lock().remains;
    remains.retain(|(.., end)| end.is_pending());
}

/// Whether all the work in a native context is known to have ended.
pub(super) fn is_known_idle(context: usize) -> bool {
    sweep_remains();
    // Dropped after the lock, since the last release of a queue may block.
    let lanes: SmallVec<_, 16>;
    let everything = EVERYTHING.lock();
    lanes = everything
        .lanes
        .iter()
        .filter_map(std::sync::Weak::upgrade)
        .collect();
    lanes
        .iter()
        .all(|lane| lane.context != context || lane.is_known_idle())
        && everything.remains.iter().all(|(_, own, _)| *own != context)
}

/// The lanes and remains as they are now, to be used without the lock.
fn everything() -> (Vec<Arc<Lane>>, Vec<Remains>) {
    let everything = EVERYTHING.lock();
    let lanes = everything.lanes.iter().filter_map(std::sync::Weak::upgrade);
    (lanes.collect(), everything.remains.clone())
}

/// Shows `visit` events that together follow all the work in a native context.
pub(super) fn for_each_end(context: usize, visit: impl Fn(&Event) -> Result<()>) -> Result<()> {
    let (lanes, remains) = everything();
    for lane in lanes {
        if lane.context == context && !lane.is_known_idle() {
            visit(&lane.mark()?)?;
        }
    }
    let mut own = remains.iter().filter(|(_, own, _)| *own == context);
    own.try_for_each(|(.., end)| visit(end))
}

/// Waits for the work whose native device and context `is_wanted` accepts.
pub(crate) fn finish_where(is_wanted: impl Fn(usize, usize) -> bool) -> Result<()> {
    let (lanes, remains) = everything();
    // A failure must not cut the wait short.
    let mut result = Ok(());
    for lane in lanes {
        if is_wanted(lane.device.native_handle()?, lane.context) {
            result = result.and(lane.finish());
        }
    }
    remains
        .iter()
        .filter(|(device, context, _)| is_wanted(*device, *context))
        .map(|(.., end)| end.wait_passively())
        .fold(result, Result::and)
}
