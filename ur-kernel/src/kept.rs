//! A launch that a recording keeps.

use std::ffi::CStr;
use std::sync::Arc;

use ur_core::{Ref, Result};
use ur_event::{Command, Kept};
use ur_queue::gpu::{Ordering, Sink};

use crate::{Argument, Arguments, Kernel, Launch, LaunchProperties, NdRange, StoredArguments};

/// It has arguments of its own, which neither the kernel nor another launch of it can change.
#[derive(Clone)]
pub struct KeptLaunch {
    pub kernel: Ref<Kernel>,
    pub range: NdRange,
    pub arguments: StoredArguments,
    pub properties: LaunchProperties,
}

impl KeptLaunch {
    /// A copy in which each 8-byte value for a 4-byte parameter is cut to size, if only zeros go.
    /// Programs written for upstream's command buffers pass a `size_t` for an `int`, and get its value.
    pub fn narrowed(&self) -> Result<Self> {
        let mut narrowed = self.clone();
        self.arguments
            .visit(&mut |index, argument| match argument {
                Argument::Value(wide @ [_, _, _, _, 0, 0, 0, 0])
                    if self.kernel.check(index, argument).is_err() =>
                {
                    narrowed.arguments.set(index, Argument::Value(&wide[..4]))
                }
                _ => Ok(()),
            })?;
        Ok(narrowed)
    }

    pub fn launch(&self) -> Launch<'_> {
        Launch {
            kernel: &self.kernel,
            range: self.range,
            arguments: &self.arguments,
            properties: self.properties,
        }
    }
}

impl Command for KeptLaunch {
    fn kernel_name(&self) -> Option<&CStr> {
        Some(self.kernel.name())
    }

    fn ordering(&self) -> Ordering {
        self.launch().ordering()
    }

    fn gpu(&self, sink: &mut dyn Sink) -> Result<()> {
        self.launch().gpu(sink)
    }

    fn opencl(&self, sink: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        self.launch().opencl(sink)
    }

    fn keep(&self) -> Result<Kept> {
        Ok(Arc::new(self.clone()))
    }
}
