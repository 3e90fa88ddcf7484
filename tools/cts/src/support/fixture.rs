//! What a test is given: a device, a context on it, and ways to ask what they can do.

use std::sync::OnceLock;

use super::session::{Session, backend_name};
use super::simulator::Simulator;
use crate::Options;
use crate::harness::outcome::Stop;
pub use crate::harness::outcome::supported;
use crate::prelude::*;

pub const IN_ORDER: ur_queue_flags_t = ur_queue_flags_t::EMPTY;
pub const OUT_OF_ORDER: ur_queue_flags_t = ur_queue_flags_t::OUT_OF_ORDER_EXEC_MODE_ENABLE;
pub const PROFILING: ur_queue_flags_t = ur_queue_flags_t::PROFILING_ENABLE;

/// The tests of one device share it, so caches and pools are warm, as in a long-lived program.
pub struct Test {
    pub(super) program: OnceLock<Outcome<Program>>,
    /// Carries set-up and read-back, which so never wait for the queue under test.
    pub(super) side_queue: Queue,
    pub context: Context,
    pub device: Device,
    pub platform: Platform,
    pub adapter: Adapter,
    pub backend: ur_backend_t,
    pub ur: &'static Library,
    pub options: &'static Options,
    /// The device's place in the session.
    pub index: usize,
    simulator: Option<Simulator>,
}

/// Runs on the first device of each platform.
pub type Once = Test;
/// Runs in each way that the release can pass kernel arguments.
pub type EachStyle = Test;
/// Runs only as the body of a child process.
pub type InChild = Test;

impl Session {
    pub fn test(&self, index: usize) -> Outcome<Test> {
        let found = self
            .devices
            .get(index)
            .ok_or_else(|| Stop::Fail(format!("there is no device {index}")))?;
        let context = found.device.context()?;
        Ok(Test {
            program: OnceLock::new(),
            side_queue: context.queue(&found.device, IN_ORDER)?,
            context,
            device: found.device.clone(),
            platform: found.platform.clone(),
            adapter: found.adapter.clone(),
            backend: found.backend,
            ur: self.ur,
            options: self.options,
            index,
            simulator: Simulator::behind(found.backend),
        })
    }
}

impl Test {
    /// Runs `body`, then the checks that follow every test.
    pub fn run(&self, body: fn(&Self) -> Outcome) -> Outcome {
        let outcome = body(self);
        if !matches!(outcome, Err(Stop::Fail(_))) {
            assert_eq!(self.ur.take_failed_release(), None);
            self.simulator.inspect(Simulator::assert_well_used);
        }
        outcome
    }

    /// A fixture for the same device in another context.
    pub fn within(&self, context: Context) -> Outcome<Self> {
        self.on(&self.device, context)
    }

    /// A fixture for a device of the same platform, in `context`.
    pub fn on(&self, device: &Device, context: Context) -> Outcome<Self> {
        Ok(Self {
            program: OnceLock::new(),
            side_queue: context.queue(device, IN_ORDER)?,
            context,
            device: device.clone(),
            platform: self.platform.clone(),
            adapter: self.adapter.clone(),
            ..*self
        })
    }

    /// The last other device of the platform, or a skip.
    pub fn peer(&self) -> Outcome<Device> {
        let other = self
            .platform
            .devices()?
            .into_iter()
            .rfind(|device| *device != self.device);
        other.ok_or_else(|| Stop::Skip("the platform has one device".into()))
    }

    /// Fixtures for this device and a peer, which share one new context.
    pub fn pair(&self) -> Outcome<[Self; 2]> {
        let peer = self.peer()?;
        let context = Context::new(self.ur, &[&self.device, &peer])?;
        Ok([self.within(context.clone())?, self.on(&peer, context)?])
    }

    pub fn queue(&self) -> Outcome<Queue> {
        self.queue_with(IN_ORDER)
    }

    /// Skips if the device does not offer the order or the profiling that `flags` ask for.
    pub fn queue_with(&self, flags: ur_queue_flags_t) -> Outcome<Queue> {
        let offered: ur_queue_flags_t = self.device.info(ur_device_info_t::QUEUE_PROPERTIES)?;
        for (flag, name) in [(OUT_OF_ORDER, "out-of-order"), (PROFILING, "profiling")] {
            require!(
                offered.contains(flag) || !flags.contains(flag),
                "the device has no {name} queues"
            );
        }
        Ok(self.context.queue(&self.device, flags)?)
    }

    /// Runs `check` on a plain queue, then on a profiled one, whose work is never done on the host.
    pub fn on_both_routes(&self, check: impl Fn(Queue) -> Outcome) -> Outcome {
        check(self.queue()?)?;
        check(self.queue_with(PROFILING)?)
    }

    /// An in-order queue and, if the device has them, an out-of-order one.
    pub fn queues(&self) -> Outcome<Vec<Queue>> {
        self.queues_with(IN_ORDER)
    }

    pub fn queues_with(&self, flags: ur_queue_flags_t) -> Outcome<Vec<Queue>> {
        let mut queues = vec![self.queue_with(flags)?];
        match self.queue_with(flags | OUT_OF_ORDER) {
            Err(Stop::Skip(_)) => {}
            queue => queues.push(queue?),
        }
        Ok(queues)
    }

    /// Whether the device reports a boolean capability. One that the release does not know is absent.
    pub fn has(&self, capability: ur_device_info_t) -> Outcome<bool> {
        Ok(self.name_of(capability).is_some() && self.device.flag(capability)?)
    }

    /// Skips unless the device reports a boolean capability.
    pub fn require(&self, capability: ur_device_info_t) -> Outcome {
        let name = self.name_of(capability);
        require!(
            name.is_some(),
            "oneAPI {} has no query for the capability",
            self.ur.release.name
        );
        require!(
            self.has(capability)?,
            "the device does not report {}",
            name.unwrap_or_default()
        );
        Ok(())
    }

    fn name_of(&self, capability: ur_device_info_t) -> Option<&'static str> {
        let mut known = self.ur.release.queries.iter();
        known
            .find(|query| query.family == "ur_device_info_t" && query.value == capability.0)
            .map(|query| query.name)
    }

    /// Whether the loader's validation layer is on. It refuses some calls that ur-rs accepts.
    pub fn is_validated(&self) -> bool {
        self.through_loader()
            && std::env::var("UR_ENABLE_LAYERS").is_ok_and(|layers| layers.contains("VALIDATION"))
    }

    /// Skips on OpenCL, where the driver does the scheduling and keeps the memory.
    pub fn require_gpu_back_end(&self) -> Outcome {
        require!(
            self.backend != ur_backend_t::OPENCL,
            "it concerns the CUDA and HIP back ends"
        );
        Ok(())
    }

    /// The simulated driver, or a skip.
    pub fn simulator(&self) -> Outcome<Simulator> {
        self.simulator
            .ok_or_else(|| Stop::Skip("it needs the simulated driver".into()))
    }

    pub fn backend_name(&self) -> &'static str {
        backend_name(self.backend)
    }

    /// Whether calls go through Intel's loader.
    pub fn through_loader(&self) -> bool {
        self.options
            .library
            .file_name()
            .is_some_and(|name| name.to_string_lossy().contains("ur_loader"))
    }
}
