//! Maps on GPUs: a copy into host memory, and a copy back.

use ur_context::Context;
use ur_context::gpu::Retired;
use ur_core::{Addr, Ref, Result};
use ur_driver::gpu::MemoryKind;
use ur_event::Enqueue;
use ur_event::markers::Empty;
use ur_sys::{ur_command_t as Kind, ur_map_flags_t as Flags};

use crate::map::Mapping;
use crate::{Copy, Mem};

/// Above this size, a mapping is in plain memory: pinning it would take longer than staging the copies.
const LARGEST_PINNED: usize = 16 << 20;

/// Host memory of ours that a mapping is in. It goes once the queued copies have ended.
pub struct Window {
    context: Ref<Context>,
    memory: Option<Retired>,
}

#[repr(align(256))]
struct Aligned {
    _bytes: [u8; 256],
}

impl Window {
    fn new(context: &Ref<Context>, size: usize) -> Result<(Addr, Self)> {
        let (address, memory) = if size <= LARGEST_PINNED {
            let block =
                context.native.gpu()?.stations[0].allocate(MemoryKind::Host, size.max(1))?;
            (block.start(), Retired::Block(block))
        } else {
            let mut plain = Vec::<Aligned>::new();
            plain.try_reserve_exact(size.div_ceil(size_of::<Aligned>()))?;
            (
                Addr::of(plain.as_mut_ptr()),
                Retired::Other(Box::new(plain)),
            )
        };
        Ok((
            address,
            Self {
                context: context.clone(),
                memory: Some(memory),
            },
        ))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if let (Ok(context), Some(memory)) = (self.context.native.gpu(), self.memory.take()) {
            context.retire(&context.stations[0], memory);
        }
    }
}

pub fn map(
    enqueue: Enqueue,
    buffer: &Ref<Mem>,
    blocking: bool,
    flags: Flags,
    offset: usize,
    size: usize,
) -> Result<Mapping> {
    let (address, window) = match buffer.host {
        Some(host) => (host + offset, None),
        None => {
            Window::new(&buffer.context, size).map(|(address, window)| (address, Some(window)))?
        }
    };
    if flags.contains(Flags::WRITE_INVALIDATE_REGION) {
        enqueue.submit_and(blocking, Kind::MEM_BUFFER_MAP, &Empty::COMMAND)?;
    } else {
        let copy = Copy::linear(&enqueue.queue.context, (address, 0), (buffer, offset), size)?;
        enqueue.submit_and(blocking, Kind::MEM_BUFFER_MAP, &copy)?;
    }
    Ok(Mapping {
        address,
        offset,
        size,
        flags,
        is_direct: false,
        _window: window,
    })
}

pub fn unmap(enqueue: Enqueue, buffer: &Ref<Mem>, mapping: &Mapping) -> Result<()> {
    if mapping.flags == Flags::READ {
        return enqueue.submit(Kind::MEM_UNMAP, &Empty::COMMAND);
    }
    let copy = Copy::linear(
        &enqueue.queue.context,
        (buffer, mapping.offset),
        (mapping.address, 0),
        mapping.size,
    )?;
    enqueue.submit(Kind::MEM_UNMAP, &copy)
}
