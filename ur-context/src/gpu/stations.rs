//! The process's stations, for what concerns them all: shortage of memory, teardown and exit.

use std::collections::VecDeque;
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;
use ur_core::{Backend, Ref, Result, clock, fork, teardown};
use ur_device::Device;
use ur_driver::gpu::{Lease, on_shortage};

use super::{Builtins, Depot, Fence, Lane, Retired, Station, in_host_work};

/// How long exit waits for threads that are in the middle of a call.
const EXIT_PATIENCE_NS: u64 = 1_000_000_000;

static STATIONS: Mutex<Vec<(Ref<Device>, Weak<Station>)>> = Mutex::new(Vec::new());
/// Listed apart, since whoever holds a station may be the one to drop it, and so to wait for its lanes.
static DEPOTS: Mutex<Vec<(Backend, Weak<Depot>)>> = Mutex::new(Vec::new());
/// Of stations that went during host work, which cannot wait for the commands behind it.
static ORPHANS: Mutex<Vec<Remains>> = Mutex::new(Vec::new());

impl Station {
    pub fn of(device: &Ref<Device>) -> Result<Arc<Self>> {
        end_orphans(|remains| !remains.lanes.iter().any(|lane| lane.is_stalled()));
        flush_when_main_ends();
        let mut stations = STATIONS.lock();
        let known = stations.iter().find(|(own, _)| own == device);
        if let Some(station) = known.and_then(|(_, station)| station.upgrade()) {
            return Ok(station);
        }
        let station = Arc::new(Self::new(device)?);
        stations.retain(|(own, _)| own != device);
        stations.push((device.clone(), Arc::downgrade(&station)));

        on_shortage(empty_caches);
        let mut depots = DEPOTS.lock();
        depots.retain(|(_, depot)| depot.strong_count() > 0);
        depots.push((device.backend(), Arc::downgrade(&station.depot)));
        Ok(station)
    }
}

pub(super) fn all() -> Vec<Arc<Station>> {
    let stations = STATIONS.lock();
    stations
        .iter()
        .filter_map(|(_, station)| station.upgrade())
        .collect()
}

fn empty_caches(backend: Backend) {
    let all = DEPOTS.lock().clone();
    let own = all.iter().filter(|(own, _)| *own == backend);
    own.filter_map(|(_, depot)| depot.upgrade())
        .for_each(|depot| depot.caches.empty());
}

/// Sends the launches that are held, so that no lane's thread meets a driver that is shutting down.
fn flush_all(grace: u64) {
    if !fork::is_child() {
        let mut deadline = clock::now() + EXIT_PATIENCE_NS;
        let lanes = all().into_iter().flat_map(|station| station.busy());
        lanes.for_each(|lane| lane.flush_before(&mut deadline, grace));
    }
}

/// Has exit flush the lanes. Called once the driver has registered its own handlers, which thus run later.
pub(super) fn flush_at_exit() {
    extern "C" fn flush() {
        // A tool may have shut down by now, and left a lane's thread stuck.
        flush_all(0);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the library is never unloaded.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(flush) });
    flush_when_main_ends();
}

/// Tools that hook the driver register handlers later still. A thread-local value goes before them all.
fn flush_when_main_ends() {
    struct Flush;
    impl Drop for Flush {
        fn drop(&mut self) {
            flush_all(EXIT_PATIENCE_NS);
        }
    }
    thread_local!(static FLUSH: Flush = const { Flush });
    // SAFETY: both only read a number.
    if unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) } {
        _ = FLUSH.try_with(|_| ());
    }
}

/// What must outlast a station's queued work. Dropping it waits for that work.
pub(super) struct Remains {
    pub lanes: Vec<Arc<Lane>>,
    pub retired: VecDeque<(Fence, Retired)>,
    pub _builtins: Option<Builtins>,
    pub _lease: Lease,
}

impl Remains {
    pub fn end(self) {
        if in_host_work() {
            let mut orphans = ORPHANS.lock();
            if orphans.is_empty() {
                teardown::register(end_orphans_at_teardown);
            }
            orphans.push(self);
        }
    }
}

impl Drop for Remains {
    fn drop(&mut self) {
        for lane in &self.lanes {
            _ = lane.outlast();
            lane.close();
        }
        // These also cover work on the other devices of their contexts.
        self.retired.iter().for_each(|(fence, _)| _ = fence.wait());
    }
}

fn end_orphans(is_due: impl Fn(&Remains) -> bool) {
    if !in_host_work() {
        let due: Vec<_> = ORPHANS
            .lock()
            .extract_if(.., |remains| is_due(remains))
            .collect();
        drop(due);
    }
}

fn end_orphans_at_teardown() {
    end_orphans(|_| true);
    if !ORPHANS.lock().is_empty() {
        teardown::register(end_orphans_at_teardown);
    }
}
