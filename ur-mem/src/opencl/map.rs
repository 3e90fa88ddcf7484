//! Maps on OpenCL. They are the driver's own, unless the host has the buffer's memory already.

use std::cell::Cell;

use ur_core::{Ref, Result};
use ur_driver::opencl::{Call, Step, sys::*};
use ur_event::Enqueue;
use ur_event::markers::Empty;
use ur_event::opencl::Single;
use ur_queue::opencl::Sink;
use ur_sys::{ur_command_t as Kind, ur_map_flags_t as Flags};

use super::Buffer;
use super::shortcut::plain_lane;
use crate::Mem;
use crate::map::Mapping;

pub(crate) fn map(
    enqueue: Enqueue,
    mem: &Ref<Mem>,
    blocking: bool,
    flags: Flags,
    offset: usize,
    size: usize,
) -> Result<Mapping> {
    let buffer = mem.native.opencl()?;
    let mapping = |address, is_direct| Mapping {
        address,
        offset,
        size,
        flags,
        is_direct,
        _window: None,
    };
    // An empty range is for the driver to refuse.
    if let Some(storage) = buffer.storage.filter(|_| size > 0)
        && plain_lane(&enqueue).is_some_and(|lane| lane.bypass(|| ()))
    {
        enqueue.report_done(Kind::MEM_BUFFER_MAP)?;
        return Ok(mapping(storage + offset, true));
    }

    // The bits are the same, but OpenCL takes this one only alone.
    let discards = flags.contains(Flags::WRITE_INVALIDATE_REGION);
    let mode = if discards {
        CL_MAP_WRITE_INVALIDATE_REGION
    } else {
        flags.0.into()
    };
    let address = Cell::default();
    let map = |to: &Call| {
        to.map(&buffer.raw, mode, offset, size)
            .map(|it| address.set(it))
    };
    enqueue.submit_and(
        blocking,
        Kind::MEM_BUFFER_MAP,
        &Single(Step::Other {
            can_block: true,
            enqueue: &map,
        }),
    )?;

    Ok(mapping(address.get(), false))
}

pub(crate) fn unmap(enqueue: Enqueue, mem: &Ref<Mem>, mapping: &Mapping) -> Result<()> {
    if mapping.is_direct {
        return enqueue.submit(Kind::MEM_UNMAP, &Empty::COMMAND);
    }
    let buffer = mem.native.opencl()?;
    let unmap = |to: &Call| to.unmap(&buffer.raw, mapping.address);
    enqueue.submit(
        Kind::MEM_UNMAP,
        &Single(Step::Other {
            can_block: false,
            enqueue: &unmap,
        }),
    )
}

/// Brings a range of the program's memory under a buffer up to date. A driver that uses that memory
/// in place has nothing to copy.
pub(super) fn refresh(
    buffer: &Buffer,
    offset: usize,
    size: usize,
    sink: &mut dyn Sink,
) -> Result<()> {
    let address = Cell::default();
    let map = |to: &Call| {
        to.map(&buffer.raw, CL_MAP_READ, offset, size)
            .map(|it| address.set(it))
    };
    let unmap = |to: &Call| to.unmap(&buffer.raw, address.get());
    sink.expect_several();
    [&map as &dyn Fn(&Call) -> _, &unmap]
        .into_iter()
        .try_for_each(|enqueue| {
            sink.step(Step::Other {
                can_block: false,
                enqueue,
            })
        })
}
