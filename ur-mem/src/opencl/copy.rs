//! Copies, cut into the pieces that OpenCL can do.

use ur_core::{Extent, Layout, Result};
use ur_driver::opencl::{Operand, Step};
use ur_queue::opencl::Sink;

use super::map::refresh;
use super::operand;
use crate::{Base, Copy};

/// From this size, a map and its end cost less than a read.
const WORTH_MAPPING: usize = 1 << 20;

pub(crate) fn copy(copy: &Copy, sink: &mut dyn Sink) -> Result<()> {
    let (extent, to, from) = (copy.extent, copy.target.layout, copy.source.layout);
    if extent.is_empty() {
        return Ok(());
    }
    let (target, source) = (operand(&copy.target)?, operand(&copy.source)?);
    if to.is_contiguous(extent) && from.is_contiguous(extent) {
        // SYCL ends a buffer's life by reading it into the memory that it was made over.
        if let (Base::Address(target), Base::Buffer(source)) =
            (&copy.target.base, &copy.source.base)
            && source
                .host
                .is_some_and(|host| host + from.offset == *target + to.offset)
            && extent.bytes() >= WORTH_MAPPING
            && sink
                .context()
                .native
                .opencl()?
                .platform
                .usm_is_system_memory
            && !sink.is_recording()
        {
            return refresh(source.native.opencl()?, from.offset, extent.bytes(), sink);
        }
        return sink.step(Step::Copy {
            target: (target, to.offset),
            source: (source, from.offset),
            size: extent.bytes(),
        });
    }

    let has_boxes = match (target, source) {
        (Operand::Address(_), Operand::Address(_)) => false,
        // Within one buffer, OpenCL wants one layout.
        (Operand::Buffer(target), Operand::Buffer(source)) if target == source => {
            (to.row_pitch, to.slice_pitch) == (from.row_pitch, from.slice_pitch)
        }
        _ => true,
    };
    let has_whole_rows =
        |layout: Layout| extent.depth == 1 || layout.slice_pitch.is_multiple_of(layout.row_pitch);
    if has_boxes && has_whole_rows(to) && has_whole_rows(from) {
        return sink.step(Step::CopyBox {
            target: (target, to),
            source: (source, from),
            extent,
        });
    }

    sink.expect_several();
    for z in 0..extent.depth {
        let slice = |layout: Layout| Layout {
            offset: layout.offset + z * layout.slice_pitch,
            ..layout
        };
        let (to, from) = (slice(to), slice(from));
        if has_boxes {
            sink.step(Step::CopyBox {
                target: (target, to),
                source: (source, from),
                extent: Extent { depth: 1, ..extent },
            })?;
            continue;
        }
        for y in 0..extent.height {
            sink.step(Step::Copy {
                target: (target, to.offset + y * to.row_pitch),
                source: (source, from.offset + y * from.row_pitch),
                size: extent.width,
            })?;
        }
    }
    Ok(())
}
