//! Fills of any pattern at any address.

use crate::prelude::*;
use crate::support::recordings::{BY_SYNC_POINTS, run_now};

pub fn usm_takes_any_pattern_at_any_address(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        for kind in USM_KINDS {
            let before = noise(1, 16_000);
            let (memory, mut expected, mut start) = (t.memory(kind, &before)?, before, 0);
            for (index, size) in [1, 2, 3, 4, 5, 8, 12, 16, 24, 32, 100, 128, 257]
                .into_iter()
                .enumerate()
            {
                // Each fill has its own place, with untouched bytes on either side.
                for (misalignment, repeats) in
                    [(0, 1), (0, 5), (1 + index % 7, 1), (1 + 2 * (index % 4), 7)]
                {
                    let pattern = noise(index + misalignment, size);
                    start = (start + 1usize).next_multiple_of(16) + misalignment;
                    queue
                        .enqueue()
                        .fill(memory.at(start), &pattern, size * repeats)?;
                    expected[start..][..size * repeats].copy_from_slice(&pattern.repeat(repeats));
                    start += size * repeats;
                }
            }
            queue.finish()?;
            assert_same(&memory.bytes()?, &expected, kind);
        }
        Ok(())
    })
}

/// A pattern that is itself a repetition may take a shortcut, and one that nearly is must not.
pub fn patterns_that_nearly_repeat_are_exact(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        let last_differs = |unit: &[u8], size| patched(&repeated(unit, size), size - 1, &[9]);
        for unit in [&[0][..], &[1, 2], &[1, 2, 3, 4], &[1, 2, 3, 4, 5, 6, 7, 8]] {
            for pattern in [
                repeated(unit, 16),
                last_differs(unit, 16),
                repeated(unit, 6),
                last_differs(unit, 24),
            ] {
                for offset in [0, 2] {
                    let (before, size) = (noise(1, 100), 3 * pattern.len());
                    let memory = t.memory(Kind::Device, &before)?;
                    queue
                        .tracked()
                        .fill(memory.at(offset), &pattern, size)?
                        .wait()?;
                    assert_same(
                        &memory.bytes()?,
                        &patched(&before, offset, &pattern.repeat(3)),
                        (&pattern, offset),
                    );
                }
            }
        }
        Ok(())
    })
}

pub fn long_fills_and_long_patterns_are_exact(t: &Test) -> Outcome {
    let queue = t.queue()?;
    for (size, repeats, offset) in [
        (1, 3 * MIB + 1, 1),
        (4, MIB / 4 + 1, 4),
        (8, 2051, 8),
        (3, 1367, 1),
        (5000, 2, 3),
    ] {
        let (before, pattern) = (noise(1, size * repeats + 32), noise(2, size));
        let memory = t.memory(Kind::Device, &before)?;
        queue
            .tracked()
            .fill(memory.at(offset), &pattern, size * repeats)?
            .wait()?;
        assert_same(
            &memory.bytes()?,
            &patched(&before, offset, &pattern.repeat(repeats)),
            size,
        );
    }
    Ok(())
}

pub fn a_buffer_takes_every_power_of_two(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        let before = noise(1, 1400);
        for size in (0..=8).map(|power| 1 << power) {
            let (buffer, pattern) = (t.buffer(&before)?, noise(size, size));
            queue
                .tracked()
                .fill_buffer(&buffer, &pattern, size, 3 * size)?
                .wait()?;
            assert_same(
                &t.read_buffer(&buffer)?,
                &patched(&before, size, &pattern.repeat(3)),
                size,
            );
        }
        Ok(())
    })
}

pub fn a_long_fill_of_a_buffer_is_exact_when_queued_or_recorded(t: &Test) -> Outcome {
    let (before, pattern, size) = (noise(1, 5 * MIB), noise(2, 16), 3 * MIB + 48);
    let expected = patched(&before, 32, &pattern.repeat(size / 16));
    for queue in t.queues()? {
        let [queued, recorded] = [t.buffer(&before)?, t.buffer(&before)?];
        queue
            .tracked()
            .fill_buffer(&queued, &pattern, 32, size)?
            .wait()?;
        assert_same(&t.read_buffer(&queued)?, &expected, "queued");

        let recording = t.command_buffer(BY_SYNC_POINTS)?;
        append!(
            recording.append(),
            urCommandBufferAppendMemBufferFillExp(
                recorded.raw(),
                pattern.as_ptr().cast(),
                16,
                32,
                size
            )
        )?;
        recording.finalize()?;
        run_now(&queue, &recording)?;
        assert_same(&t.read_buffer(&recorded)?, &expected, "recorded");
    }
    Ok(())
}

pub fn a_2d_fill_keeps_the_padding(t: &Test) -> Outcome {
    require!(
        t.context.flag(ur_context_info_t::USM_FILL2D_SUPPORT)?,
        "the context has no 2D fills"
    );
    t.on_both_routes(|queue| {
        let before = noise(1, 1200);
        let shapes = [
            (1, 5, 7, 3, 1),
            (2, 6, 9, 4, 0),
            (4, 16, 32, 3, 0),
            (4, 8, 8, 5, 2),
            (16, 32, 45, 3, 3),
            (128, 256, 260, 2, 0),
        ];
        for kind in USM_KINDS {
            for (size, width, pitch, height, offset) in shapes {
                let (memory, pattern, mut expected) =
                    (t.memory(kind, &before)?, noise(size, size), before.clone());
                queue
                    .tracked()
                    .fill_2d((memory.at(offset), pitch), &pattern, width, height)?
                    .wait()?;
                for row in 0..height {
                    expected[offset + row * pitch..][..width]
                        .copy_from_slice(&repeated(&pattern, width));
                }
                assert_same(&memory.bytes()?, &expected, (kind, size, width, pitch));
            }
        }
        Ok(())
    })
}
