//! Copies and fills within the host's memory. Whoever gives an [`Addr`] vouches for it.

use std::ops::Range;

use crate::{Addr, Extent, Layout};

/// From this size, little of a copy would stay in the cache.
const LARGE: usize = 8 << 20;
/// Shorter runs are not worth the set-up of a large copy.
const LONG_RUN: usize = 4 << 10;

#[cfg(target_arch = "x86_64")]
const LINE: usize = 64;
/// How far a large copy fetches ahead.
#[cfg(target_arch = "x86_64")]
const AHEAD: usize = 32 * LINE;

/// The two ranges may overlap.
#[inline]
pub fn plain(target: Addr, source: Addr, size: usize) {
    // SAFETY: both have `size` bytes.
    unsafe { std::ptr::copy::<u8>(source.pointer(), target.pointer(), size) };
}

/// The two ends of a copy, which do not overlap.
#[derive(Clone, Copy)]
pub struct Boxes {
    pub target: (Addr, Layout),
    pub source: (Addr, Layout),
    pub extent: Extent,
}

impl Boxes {
    #[inline]
    pub fn copy(&self) {
        self.copy_part(0..self.extent.bytes());
    }

    /// Copies a range of the bytes, which are counted row after row.
    #[inline]
    pub fn copy_part(&self, mut part: Range<usize>) {
        let (ends, extent) = ([self.target, self.source], self.extent);
        let run = |[target, source]: [Addr; 2], size| match size {
            LONG_RUN.. if extent.bytes() >= LARGE => large(target, source, size),
            _ => plain(target, source, size),
        };
        if part.is_empty() {
            return;
        }
        if ends.iter().all(|(_, layout)| layout.is_contiguous(extent)) {
            let starts = ends.map(|(start, layout)| start + (layout.offset + part.start));
            return run(starts, part.len());
        }
        let (row, mut x) = (part.start / extent.width, part.start % extent.width);
        let (mut z, mut y) = (row / extent.height, row % extent.height);
        while !part.is_empty() {
            let size = part.len().min(extent.width - x);
            let at = |it: Layout| it.offset + x + y * it.row_pitch + z * it.slice_pitch;
            run(ends.map(|(start, layout)| start + at(layout)), size);
            (part.start, x, y) = (part.start + size, 0, y + 1);
            if y == extent.height {
                (y, z) = (0, z + 1);
            }
        }
    }
}

/// Repeats a pattern over a box of one slice, carrying on from each row to the next.
pub fn fill((start, layout): (Addr, Layout), extent: Extent, pattern: &[u8]) {
    let (width, period, pattern) = (extent.width, pattern.len(), Addr::of(pattern.as_ptr()));
    for y in (0..extent.height).filter(|_| width > 0) {
        let row = start + (layout.offset + y * layout.row_pitch);
        let (phase, mut done) = (y * width % period, width.min(period));
        let tail = done.min(period - phase);
        plain(row, pattern + phase, tail);
        plain(row + tail, pattern, done - tail);
        while done < width {
            plain(row + done, row, done.min(width - done));
            done *= 2;
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub use plain as streaming;
#[cfg(not(target_arch = "x86_64"))]
use plain as large;

/// One core's quickest copy of more than the cache holds. The ranges may not overlap.
#[cfg(target_arch = "x86_64")]
fn large(target: Addr, source: Addr, size: usize) {
    use std::arch::x86_64::__cpuid;
    use std::sync::LazyLock;

    // Skylake and Cascade Lake Xeons (family 6, model 0x55) stream slower than they fetch ahead.
    static STREAMS_SLOWLY: LazyLock<bool> = LazyLock::new(|| __cpuid(1).eax & 0xf_0ff0 == 0x5_0650);
    match *STREAMS_SLOWLY {
        true => fetching_ahead(target, source, size),
        false => streaming(target, source, size),
    }
}

#[cfg(target_arch = "x86_64")]
fn fetching_ahead(target: Addr, source: Addr, size: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    let lines = size / LINE * LINE;
    for done in (0..lines).step_by(LINE) {
        for start in [source, target] {
            // SAFETY: a prefetch takes any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>((start + (done + AHEAD)).pointer()) };
        }
        plain(target + done, source + done, LINE);
    }
    plain(target + lines, source + lines, size - lines);
}

/// Like [`plain`], but the target is neither read nor left in the cache.
#[cfg(target_arch = "x86_64")]
pub fn streaming(target: Addr, source: Addr, size: usize) {
    use std::arch::x86_64::{
        __m128i, _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
    };
    const UNIT: usize = size_of::<__m128i>();

    if size < UNIT || target.0.abs_diff(source.0) < size {
        return plain(target, source, size);
    }
    let head = target.0.wrapping_neg() % UNIT;
    let count = (size - head) / UNIT;
    plain(target, source, head);
    let [to, from] = [target, source].map(|start| (start + head).pointer::<__m128i>());
    // SAFETY: both have `size` bytes, `to` is aligned, and the fence orders the stores before any other.
    unsafe {
        for index in 0..count {
            if index % (LINE / UNIT) == 0 {
                _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(index + 2 * AHEAD / UNIT).cast());
            }
            _mm_stream_si128(to.add(index), _mm_loadu_si128(from.add(index)));
        }
        _mm_sfence();
    }
    let done = head + count * UNIT;
    plain(target + done, source + done, size - done);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streaming_copy_takes_any_alignment_size_and_overlap() {
        for to in 60..80 {
            for from in [0, 3, 59, 70, 150] {
                for size in 0..70 {
                    let mut found: Vec<u8> = (0..=255).collect();
                    let mut expected = found.clone();
                    expected.copy_within(from..from + size, to);
                    let start = Addr::of(found.as_mut_ptr());
                    streaming(start + to, start + from, size);
                    assert_eq!(found, expected, "{size} bytes from {from} to {to}");
                }
            }
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_copy_that_fetches_ahead_takes_any_size() {
        for size in 0..200 {
            let mut found: Vec<u8> = (0..=250).cycle().take(500).collect();
            let mut expected = found.clone();
            expected.copy_within(3..3 + size, 255);
            let start = Addr::of(found.as_mut_ptr());
            fetching_ahead(start + 255, start + 3, size);
            assert_eq!(found, expected, "{size} bytes");
        }
    }

    #[test]
    fn a_large_box_is_copied_whole_and_leaves_its_gaps() {
        // One run, long rows and short rows.
        for (width, gap) in [(LONG_RUN + 7, 0), (LONG_RUN + 7, 5), (LONG_RUN - 1, 5)] {
            let (height, depth) = (LARGE / width / 2 + 1, 2);
            let layout = |offset, row_pitch| Layout {
                offset,
                row_pitch,
                slice_pitch: row_pitch * height,
            };
            let source = [251, 3, 17, 0, 99].repeat(LARGE / 4);
            let mut found = vec![1u8; 3 + (width + gap) * height * depth];
            let mut expected = found.clone();
            for (row, from) in expected[3..]
                .chunks_mut(width + gap)
                .zip(source[1..].chunks(width))
            {
                row[..width].copy_from_slice(from);
            }
            let boxes = Boxes {
                target: (Addr::of(found.as_mut_ptr()), layout(3, width + gap)),
                source: (Addr::of(source.as_ptr()), layout(1, width)),
                extent: Extent {
                    width,
                    height,
                    depth,
                },
            };
            // The cut is within a row of the second slice.
            let cut = width * (height + 2) + 9;
            boxes.copy_part(cut..boxes.extent.bytes());
            boxes.copy_part(0..cut);
            assert!(found == expected, "rows of {width} bytes, {gap} apart");
        }
    }

    #[test]
    fn a_fill_carries_its_pattern_on_from_row_to_row() {
        for period in 1..12 {
            for width in 0..30 {
                let pattern: Vec<u8> = (1..=period).collect();
                let (pitch, height, depth) = (width + 2, 4, 1);
                let mut found = vec![0u8; 1 + pitch * height];
                let (mut expected, mut bytes) = (found.clone(), pattern.iter().cycle());
                for row in expected[1..].chunks_mut(pitch) {
                    row[..width].fill_with(|| *bytes.next().unwrap());
                }
                let target = (Addr::of(found.as_mut_ptr()), Layout::linear(1, pitch));
                fill(
                    target,
                    Extent {
                        width,
                        height,
                        depth,
                    },
                    &pattern,
                );
                assert_eq!(found, expected, "{period} bytes over rows of {width}");
            }
        }
    }
}
