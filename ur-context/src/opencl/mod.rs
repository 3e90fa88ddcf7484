//! An OpenCL context: its queues, in use and spare, and the program's USM allocations.

mod allocations;
mod cache;
mod lane;
mod parking;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use ur_core::{Addr, NativeOwnership, Ref, Result};
use ur_device::Device;
use ur_driver::opencl::sys::*;
use ur_driver::opencl::{self as driver, Platform, Queue, workers};
use ur_platform::Adapter;

pub use allocations::{Allocation, Allocations};
pub use cache::Cache;
pub(crate) use lane::finish_where;
pub use lane::{Lane, LaneKind};

/// How many idle queues a context keeps for reuse.
const SPARE_LANES: usize = 8;

pub struct Context {
    pub platform: &'static Platform,
    pub allocations: Arc<Allocations>,
    pub cache: Cache,
    spare: Mutex<Vec<Arc<Lane>>>,
    /// Whether a native command buffer has run. Intel's driver frees USM without waiting for those.
    pub has_run_recordings: AtomicBool,
    pub raw: driver::Context,
}

impl Context {
    pub(crate) fn new(devices: &[Ref<Device>]) -> Result<Self> {
        let platform = devices[0].native.opencl()?.platform;
        Ok(Self::wrap(
            platform,
            driver::Context::new(platform, &raw_devices(devices)?)?,
        ))
    }

    /// The context, and its devices if none are stated.
    pub(crate) fn import(
        handle: usize,
        adapter: &Ref<Adapter>,
        stated: &[Ref<Device>],
        ownership: NativeOwnership,
    ) -> Result<(Self, Vec<Ref<Device>>)> {
        let raw = driver::Context::borrow(handle)?;
        let import = |device| Device::import(device, adapter, NativeOwnership::Borrowed);
        let own: Vec<_> = raw
            .info(CL_CONTEXT_DEVICES)
            .array()?
            .into_iter()
            .map(import)
            .collect::<Result<_>>()?;
        ur_core::ensure!(
            !own.is_empty() && stated.iter().all(|device| own.contains(device)),
            ERROR_INVALID_DEVICE,
            "a device is not in the native context"
        );
        let platform = own[0].native.opencl()?.platform;
        raw.settle(ownership);
        Ok((
            Self::wrap(platform, raw),
            if stated.is_empty() {
                own
            } else {
                stated.to_vec()
            },
        ))
    }

    fn wrap(platform: &'static Platform, raw: driver::Context) -> Self {
        Self {
            platform,
            raw,
            allocations: Arc::default(),
            cache: Cache::default(),
            spare: Mutex::default(),
            has_run_recordings: AtomicBool::new(false),
        }
    }

    pub fn take_lane(&self, device: &Ref<Device>, kind: LaneKind) -> Result<Arc<Lane>> {
        let mut spare = self.spare.lock();
        if let Some(index) = spare
            .iter()
            .rposition(|lane| lane.device == *device && lane.kind == kind)
        {
            return Ok(spare.remove(index));
        }
        drop(spare);
        let raw = Queue::new(
            &self.raw,
            &device.native.opencl()?.raw,
            kind.flags,
            kind.priority,
        )?;
        Ok(self.adopt_lane(device, raw, kind))
    }

    pub fn adopt_lane(&self, device: &Ref<Device>, raw: Queue, kind: LaneKind) -> Arc<Lane> {
        Lane::new(&self.raw, device, raw, kind)
    }

    /// Takes back a lane that is no longer used, without waiting for its work.
    pub fn put_lane(&self, lane: &Arc<Lane>) {
        if lane.is_known_idle() {
            let mut spare = self.spare.lock();
            if spare.len() < SPARE_LANES && lane.kind.flags & CL_QUEUE_ON_DEVICE == 0 {
                spare.push(lane.clone());
            }
        } else {
            lane.leave_remains();
        }
    }

    /// Whether the driver should get `address` as system memory. Not if the program had it from the
    /// driver itself, and may rely on the driver's free to wait.
    #[inline]
    pub fn hides_use_of(&self, address: Addr) -> bool {
        self.platform.usm_is_system_memory && self.allocations.find(address, |_| ()).is_some()
    }

    /// Takes back an allocation, once the commands that may use it have ended.
    pub fn free(&self, allocation: Allocation) -> Result<()> {
        // Only the driver knows which of the running commands use it.
        let unwanted = if lane::is_known_idle(self.raw.native()) {
            self.cache.put(allocation)
        } else {
            vec![allocation]
        };
        self.give_back(unwanted)
    }

    /// Runs `allocate`, and once more with the cache emptied if memory ran out.
    pub fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error)
                if error.is_out_of_memory()
                    || matches!(
                        error.driver_code(),
                        CL_OUT_OF_RESOURCES | CL_MEM_OBJECT_ALLOCATION_FAILURE
                    ) =>
            {
                self.give_back(self.cache.take_all())
                    .and_then(|()| allocate())
            }
            result => result,
        }
    }

    fn give_back(&self, allocations: impl IntoIterator<Item = Allocation>) -> Result<()> {
        allocations
            .into_iter()
            .map(|allocation| self.free_base(allocation.base))
            .fold(Ok(()), Result::and)
    }

    /// Gives the driver one of its allocations, once the work that may use it has ended.
    pub fn free_base(&self, base: Addr) -> Result<()> {
        let has_run_recordings = self.has_run_recordings.load(Ordering::Relaxed);
        free_when_unused(self.platform, &self.raw, base, has_run_recordings)
    }

    /// Waits for all the work that has been queued in the context.
    pub fn finish(&self) -> Result<()> {
        finish_where(|_, context| context == self.raw.native())
    }
}

impl Drop for Context {
    /// What the program did not free goes with its context.
    fn drop(&mut self) {
        _ = self.give_back(self.allocations.take_all().chain(self.cache.take_all()));
        lane::sweep_remains();
    }
}

/// An allocation of the driver's, which dropping this frees.
struct Doomed(&'static Platform, driver::Context, Addr);

impl Drop for Doomed {
    fn drop(&mut self) {
        _ = self.0.free(&self.1, self.2, !self.0.is_pocl);
    }
}

/// Frees an allocation of the driver's, leaving the wait to the driver where that is sound.
pub fn free_when_unused(
    platform: &'static Platform,
    context: &driver::Context,
    base: Addr,
    has_run_recordings: bool,
) -> Result<()> {
    let native = context.native();
    // Work that failed has also ended.
    let finish = move || _ = finish_where(|_, own| own == native);
    // Host work cannot wait for the commands behind it, so the last of them to end does the free.
    if workers::is_worker() {
        let doomed = Arc::new(Doomed(platform, context.clone(), base));
        let share = |end: &driver::Event| {
            let share = doomed.clone();
            end.when(CL_COMPLETE, move |status| {
                // A marker may fail before all that it follows has ended.
                if status != CL_COMPLETE {
                    finish();
                }
                drop(share);
            })
        };
        if lane::for_each_end(native, share).is_err() {
            workers::run(move || {
                finish();
                drop(doomed);
            });
        }
        return Ok(());
    }
    // PoCL waits only for each queue's last command, and crashes if that is still being enqueued.
    // Intel's CPU runtime waits only for the kernels that have the memory as a USM argument.
    if has_run_recordings || platform.is_pocl || platform.usm_is_system_memory {
        finish();
    }
    platform.free(context, base, !platform.is_pocl)
}

pub fn raw_devices(devices: &[Ref<Device>]) -> Result<Vec<&driver::Device>> {
    devices
        .iter()
        .map(|device| Ok(&device.native.opencl()?.raw))
        .collect()
}
