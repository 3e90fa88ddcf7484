//! Queries about an OpenCL kernel.

use ur_core::{Error, Query, Result};
use ur_device::opencl::Device;
use ur_driver::opencl::sys::*;
use ur_sys::{
    ur_device_type_t, ur_kernel_group_info_t as Group, ur_kernel_info_t as Info,
    ur_kernel_sub_group_info_t as SubGroup,
};

use super::Kernel;

impl Kernel {
    pub(crate) fn info(&self, name: Info, query: Query) -> Result<()> {
        match name {
            Info::NUM_ARGS => query.value(self.raw.argument_count()?),
            Info::ATTRIBUTES => query.string(self.raw.info(CL_KERNEL_ATTRIBUTES).text()?),
            _ => Err(Error::unknown_query()),
        }
    }

    pub(crate) fn group_info(
        &self,
        kernel: &crate::Kernel,
        device: &Device,
        name: Group,
        query: Query,
    ) -> Result<()> {
        let facts = &kernel.facts;
        let ask = |name| self.raw.group_info(&device.raw, name);
        match name {
            Group::GLOBAL_WORK_SIZE if device.kind == ur_device_type_t::CUSTOM => {
                query.value(ask(CL_KERNEL_GLOBAL_WORK_SIZE).value::<[usize; 3]>()?)
            }
            Group::WORK_GROUP_SIZE => query.value(ask(CL_KERNEL_WORK_GROUP_SIZE).value::<usize>()?),
            Group::COMPILE_WORK_GROUP_SIZE => query.value(
                self.required_group(&kernel.program)
                    .or(facts.required_group)
                    .unwrap_or_default(),
            ),
            // Only metadata has these, so without it they are unknown.
            Group::COMPILE_MAX_WORK_GROUP_SIZE => {
                query.value(facts.largest_group.ok_or(Error::unknown_query())?)
            }
            Group::COMPILE_MAX_LINEAR_WORK_GROUP_SIZE => {
                query.value(facts.most_items.ok_or(Error::unknown_query())?)
            }
            Group::LOCAL_MEM_SIZE => {
                query.value(ask(CL_KERNEL_LOCAL_MEM_SIZE).value::<u64>()? as usize)
            }
            Group::PRIVATE_MEM_SIZE => {
                query.value(ask(CL_KERNEL_PRIVATE_MEM_SIZE).value::<u64>()? as usize)
            }
            Group::PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
                query.value(ask(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE).value::<usize>()?)
            }
            _ => Err(Error::unknown_query()),
        }
    }

    pub(crate) fn sub_group_info(
        &self,
        kernel: &crate::Kernel,
        device: &Device,
        name: SubGroup,
        query: Query,
    ) -> Result<()> {
        let ask = |name, group| self.raw.sub_group_info(&device.raw, name, group);
        let answer = match name {
            SubGroup::MAX_SUB_GROUP_SIZE => {
                let most = self
                    .raw
                    .group_info(&device.raw, CL_KERNEL_WORK_GROUP_SIZE)
                    .value()?;
                let group = self.required_group(&kernel.program).unwrap_or([most, 1, 1]);
                self.raw
                    .sub_group_info(
                        &device.raw,
                        CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE,
                        &group,
                    )?
                    .unwrap_or(1)
            }
            SubGroup::MAX_NUM_SUB_GROUPS => ask(CL_KERNEL_MAX_NUM_SUB_GROUPS, &[])?.unwrap_or(1),
            SubGroup::COMPILE_NUM_SUB_GROUPS => {
                ask(CL_KERNEL_COMPILE_NUM_SUB_GROUPS, &[])?.unwrap_or(0)
            }
            SubGroup::SUB_GROUP_SIZE_INTEL if device.raw.has("cl_intel_required_subgroup_size") => {
                ask(CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL, &[])?.unwrap_or(0)
            }
            SubGroup::SUB_GROUP_SIZE_INTEL => 0,
            _ => return Err(Error::unknown_query()),
        };
        query.value(answer as u32)
    }
}
