//! Fills. What OpenCL cannot do itself is a copy from the host, doubled until it covers its row.

use ur_core::{Addr, Fallible, Result};
use ur_driver::opencl::{Operand, Step};
use ur_queue::opencl::Sink;

use super::operand;
use crate::{Base, Fill};

const LARGEST_NATIVE_PATTERN: usize = 128;
/// About how much of a row is written before it is doubled.
const SEED: usize = 256 << 10;
/// From this width, copies beat a driver that fills slowly.
const WORTH_COPYING: usize = 2 << 20;

pub(crate) fn fill(fill: &Fill, sink: &mut dyn Sink) -> Result<()> {
    let (layout, pattern) = (fill.target.layout, &*fill.pattern);
    if fill.extent.is_empty() {
        return Ok(());
    }
    let target = operand(&fill.target)?;
    let (width, rows) = if layout.is_contiguous(fill.extent) {
        (fill.extent.bytes(), 1)
    } else {
        (fill.extent.width, fill.extent.height)
    };
    let starts = (0..rows).map(|row| layout.offset + row * layout.row_pitch);

    let period = pattern.len();
    let base = match target {
        Operand::Address(address) => address.0,
        Operand::Buffer(_) => 0,
    };
    // Intel's CPU runtime calls a sub-buffer misaligned if the program's memory under it is.
    let is_refused = sink
        .context()
        .native
        .opencl()?
        .platform
        .usm_is_system_memory
        && matches!(&fill.target.base, Base::Buffer(buffer)
            if buffer.parent.is_some() && buffer.native.opencl()?.storage.is_none());
    let is_native = !is_refused
        && period.is_power_of_two()
        && period <= LARGEST_NATIVE_PATTERN
        && width.is_multiple_of(period)
        && starts
            .clone()
            .take(2)
            .all(|start| (base + start).is_multiple_of(period));
    let device = sink.context().devices[sink.slot()].native.opencl()?;
    let by_copies = !is_native || (device.fills_slowly && width >= WORTH_COPYING);
    if by_copies || rows > 1 {
        sink.expect_several();
    }
    if is_native {
        let size = if by_copies { SEED } else { width };
        return starts.into_iter().try_for_each(|start| {
            sink.step(Step::Fill {
                target: (target, start),
                size,
                pattern,
            })?;
            double(sink, (target, start), size, width)
        });
    }

    // One period longer, since a row may start anywhere in the pattern.
    let periods = width.min(SEED).div_ceil(period);
    let (mut seed, length) = (Vec::new(), (periods + 1) * period);
    seed.make_room(length)?;
    seed.extend_from_slice(pattern);
    while seed.len() < length {
        seed.extend_from_within(..seed.len().min(length - seed.len()));
    }
    let source = Operand::Address(Addr::of(seed.as_ptr()));
    sink.keep(Box::new(seed));
    for (row, start) in starts.enumerate() {
        let size = width.min(periods * period);
        sink.step(Step::Copy {
            target: (target, start),
            source: (source, row * width % period),
            size,
        })?;
        double(sink, (target, start), size, width)?;
    }
    Ok(())
}

/// Repeats the first `done` bytes of a row over the rest of its `width`.
fn double(sink: &mut dyn Sink, row: (Operand, usize), mut done: usize, width: usize) -> Result<()> {
    while done < width {
        let size = done.min(width - done);
        sink.step(Step::Copy {
            target: (row.0, row.1 + done),
            source: row,
            size,
        })?;
        done += size;
    }
    Ok(())
}
