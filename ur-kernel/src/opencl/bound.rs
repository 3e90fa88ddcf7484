//! The arguments that a native kernel holds, remembered so that only changes reach the driver.

use std::ptr;

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Addr, Fallible, Ref, Result, Weak, ensure, error};
use ur_driver::opencl::{call, free_count};
use ur_mem::{Mem, Sampler};

use super::Kernel;
use crate::{Argument, Arguments};

#[derive(Default)]
pub(super) struct Bound {
    /// `None` until they are first needed.
    slots: Option<Box<[Slot]>>,
    /// Counts launches.
    round: u64,
}

#[derive(Clone, Default)]
struct Slot {
    known: Known,
    /// The last launch that gave it.
    round: u64,
}

/// What the driver was last given. An object is known by itself, since its handle may come back as another's.
#[derive(Clone, Default)]
enum Known {
    #[default]
    Unknown,
    Value(SmallVec<u8, 32>),
    Local(usize),
    /// An address is only good until something is freed.
    Pointer {
        address: Addr,
        frees: u64,
    },
    Mem(Option<Weak<Mem>>),
    Sampler(Weak<Sampler>),
}

impl Known {
    #[inline]
    fn replaced_by(self, argument: Argument) -> Result<Self> {
        Ok(match argument {
            Argument::Value(bytes) => {
                let mut own = match self {
                    Self::Value(room) => room,
                    _ => SmallVec::new(),
                };
                own.clear();
                own.try_extend_from_slice(bytes)?;
                Self::Value(own)
            }
            Argument::Local(size) => Self::Local(size),
            Argument::Pointer(address) => {
                let frees = free_count();
                Self::Pointer { address, frees }
            }
            Argument::Mem(mem, _) => Self::Mem(mem.map(Ref::downgrade)),
            Argument::Sampler(sampler) => Self::Sampler(sampler.downgrade()),
        })
    }

    #[inline]
    fn is(&self, argument: Argument) -> bool {
        match (self, argument) {
            (Self::Value(own), Argument::Value(bytes)) => **own == *bytes,
            (Self::Local(own), Argument::Local(size)) => *own == size,
            (Self::Pointer { address, frees }, Argument::Pointer(new)) => {
                *address == new && *frees == free_count()
            }
            (Self::Mem(None), Argument::Mem(None, _)) => true,
            (Self::Mem(Some(own)), Argument::Mem(Some(mem), _)) => own.is_of(mem),
            (Self::Sampler(own), Argument::Sampler(sampler)) => own.is_of(sampler),
            _ => false,
        }
    }
}

impl Bound {
    #[inline]
    fn slots(&mut self, kernel: &Kernel) -> Result<&mut [Slot]> {
        if self.slots.is_none() {
            let count = kernel.raw.argument_count()? as usize;
            self.slots = Some(vec![Slot::default(); count].into());
        }
        Ok(self.slots.as_deref_mut().unwrap_or_default())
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
        let round = self.round;
        match self
            .slots(native)?
            .iter()
            .position(|slot| slot.round != round)
        {
            Some(index) if !native.is_exposed() => Err(error!(
                ERROR_INVALID_KERNEL_ARGS,
                "argument {index} of {:?} was not given",
                kernel.name()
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
        let round = self.round;
        let slots = self.slots(kernel)?;
        let count = slots.len();
        let slot = slots.get_mut(index);
        let slot = slot.ok_or_else(|| {
            error!(
                ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
                "the kernel has {count} arguments, so none at index {index}"
            )
        })?;
        if kernel.is_exposed() || !slot.known.is(argument) {
            let known = std::mem::take(&mut slot.known).replaced_by(argument)?;
            // SAFETY: `&mut self` keeps other threads off the kernel.
            unsafe { give(kernel, context, index as u32, argument) }?;
            slot.known = known;
        }
        slot.round = round;
        Ok(())
    }
}

/// # Safety
/// No other thread uses the native kernel.
#[inline]
unsafe fn give(
    kernel: &Kernel,
    context: &Ref<Context>,
    index: u32,
    argument: Argument,
) -> Result<()> {
    ensure!(
        !matches!(argument, Argument::Value([]) | Argument::Local(0)),
        ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
        "argument {index} is empty"
    );
    let raw = kernel.raw.raw();
    // SAFETY: as the caller promises, and each value has its stated size.
    unsafe {
        let value = |bytes: &[u8]| {
            call!(clSetKernelArg(
                raw,
                index,
                bytes.len(),
                bytes.as_ptr().cast()
            ))
        };
        match argument {
            Argument::Value(bytes) => value(bytes),
            Argument::Local(size) => call!(clSetKernelArg(raw, index, size, ptr::null())),
            Argument::Pointer(address) if context.native.opencl()?.hides_use_of(address) => {
                call!(clSetKernelArgSVMPointer(raw, index, address.pointer()))
            }
            Argument::Pointer(address) => call!(
                kernel.platform,
                clSetKernelArgMemPointerINTEL(raw, index, address.pointer())
            ),
            Argument::Sampler(sampler) => value(&sampler.argument(context)?.to_ne_bytes()),
            Argument::Mem(None, _) => value(&0usize.to_ne_bytes()),
            Argument::Mem(Some(mem), _) => {
                mem.check_context(context)?;
                value(&mem.native.opencl()?.raw.native().to_ne_bytes())
            }
        }
    }
}
