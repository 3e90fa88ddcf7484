//! A context of GPUs: a [`Station`] for each device, and the program's USM allocations.

mod allocations;
mod builtins;
mod cache;
mod courier;
mod depot;
mod epoch;
mod fence;
mod handles;
mod kept_graph;
mod lane;
mod small;
mod station;
mod stations;
mod sync;

use std::sync::Arc;

use ur_core::{Ref, Result, error};
use ur_device::Device;
use ur_platform::Adapter;

pub use allocations::{Allocation, Allocations, Attachments, Backing, Found};
pub use builtins::Builtins;
pub use cache::Block;
pub use courier::Courier;
pub use depot::Depot;
pub use epoch::Epoch;
pub use fence::{Fence, Retired};
pub use handles::{HandleKey, Handles};
pub use lane::{HostWork, Lane, Outcome, Point, Schedule, Writer, in_host_work};
pub use station::Station;

pub struct Context {
    /// One for each of the context's devices.
    pub stations: Box<[Arc<Station>]>,
    pub allocations: Arc<Allocations>,
    pub attachments: Attachments,
    pub handles: Handles,
}

impl Context {
    pub(crate) fn new(devices: &[Ref<Device>]) -> Result<Self> {
        let stations = devices.iter().map(Station::of).collect::<Result<_>>()?;
        Ok(Self {
            stations,
            allocations: Arc::default(),
            attachments: Attachments::default(),
            handles: Handles::default(),
        })
    }

    /// All the work that has been queued on the context's devices and may not have ended.
    pub fn fence(&self) -> Result<Fence> {
        let mut fence = Fence::default();
        self.stations
            .iter()
            .try_for_each(|station| station.extend_fence(&mut fence))?;
        Ok(fence)
    }

    /// Waits for all the work that has been queued on the context's devices.
    pub fn finish(&self) -> Result<()> {
        self.stations
            .iter()
            .map(|station| station.finish())
            .fold(Ok(()), Result::and)
    }

    /// Lets go of something on `station` once the work queued so far has ended, without waiting.
    pub fn retire(&self, station: &Station, retired: Retired) {
        let fence = self.fence().unwrap_or_else(|_| {
            _ = self.finish();
            Fence::default()
        });
        station.retire(fence, retired);
    }
}

impl Drop for Context {
    /// What the program did not free goes with its context.
    fn drop(&mut self) {
        for (slot, object) in self.handles.take_all() {
            self.retire(&self.stations[slot], Retired::Other(object));
        }
        for allocation in self.allocations.take_all() {
            self.retire(&allocation.station, allocation.backing.into());
        }
        for attachment in self.attachments.take_all() {
            self.retire(&self.stations[0], Retired::Other(attachment));
        }
    }
}

/// The devices for a context that is imported from `native`, a primary context.
pub(crate) fn devices_of(
    native: usize,
    adapter: &Adapter,
    stated: &[Ref<Device>],
) -> Result<Vec<Ref<Device>>> {
    let is_owner = |device: &Ref<Device>| {
        device.native.gpu().is_ok_and(|device| {
            device.raw.driver.traits.has_contexts
                && device.raw.context().is_ok_and(|it| it.addr() == native)
        })
    };
    let devices = match (stated, adapter.platforms()) {
        ([], [platform]) => Device::roots(platform)?
            .into_iter()
            .find(is_owner)
            .into_iter()
            .collect(),
        _ => stated.to_vec(),
    };
    devices
        .iter()
        .any(is_owner)
        .then_some(devices)
        .ok_or_else(|| {
            error!(
                ERROR_INVALID_CONTEXT,
                "only a device's primary context can be imported"
            )
        })
}
