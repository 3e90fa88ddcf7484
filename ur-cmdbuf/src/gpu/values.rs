//! Updates that only change values and pointers, written straight into a launch's packed arguments.

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Error, Result};
use ur_driver::gpu::{Launch, Shape};
use ur_event::Command;
use ur_kernel::{Argument, Arguments};

use super::lowering::{Lowering, Step};
use super::{Executable, Stage, State};

pub(super) struct Packed {
    shape: Shape,
    arguments: SmallVec<u8, 64>,
    offsets: SmallVec<u32, 8>,
}

impl Packed {
    fn of(command: &dyn Command, context: &Context, slot: usize) -> Result<Self> {
        let lowering = Lowering::of(command, context, slot)?;
        let Some(Step::Launch(launch)) = lowering.steps().next() else {
            return Err(Error::unsupported());
        };
        Ok(Self {
            shape: launch.shape,
            arguments: launch.arguments.into(),
            offsets: launch.offsets.into(),
        })
    }

    fn set(&mut self, values: &dyn Arguments) -> Result<Launch<'_>> {
        values.visit(&mut |index, argument| {
            let place = &mut self.arguments[self.offsets[index] as usize..];
            match argument {
                Argument::Value(value) => place[..value.len()].copy_from_slice(value),
                Argument::Pointer(to) => {
                    place[..size_of::<usize>()].copy_from_slice(&to.0.to_ne_bytes())
                }
                _ => return Err(Error::unsupported()),
            }
            Ok(())
        })?;
        Ok(Launch {
            shape: self.shape,
            arguments: &self.arguments,
            offsets: &self.offsets,
        })
    }
}

impl Stage {
    /// [`Stage::replace`] for a launch with a range, of which only `values` have changed.
    pub fn set_values(
        &mut self,
        context: &Context,
        slot: usize,
        position: usize,
        launch: &dyn Command,
        values: &dyn Arguments,
        executable: Option<&mut Executable>,
    ) -> bool {
        self.states[position] = State::Changed;
        let packed = &mut self.packed[position];
        if packed.is_none() {
            *packed = Packed::of(launch, context, slot).ok().map(Box::new);
        }
        let launch = packed.as_mut().and_then(|packed| packed.set(values).ok());
        match (
            executable.and_then(Executable::unshared),
            self.ends[position],
            launch,
        ) {
            (Some(executable), Some(node), Some(launch)) => {
                executable.set_launch(node, &launch).is_ok()
            }
            _ => false,
        }
    }
}
