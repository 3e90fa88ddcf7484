//! Rectangular reads, writes and copies of buffers.

use crate::prelude::*;

const SIZE: usize = 2000;

/// One side of a copy. A pitch of zero means tightly packed.
#[derive(Clone, Copy, Debug)]
struct Side {
    origin: [usize; 3],
    row: usize,
    slice: usize,
}

impl Side {
    fn start(&self) -> ur_rect_offset_t {
        let [x, y, z] = self.origin.map(|at| at as u64);
        ur_rect_offset_t { x, y, z }
    }

    fn offset(&self, [width, height, _]: [usize; 3], y: usize, z: usize) -> usize {
        let row = if self.row == 0 { width } else { self.row };
        let slice = if self.slice == 0 {
            row * height
        } else {
            self.slice
        };
        self.origin[0] + (self.origin[1] + y) * row + (self.origin[2] + z) * slice
    }
}

const fn side(origin: [usize; 3], row: usize, slice: usize) -> Side {
    Side { origin, row, slice }
}

/// A region, its destination and its source.
const SHAPES: [([usize; 3], Side, Side); 6] = [
    ([9, 1, 1], side([3, 0, 0], 0, 0), side([0, 0, 0], 0, 0)),
    ([5, 3, 2], side([0, 0, 0], 0, 0), side([0, 0, 0], 0, 0)),
    ([5, 3, 1], side([2, 1, 0], 11, 0), side([1, 4, 0], 7, 0)),
    ([5, 3, 4], side([2, 1, 1], 11, 55), side([1, 2, 3], 8, 64)),
    ([8, 4, 3], side([0, 0, 1], 8, 48), side([0, 0, 0], 0, 0)),
    ([1, 6, 2], side([0, 0, 0], 3, 0), side([6, 0, 2], 16, 128)),
];

fn region([width, height, depth]: [usize; 3]) -> ur_rect_region_t {
    ur_rect_region_t {
        width: width as u64,
        height: height as u64,
        depth: depth as u64,
    }
}

fn read(
    queue: &Queue,
    extent: [usize; 3],
    (host, to): (&Memory, Side),
    (buffer, from): (&Buffer, Side),
) -> Result<()> {
    let (buffer, host, region) = (buffer.raw(), host.at(0).ptr(), region(extent));
    enqueue!(
        queue.enqueue(),
        urEnqueueMemBufferReadRect(
            buffer,
            true,
            from.start(),
            to.start(),
            region,
            from.row,
            from.slice,
            to.row,
            to.slice,
            host
        )
    )
}

fn write(
    queue: &Queue,
    extent: [usize; 3],
    (buffer, to): (&Buffer, Side),
    (host, from): (&Memory, Side),
) -> Result<()> {
    let (buffer, host, region) = (buffer.raw(), host.at(0).ptr(), region(extent));
    enqueue!(
        queue.tracked(),
        urEnqueueMemBufferWriteRect(
            buffer,
            false,
            to.start(),
            from.start(),
            region,
            to.row,
            to.slice,
            from.row,
            from.slice,
            host
        )
    )?
    .wait()
}

fn copy(
    queue: &Queue,
    extent: [usize; 3],
    (sink, to): (&Buffer, Side),
    (source, from): (&Buffer, Side),
) -> Result<()> {
    let (source, sink, region) = (source.raw(), sink.raw(), region(extent));
    enqueue!(
        queue.tracked(),
        urEnqueueMemBufferCopyRect(
            source,
            sink,
            from.start(),
            to.start(),
            region,
            from.row,
            from.slice,
            to.row,
            to.slice
        )
    )?
    .wait()
}

fn check_shapes(t: &Test, buffer: impl Fn(&[u8]) -> Outcome<Buffer>) -> Outcome {
    t.on_both_routes(|queue| {
        let (before, data) = (noise(1, SIZE), noise(2, SIZE));
        let (source, host_source) = (buffer(&data)?, t.memory(Kind::Plain, &data)?);
        for (extent, to, from) in SHAPES {
            let mut expected = before.clone();
            for (y, z) in (0..extent[2]).flat_map(|z| (0..extent[1]).map(move |y| (y, z))) {
                expected = patched(
                    &expected,
                    to.offset(extent, y, z),
                    &data[from.offset(extent, y, z)..][..extent[0]],
                );
            }
            let (host, written, copied) = (
                t.memory(Kind::Plain, &before)?,
                buffer(&before)?,
                buffer(&before)?,
            );
            read(&queue, extent, (&host, to), (&source, from))?;
            assert_same(&host.bytes()?, &expected, ("read", extent));
            write(&queue, extent, (&written, to), (&host_source, from))?;
            assert_same(&t.read_buffer(&written)?, &expected, ("write", extent));
            copy(&queue, extent, (&copied, to), (&source, from))?;
            assert_same(&t.read_buffer(&copied)?, &expected, ("copy", extent));
        }
        Ok(())
    })
}

pub fn only_the_region_moves(t: &Test) -> Outcome {
    check_shapes(t, |contents| t.buffer(contents))
}

pub fn origins_count_from_the_start_of_a_sub_buffer(t: &Test) -> Outcome {
    let origin = t.sub_buffer_alignment()?;
    check_shapes(t, |contents| {
        Ok(t.buffer(&[&vec![0; origin], contents].concat())?
            .sub_buffer(origin, SIZE)?)
    })
}

pub fn regions_that_do_not_fit_are_refused(t: &Once) -> Outcome {
    t.on_both_routes(|queue| {
        let (before, packed) = (noise(1, 64), side([0; 3], 0, 0));
        let (buffer, other, host) = (
            t.buffer(&before)?,
            t.buffer(&before)?,
            t.memory(Kind::Plain, &noise(2, SIZE))?,
        );
        let faults = [
            ([0, 1, 1], packed),
            ([8, 2, 1], side([0; 3], 4, 0)),
            ([8, 2, 2], side([0; 3], 8, 8)),
            ([8, 9, 1], packed),
            ([8, 2, 1], side([0, 0, 4], 8, 16)),
        ];
        for (extent, bad) in faults {
            refused!(
                read(&queue, extent, (&host, packed), (&buffer, bad)),
                ERROR_INVALID_SIZE
            );
            refused!(
                write(&queue, extent, (&buffer, bad), (&host, packed)),
                ERROR_INVALID_SIZE
            );
            refused!(
                copy(&queue, extent, (&buffer, bad), (&other, packed)),
                ERROR_INVALID_SIZE
            );
        }
        assert_same(&t.read_buffer(&buffer)?, &before, "the buffer");
        Ok(())
    })
}
