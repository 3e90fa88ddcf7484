//! Points on a lane, and the pooled native events behind them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use enum_map::EnumMap;
use parking_lot::Mutex;
use ur_core::{Result, error};
use ur_driver::gpu::{Device, Event, EventKind};

use super::{Lane, Progress};
use crate::gpu::sync::atomic::{AtomicU8, Ordering};

/// The most native events of each kind that a lane keeps.
const POOL_SIZE: usize = 4096;
/// How many of them are tried before another is made.
const TRIES: usize = 4;
/// A pool of this size lets markers in use go. Else those that are kept for long would grow it on every turn.
const LETS_GO_FROM: usize = 32;
/// One unused event goes for every so many taken. Else a lane would keep those of its worst burst for good.
const DECAY_PERIOD: usize = 256;

const KEPT: u8 = 0;
const RECORDED: u8 = 1;
const FAILED: u8 = 2;

/// The end of some command. It is reached when that command and all before it on its lane have ended.
#[derive(Clone)]
pub struct Point {
    pub(super) marker: Arc<Marker>,
    /// `None` for an event that the program recorded.
    pub(super) lane: Option<Arc<Lane>>,
}

/// The lane holds one reference, in its backlog or its pool. Any other belongs to a [`Point`].
pub(super) struct Marker {
    /// Made when it is first recorded, by the thread that is using the driver anyway.
    event: OnceLock<Event>,
    spares: Option<Arc<Spares>>,
    kind: EventKind,
    position: u64,
    state: AtomicU8,
}

/// The native events of markers that the pool had let go. A program that keeps many events
/// reuses these: making one while another thread is in the driver takes a very long time.
type Spares = EnumMap<EventKind, Mutex<Vec<Event>>>;

impl Drop for Marker {
    fn drop(&mut self) {
        if let (Some(spares), Some(event)) = (&self.spares, self.event.take()) {
            let mut spares = spares[self.kind].lock();
            if spares.len() < POOL_SIZE {
                spares.push(event);
            }
        }
    }
}

impl Marker {
    fn event_or_new(&self, device: &'static Device) -> Result<&Event> {
        if let Some(event) = self.event.get() {
            return Ok(event);
        }
        let spare = self
            .spares
            .as_ref()
            .and_then(|spares| spares[self.kind].lock().pop());
        let event = spare.map_or_else(|| Event::new(device, self.kind), Ok)?;
        Ok(self.event.get_or_init(|| event))
    }

    pub fn is_wanted(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    pub fn record(&self, lane: &Lane) -> Result<()> {
        let result = self
            .event_or_new(lane.stream.device)
            .and_then(|event| lane.stream.record(event));
        self.state.store(
            if result.is_ok() { RECORDED } else { FAILED },
            Ordering::Release,
        );
        result
    }

    pub fn is_kept(&self) -> bool {
        self.state.load(Ordering::Acquire) == KEPT
    }
}

/// Markers that have been sent, oldest first. One is free again when its points are gone, so
/// releasing an event takes no lock.
#[derive(Default)]
pub(super) struct Markers {
    pools: EnumMap<EventKind, VecDeque<Arc<Marker>>>,
    spares: Arc<Spares>,
    taken: usize,
}

impl Markers {
    pub fn take(&mut self, kind: EventKind, position: u64) -> Arc<Marker> {
        self.taken += 1;
        if self.taken.is_multiple_of(DECAY_PERIOD) {
            self.decay();
        }
        let pool = &mut self.pools[kind];
        for _ in 0..pool.len().min(TRIES) {
            let mut oldest = pool.pop_front().expect("it is not empty");
            // The count is a plain load, which `get_mut` is not.
            if Arc::strong_count(&oldest) == 1
                && let Some(free) = Arc::get_mut(&mut oldest)
            {
                free.position = position;
                free.state.store(KEPT, Ordering::Relaxed);
                return oldest;
            }
            if pool.len() + 1 >= LETS_GO_FROM {
                break;
            }
            pool.push_back(oldest);
        }
        Arc::new(Marker {
            event: OnceLock::new(),
            spares: Some(self.spares.clone()),
            kind,
            position,
            state: AtomicU8::new(KEPT),
        })
    }

    #[cold]
    fn decay(&mut self) {
        for (kind, pool) in &mut self.pools {
            if pool.len() > LETS_GO_FROM {
                pool.pop_front();
            }
            self.spares[kind].lock().pop();
        }
    }

    /// Gives up most of the native events that a burst has left behind.
    pub fn trim(&mut self) {
        for (kind, pool) in &mut self.pools {
            pool.truncate(LETS_GO_FROM);
            self.spares[kind].lock().clear();
        }
    }

    pub fn put(&mut self, marker: Arc<Marker>) {
        if self.pools[marker.kind].len() < POOL_SIZE {
            self.pools[marker.kind].push_back(marker);
        }
    }
}

impl Point {
    /// Wraps an event that someone else records.
    pub fn import(event: Event) -> Self {
        let marker = Marker {
            event: event.into(),
            spares: None,
            kind: EventKind::Plain,
            position: 0,
            state: AtomicU8::new(RECORDED),
        };
        Self {
            marker: Arc::new(marker),
            lane: None,
        }
    }

    pub fn lane(&self) -> Option<&Arc<Lane>> {
        self.lane.as_ref()
    }

    pub fn position(&self) -> u64 {
        self.marker.position
    }

    /// Whether some wait has already shown that it has been reached.
    pub fn is_known_reached(&self) -> bool {
        match self.lane() {
            // Others may have put work on an exposed stream, which positions do not count.
            Some(lane) if lane.is_exposed() => false,
            // A timed event is read, and is reached a little after the command before it ends.
            Some(lane) => lane
                .has_completed(self.position() + u64::from(self.marker.kind == EventKind::Timed)),
            None => false,
        }
    }

    /// Never blocks.
    pub fn is_reached(&self) -> Result<bool> {
        if self.is_known_reached() {
            return Ok(true);
        }
        let reached = !self.marker.is_kept() && self.event()?.is_reached()?;
        if let Some(lane) = self.lane().filter(|_| reached) {
            lane.complete(self.position());
        }
        Ok(reached)
    }

    /// Waits, and reports the failure of any step that was sent late.
    pub fn wait(&self) -> Result<()> {
        let waited = self.synchronize();
        self.lane()
            .map_or(Ok(()), |lane| lane.take_failure())
            .and(waited)
    }

    /// Waits, and leaves late failures for the lane's own queue.
    pub fn synchronize(&self) -> Result<()> {
        if !self.is_known_reached() {
            self.event()?.synchronize()?;
            self.lane()
                .into_iter()
                .for_each(|lane| lane.complete(self.position()));
        }
        Ok(())
    }

    /// The native event, once it has been recorded. That waits for any host work before it.
    pub fn event(&self) -> Result<&Event> {
        while let Some(lane) = self.lane().filter(|_| !self.try_record()) {
            let (lock, recorded) = &lane.recorded;
            let mut lock = lock.lock();
            if self.marker.is_kept() {
                recorded.wait(&mut lock);
            }
        }
        if self.marker.state.load(Ordering::Acquire) == FAILED {
            let error = error!(
                ERROR_ADAPTER_SPECIFIC,
                "the driver could not record the event"
            );
            let lane = self.lane().expect("only a lane records");
            return lane.stream.device.settle(Err(error));
        }
        Ok(self.marker.event.get().expect("it has been recorded"))
    }

    /// Has the native event recorded, and returns false if its lane is stalled before it.
    pub fn try_record(&self) -> bool {
        let Some(lane) = self.lane() else {
            return true;
        };
        while self.marker.is_kept() {
            if lane.nudge() == Progress::Stalled {
                return !self.marker.is_kept();
            }
        }
        true
    }
}
