//! An OpenCL device or sub-device.

mod features;
mod info;
mod partition;

use ur_core::Result;
use ur_driver::opencl::{self as driver, Platform, sys::*};
use ur_sys::ur_device_type_t as Kind;

pub use partition::Partition;
pub(crate) use partition::{import, partition};

pub struct Device {
    pub platform: &'static Platform,
    pub raw: driver::Device,
    pub kind: Kind,
    pub memory: usize,
    pub compute_units: u32,
    shares_host_memory: bool,
    /// In bytes. Intel's CPU runtime uses host memory that has it in place, with no copy.
    pub buffer_alignment: usize,
    /// The size of one allocation, at most.
    pub largest_allocation: usize,
    /// The `CL_QUEUE_*` flags that a host queue may have.
    pub queue_flags: cl_command_queue_properties,
    /// Intel's CPU runtime starts each command at once, with no flush. A thread that flushes or waits
    /// there joins its workers, and may be given any of the queue's commands.
    pub enlists_callers: bool,
    /// Intel's CPU runtime fills on one core, and there at under half the speed of its copies.
    pub fills_slowly: bool,
    /// It also takes longer to run a command buffer than to be given its commands one by one.
    pub replays_slowly: bool,
    /// On PoCL, a barrier with a wait list lifts the barrier before it.
    pub forgets_barriers: bool,
}

impl Device {
    pub(crate) fn new(platform: &'static Platform, raw: driver::Device) -> Result<Self> {
        let types: cl_device_type = raw.info(CL_DEVICE_TYPE).value()?;
        let kinds = [
            (CL_DEVICE_TYPE_CPU, Kind::CPU),
            (CL_DEVICE_TYPE_GPU, Kind::GPU),
            // SYCL's accelerators go by this type.
            (CL_DEVICE_TYPE_ACCELERATOR, Kind::FPGA),
        ];
        let kind = kinds.into_iter().find(|(bit, _)| types & bit != 0);
        let largest_allocation = raw.info(CL_DEVICE_MAX_MEM_ALLOC_SIZE).value::<u64>()? as usize;
        let memory = raw.info(CL_DEVICE_GLOBAL_MEM_SIZE).value::<u64>()? as usize;
        let queue_flags = raw.info(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES).value()?;
        let compute_units = raw.info(CL_DEVICE_MAX_COMPUTE_UNITS).value()?;
        let alignment_bits: u32 = raw.info(CL_DEVICE_MEM_BASE_ADDR_ALIGN).value()?;
        // Deprecated since OpenCL 2.0, so a driver may refuse it.
        let shares_host_memory = raw
            .info(CL_DEVICE_HOST_UNIFIED_MEMORY)
            .flag()
            .unwrap_or(false);
        let is_intel_cpu = raw.is_intel_cpu();
        Ok(Self {
            platform,
            memory,
            compute_units,
            shares_host_memory,
            buffer_alignment: alignment_bits as usize / 8,
            forgets_barriers: platform.is_pocl,
            fills_slowly: is_intel_cpu,
            replays_slowly: is_intel_cpu,
            enlists_callers: is_intel_cpu,
            kind: kind.map_or(Kind::CUSTOM, |(_, kind)| kind),
            largest_allocation,
            queue_flags,
            raw,
        })
    }

    /// The targets of the images that it loads, best first. Only Intel's drivers take the images that
    /// SYCL compiles ahead of time.
    pub(crate) fn targets(&self) -> Result<Vec<&'static str>> {
        let compiled = match self.kind {
            Kind::CPU => Some("spir64_x86_64"),
            Kind::GPU => Some("spir64_gen"),
            Kind::FPGA => Some("spir64_fpga"),
            _ => None,
        };
        let compiled = compiled.filter(|_| self.raw.is_intel);
        Ok(compiled
            .into_iter()
            .chain(self.takes_spirv()?.then_some("spir64"))
            .collect())
    }

    pub fn takes_spirv(&self) -> Result<bool> {
        Ok(self.il_version()?.contains("SPIR-V"))
    }

    fn il_version(&self) -> Result<String> {
        if self.raw.version >= (2, 1) || self.raw.has("cl_khr_il_program") {
            self.raw.info(CL_DEVICE_IL_VERSION).text()
        } else {
            Ok(String::new())
        }
    }

    pub fn has_usm(&self) -> bool {
        self.platform.has_usm() && self.raw.has("cl_intel_unified_shared_memory")
    }

    /// Never empty.
    pub fn sub_group_sizes(&self) -> Result<Vec<u32>> {
        let mut sizes = Vec::new();
        if self.raw.has("cl_intel_required_subgroup_size") {
            sizes = self
                .raw
                .info(CL_DEVICE_SUB_GROUP_SIZES_INTEL)
                .array::<usize>()?;
        }
        if sizes.is_empty() {
            sizes.push(1);
        }
        Ok(sizes.into_iter().map(|size| size as u32).collect())
    }
}
