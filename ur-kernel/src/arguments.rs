//! Kernel arguments, whether they come with the launch or were set before it.

use smallvec::SmallVec;
use ur_core::{Addr, Ref, Result, Weak, ensure};
use ur_mem::{Access, Mem, Sampler};

/// No device takes more arguments than this, or more bytes of them.
const LIMIT: usize = 32_764;
/// A value of up to this size needs no allocation.
const INLINE: usize = 24;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Value(&'a [u8]),
    Pointer(Addr),
    Mem(Option<&'a Ref<Mem>>, Access),
    Sampler(&'a Ref<Sampler>),
    /// So many bytes of local memory.
    Local(usize),
}

/// A source of arguments.
pub trait Arguments {
    /// Shows each argument with its index, in any order. A later one replaces an earlier one.
    fn visit(&self, visitor: &mut dyn FnMut(usize, Argument) -> Result<()>) -> Result<()>;
}

/// A copy of arguments, which keeps their objects alive.
#[derive(Clone, Default)]
pub struct StoredArguments(Vec<Option<Stored>>);

#[derive(Clone)]
enum Stored {
    Value(SmallVec<u8, INLINE>),
    Pointer(Addr),
    Mem(Option<Ref<Mem>>, Access),
    Lent(Weak<Mem>, Access),
    Sampler(Ref<Sampler>),
    Local(usize),
}

impl StoredArguments {
    pub fn of(arguments: &dyn Arguments) -> Result<Self> {
        let mut stored = Self::default();
        arguments.visit(&mut |index, argument| stored.set(index, argument))?;
        Ok(stored)
    }

    /// Whether `argument` would replace a value of its own size, or a pointer, and so is as valid as that.
    pub fn has_like(&self, index: usize, argument: Argument) -> bool {
        match (self.0.get(index), argument) {
            (Some(Some(Stored::Value(old))), Argument::Value(new)) => old.len() == new.len(),
            (Some(Some(Stored::Pointer(_))), Argument::Pointer(_)) => true,
            _ => false,
        }
    }

    /// Sets an argument that is as valid as the one in its place, and tells whether it did.
    #[inline]
    pub(crate) fn replace_like(&mut self, index: usize, argument: Argument) -> bool {
        match (self.0.get_mut(index).and_then(Option::as_mut), argument) {
            (Some(Stored::Value(old)), Argument::Value(new)) if old.len() == new.len() => {
                old.copy_from_slice(new)
            }
            (Some(Stored::Pointer(old)), Argument::Pointer(new)) => *old = new,
            (Some(Stored::Lent(own, old)), Argument::Mem(Some(mem), new)) if own.is_of(mem) => {
                *old = new
            }
            (Some(Stored::Local(old)), Argument::Local(new)) => return *old == new,
            _ => return false,
        }
        true
    }

    /// Sets an argument without keeping its memory alive: SYCL keeps kernels as long as their context.
    pub(crate) fn lend(&mut self, index: usize, argument: Argument) -> Result<()> {
        self.set(index, argument)?;
        if let Argument::Mem(Some(mem), access) = argument {
            self.0[index] = Some(Stored::Lent(mem.downgrade(), access));
        }
        Ok(())
    }

    /// The size of the other values that have allocations of their own.
    fn long_bytes_beside(&self, index: usize) -> usize {
        let sizes = self.0.iter().enumerate().map(|(own, stored)| match stored {
            Some(Stored::Value(bytes)) if own != index && bytes.spilled() => bytes.len(),
            _ => 0,
        });
        sizes.sum()
    }

    pub fn set(&mut self, index: usize, argument: Argument) -> Result<()> {
        ensure!(index < LIMIT, ERROR_INVALID_KERNEL_ARGUMENT_INDEX);
        if self.0.len() <= index {
            self.0.resize(index + 1, None);
        }
        if self.replace_like(index, argument) {
            return Ok(());
        }
        match (&mut self.0[index], argument) {
            (_, Argument::Value(bytes)) => {
                ensure!(
                    bytes.len() <= INLINE || self.long_bytes_beside(index) + bytes.len() <= LIMIT,
                    ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
                    "the arguments have more than {LIMIT} bytes"
                );
                self.0[index] = Some(Stored::Value(bytes.into()));
            }
            (slot, Argument::Pointer(address)) => *slot = Some(Stored::Pointer(address)),
            (slot, Argument::Mem(mem, access)) => *slot = Some(Stored::Mem(mem.cloned(), access)),
            (slot, Argument::Sampler(sampler)) => *slot = Some(Stored::Sampler(sampler.clone())),
            (slot, Argument::Local(size)) => *slot = Some(Stored::Local(size)),
        }
        Ok(())
    }
}

impl Arguments for StoredArguments {
    fn visit(&self, visitor: &mut dyn FnMut(usize, Argument) -> Result<()>) -> Result<()> {
        for (index, stored) in self.0.iter().enumerate() {
            match stored {
                Some(Stored::Value(bytes)) => visitor(index, Argument::Value(bytes))?,
                Some(Stored::Pointer(address)) => visitor(index, Argument::Pointer(*address))?,
                Some(Stored::Mem(mem, access)) => {
                    visitor(index, Argument::Mem(mem.as_ref(), *access))?
                }
                Some(Stored::Sampler(sampler)) => visitor(index, Argument::Sampler(sampler))?,
                // Memory that has been released counts as not given.
                Some(Stored::Lent(mem, access)) => {
                    if let Some(mem) = mem.upgrade() {
                        visitor(index, Argument::Mem(Some(&mem), *access))?;
                    }
                }
                Some(Stored::Local(size)) => visitor(index, Argument::Local(*size))?,
                None => {}
            }
        }
        Ok(())
    }
}

impl<T: Arguments> Arguments for parking_lot::Mutex<T> {
    fn visit(&self, visitor: &mut dyn FnMut(usize, Argument) -> Result<()>) -> Result<()> {
        self.lock().visit(visitor)
    }
}
