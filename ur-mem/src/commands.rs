//! Copies, fills and hints, each described once, for queues and recordings on every back end.

use std::sync::Arc;

use smallvec::SmallVec;
use ur_context::Context;
use ur_core::{Addr, Extent, Fallible, Layout, Ref, Result, check_span, ensure};
use ur_event::{Command, Kept};
use ur_queue::gpu::{Ordering, Role, Sink};
use ur_sys::{ur_rect_offset_t, ur_usm_advice_flags_t, ur_usm_migration_flags_t};

use crate::{Mem, gpu, opencl};

#[derive(Clone)]
pub enum Base {
    /// USM or plain host memory.
    Address(Addr),
    Buffer(Ref<Mem>),
}

/// A box in linear memory.
#[derive(Clone)]
pub struct Place {
    pub base: Base,
    pub layout: Layout,
}

#[derive(Clone)]
pub struct Copy {
    pub target: Place,
    pub source: Place,
    pub extent: Extent,
}

/// Repeats a pattern over a box of one slice, carrying on from each row to the next.
pub struct Fill {
    pub target: Place,
    pub extent: Extent,
    pub pattern: SmallVec<u8, 32>,
}

/// Advice about memory. Where it cannot be honoured, it does nothing.
#[derive(Clone)]
pub struct Hint {
    pub start: Addr,
    pub size: usize,
    pub kind: HintKind,
}

#[derive(Clone, Copy)]
pub enum HintKind {
    Prefetch(ur_usm_migration_flags_t),
    Advise(ur_usm_advice_flags_t),
}

impl From<Addr> for Base {
    fn from(address: Addr) -> Self {
        Self::Address(address)
    }
}

impl From<&Ref<Mem>> for Base {
    fn from(buffer: &Ref<Mem>) -> Self {
        Self::Buffer(buffer.clone())
    }
}

impl Place {
    pub fn linear(base: impl Into<Base>, offset: usize, size: usize) -> Self {
        Self {
            base: base.into(),
            layout: Layout::linear(offset, size),
        }
    }

    pub fn rectangle(
        base: impl Into<Base>,
        origin: ur_rect_offset_t,
        row_pitch: usize,
        slice_pitch: usize,
        extent: Extent,
    ) -> Result<Self> {
        Ok(Self {
            base: base.into(),
            layout: Layout::new(origin, row_pitch, slice_pitch, extent)?,
        })
    }

    /// Checks that the box lies inside its buffer or allocation, where that is known.
    fn check(&self, context: &Ref<Context>, extent: Extent) -> Result<()> {
        let end = self.layout.end(extent)?;
        match &self.base {
            Base::Buffer(buffer) => {
                buffer.check_context(context)?;
                buffer.check_buffer()?;
                check_span(self.layout.offset, end - self.layout.offset, buffer.size()?)
            }
            Base::Address(address) => crate::usm::check_range(context, *address, end),
        }
    }
}

impl Copy {
    pub fn new(
        context: &Ref<Context>,
        target: Place,
        source: Place,
        extent: Extent,
    ) -> Result<Self> {
        target.check(context, extent)?;
        source.check(context, extent)?;
        Ok(Self {
            target,
            source,
            extent,
        })
    }

    /// Each end is a base with an offset.
    pub fn linear(
        context: &Ref<Context>,
        target: (impl Into<Base>, usize),
        source: (impl Into<Base>, usize),
        size: usize,
    ) -> Result<Self> {
        Self::new(
            context,
            Place::linear(target.0, target.1, size),
            Place::linear(source.0, source.1, size),
            Extent::linear(size),
        )
    }
}

impl Fill {
    pub fn new(
        context: &Ref<Context>,
        target: Place,
        extent: Extent,
        pattern: &[u8],
    ) -> Result<Self> {
        ensure!(
            !pattern.is_empty() && extent.bytes().is_multiple_of(pattern.len()),
            ERROR_INVALID_SIZE
        );
        target.check(context, extent)?;
        // The shortest period has the best chance of a fast path.
        let mut pattern = pattern;
        while pattern.len().is_multiple_of(2)
            && pattern[..pattern.len() / 2] == pattern[pattern.len() / 2..]
        {
            pattern = &pattern[..pattern.len() / 2];
        }
        Ok(Self {
            target,
            extent,
            pattern: SmallVec::try_copy(pattern)?,
        })
    }

    pub fn linear(
        context: &Ref<Context>,
        target: (impl Into<Base>, usize),
        size: usize,
        pattern: &[u8],
    ) -> Result<Self> {
        Self::new(
            context,
            Place::linear(target.0, target.1, size),
            Extent::linear(size),
            pattern,
        )
    }
}

impl Hint {
    pub fn new(context: &Ref<Context>, start: Addr, size: usize, kind: HintKind) -> Result<Self> {
        crate::usm::check_range(context, start, size)?;
        Ok(Self { start, size, kind })
    }
}

impl Command for Copy {
    fn bytes(&self) -> Option<usize> {
        Some(self.extent.bytes())
    }

    fn keep(&self) -> Result<Kept> {
        Ok(Arc::new(self.clone()))
    }

    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Transfer)
    }

    fn gpu(&self, sink: &mut dyn Sink) -> Result<()> {
        gpu::copy(self, sink)
    }

    fn opencl(&self, sink: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        opencl::copy(self, sink)
    }
}

impl Command for Fill {
    fn bytes(&self) -> Option<usize> {
        Some(self.extent.bytes())
    }

    fn keep(&self) -> Result<Kept> {
        Ok(Arc::new(Self {
            target: self.target.clone(),
            extent: self.extent,
            pattern: SmallVec::try_copy(&self.pattern)?,
        }))
    }

    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Compute)
    }

    fn gpu(&self, sink: &mut dyn Sink) -> Result<()> {
        gpu::fill(self, sink)
    }

    fn opencl(&self, sink: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        opencl::fill(self, sink)
    }
}

impl Command for Hint {
    fn keep(&self) -> Result<Kept> {
        Ok(Arc::new(self.clone()))
    }

    fn ordering(&self) -> Ordering {
        Ordering::Free(Role::Transfer)
    }

    fn gpu(&self, sink: &mut dyn Sink) -> Result<()> {
        gpu::hint(self, sink)
    }

    fn opencl(&self, sink: &mut dyn ur_queue::opencl::Sink) -> Result<()> {
        opencl::hint(self, sink)
    }
}
