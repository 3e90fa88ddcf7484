//! What all kernels share: their identity, stored arguments and queries.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use parking_lot::Mutex;
use ur_context::Context;
use ur_core::{Addr, NativeOwnership, Query, Ref, Result, ensure, error, native, object};
use ur_device::Device;
use ur_mem::{Access, Mem, Sampler};
use ur_program::{KernelFacts, Program};
use ur_queue::Queue;
use ur_sys::{
    ur_kernel_arg_mem_obj_properties_t, ur_kernel_exec_info_t, ur_kernel_group_info_t,
    ur_kernel_info_t, ur_kernel_sub_group_info_t,
};

use crate::{Argument, Arguments, NdRange, StoredArguments, gpu, opencl};

#[doc(alias = "ur_kernel_handle_t")]
pub struct Kernel {
    pub native: Native,
    pub program: Ref<Program>,
    /// An import from OpenCL has none until it is first needed.
    name: OnceLock<CString>,
    pub facts: KernelFacts,
    /// What the `urKernelSetArg*` calls of older releases have set.
    pub stored: Mutex<StoredArguments>,
}

object!(Kernel, ur_kernel_handle_t_, ERROR_INVALID_KERNEL);

native!(Native { Gpu(gpu::Kernel) => gpu, OpenCl(opencl::Kernel) => opencl });

impl Kernel {
    #[inline]
    fn create(program: Ref<Program>, name: Option<CString>, native: Native) -> Ref<Self> {
        let facts = name.as_ref().map(|name| program.metadata.kernel(name));
        Ref::new(
            program.backend(),
            Self {
                native,
                program,
                name: name.map_or_else(OnceLock::new, OnceLock::from),
                facts: facts.unwrap_or_default(),
                stored: Mutex::default(),
            },
        )
    }

    fn try_name(&self) -> Result<&CStr> {
        if let Some(name) = self.name.get() {
            return Ok(name);
        }
        let name = self.native.opencl()?.raw.name()?;
        Ok(self.name.get_or_init(|| name))
    }

    /// For messages and traces. It is empty if the driver will not tell.
    pub fn name(&self) -> &CStr {
        self.try_name().unwrap_or_default()
    }

    #[doc(alias = "urKernelCreate")]
    pub fn new(program: &Ref<Program>, name: &CStr) -> Result<Ref<Self>> {
        let native = match &program.native {
            ur_program::Native::Gpu(_) => Native::Gpu(gpu::Kernel::new(program, name)?),
            ur_program::Native::OpenCl(_) => Native::OpenCl(opencl::Kernel::new(program, name)?),
        };
        Ok(Self::create(program.clone(), Some(name.to_owned()), native))
    }

    /// On a GPU, the native handle is a function of `program`'s module, which owns it.
    #[doc(alias = "urKernelCreateWithNativeHandle")]
    pub fn import(
        native_kernel: usize,
        context: &Ref<Context>,
        program: Option<&Ref<Program>>,
        properties: NativeOwnership,
    ) -> Result<Ref<Self>> {
        if let ur_context::Native::OpenCl(_) = context.native {
            let (native, name, program) =
                opencl::Kernel::import(context, program, native_kernel, properties)?;
            return Ok(Self::create(program, name, Native::OpenCl(native)));
        }
        let program = program.ok_or(error!(ERROR_INVALID_NULL_HANDLE))?;
        ensure!(program.context == *context, ERROR_INVALID_CONTEXT);
        Self::new(program, &gpu::name_of(program, native_kernel)?)
    }

    #[doc(alias = "urKernelRelease")]
    pub fn release(this: Ref<Self>) -> Result<()> {
        // A recording may keep it for longer than the program keeps the native kernel.
        if let (Native::OpenCl(kernel), 2..) = (&this.native, this.count()) {
            kernel.raw.outlive_loan();
        }
        Ok(())
    }

    #[doc(alias = "urKernelGetNativeHandle")]
    pub fn native_handle(&self) -> Result<usize> {
        match &self.native {
            Native::Gpu(kernel) => Ok(kernel.first().function().0.0),
            Native::OpenCl(kernel) => kernel.expose(self),
        }
    }

    pub fn context(&self) -> &Ref<Context> {
        &self.program.context
    }

    pub(crate) fn check(&self, index: usize, argument: Argument) -> Result<()> {
        match &self.native {
            Native::Gpu(kernel) => kernel.first().check(index, argument),
            Native::OpenCl(kernel) => kernel.set(self.context(), index, argument),
        }
    }

    #[inline]
    fn set(&self, index: u32, argument: Argument) -> Result<()> {
        let index = index as usize;
        // SYCL sets every argument before every launch, and most are as valid as they were the last time.
        let is_shared = matches!(&self.native, Native::OpenCl(kernel) if kernel.is_exposed());
        if !is_shared && self.stored.lock().replace_like(index, argument) {
            return Ok(());
        }
        self.check(index, argument)?;
        self.stored.lock().lend(index, argument)
    }

    #[doc(alias = "urKernelSetArgValue")]
    pub fn set_value(&self, index: u32, value: &[u8]) -> Result<()> {
        self.set(index, Argument::Value(value))
    }

    #[doc(alias = "urKernelSetArgPointer")]
    pub fn set_pointer(&self, index: u32, value: Addr) -> Result<()> {
        self.set(index, Argument::Pointer(value))
    }

    #[doc(alias = "urKernelSetArgLocal")]
    pub fn set_local(&self, index: u32, size: usize) -> Result<()> {
        self.set(index, Argument::Local(size))
    }

    #[doc(alias = "urKernelSetArgSampler")]
    pub fn set_sampler(&self, index: u32, value: &Ref<Sampler>) -> Result<()> {
        self.set(index, Argument::Sampler(value))
    }

    #[doc(alias = "urKernelSetArgMemObj")]
    pub fn set_mem(
        &self,
        index: u32,
        properties: Option<&ur_kernel_arg_mem_obj_properties_t>,
        value: Option<&Ref<Mem>>,
    ) -> Result<()> {
        self.set(
            index,
            Argument::Mem(
                value,
                properties.map_or(Access::Write, |given| given.memoryAccess.into()),
            ),
        )
    }

    #[doc(alias = "urKernelSetExecInfo")]
    pub fn set_exec_info(&self, name: ur_kernel_exec_info_t, value: &[u8]) -> Result<()> {
        match &self.native {
            Native::Gpu(kernel) => kernel.set_exec_info(name, value),
            Native::OpenCl(kernel) => kernel.set_exec_info(name, value),
        }
    }

    #[doc(alias = "urKernelGetInfo")]
    pub fn info(this: &Ref<Self>, name: ur_kernel_info_t, query: Query) -> Result<()> {
        match (name, &this.native) {
            (ur_kernel_info_t::FUNCTION_NAME, _) => query.string(this.try_name()?.to_bytes()),
            (ur_kernel_info_t::REFERENCE_COUNT, _) => query.value(this.count()),
            (ur_kernel_info_t::CONTEXT, _) => query.handle(this.context()),
            (ur_kernel_info_t::PROGRAM, _) => query.handle(&this.program),
            (_, Native::Gpu(kernel)) => kernel.first().info(&this.facts, name, query),
            (_, Native::OpenCl(kernel)) => kernel.info(name, query),
        }
    }

    #[doc(alias = "urKernelGetGroupInfo")]
    pub fn group_info(
        &self,
        device: &Ref<Device>,
        name: ur_kernel_group_info_t,
        query: Query,
    ) -> Result<()> {
        match &self.native {
            Native::Gpu(kernel) => {
                kernel
                    .on(self.context().slot(device)?)?
                    .group_info(&self.facts, name, query)
            }
            Native::OpenCl(kernel) => kernel.group_info(self, device.native.opencl()?, name, query),
        }
    }

    #[doc(alias = "urKernelGetSubGroupInfo")]
    pub fn sub_group_info(
        &self,
        device: &Ref<Device>,
        name: ur_kernel_sub_group_info_t,
        query: Query,
    ) -> Result<()> {
        match &self.native {
            Native::Gpu(kernel) => {
                kernel
                    .on(self.context().slot(device)?)?
                    .sub_group_info(&self.facts, name, query)
            }
            Native::OpenCl(kernel) => {
                kernel.sub_group_info(self, device.native.opencl()?, name, query)
            }
        }
    }

    /// The work-group size that a launch with no local size gets, on each of its axes.
    #[doc(alias = "urKernelGetSuggestedLocalWorkSize")]
    #[doc(alias = "urKernelGetSuggestedLocalWorkSizeWithArgs")]
    pub fn suggested_group(
        &self,
        queue: &Ref<Queue>,
        range: NdRange,
        args: Option<&dyn Arguments>,
    ) -> Result<Vec<usize>> {
        let group = match &self.native {
            Native::Gpu(kernel) => kernel
                .on(self.context().slot(queue.device())?)?
                .group(&self.facts, &range)?,
            Native::OpenCl(kernel) => kernel.suggested_group(self, queue, &range, args)?,
        };
        Ok(group[..range.dimensions].to_vec())
    }

    /// How many work-groups of this size the device runs at once.
    ///
    /// Not on OpenCL: it has no cooperative launches.
    #[doc(alias = "urKernelSuggestMaxCooperativeGroupCount")]
    pub fn most_cooperative_groups(
        &self,
        device: &Ref<Device>,
        range: NdRange,
        shared_memory_size: usize,
    ) -> Result<u32> {
        let items = range
            .local
            .unwrap_or([1; 3])
            .into_iter()
            .fold(1, usize::saturating_mul);
        match &self.native {
            Native::Gpu(kernel) => kernel
                .on(self.context().slot(device)?)?
                .resident_groups(items, shared_memory_size),
            Native::OpenCl(_) => Err(ur_core::Error::unsupported()),
        }
    }
}
