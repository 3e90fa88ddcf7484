//! A recording on OpenCL. Runs of launches and buffer commands become native command buffers where the
//! driver's are sound. Everything else goes to the queue alone, so recordings work on every device.

mod executable;
mod lowering;

use std::sync::Arc;

use ur_context::Context;
use ur_context::opencl::LaneKind;
use ur_core::{Ref, Result, ensure, error};
use ur_device::Device;
use ur_driver::opencl::sys::*;
use ur_driver::opencl::{self as driver, CommandBuffer, CommandBufferSupport, Step};
use ur_event::{Command, Kept};

pub(crate) use executable::Executable;
use lowering::lower;

use crate::recording::{Form, Node, Recording};

/// What a recording keeps for OpenCL.
#[derive(Default)]
pub(crate) struct Recorder {
    /// Asked for with the first command.
    has_native: Option<bool>,
    /// While a native command's function runs, what it records into.
    open: Option<CommandBuffer>,
}

impl Recorder {
    pub fn native_handle(&self) -> Result<usize> {
        let open = self.open.as_ref().map(CommandBuffer::native);
        open.ok_or_else(|| error!(ERROR_UNSUPPORTED_FEATURE, "on OpenCL, a recording has a native handle inside a native command, and once it is executable"))
    }
}

fn support(context: &Context, slot: usize) -> Option<CommandBufferSupport> {
    let device = context.devices[slot].native.opencl().ok()?;
    CommandBufferSupport::of(device.platform, &device.raw)
}

/// Whether each of `nodes`, which start at the index `first`, follows the one before.
fn is_chain(first: usize, nodes: &[Node]) -> bool {
    (first..)
        .zip(&nodes[1..])
        .all(|(earlier, node)| node.after.contains(&(earlier as u32)))
}

/// Whether a stage runs faster with no native form. Only a chain can, as the others would lose their overlap.
pub(crate) fn is_better_one_by_one(device: &Device, first: usize, nodes: &[Node]) -> bool {
    device.native.opencl().is_ok_and(|it| it.replays_slowly) && is_chain(first, nodes)
}

/// An empty native command buffer. One that is not `in_order` is so anyway on a device with no other queues.
fn new_buffer(
    context: &Ref<Context>,
    slot: usize,
    in_order: bool,
    may_change: bool,
) -> Result<CommandBuffer> {
    let support = support(context, slot).ok_or_else(|| {
        error!(
            ERROR_UNSUPPORTED_FEATURE,
            "the device lacks version 1.0 of cl_khr_command_buffer"
        )
    })?;
    let (native, device) = (context.native.opencl()?, &context.devices[slot]);
    let flags = if in_order {
        0
    } else {
        device.native.opencl()?.queue_flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
    };
    let lane = native.take_lane(
        device,
        LaneKind {
            flags,
            priority: None,
        },
    )?;
    let buffer = CommandBuffer::new(native.platform, &lane.raw, support, may_change);
    native.put_lane(&lane);
    buffer
}

/// Checks a command, and says whether a native command buffer can hold it.
pub(crate) fn check(recording: &Recording, command: &dyn Command) -> Result<bool> {
    let device = &recording.context.devices[recording.slot]
        .native
        .opencl()?
        .raw;
    let mut is_taken = true;
    let is_whole = lower(command, &recording.context, recording.slot, &mut |step| {
        is_taken &= CommandBuffer::takes(&step);
        match step {
            Step::Launch { kernel, range } => check_group(kernel, device, range),
            _ => Ok(()),
        }
    })?;
    Ok(is_whole && is_taken)
}

/// The driver would only refuse the group later, when an append or update can no longer be undone.
fn check_group(
    kernel: &driver::Kernel,
    device: &driver::Device,
    range: &driver::Range,
) -> Result<()> {
    let Some(group) = range.local else {
        return Ok(());
    };
    let most: usize = kernel
        .group_info(device, CL_KERNEL_WORK_GROUP_SIZE)
        .value()?;
    let may_be_uneven = || match device.version {
        (3.., _) => device
            .info(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT)
            .value()
            .is_ok_and(|has: cl_bool| has != 0),
        (major, _) => major == 2,
    };
    ensure!(
        group.into_iter().fold(1, usize::saturating_mul) <= most
            && ((0..3).all(|axis| range.global[axis].is_multiple_of(group[axis]))
                || may_be_uneven()),
        ERROR_INVALID_WORK_GROUP_SIZE,
        "work-group size {group:?} does not suit the kernel or its range"
    );
    Ok(())
}

/// Checks a command, and gives it a native stage unless it must go alone.
pub(crate) fn add(recording: &mut Recording, node: &Node) -> Result<bool> {
    let fits = check(recording, &*node.command)? && !node.has_events();
    let Recording {
        context,
        slot,
        opencl,
        ..
    } = recording;
    let is_native = fits
        && *opencl
            .has_native
            .get_or_insert_with(|| support(context, *slot).is_some());
    if is_native
        && !recording
            .stages
            .last()
            .is_some_and(|last| matches!(last.form, Form::OpenCl))
    {
        recording.begin_stage(Form::OpenCl);
    }
    Ok(is_native)
}

/// Gives a native command a command buffer to record into.
pub(crate) fn open_native(recording: &mut Recording) -> Result<()> {
    ensure!(
        recording.opencl.open.is_none(),
        ERROR_INVALID_OPERATION,
        "another native command is being appended"
    );
    recording.opencl.open = Some(new_buffer(&recording.context, recording.slot, true, false)?);
    Ok(())
}

pub(crate) fn close_native(recording: &mut Recording) -> Result<Kept> {
    let buffer = recording.opencl.open.take().expect("it was opened");
    Ok(Arc::new(Executable::of_native(buffer)?))
}
