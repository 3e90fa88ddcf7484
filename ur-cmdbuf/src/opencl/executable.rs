//! A stage as a finalized native command buffer.

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Error, Fallible, Ref, Result};
use ur_driver::opencl::{CommandBuffer, Mutable, NewArgument, Range, Step};
use ur_event::{Command, Kept};
use ur_kernel::{Argument, Arguments, KeptLaunch, NdRange};

use ur_queue::gpu::{Ordering, Role};
use ur_queue::opencl::Sink;

use super::{is_chain, lower, new_buffer};
use crate::recording::Node;
use crate::update::as_launch;

pub(crate) struct Executable {
    buffer: CommandBuffer,
    /// For each of the stage's commands.
    launches: Vec<Option<Mutable>>,
}

impl Executable {
    /// Records `nodes`, of which the first has the index `first` in its recording.
    pub fn new(context: &Ref<Context>, slot: usize, first: usize, nodes: &[Node]) -> Result<Self> {
        let in_order = is_chain(first, nodes);
        let mut buffer = new_buffer(
            context,
            slot,
            in_order,
            nodes.iter().any(|node| node.may_change),
        )?;
        let mut launches = Vec::new();
        // For each command, the sync point that ends it, if it or one before it has a step.
        let mut ends = Vec::<Option<u32>>::new();
        for node in nodes {
            let earlier = node.after.iter().filter(|_| !in_order);
            let mut after = SmallVec::<u32, 4>::new();
            after.try_extend(
                earlier.filter_map(|&index| ends[(index as usize).checked_sub(first)?]),
            )?;
            after.sort_unstable();
            after.dedup();
            let mut launch = None;
            lower(&*node.command, context, slot, &mut |step| {
                let (point, mutable) = buffer.add(&step, &after)?;
                (after, launch) = (SmallVec::from([point]), mutable);
                Ok(())
            })?;
            ends.push(match *after {
                [_, _, ..] => Some(buffer.add(&Step::Barrier, &after)?.0),
                _ => after.first().copied(),
            });
            launches.push(launch);
        }
        buffer.finalize()?;
        Ok(Self { buffer, launches })
    }

    pub(super) fn of_native(mut buffer: CommandBuffer) -> Result<Self> {
        buffer.finalize()?;
        Ok(Self {
            buffer,
            launches: Vec::new(),
        })
    }

    pub fn native_handle(&self) -> usize {
        self.buffer.native()
    }

    /// Changes a launch in place, if mutable dispatch can. If not, the stage must be recorded again.
    pub fn replace(&mut self, position: usize, old: &Kept, new: &Kept) -> bool {
        let (Some(launch), Some(was), Some(is)) =
            (self.launches[position], as_launch(old), as_launch(new))
        else {
            return false;
        };
        let NdRange {
            dimensions,
            offset,
            global,
            local,
        } = is.range;
        let is_expressible = was.kernel == is.kernel
            && dimensions == was.range.dimensions
            && !is.range.is_empty()
            && (local.is_some() || was.range.local.is_none());
        let range = Range {
            dimensions,
            offset,
            global,
            local,
        };
        is_expressible
            && self
                .change(launch, was, is, (is.range != was.range).then_some(&range))
                .is_ok()
    }

    fn change(
        &mut self,
        launch: Mutable,
        old: &KeptLaunch,
        new: &KeptLaunch,
        range: Option<&Range>,
    ) -> Result<()> {
        let (old, new) = (Value::all_of(old)?, Value::all_of(new)?);
        let changed = new
            .iter()
            .enumerate()
            .filter(|&(at, value)| old.get(at) != Some(value));
        let arguments: Vec<_> = changed
            .map(|(_, (index, value))| (*index, value.as_new()))
            .collect();
        self.buffer.change(launch, &arguments, range)
    }
}

/// An argument as the driver takes it.
#[derive(PartialEq)]
enum Value {
    Bytes(SmallVec<u8, 24>),
    Local(usize),
    Pointer(ur_core::Addr),
}

impl Value {
    fn all_of(launch: &KeptLaunch) -> Result<Vec<(usize, Self)>> {
        let mut values = Vec::new();
        launch.arguments.visit(&mut |index, argument| {
            let handle = |native: usize| Self::Bytes(SmallVec::from(native.to_ne_bytes()));
            let value = match argument {
                Argument::Value(bytes) => Self::Bytes(bytes.into()),
                Argument::Local(size) => Self::Local(size),
                Argument::Pointer(address) => Self::Pointer(address),
                Argument::Mem(None, _) => handle(0),
                Argument::Mem(Some(mem), _) => handle(mem.native.opencl()?.raw.native()),
                Argument::Sampler(_) => return Err(Error::unsupported()),
            };
            values.push((index, value));
            Ok(())
        })?;
        Ok(values)
    }

    fn as_new(&self) -> NewArgument<'_> {
        match self {
            Self::Bytes(bytes) => NewArgument::Bytes(bytes),
            Self::Local(size) => NewArgument::Local(*size),
            Self::Pointer(address) => NewArgument::Pointer(*address),
        }
    }
}

impl Command for Executable {
    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Compute)
    }

    fn gpu(&self, _: &mut dyn ur_queue::gpu::Sink) -> Result<()> {
        Err(Error::unsupported())
    }

    fn opencl(&self, sink: &mut dyn Sink) -> Result<()> {
        let context = sink.context().native.opencl()?;
        context
            .has_run_recordings
            .store(true, std::sync::atomic::Ordering::Relaxed);
        sink.step(Step::Other {
            can_block: false,
            enqueue: &|call| self.buffer.enqueue(call),
        })
    }
}
