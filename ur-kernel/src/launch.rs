//! A launch, described once for both styles of passing arguments, and for queues and recordings.

use std::ffi::CStr;
use std::sync::Arc;

use ur_core::{Ref, Result, ensure};
use ur_driver::gpu::LaunchOptions;
use ur_event::{Command, Enqueue, Kept};
use ur_queue::gpu::{Ordering, Role, Sink};
use ur_sys::ur_command_t;

use crate::{Arguments, KeptLaunch, Kernel, NdRange, StoredArguments, gpu, opencl};

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub kernel: &'a Ref<Kernel>,
    pub range: NdRange,
    pub arguments: &'a dyn Arguments,
    pub properties: LaunchProperties,
}

#[derive(Clone, Copy, Default)]
pub struct LaunchProperties {
    pub options: LaunchOptions,
    /// Local memory that the kernel reaches without an argument.
    pub scratch: usize,
}

impl Command for Launch<'_> {
    fn keep(&self) -> Result<Kept> {
        Ok(Arc::new(KeptLaunch {
            kernel: self.kernel.clone(),
            range: self.range,
            arguments: StoredArguments::of(self.arguments)?,
            properties: self.properties,
        }))
    }

    fn kernel_name(&self) -> Option<&CStr> {
        Some(self.kernel.name())
    }

    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Compute)
    }

    fn gpu(&self, sink: &mut dyn Sink) -> Result<()> {
        gpu::launch(self, sink)
    }

    fn opencl(&self, sink: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        opencl::launch(self, sink)
    }
}

#[doc(alias = "urEnqueueKernelLaunchWithArgsExp")]
pub fn with_arguments(
    enqueue: Enqueue,
    kernel: &Ref<Kernel>,
    range: NdRange,
    args: &dyn Arguments,
    launch_prop_list: LaunchProperties,
) -> Result<()> {
    ensure!(
        *kernel.context() == enqueue.queue.context,
        ERROR_INVALID_CONTEXT,
        "the kernel belongs to another context"
    );
    enqueue.submit(
        ur_command_t::KERNEL_LAUNCH,
        &Launch {
            kernel,
            range,
            arguments: args,
            properties: launch_prop_list,
        },
    )
}

#[doc(alias = "urEnqueueKernelLaunch")]
pub fn with_stored_arguments(
    enqueue: Enqueue,
    kernel: &Ref<Kernel>,
    range: NdRange,
    launch_prop_list: LaunchProperties,
) -> Result<()> {
    with_arguments(enqueue, kernel, range, &kernel.stored, launch_prop_list)
}
