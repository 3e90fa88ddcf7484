//! Command buffers, and the handles of their commands.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ur_context::Context;
use ur_core::{Error, Query, Ref, Result, ensure, error, object};
use ur_device::Device;
use ur_event::Enqueue;
use ur_kernel::Kernel;
use ur_sys::{
    ur_command_t, ur_exp_command_buffer_desc_t, ur_exp_command_buffer_info_t as Info,
    ur_structure_type_t,
};

use crate::instance::Instance;
use crate::recording::Recording;
use crate::update::Shelf;

#[doc(alias = "ur_exp_command_buffer_handle_t")]
pub struct CommandBuffer {
    pub(crate) context: Ref<Context>,
    pub(crate) is_updatable: bool,
    pub(crate) is_in_order: bool,
    is_profiled: bool,
    pub(crate) state: Arc<Mutex<State>>,
}

object!(
    CommandBuffer,
    ur_exp_command_buffer_handle_t_,
    ERROR_INVALID_COMMAND_BUFFER_EXP
);

pub(crate) struct State {
    /// Once it is finalized.
    pub instance: Option<Instance>,
    pub recording: Recording,
    pub handles: Vec<Ref<CommandHandle>>,
    pub shelf: Shelf,
}

/// Names a command for updates. It belongs to its command buffer, and goes with it.
#[doc(alias = "ur_exp_command_buffer_command_handle_t")]
pub struct CommandHandle {
    pub(crate) owner: Weak<Mutex<State>>,
    pub(crate) node: usize,
    /// Every kernel that a launch may be given.
    pub(crate) kernels: smallvec::SmallVec<Ref<Kernel>, 1>,
}

object!(
    CommandHandle,
    ur_exp_command_buffer_command_handle_t_,
    ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP
);

pub(crate) fn not_finalized() -> Error {
    error!(
        ERROR_INVALID_OPERATION,
        "the command buffer has not been finalized"
    )
}

impl State {
    pub fn check_open(&self) -> Result<()> {
        ensure!(
            self.instance.is_none(),
            ERROR_INVALID_OPERATION,
            "the command buffer has been finalized"
        );
        Ok(())
    }

    pub fn finalized(&mut self) -> Result<(&mut Instance, &mut Recording)> {
        let instance = self.instance.as_mut().ok_or_else(not_finalized)?;
        Ok((instance, &mut self.recording))
    }
}

impl CommandBuffer {
    #[doc(alias = "urCommandBufferCreateExp")]
    pub fn new(
        context: &Ref<Context>,
        device: &Ref<Device>,
        desc: &ur_exp_command_buffer_desc_t,
    ) -> Result<Ref<Self>> {
        let state = State {
            instance: None,
            recording: Recording::new(context, context.slot(device)?),
            handles: Vec::new(),
            shelf: Shelf::default(),
        };
        Ok(Ref::new(
            context.backend(),
            Self {
                context: context.clone(),
                is_updatable: desc.isUpdatable != 0,
                is_in_order: desc.isInOrder != 0,
                is_profiled: desc.enableProfiling != 0,
                state: Arc::new(Mutex::new(state)),
            },
        ))
    }

    #[doc(alias = "urCommandBufferFinalizeExp")]
    pub fn finalize(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.check_open()?;
        state.instance = Some(Instance::new(&mut state.recording)?);
        Ok(())
    }

    /// Follows every earlier submission of the command buffer, on whichever queue.
    #[doc(alias = "urEnqueueCommandBufferExp")]
    pub fn enqueue(&self, enqueue: Enqueue) -> Result<()> {
        let mut state = self.state.lock();
        let (instance, recording) = state.finalized()?;
        instance.submit(recording, enqueue, ur_command_t::ENQUEUE_COMMAND_BUFFER_EXP)
    }

    /// On a GPU, the graph as it was recorded. Nodes that are added to it before finalizing run too.
    /// On OpenCL, a finalized command buffer's handle lasts until its next update.
    #[doc(alias = "urCommandBufferGetNativeHandleExp")]
    pub fn native_handle(&self) -> Result<usize> {
        let state = &mut *self.state.lock();
        match (&self.context.native, &mut state.instance) {
            (ur_context::Native::OpenCl(_), Some(instance)) => {
                instance.native_handle(&mut state.recording)
            }
            _ => state.recording.native_handle(),
        }
    }

    #[doc(alias = "urCommandBufferGetInfoExp")]
    pub fn info(this: &Ref<Self>, name: Info, query: Query) -> Result<()> {
        match name {
            Info::REFERENCE_COUNT => query.value(this.count()),
            Info::DESCRIPTOR => query.value(ur_exp_command_buffer_desc_t {
                stype: ur_structure_type_t::EXP_COMMAND_BUFFER_DESC,
                pNext: std::ptr::null(),
                isUpdatable: this.is_updatable.into(),
                isInOrder: this.is_in_order.into(),
                enableProfiling: this.is_profiled.into(),
            }),
            _ => Err(Error::unknown_query()),
        }
    }
}
