//! Copies: picks the fastest way for each size and kind of memory.

use ur_context::gpu::{Outcome, Schedule};
use ur_core::{Addr, Extent, Layout, Result};
use ur_driver::gpu::{Box3d, MemoryKind, Pinned, Side, Transfer};
use ur_queue::gpu::Sink;

use super::fill::{self, LONGEST_PATTERN, Rows};
use super::{builtin, staging};
use crate::{Access, Base, Copy, Place};

/// Up to this size, a copy in a run of launches joins their batch as a kernel.
const SMALL: usize = 32 << 10;
/// The same for a copy to plain memory, whose kernel writes across the bus.
const SMALL_DOWNLOAD: usize = 4 << 10;
/// Up to this size, the driver takes a copy of plain memory without waiting for the stream.
pub(super) const SMALL_UPLOAD: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Pageable host memory. The driver reads or writes it during the call, not in the stream's order.
    Plain,
    /// Memory that a kernel on the sink's device can use.
    Near,
    /// Other memory of the driver's.
    Far,
}

#[derive(Clone, Copy)]
struct End {
    start: Addr,
    layout: Layout,
    reach: Reach,
}

impl End {
    fn new(place: &Place, start: Addr, sink: &dyn Sink) -> Result<Self> {
        let reach = match place.base {
            Base::Buffer(_) => Reach::Near,
            Base::Address(_) => Self::reach(start, sink)?,
        };
        Ok(Self {
            start,
            layout: place.layout,
            reach,
        })
    }

    fn reach(address: Addr, sink: &dyn Sink) -> Result<Reach> {
        let station = sink.station();
        let listed = sink.context().allocations.find(address, |found| {
            found.kind != MemoryKind::Device || found.station.device == station.device
        });
        Ok(match listed {
            Some(true) => Reach::Near,
            Some(false) => Reach::Far,
            None if station.raw().manages(address)? => Reach::Far,
            None => Reach::Plain,
        })
    }

    /// Whether the box lies partly in host memory that the program has pinned.
    fn crosses_edge(&self, extent: Extent) -> Result<bool> {
        Ok(self.reach != Reach::Near
            && Pinned::first_edge(self.start, self.layout.end(extent)? - self.layout.offset)
                .is_some())
    }

    /// The same end, `offset` bytes on.
    fn advanced(self, offset: usize, sink: &dyn Sink) -> Result<Self> {
        let start = self.start + offset;
        let reach = match self.reach {
            Reach::Near => Reach::Near,
            _ => Self::reach(start, sink)?,
        };
        Ok(Self {
            start,
            reach,
            ..self
        })
    }

    fn side(&self, offset: usize, rows_per_slice: usize) -> Side {
        let (start, pitch) = (self.start + offset, self.layout.row_pitch);
        match self.reach {
            Reach::Plain => Side::Host {
                start,
                pitch,
                rows_per_slice,
            },
            _ => Side::Linear {
                start,
                pitch,
                rows_per_slice,
            },
        }
    }
}

/// Whether an address is pageable host memory.
pub(super) fn is_plain(address: Addr, sink: &dyn Sink) -> Result<bool> {
    Ok(End::reach(address, sink)? == Reach::Plain)
}

pub fn copy(copy: &Copy, sink: &mut dyn Sink) -> Result<()> {
    let from = super::first_byte(&copy.source, sink, Access::Read)?;
    let target = End::new(
        &copy.target,
        super::first_byte(&copy.target, sink, Access::Write)?,
        sink,
    )?;
    let (extent, size) = (copy.extent, copy.extent.bytes());
    if extent.is_empty() {
        return Ok(());
    }
    // Nothing beats the driver's own way here, whatever the source is, so it is not looked up.
    let is_small_upload = size <= SMALL_UPLOAD
        && size == extent.width
        && target.reach == Reach::Near
        && Pinned::first_edge(from, size).is_none();
    if is_small_upload && !sink.is_batching()? && !sink.is_stalled()? {
        return sink.transfer(Transfer::Copy {
            target: target.start,
            source: from,
            size,
        });
    }
    let source = End::new(&copy.source, from, sink)?;
    if target.crosses_edge(extent)? || source.crosses_edge(extent)? {
        return in_pieces(sink, target, source, extent);
    }
    if source.layout.is_contiguous(extent) && target.layout.is_contiguous(extent) {
        return linear(sink, target, source, size);
    }

    let mut transfers = boxes(target, source, extent, sink.station().limits().pitch);
    if target.reach != Reach::Plain && (sink.is_recording() || source.reach != Reach::Plain) {
        return transfers.try_for_each(|transfer| sink.transfer(transfer));
    }
    sink.host(
        Schedule::Soon,
        Box::new(move |stream| {
            transfers
                .try_for_each(|transfer| stream.transfer(&transfer))
                .map(|()| Outcome::Busy)
        }),
    )
}

/// Copies row by row, cutting each where pinned memory starts or ends.
#[cold]
fn in_pieces(sink: &mut dyn Sink, target: End, source: End, mut extent: Extent) -> Result<()> {
    if source.layout.is_contiguous(extent) && target.layout.is_contiguous(extent) {
        extent = Extent::linear(extent.bytes());
    }
    for row in 0..extent.height * extent.depth {
        let mut done = 0;
        while done < extent.width {
            let [to, from] = [target, source].map(|end| {
                let row_start = row / extent.height * end.layout.slice_pitch
                    + row % extent.height * end.layout.row_pitch;
                end.advanced(row_start + done, sink)
            });
            let (to, from, rest) = (to?, from?, extent.width - done);
            let edges = [to, from]
                .into_iter()
                .filter_map(|end| Pinned::first_edge(end.start, rest));
            let size = edges.min().unwrap_or(rest);
            linear(sink, to, from, size)?;
            done += size;
        }
    }
    Ok(())
}

fn linear(sink: &mut dyn Sink, target: End, source: End, size: usize) -> Result<()> {
    let transfer = Transfer::Copy {
        target: target.start,
        source: source.start,
        size,
    };
    let job = staging::Job {
        target: target.start,
        source: source.start,
        size,
        plain_target: target.reach == Reach::Plain,
        plain_source: source.reach == Reach::Plain,
    };
    // Later uploads read plain memory as they are enqueued, so no graph may still be writing it.
    if sink.is_recording() && target.reach != Reach::Plain {
        return sink.transfer(transfer);
    }
    let as_kernel = size <= SMALL && sink.is_batching()?;
    match (target.reach, source.reach) {
        (Reach::Near, Reach::Near) if as_kernel => {
            with_kernel(sink, target.start, source.start, size)
        }
        (Reach::Near, Reach::Plain)
            if as_kernel
                && size <= LONGEST_PATTERN
                && !sink.station().limits().reaches_plain_memory =>
        {
            // SAFETY: the program vouches for the source, and nothing queued can write it.
            let bytes = unsafe { std::slice::from_raw_parts(source.start.pointer(), size) };
            fill::with_kernel(sink, Rows::one(target.start, size), bytes)
        }
        (Reach::Plain, _) | (_, Reach::Plain) => {
            let depot = sink.station().depot.clone();
            let by_kernel = as_kernel && source.reach == Reach::Near && size <= SMALL_DOWNLOAD;
            let Some(pinned) = by_kernel
                .then(|| staging::pinned_block(&depot, size))
                .flatten()
            else {
                return sink.host(
                    Schedule::Soon,
                    Box::new(move |stream| job.run(&depot, stream)),
                );
            };
            with_kernel(sink, pinned.start(), source.start, size)?;
            sink.host(
                Schedule::Soon,
                Box::new(move |stream| job.collect(pinned, &depot, stream)),
            )
        }
        _ => sink.transfer(transfer),
    }
}

fn with_kernel(sink: &mut dyn Sink, target: Addr, source: Addr, size: usize) -> Result<()> {
    let unit = if (target.0 | source.0 | size).is_multiple_of(4) {
        4
    } else {
        1
    };
    let [to, from] = [target.0, source.0].map(usize::to_ne_bytes);
    let [length, step] = [size, unit].map(|number| (number as u32).to_ne_bytes());
    let function = sink.station().builtins()?.copy;
    builtin::launch(sink, function, size / unit, &[&to, &from, &length, &step])
}

/// The box as the driver can take it: whole, a slice at a time, or a row at a time.
fn boxes(
    target: End,
    source: End,
    extent: Extent,
    largest_pitch: usize,
) -> impl Iterator<Item = Transfer> + Send + use<> {
    let layouts = [target.layout, source.layout];
    let by_row = extent.height == 1 && extent.depth == 1
        || layouts
            .iter()
            .any(|layout| layout.row_pitch > largest_pitch);
    let by_slice = by_row
        || layouts
            .iter()
            .any(|layout| !layout.slice_pitch.is_multiple_of(layout.row_pitch));
    let (rows, slices) = (
        if by_row { extent.height } else { 1 },
        if by_slice { extent.depth } else { 1 },
    );

    (0..slices * rows).map(move |index| {
        let offset =
            |end: &End| index / rows * end.layout.slice_pitch + index % rows * end.layout.row_pitch;
        if by_row {
            return Transfer::Copy {
                target: target.start + offset(&target),
                source: source.start + offset(&source),
                size: extent.width,
            };
        }
        let side = |end: &End| {
            end.side(
                offset(end),
                if by_slice {
                    extent.height
                } else {
                    end.layout.slice_pitch / end.layout.row_pitch
                },
            )
        };
        Transfer::CopyBox(Box3d {
            target: side(&target),
            source: side(&source),
            extent: Extent {
                depth: extent.depth / slices,
                ..extent
            },
        })
    })
}
