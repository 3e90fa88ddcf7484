//! An OpenCL kernel.

mod bound;
mod info;

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use ur_context::Context;
use ur_core::{NativeOwnership, Ref, Result, ensure, error};
use ur_driver::opencl::{self as driver, Held, Platform, Range, Step, call, sys::*};
use ur_program::Program;
use ur_queue::Queue;
use ur_queue::opencl::Sink;
use ur_sys::ur_kernel_exec_info_t as ExecInfo;

use crate::{Argument, Arguments, Launch, NdRange};
use bound::Bound;

pub struct Kernel {
    pub raw: Held<driver::Kernel>,
    platform: &'static Platform,
    /// The size that its source requires of a work-group, once that has been needed.
    required_group: OnceLock<Option<[usize; 3]>>,
    /// An OpenCL kernel holds its arguments, so this is locked from the first one to the launch.
    bound: Mutex<Bound>,
    exposed: AtomicBool,
}

impl Kernel {
    pub(crate) fn new(program: &Program, name: &CStr) -> Result<Self> {
        let raw =
            driver::Kernel::new(&program.native.opencl()?.raw, name).map_err(
                |error| match error.driver_code() {
                    CL_INVALID_KERNEL_NAME => error!(
                        ERROR_INVALID_KERNEL_NAME,
                        "the program has no kernel {name:?}"
                    ),
                    _ => error,
                },
            )?;
        Self::wrap(program, raw.into())
    }

    /// The kernel, its name if the program's metadata may need it, and its program.
    pub(crate) fn import(
        context: &Ref<Context>,
        program: Option<&Ref<Program>>,
        handle: usize,
        ownership: NativeOwnership,
    ) -> Result<(Self, Option<CString>, Ref<Program>)> {
        let raw = Held::<driver::Kernel>::lent(handle)?;
        let own = raw.info(CL_KERNEL_PROGRAM).value()?;
        let program = program.map_or_else(
            || Program::import(own, context, NativeOwnership::Borrowed),
            |program| Ok(program.clone()),
        )?;
        ensure!(program.context == *context, ERROR_INVALID_CONTEXT);
        ensure!(
            program.native_handle()? == own,
            ERROR_INVALID_PROGRAM,
            "the kernel is of another program"
        );
        let has_facts = program.metadata.describes_kernels();
        let name = has_facts.then(|| raw.name()).transpose()?;
        let mut kernel = Self::wrap(&program, raw)?;
        *kernel.exposed.get_mut() = true;
        kernel.raw.settle(ownership);
        Ok((kernel, name, program))
    }

    fn wrap(program: &Program, raw: Held<driver::Kernel>) -> Result<Self> {
        Ok(Self {
            platform: program.context.native.opencl()?.platform,
            required_group: OnceLock::new(),
            bound: Mutex::default(),
            exposed: AtomicBool::new(false),
            raw,
        })
    }

    #[inline]
    fn required_group(&self, program: &Program) -> Option<[usize; 3]> {
        *self.required_group.get_or_init(|| {
            // Only the devices that the program was built for can answer.
            let group = program.devices.iter().find_map(|device| {
                let device = &device.native.opencl().ok()?.raw;
                let asked = self
                    .raw
                    .group_info(device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
                asked.value::<[usize; 3]>().ok()
            });
            group.filter(|group| !group.contains(&0))
        })
    }

    /// Hands the native kernel out, with the arguments that have been set.
    pub(crate) fn expose(&self, kernel: &crate::Kernel) -> Result<usize> {
        if !self.is_exposed() {
            let mut bound = self.bound.lock();
            bound.set_each(self, kernel, &kernel.stored)?;
            self.exposed.store(true, Ordering::Release);
        }
        Ok(self.raw.native())
    }

    /// Whether the program has the native kernel, and so may set arguments and launch without us.
    #[inline]
    pub(crate) fn is_exposed(&self) -> bool {
        self.exposed.load(Ordering::Acquire)
    }

    /// Lets the driver check an argument that is set ahead of its launch.
    pub(crate) fn set(
        &self,
        context: &Ref<Context>,
        index: usize,
        argument: Argument,
    ) -> Result<()> {
        self.bound.lock().set(self, context, index, argument)
    }

    pub(crate) fn set_exec_info(&self, name: ExecInfo, value: &[u8]) -> Result<()> {
        let _alone = self.bound.lock();
        let set = |name, value: &[u8]| {
            // SAFETY: the value has the stated size, and the lock keeps other threads off the kernel.
            unsafe {
                call!(clSetKernelExecInfo(
                    self.raw.raw(),
                    name,
                    value.len(),
                    value.as_ptr().cast()
                ))
            }
        };
        match name {
            // With no USM there is nothing to reach.
            _ if !self.platform.has_usm() => Ok(()),
            ExecInfo::USM_INDIRECT_ACCESS => {
                let allowed = cl_bool::from(*value.first().ok_or(error!(ERROR_INVALID_SIZE))? != 0);
                let kinds = [
                    CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
                    CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
                    CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
                ];
                kinds
                    .into_iter()
                    .try_for_each(|kind| set(kind, &allowed.to_ne_bytes()))
            }
            ExecInfo::USM_PTRS => set(CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, value),
            // The cache's split is a hint, which OpenCL does not take.
            _ => Ok(()),
        }
    }

    /// The range as the driver takes it, checked against what only the program's metadata says.
    #[inline]
    fn range(&self, kernel: &crate::Kernel, range: &NdRange) -> Result<Range> {
        let facts = &kernel.facts;
        let required = self
            .required_group(&kernel.program)
            .or(facts.required_group);
        let local = range.local.or(required);
        if let Some(group) = local {
            ensure!(
                required.is_none_or(|required| required == group),
                ERROR_INVALID_WORK_GROUP_SIZE,
                "the kernel requires another work-group size than {group:?}"
            );
            // OpenCL would make a smaller group of the rest.
            ensure!(
                required.is_none()
                    || (0..3).all(|axis| range.global[axis].is_multiple_of(group[axis])),
                ERROR_INVALID_WORK_GROUP_SIZE,
                "the required work-group size {group:?} does not divide the range {:?}",
                range.global
            );
            let largest = facts.largest_group.unwrap_or([usize::MAX; 3]);
            ensure!(
                (0..3).all(|axis| (1..=largest[axis]).contains(&group[axis]))
                    && group.into_iter().fold(1, usize::saturating_mul)
                        <= facts.most_items.unwrap_or(usize::MAX),
                ERROR_INVALID_WORK_GROUP_SIZE,
                "work-group size {group:?} is beyond the kernel's limits"
            );
        }
        Ok(Range {
            dimensions: range.dimensions,
            offset: range.offset,
            global: range.global,
            local,
        })
    }

    pub(crate) fn suggested_group(
        &self,
        kernel: &crate::Kernel,
        queue: &Queue,
        range: &NdRange,
        arguments: Option<&dyn Arguments>,
    ) -> Result<[usize; 3]> {
        let range = self.range(kernel, range)?;
        if let Some(required) = range.local {
            return Ok(required);
        }
        let mut bound = self.bound.lock();
        if let Some(arguments) = arguments {
            bound.set_each(self, kernel, arguments)?;
        }
        self.raw
            .suggested_group(self.platform, &queue.native.opencl()?.lane.raw, &range)
    }
}

#[inline]
pub(crate) fn launch(launch: &Launch, sink: &mut dyn Sink) -> Result<()> {
    let Launch {
        kernel,
        range,
        arguments,
        properties,
    } = launch;
    let native = kernel.native.opencl()?;
    ensure!(
        !properties.options.cooperative
            && properties.options.cluster.is_none()
            && properties.scratch == 0,
        ERROR_UNSUPPORTED_FEATURE,
        "OpenCL has no cooperative launches, clusters or work-group scratch memory"
    );
    if range.is_empty() {
        return Ok(());
    }
    let range = native.range(kernel, range)?;
    let mut bound = native.bound.lock();
    bound.set_all(native, kernel, *arguments)?;
    sink.step(Step::Launch {
        kernel: &native.raw,
        range: &range,
    })
}
