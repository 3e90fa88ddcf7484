//! On an idle queue, the adapter may do a command's work on the host. The device must agree with it.

use ur_map_flags_t as Map;
use ur_mem_flags_t as Flags;

use crate::prelude::*;

/// `bytes` after a launch of `scale` over 64 items.
fn scaled(bytes: &[u8], k: u32) -> Vec<u8> {
    let mut words = to_words(bytes);
    Step::Scale.model(&mut words, 0..64, k);
    to_bytes(&words)
}

/// Runs `check` on a buffer and a sub-buffer over the caller's memory, which starts at the address
/// that it gets: one that devices can use in place, and one that they may not.
fn over_host_memory(t: &Test, size: usize, check: impl Fn(&Buffer, Address) -> Outcome) -> Outcome {
    let origin = t.sub_buffer_alignment()?;
    for misalignment in [0, 4] {
        let mut host = vec![0u8; 4096 + misalignment + origin + size];
        let skipped = host.as_ptr().align_offset(4096) + misalignment;
        let start = Address::from(&mut host[skipped..]);
        let flags = Flags::READ_WRITE | Flags::USE_HOST_POINTER;
        let buffer = t.context.buffer_from(flags, start, origin + size)?;
        check(&buffer, start)?;
        check(&buffer.sub_buffer(origin, size)?, start + origin)?;
    }
    Ok(())
}

pub fn kernels_see_each_kind_of_change_to_a_buffer(t: &Test) -> Outcome {
    let (kernel, queue, origin) = (t.kernel("scale")?, t.queue()?, t.sub_buffer_alignment()?);
    let check = |buffer: &Buffer| {
        let mut model = noise(1, 256);
        queue.blocking().write(buffer, 0, 256, &model[..])?;
        for change in 0..4 {
            let part = noise(change, 4).repeat(5);
            let source = t.buffer(&part)?;
            queue.finish()?;
            match change {
                0 => queue.enqueue().write(buffer, 12, 20, &part[..])?,
                1 => queue.enqueue().fill_buffer(buffer, &part[..4], 12, 20)?,
                2 => queue
                    .enqueue()
                    .copy_buffer((buffer, 12), (&source, 0), 20)?,
                _ => {
                    let (mapped, ()) = queue.blocking().map(buffer, Map::WRITE, 12, 20)?;
                    poke(mapped, &part);
                    queue.enqueue().unmap(buffer, mapped)?;
                }
            }
            queue.enqueue().launch(&kernel, 64, args![buffer, 7u32])?;
            queue.finish()?;
            model = scaled(&patched(&model, 12, &part), 7);
            let mut seen = vec![0; 256];
            queue.blocking().read(buffer, 0, 256, &mut seen[..])?;
            assert_same(&seen, &model, change);
        }
        Ok(())
    };
    let whole = t.context.buffer(origin + 256)?;
    check(&whole)?;
    check(&whole.sub_buffer(origin, 256)?)?;
    over_host_memory(t, 256, |buffer, _| check(buffer))
}

pub fn a_map_made_when_idle_may_end_on_a_busy_queue(t: &Test) -> Outcome {
    let (kernel, buffer) = (t.kernel("scale")?, t.buffer(&[0; 16])?);
    for queue in t.queues()? {
        let (mut gate, source) = (t.gate()?, t.queue()?);
        let (mapped, ()) = queue.blocking().map(&buffer, Map::WRITE, 0, 16)?;
        poke(mapped, &to_bytes(&[1, 2, 3, 4]));
        let held = gate.hold(&source)?;
        let unmapped = queue.after([&held]).tracked().unmap(&buffer, mapped)?;
        let after = queue.after([&unmapped]).tracked();
        let launched = after.launch(&kernel, 4, args![buffer, 1u32])?;
        gate.holds_back([&unmapped, &launched])?;
        launched.wait()?;
        assert_eq!(to_words(&t.read_buffer(&buffer)?), [4, 7, 10, 13]);
    }
    Ok(())
}

pub fn a_barrier_follows_the_wait_list_of_an_unmap_with_no_event(t: &Test) -> Outcome {
    let (buffer, source) = (t.buffer(&[0; 16])?, t.queue()?);
    for queue in t.queues()? {
        let mut gate = t.gate()?;
        let (mapped, ()) = queue.blocking().map(&buffer, Map::WRITE, 0, 16)?;
        let held = gate.hold(&source)?;
        queue.after([&held]).unmap(&buffer, mapped)?;
        let barrier = queue.tracked().barrier()?;
        gate.holds_back([&barrier])?;
        barrier.wait()?;
    }
    Ok(())
}

/// SYCL does this when a buffer's life ends.
pub fn a_buffer_can_be_read_into_the_memory_under_it(t: &Test) -> Outcome {
    const SIZE: usize = MIB + 256;
    let (kernel, given) = (t.kernel("scale")?, noise(1, SIZE));
    let expected = scaled(&given, 5);
    for queue in t.queues()? {
        over_host_memory(t, SIZE, |buffer, host| {
            queue.blocking().write(buffer, 0, SIZE, &given[..])?;
            let launched = queue.tracked().launch(&kernel, 64, args![buffer, 5u32])?;
            let after = queue.after([&launched]).tracked();
            after.read(buffer, 8, SIZE - 8, host + 8)?.wait()?;
            assert_same(&peek(host + 8, SIZE - 8), &expected[8..], "its own memory");
            Ok(())
        })?;
    }
    Ok(())
}

pub fn threads_copy_large_rectangles_at_once(t: &Once) -> Outcome {
    let (width, pitch, height) = (5001, 5120, 300);
    on_threads(3, |thread| {
        let (queue, device) = (t.queue()?, t.zeroed(Kind::Device, pitch * height / 4)?);
        for round in 0..4 {
            let given = noise(10 * thread + round, width * height);
            let mut seen = vec![0u8; given.len()];
            let copy = |to: (Address, _), from: (Address, _)| {
                queue.blocking().copy_2d(to, from, width, height)
            };
            copy((device.at(0), pitch), (given[..].into(), width))?;
            copy((seen.as_mut_slice().into(), width), (device.at(0), pitch))?;
            assert!(seen == given, "round {round}");
        }
        Ok(())
    })
}
