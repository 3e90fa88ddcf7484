//! Copies within the host's memory. Whoever gives an [`Addr`] vouches for it.

use crate::Addr;

/// The two ranges may overlap.
#[inline]
pub fn plain(target: Addr, source: Addr, size: usize) {
    // SAFETY: both have `size` bytes.
    unsafe { std::ptr::copy::<u8>(source.pointer(), target.pointer(), size) };
}

#[cfg(not(target_arch = "x86_64"))]
pub use plain as streaming;

/// The same, but the target is neither read nor left in the cache.
#[cfg(target_arch = "x86_64")]
pub fn streaming(target: Addr, source: Addr, size: usize) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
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
}
