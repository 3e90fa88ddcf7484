//! The arguments that a native kernel holds, remembered so that only changes reach the driver.

use std::ptr;

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Fallible, Ref, Result, ensure, error};
use ur_driver::opencl::{call, free_count, release_count};

use super::Kernel;
use crate::{Argument, Arguments};

pub(super) struct Bound {
    slots: Box<[Slot]>,
    /// Counts launches.
    round: u64,
}

#[derive(Clone, Default)]
struct Slot {
    held: Held,
    bytes: SmallVec<u8, 32>,
    /// The last launch that gave it.
    round: u64,
}

/// What a slot's bytes are. An address is only good until something is released.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Held {
    #[default]
    Unknown,
    Value,
    Local(usize),
    Pointer {
        frees: u64,
    },
    Handle {
        releases: u64,
    },
}

impl Bound {
    pub fn new(count: usize) -> Self {
        Self {
            slots: vec![Slot::default(); count].into(),
            round: 0,
        }
    }

    /// Sets a launch's arguments. None may be left over from an earlier launch.
    #[inline]
    pub fn set_all(
        &mut self,
        native: &Kernel,
        kernel: &crate::Kernel,
        arguments: &dyn Arguments,
    ) -> Result<()> {
        self.round += 1;
        self.set_each(native, kernel, arguments)?;
        match self.slots.iter().position(|slot| slot.round != self.round) {
            Some(index) if !native.is_exposed() => Err(error!(
                ERROR_INVALID_KERNEL_ARGS,
                "argument {index} of {:?} was not given", kernel.name
            )),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn set_each(
        &mut self,
        native: &Kernel,
        kernel: &crate::Kernel,
        arguments: &dyn Arguments,
    ) -> Result<()> {
        arguments.visit(&mut |index, argument| self.set(native, kernel.context(), index, argument))
    }

    #[inline]
    pub fn set(
        &mut self,
        kernel: &Kernel,
        context: &Ref<Context>,
        index: usize,
        argument: Argument,
    ) -> Result<()> {
        let count = self.slots.len();
        let slot = self.slots.get_mut(index);
        let slot = slot.ok_or_else(|| {
            error!(
                ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
                "the kernel has {count} arguments, so none at index {index}"
            )
        })?;
        let word;
        let (held, bytes): (_, &[u8]) = match argument {
            Argument::Value(bytes) => (Held::Value, bytes),
            Argument::Local(size) => (Held::Local(size), &[]),
            Argument::Pointer(address) => {
                word = address.0.to_ne_bytes();
                let frees = free_count();
                (Held::Pointer { frees }, &word)
            }
            Argument::Sampler(sampler) => {
                word = sampler.argument(context)?.to_ne_bytes();
                let releases = release_count();
                (Held::Handle { releases }, &word)
            }
            Argument::Mem(None, _) => (Held::Handle { releases: 0 }, &[0; size_of::<usize>()]),
            Argument::Mem(Some(mem), _) => {
                mem.check_context(context)?;
                word = mem.native.opencl()?.raw.native().to_ne_bytes();
                (
                    Held::Handle {
                        releases: release_count(),
                    },
                    &word,
                )
            }
        };
        if kernel.is_exposed() || slot.held != held || *slot.bytes != *bytes {
            ensure!(
                !matches!(argument, Argument::Value([]) | Argument::Local(0)),
                ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
                "argument {index} is empty"
            );
            slot.held = Held::Unknown;
            let (raw, index) = (kernel.raw.raw(), index as u32);
            // SAFETY: each value has its stated size, and `&mut self` keeps other threads off the kernel.
            unsafe {
                match argument {
                    Argument::Local(size) => call!(clSetKernelArg(raw, index, size, ptr::null())),
                    Argument::Pointer(address)
                        if context.native.opencl()?.hides_use_of(address) =>
                    {
                        call!(clSetKernelArgSVMPointer(raw, index, address.pointer()))
                    }
                    Argument::Pointer(address) => call!(
                        kernel.platform,
                        clSetKernelArgMemPointerINTEL(raw, index, address.pointer())
                    ),
                    _ => call!(clSetKernelArg(
                        raw,
                        index,
                        bytes.len(),
                        bytes.as_ptr().cast()
                    )),
                }
            }?;
            slot.bytes.clear();
            slot.bytes.try_extend_from_slice(bytes)?;
            slot.held = held;
        }
        slot.round = self.round;
        Ok(())
    }
}
