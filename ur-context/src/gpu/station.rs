//! All that is kept on one GPU for reuse. Contexts share it, and it goes with the last of them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use enum_map::EnumMap;
use parking_lot::{MappedMutexGuard, Mutex};
use smallvec::SmallVec;
use ur_core::{Ref, Result, clock, log};
use ur_device::Device;
use ur_device::gpu::Limits;
use ur_driver::gpu::{self as driver, Lease, MemoryKind, Priority, Stream};

use super::stations::{self, Remains};
use super::{Block, Builtins, Courier, Depot, Epoch, Fence, Lane, Retired, in_host_work};

/// Idle lanes kept, for each priority.
const SPARE_LANES: usize = 64;
/// So many of the newest also keep their graphs and events.
const WARM_LANES: usize = 16;

pub struct Station {
    pub device: Ref<Device>,
    spare_lanes: Mutex<EnumMap<Priority, VecDeque<Arc<Lane>>>>,
    /// Every lane that may have unfinished work.
    busy_lanes: Mutex<Vec<Arc<Lane>>>,
    pub depot: Arc<Depot>,
    retired: Mutex<VecDeque<(Fence, Retired)>>,
    has_retired: AtomicBool,
    clock: Mutex<Option<(Stream, Arc<Epoch>)>>,
    builtins: OnceLock<Builtins>,
    /// Last, so that it goes after all that was made in the device's context.
    lease: Lease,
}

impl Station {
    pub(super) fn new(device: &Ref<Device>) -> Result<Self> {
        let gpu = device.native.gpu()?;
        Ok(Self {
            device: device.clone(),
            spare_lanes: Mutex::default(),
            busy_lanes: Mutex::default(),
            depot: Arc::new(Depot::new(gpu.raw, gpu.limits.memory)),
            retired: Mutex::default(),
            has_retired: AtomicBool::new(false),
            clock: Mutex::default(),
            builtins: OnceLock::new(),
            lease: gpu.raw.lease(),
        })
    }

    fn gpu(&self) -> &ur_device::gpu::Device {
        self.device.native.gpu().expect("only a GPU has a station")
    }

    pub fn raw(&self) -> &'static driver::Device {
        self.gpu().raw
    }

    pub fn limits(&self) -> &Limits {
        &self.gpu().limits
    }

    pub fn builtins(&self) -> Result<&Builtins> {
        if let Some(builtins) = self.builtins.get() {
            return Ok(builtins);
        }
        let loaded = Builtins::load(self.raw())?;
        Ok(self.builtins.get_or_init(|| loaded))
    }

    /// The courier, unless it is in use or its kernel might have to wait for room behind other work.
    /// Loading the kernels just for it would cost more than it saves.
    #[inline]
    pub fn courier(&self) -> Option<MappedMutexGuard<'_, Courier>> {
        let is_idle = (self.busy_lanes.lock().iter()).all(|lane| lane.is_known_idle());
        // On older cards, the host may not touch shared memory between a launch and the driver's own wait.
        let builtins = (self.builtins.get()).filter(|_| is_idle && self.limits().concurrent_shared);
        builtins?.courier(self.raw())
    }

    /// What a command that is queued now is timed from.
    pub fn epoch(&self) -> Result<Arc<Epoch>> {
        let mut clock = self.clock.lock();
        let (stream, epoch) = match clock.take() {
            Some((stream, epoch)) if epoch.is_current(clock::now()) => (stream, epoch),
            Some((stream, old)) => {
                Epoch::new(&stream, Some(&old)).map(|epoch| (stream, Arc::new(epoch)))?
            }
            None => {
                let stream = Stream::new(self.raw(), Priority::High)?;
                Epoch::new(&stream, None).map(|epoch| (stream, Arc::new(epoch)))?
            }
        };
        Ok(clock.insert((stream, epoch)).1.clone())
    }

    /// An idle lane, to be given back with [`Station::put_lane`].
    pub fn take_lane(&self, priority: Priority) -> Result<Arc<Lane>> {
        let mut all = self.spare_lanes.lock();
        let spares = &mut all[priority];
        // The newest has the warmest graphs, and the oldest is the likeliest to have finished.
        let spare = spares.pop_back_if(|lane| lane.is_known_idle());
        let spare = spare.or_else(|| spares.pop_front_if(|lane| lane.is_idle().unwrap_or(false)));
        drop(all);
        if let Some(lane) = spare {
            self.log_unseen_failure(&lane);
            return Ok(lane);
        }
        let stream = self.with_room(|| Stream::new(self.raw(), priority))?;
        stations::flush_at_exit();
        Ok(Lane::new(stream))
    }

    /// A late failure that no wait came for is not the concern of the lane's next queue.
    fn log_unseen_failure(&self, lane: &Lane) {
        if let Err(error) = lane.take_failure() {
            log!(
                error,
                self.device.backend(),
                "a command of a released queue failed: {error}"
            );
        }
    }

    /// Takes back a lane, which may still be busy.
    pub fn put_lane(&self, lane: Arc<Lane>, priority: Priority) {
        lane.rest();
        self.log_unseen_failure(&lane);
        let surplus = if lane.is_exposed() {
            Some(lane)
        } else {
            self.keep_lane(lane, priority)
        };
        if let Some(lane) = surplus {
            // A stream of the program's own is not touched without need: it may be gone already.
            if !lane.has_completed(lane.position()) {
                _ = lane.synchronize();
            }
            lane.close();
            self.busy_lanes
                .lock()
                .retain(|busy| !Arc::ptr_eq(busy, &lane));
        }
    }

    /// Adds a spare lane, and returns one that there is no room for.
    fn keep_lane(&self, lane: Arc<Lane>, priority: Priority) -> Option<Arc<Lane>> {
        let mut all = self.spare_lanes.lock();
        let spares = &mut all[priority];
        spares.push_back(lane);
        let cold = spares.iter().nth_back(WARM_LANES).cloned();
        // A busy lane stays, or this would wait for another queue's work.
        let too_many = spares.len() > SPARE_LANES;
        let surplus = spares.pop_front_if(|lane| too_many && lane.is_idle().unwrap_or(false));
        drop(all);
        cold.inspect(|lane| lane.shed());
        surplus
    }

    /// Must follow each write to a lane, before the enqueue returns.
    #[inline]
    pub fn note_busy(&self, lane: &Arc<Lane>) {
        if !lane.listed.load(Ordering::SeqCst) {
            let mut busy = self.busy_lanes.lock();
            if !lane.listed.swap(true, Ordering::SeqCst) {
                busy.push(lane.clone());
            }
        }
    }

    pub(super) fn busy(&self) -> SmallVec<Arc<Lane>, 4> {
        let mut busy = self.busy_lanes.lock();
        busy.retain(|lane| {
            // Unlisted before it is looked at, so that a write which we miss lists it again.
            lane.listed.store(false, Ordering::SeqCst);
            let stays = !lane.is_known_idle();
            lane.listed.store(stays, Ordering::SeqCst);
            stays
        });
        busy.iter().cloned().collect()
    }

    pub fn extend_fence(&self, fence: &mut Fence) -> Result<()> {
        for lane in self.busy() {
            fence.points.extend(Lane::tail_if_open(&lane)?);
        }
        Ok(())
    }

    /// Waits for all the work that has been queued.
    pub fn finish(&self) -> Result<()> {
        let result = self
            .busy()
            .iter()
            .map(|lane| lane.outlast())
            .fold(Ok(()), Result::and);
        self.collect();
        result
    }

    pub fn allocate(&self, kind: MemoryKind, size: usize) -> Result<Block> {
        self.collect();
        self.with_room(|| self.depot.allocate(kind, size))
    }

    /// Runs `allocate`. If memory is short even with the caches empty, waits for what was retired
    /// and runs it again. The caller must not hold a lane's [`super::Writer`].
    pub fn with_room<T>(&self, mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.is_out_of_memory() => {}
            result => return result,
        }
        for station in stations::all() {
            if !in_host_work() {
                let retired = station.retired.lock();
                let points = retired.iter().flat_map(|(fence, _)| fence.points.clone());
                let points: Vec<_> = points.collect();
                drop(retired);
                points.iter().for_each(|point| _ = point.synchronize());
            }
            station.collect();
        }
        allocate()
    }

    pub(super) fn retire(&self, fence: Fence, retired: Retired) {
        // What the cache would refuse is too large to linger until some later call collects it.
        if matches!(&retired, Retired::Block(block) if !block.is_reusable()) && !in_host_work() {
            _ = fence.wait();
        }
        if fence.has_passed() {
            return self.release(retired);
        }
        self.collect();
        let mut waiting = self.retired.lock();
        waiting.push_back((fence, retired));
        self.has_retired.store(true, Ordering::Release);
    }

    /// Lets go of whatever was retired and is no longer in use.
    #[inline]
    pub fn collect(&self) {
        while self.has_retired.load(Ordering::Acquire) {
            let mut waiting = self.retired.lock();
            let passed = waiting.pop_front_if(|(fence, _)| fence.has_passed());
            self.has_retired
                .store(!waiting.is_empty(), Ordering::Release);
            drop(waiting);
            match passed {
                Some((_, retired)) => self.release(retired),
                None => break,
            }
        }
    }

    fn release(&self, retired: Retired) {
        if let Retired::Block(block) = retired {
            self.depot.free(block);
        }
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        let spares = self.spare_lanes.get_mut().values_mut();
        let remains = Remains {
            // Every queue has given its lanes back.
            lanes: spares.flat_map(|spares| spares.drain(..)).collect(),
            retired: std::mem::take(self.retired.get_mut()),
            _builtins: self.builtins.take(),
            _lease: self.lease.clone(),
        };
        self.busy_lanes.get_mut().clear();
        remains.end();
    }
}
