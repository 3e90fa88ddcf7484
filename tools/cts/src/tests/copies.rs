//! Copies of USM and plain memory, in one and two dimensions.

use crate::prelude::*;
use crate::support::tasks::when;

fn pairs() -> impl Iterator<Item = (Kind, Kind)> {
    ALL_KINDS
        .into_iter()
        .flat_map(|to| ALL_KINDS.map(|from| (to, from)))
}

pub fn all_pairs_of_kinds_copy_exactly(t: &Test) -> Outcome {
    let (queue, before, source) = (t.queue()?, noise(1, 70_100), noise(2, 70_100));
    for (to_kind, from_kind) in pairs() {
        let (to, from) = (t.memory(to_kind, &before)?, t.memory(from_kind, &source)?);
        // Both sides of each size at which a shortcut for small copies might end.
        for (index, size) in [1, 4, 63, 64, 257, 4096, 4097, 70_001]
            .into_iter()
            .enumerate()
        {
            let (to_offset, from_offset) = (index % 3 * 7, index % 4);
            to.write(&before)?;
            match index % 2 {
                0 => queue
                    .blocking()
                    .copy(to.at(to_offset), from.at(from_offset), size)?,
                _ => queue
                    .tracked()
                    .copy(to.at(to_offset), from.at(from_offset), size)?
                    .wait()?,
            }
            let expected = patched(&before, to_offset, &source[from_offset..][..size]);
            assert_same(&to.bytes()?, &expected, (to_kind, from_kind, size));
        }
    }
    Ok(())
}

pub fn a_few_words_cross_an_idle_device_exactly(t: &Test) -> Outcome {
    const ROOM: usize = 280;
    let (add, other) = (t.kernel("add")?, t.queue()?);
    let (device, seen) = (
        t.zeroed(Kind::Device, ROOM / 4)?,
        t.zeroed(Kind::Host, ROOM / 4)?,
    );
    let mut expected = vec![0; ROOM];
    for queue in t.queues()? {
        for size in (4..=260).step_by(4).chain([1, 6, 255]) {
            // A word of zeroes must not be taken for one that has yet to arrive.
            let data = patched(&noise(size, size), 0, &[0; 4][..size.min(4)]);
            let (at, odd) = ([0, 4, 12, 0, 2][size % 5], size % 3);
            let source = [&[0; 2][..odd], &data].concat();
            queue.blocking().copy(device.at(at), &source[odd..], size)?;
            expected = patched(&expected, at, &data);
            seen.write(&[0; ROOM])?;
            other
                .tracked()
                .launch(&add, ROOM / 4, args![seen, device, 0u32])?
                .wait()?;
            assert_same(&seen.bytes()?, &expected, ("up", size));

            let mut back = vec![0xEE; ROOM];
            queue
                .tracked()
                .copy(&mut back[odd..], device.at(at), size)?
                .wait()?;
            assert_same(&back, &patched(&[0xEE; ROOM], odd, &data), ("down", size));
        }
    }
    Ok(())
}

/// The adapter may make such a copy itself, and so have no driver's event for it.
pub fn the_event_of_a_copy_on_an_idle_queue_is_like_any_other(t: &Test) -> Outcome {
    let other = t.queue()?;
    for queue in t.queues()? {
        let data = noise(3, 64);
        let (device, seen) = (t.zeroed(Kind::Device, 16)?, t.zeroed(Kind::Host, 16)?);
        queue.finish()?;
        let event = queue.tracked().copy(&device, &data[..], 64)?;
        assert_eq!(
            event.info::<ur_queue_handle_t>(ur_event_info_t::COMMAND_QUEUE)?,
            queue.raw()
        );
        let (sender, called) = std::sync::mpsc::channel();
        when(&event, ur_execution_info_t::COMPLETE, move || {
            _ = sender.send(())
        })?;
        other.after([&event]).blocking().copy(&seen, &device, 64)?;
        assert_same(&seen.bytes()?, &data, "behind its event");
        called.recv_timeout(std::time::Duration::from_secs(30))?;
        assert!(event.is_complete()?);
    }
    Ok(())
}

pub fn two_threads_commands_on_an_in_order_queue_do_not_mix(t: &Once) -> Outcome {
    const SIZE: usize = 256 << 10;
    let (queue, device) = (t.queue()?, t.zeroed(Kind::Device, SIZE / 4)?);
    queue.finish()?;
    on_threads(3, |thread| {
        let (own, mut seen) = (vec![thread as u8; SIZE], vec![0u8; SIZE]);
        for _ in 0..300 {
            queue.blocking().copy(&device, &own[..], SIZE)?;
            queue.blocking().copy(&mut seen[..], &device, SIZE)?;
            assert!(seen[1..] == seen[..SIZE - 1], "parts of two copies");
        }
        Ok(())
    })
}

pub fn an_overlap_gets_one_answer_whether_or_not_the_queue_is_idle(t: &Once) -> Outcome {
    require!(
        t.backend == ur_backend_t::OPENCL,
        "it concerns the OpenCL back end"
    );
    let (queue, memory) = (t.queue()?, t.zeroed(Kind::Device, 32)?);
    let answer = || queue.enqueue().copy(memory.at(1), &memory, 64).is_ok();
    queue.finish()?;
    let idle = answer();
    queue.enqueue().fill(&memory, &[1], 128)?;
    assert_eq!(idle, answer());
    Ok(queue.finish()?)
}

/// Work of the adapter's own might have to wait for room on a device that is full, which a copy does not.
pub fn small_copies_skip_the_drivers_wait_only_on_an_idle_device(t: &Once) -> Outcome {
    let (simulator, _cuda, mut gate) = (t.simulator()?, t.cuda()?, t.gate()?);
    let (queue, busy, device) = (t.queue()?, t.queue()?, t.zeroed(Kind::Device, 4)?);
    let calls = || [c"cuMemsetD32Async", c"cuGraphLaunch"].map(|name| simulator.calls(Some(name)));
    let further_calls = || {
        let (before, mut back) = (calls(), [0u8; 16]);
        queue.blocking().copy(&device, &[7u8; 16][..], 16)?;
        queue.blocking().copy(&mut back[..], &device, 16)?;
        assert_eq!(back, [7; 16]);
        Outcome::Ok([0, 1].map(|index| calls()[index] - before[index]))
    };
    gate.hold(&busy)?;
    assert_eq!(further_calls()?, [0, 0]);
    gate.open();
    busy.finish()?;
    assert_eq!(further_calls()?, [1, 1]);
    Ok(())
}

pub fn a_blocking_upload_has_landed_when_it_returns(t: &Test) -> Outcome {
    t.kernel("add")?;
    let (queue, device) = (t.queue()?, t.zeroed(Kind::Device, 16 << 10)?);
    for turn in 0..400 {
        // The longest takes several launches' time to land, and its end is read first.
        let size = [64 << 10, 64, 4096, 20_000][turn % 4];
        let data = noise(turn, size);
        queue.blocking().copy(&device, &data[..], size)?;
        let last = t.read_device(device.at(size - 4), 4)?;
        assert_eq!(last, data[size - 4..], "turn {turn}");
    }
    Ok(())
}

pub fn a_copy_reads_its_source_in_queue_order(t: &Test) -> Outcome {
    let queue = t.queue()?;
    for (to_kind, from_kind) in pairs() {
        let (mut chain, mut gate) = (t.chain(Kind::Device)?, t.gate()?);
        let (from, to, back) = (
            t.zeroed(from_kind, 4)?,
            t.zeroed(to_kind, 4)?,
            t.zeroed(Kind::Device, 4)?,
        );
        gate.hold(&queue)?;
        // A driver may copy plain memory from the calling thread.
        gate.open_soon();
        chain.step(queue.enqueue())?;
        queue.enqueue().copy(&from, &chain.data, 16)?;
        queue.enqueue().copy(&to, &from, 16)?;
        queue.enqueue().copy(&back, &to, 16)?;
        queue.finish()?;
        assert_same(&back.words()?, &chain.expected, (to_kind, from_kind));
    }
    Ok(())
}

pub fn the_source_is_free_once_a_blocking_copy_returns(t: &Test) -> Outcome {
    let queue = t.queue()?;
    for (kind, size) in [
        (Kind::Plain, 64),
        (Kind::Host, 64),
        (Kind::Plain, 2 * MIB + 1),
    ] {
        let (data, zeroes) = (noise(size, size), vec![0; size]);
        let (from, to) = (t.memory(kind, &data)?, t.memory(Kind::Device, &zeroes)?);
        queue.blocking().copy(&to, &from, size)?;
        from.write(&zeroes)?;
        assert_same(&to.bytes()?, &data, (kind, size));
    }
    Ok(())
}

pub fn large_plain_copies_are_exact_at_odd_sizes(t: &Once) -> Outcome {
    let (queue, before, source) = (t.queue()?, noise(1, 10 * MIB), noise(2, 10 * MIB));
    for size in [MIB - 1, MIB, MIB + 1, 2 * MIB + 4097, 9 * MIB + 3] {
        let before = &before[..size + 16];
        let (device, back) = (
            t.memory(Kind::Device, before)?,
            t.memory(Kind::Plain, before)?,
        );
        let pinned = t.memory(Kind::Host, before)?;
        // Pinned memory checks each direction alone, so that two mistakes cannot cancel.
        queue.enqueue().copy(device.at(3), &source[1..], size)?;
        queue.blocking().copy(&pinned, &device, size + 16)?;
        assert_same(
            &pinned.bytes()?,
            &patched(before, 3, &source[1..][..size]),
            ("to the device", size),
        );
        queue
            .tracked()
            .copy(back.at(5), device.at(3), size)?
            .wait()?;
        assert_same(
            &back.bytes()?,
            &patched(before, 5, &source[1..][..size]),
            ("from the device", size),
        );
        queue.blocking().copy(back.at(2), &source[..], size + 9)?;
        assert_same(
            &back.bytes()?,
            &patched(before, 2, &source[..size + 9]),
            ("on an idle queue", size),
        );
    }
    Ok(())
}

pub fn large_plain_copies_keep_their_order(t: &Test) -> Outcome {
    const SIZE: usize = 3 * MIB + 4;
    let (scale, data, zeroes) = (t.kernel("scale")?, noise(4, SIZE), vec![0; SIZE]);
    let last = to_words(&data[SIZE - 4..])[0]
        .wrapping_mul(3)
        .wrapping_add(1)
        .wrapping_mul(3)
        .wrapping_add(2);
    let expected = patched(&data, SIZE - 4, &last.to_ne_bytes());
    for queue in t.queues()? {
        let (first, second) = (
            t.memory(Kind::Device, &zeroes)?,
            t.memory(Kind::Device, &zeroes)?,
        );
        let (middle, end) = (
            t.memory(Kind::Plain, &zeroes)?,
            t.memory(Kind::Plain, &zeroes)?,
        );
        let mut gate = t.gate()?;
        let mut event = gate.hold(&queue)?;
        gate.open_soon();
        // Through plain memory and back, with a kernel on the last word at each stop.
        for (k, from, device, to) in [
            (1u32, Address::from(&data[..]), &first, &middle),
            (2, middle.at(0), &second, &end),
        ] {
            event = queue.after([&event]).tracked().copy(device, from, SIZE)?;
            event =
                queue
                    .after([&event])
                    .tracked()
                    .launch(&scale, 1, args![device.at(SIZE - 4), k])?;
            event = queue.after([&event]).tracked().copy(to, device, SIZE)?;
        }
        event.wait()?;
        assert_same(&end.bytes()?, &expected, &queue);
    }
    Ok(())
}

pub fn threads_make_large_plain_copies_at_once(t: &Once) -> Outcome {
    on_threads(3, |thread| {
        let (queue, data) = (t.queue()?, noise(thread, 3 * MIB + thread));
        let zeroes = vec![0; data.len()];
        let (device, back) = (
            t.memory(Kind::Device, &zeroes)?,
            t.memory(Kind::Plain, &zeroes)?,
        );
        queue.enqueue().copy(&device, &data[..], data.len())?;
        queue.enqueue().copy(&back, &device, data.len())?;
        queue.finish()?;
        assert_same(&back.bytes()?, &data, thread);
        Ok(())
    })
}

pub fn all_pairs_of_kinds_copy_in_2d_and_keep_the_padding(t: &Test) -> Outcome {
    require!(
        t.context.flag(ur_context_info_t::USM_MEMCPY2D_SUPPORT)?,
        "the context has no 2D copies"
    );
    let (queue, before, source) = (t.queue()?, noise(1, 3000), noise(2, 3000));
    for (to_kind, from_kind) in pairs() {
        let (to, from) = (t.memory(to_kind, &before)?, t.memory(from_kind, &source)?);
        for (width, height, to_pitch, from_pitch) in [
            (13, 5, 17, 29),
            (8, 4, 8, 8),
            (1, 9, 3, 1),
            (300, 1, 512, 300),
        ] {
            to.write(&before)?;
            queue
                .tracked()
                .copy_2d(
                    (to.at(3), to_pitch),
                    (from.at(1), from_pitch),
                    width,
                    height,
                )?
                .wait()?;
            let mut expected = before.clone();
            for row in 0..height {
                expected[3 + row * to_pitch..][..width]
                    .copy_from_slice(&source[1 + row * from_pitch..][..width]);
            }
            assert_same(&to.bytes()?, &expected, (to_kind, from_kind, width, height));
        }
    }
    Ok(())
}

pub fn a_context_copy_is_done_when_it_returns(t: &Test) -> Outcome {
    t.require(ur_device_info_t::USM_CONTEXT_MEMCPY_SUPPORT_EXP)?;
    let (data, zeroes) = (noise(1, 300_000), vec![0; 300_000]);
    for (to_kind, from_kind) in
        pairs().filter(|&(to, from)| to != Kind::Plain && from != Kind::Plain)
    {
        let (to, from) = (t.memory(to_kind, &zeroes)?, t.memory(from_kind, &data)?);
        call!(
            t.ur,
            urUSMContextMemcpyExp(
                t.context.raw(),
                to.at(0).ptr(),
                from.at(0).ptr(),
                data.len()
            )
        )?;
        from.write(&zeroes)?;
        assert_same(&to.bytes()?, &data, (to_kind, from_kind));
    }
    Ok(())
}
