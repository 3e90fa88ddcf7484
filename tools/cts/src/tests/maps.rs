//! Mapping buffers.

use ur_map_flags_t as Map;
use ur_mem_flags_t as Flags;

use crate::prelude::*;

/// Runs `check` on a buffer of each way to make one, holding `contents`.
fn with_each_buffer(
    t: &Test,
    contents: &[u8],
    check: impl Fn(&Buffer, &str) -> Outcome,
) -> Outcome {
    let (size, origin, host) = (
        contents.len(),
        t.sub_buffer_alignment()?,
        t.memory(Kind::Plain, contents)?,
    );
    let from_host = |flags| {
        t.context
            .buffer_from(Flags::READ_WRITE | flags, &host, size)
    };
    check(&t.buffer(contents)?, "a plain buffer")?;
    check(
        &t.buffer(&[&vec![0; origin], contents].concat())?
            .sub_buffer(origin, size)?,
        "a sub-buffer",
    )?;
    check(
        &from_host(Flags::ALLOC_HOST_POINTER | Flags::ALLOC_COPY_HOST_POINTER)?,
        "a buffer in host memory",
    )?;
    check(
        &from_host(Flags::USE_HOST_POINTER)?,
        "a buffer over the caller's memory",
    )
}

pub fn each_flag_moves_data_its_own_way(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        let before = noise(1, 200);
        for flags in [
            Map::READ,
            Map::WRITE,
            Map::READ | Map::WRITE,
            Map::WRITE_INVALIDATE_REGION,
        ] {
            with_each_buffer(t, &before, |buffer, kind| {
                queue.enqueue().fill_buffer(buffer, &[6], 0, 50)?;
                let mut expected = patched(&before, 0, &[6; 50]);
                let (mapped, ()) = queue.blocking().map(buffer, flags, 30, 100)?;
                // A mapping for writing shows the contents too, so that a part of it can be changed.
                let written = if flags == Map::WRITE_INVALIDATE_REGION {
                    100
                } else {
                    assert_same(&peek(mapped, 100), &expected[30..130], (kind, flags));
                    if flags == Map::READ { 0 } else { 7 }
                };
                poke(mapped, &noise(2, written));
                expected = patched(&expected, 30, &noise(2, written));
                queue.tracked().unmap(buffer, mapped)?.wait()?;
                assert_same(&t.read_buffer(buffer)?, &expected, (kind, flags));
                Ok(())
            })?;
        }
        Ok(())
    })
}

pub fn several_regions_may_be_mapped_at_once(t: &Test) -> Outcome {
    t.on_both_routes(|queue| {
        let before = noise(1, 96);
        with_each_buffer(t, &before, |buffer, kind| {
            let map = |flags, offset| {
                queue
                    .blocking()
                    .map(buffer, flags, offset, 32)
                    .map(|(mapped, ())| mapped)
            };
            let (low, high) = (map(Map::WRITE, 0)?, map(Map::WRITE, 64)?);
            let (middle, again) = (map(Map::READ, 32)?, map(Map::READ, 32)?);
            poke(low, &[1; 32]);
            poke(high, &[2; 32]);
            queue.tracked().unmap(buffer, middle)?.wait()?;
            assert_same(&peek(again, 32), &before[32..64], kind);
            [high, again, low]
                .into_iter()
                .try_for_each(|mapped| queue.enqueue().unmap(buffer, mapped))?;
            queue.finish()?;
            assert_same(
                &t.read_buffer(buffer)?,
                &[&[1; 32], &before[32..64], &[2; 32]].concat(),
                kind,
            );
            Ok(())
        })
    })
}

pub fn a_map_and_its_unmap_wait_their_turn(t: &Test) -> Outcome {
    let (source, queue, steps) = (t.queue()?, t.queue()?, t.steps()?);
    with_each_buffer(t, &[0; 16], |buffer, kind| {
        let mut gate = t.gate()?;
        gate.hold(&source)?;
        gate.open_soon();
        let produced = source
            .tracked()
            .launch(&steps[Step::Iota], 4, args![buffer, 5u32])?;
        let (mapped, ready) =
            queue
                .after([&produced])
                .tracked()
                .map(buffer, Map::READ | Map::WRITE, 0, 16)?;
        ready.wait()?;
        assert_same(&to_words(&peek(mapped, 16)), &iota(4, 5), kind);
        poke(mapped, &to_bytes(&[1; 4]));
        let returned = queue.tracked().unmap(buffer, mapped)?;
        source
            .after([&returned])
            .tracked()
            .launch(&steps[Step::Scale], 4, args![buffer, 1u32])?
            .wait()?;
        assert_same(&to_words(&t.read_buffer(buffer)?), &[4; 4], kind);
        Ok(())
    })
}

pub fn a_large_mapping_is_exact(t: &Test) -> Outcome {
    let (queue, size) = (t.queue()?, 2 * MIB + 77);
    let (before, after) = (noise(1, size + 9), noise(2, size));
    let buffer = t.buffer(&before)?;
    let (mapped, ()) = queue
        .blocking()
        .map(&buffer, Map::READ | Map::WRITE, 5, size)?;
    assert_same(&peek(mapped, size), &before[5..][..size], "mapped");
    poke(mapped, &after);
    queue.tracked().unmap(&buffer, mapped)?.wait()?;
    assert_same(
        &t.read_buffer(&buffer)?,
        &patched(&before, 5, &after),
        "unmapped",
    );
    Ok(())
}

pub fn only_a_mapping_can_be_unmapped(t: &Once) -> Outcome {
    let (queue, buffer, plain) = (t.queue()?, t.buffer(&[1; 64])?, t.zeroed(Kind::Plain, 16)?);
    let (mapped, ()) = queue.blocking().map(&buffer, Map::WRITE, 0, 64)?;
    if t.backend == ur_backend_t::OPENCL {
        let other = t.within(Context::new(t.ur, &[&t.device])?)?;
        refused!(
            other.queue()?.enqueue().unmap(&buffer, mapped),
            ERROR_INVALID_CONTEXT
        );
    }
    queue.tracked().unmap(&buffer, mapped)?.wait()?;
    for address in [mapped, plain.at(0)] {
        refused!(
            queue.enqueue().unmap(&buffer, address),
            ERROR_INVALID_MEM_OBJECT | ERROR_INVALID_VALUE
        );
    }
    assert_eq!(t.read_buffer(&buffer)?, [1; 64]);
    Ok(())
}
