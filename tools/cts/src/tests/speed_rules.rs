//! What batching and the choice of streams may never cost. The rules on cached memory and helper
//! threads have files of their own.

use super::native_handles::{import_stream, stream_of};
use crate::prelude::*;

/// Each is repeated, because a loop must be seen before it is batched.
const RUN_LENGTHS: [usize; 8] = [1, 2, 40, 40, 40, 45, 77, 3];

pub fn queued_work_starts_without_another_call(t: &Test) -> Outcome {
    t.require_gpu_back_end()?;
    let mut chain = t.chain(Kind::Host)?;
    for queue in t.queues()? {
        let mut last = None;
        for length in RUN_LENGTHS {
            for _ in 0..length {
                last = Some(chain.step(queue.after(&last).tracked())?);
            }
            eventually("the last launch ran", || {
                watch(chain.data.at(12)) == chain.expected[3]
            });
        }
        queue.finish()?;
    }
    Ok(())
}

pub fn work_behind_a_busy_device_starts_without_another_call(t: &Test) -> Outcome {
    t.require_gpu_back_end()?;
    let (queue, mut chain, end) = (t.queue()?, t.chain(Kind::Device)?, t.zeroed(Kind::Host, 1)?);
    for length in RUN_LENGTHS {
        let mut gate = t.gate()?;
        gate.hold_with(&queue, queue.enqueue())?;
        chain.run(&queue, length)?;
        queue.enqueue().copy(&end, chain.data.at(12), 4)?;
        gate.open();
        eventually("the last copy ran", || {
            watch(end.at(0)) == chain.expected[3]
        });
    }
    Ok(())
}

pub fn a_launch_on_an_idle_queue_reaches_the_driver_at_once(t: &Once) -> Outcome {
    let (simulator, _cuda, mut chain) = (t.simulator()?, t.cuda()?, t.chain(Kind::Device)?);
    let launches = || -> u64 {
        [c"cuLaunchKernel", c"cuLaunchKernelEx", c"cuGraphLaunch"]
            .map(|name| simulator.calls(Some(name)))
            .iter()
            .sum()
    };
    for queue in t.queues()? {
        for (round, length) in RUN_LENGTHS.into_iter().enumerate() {
            let before = launches();
            let mut last = chain.step(queue.tracked())?;
            assert!(launches() > before, "held back in round {round}");
            for _ in 0..length {
                last = chain.step(queue.after([&last]).tracked())?;
            }
            // Either call tells the adapter that the queue is idle.
            if round % 2 == 0 {
                queue.finish()?
            } else {
                last.wait()?
            }
        }
    }
    chain.check()
}

pub fn an_event_never_depends_on_later_work(t: &Once) -> Outcome {
    t.alone(wait_with_a_gate_queued_later)
}

pub fn wait_with_a_gate_queued_later(t: &InChild) -> Outcome {
    let (mut chain, other) = (t.chain(Kind::Device)?, t.queue()?);
    for queue in t.queues()? {
        for (round, length) in RUN_LENGTHS.into_iter().chain([40; 4]).enumerate() {
            let (mut gate, mut event) = (t.gate()?, chain.step(queue.tracked())?);
            for _ in 1..length {
                event = chain.step(queue.after([&event]).tracked())?;
            }
            // The gate and what follows could share a batch with the event.
            let mut last = gate.hold_with(&queue, queue.after([&event]).tracked())?;
            for _ in 0..10 {
                last = chain.step(queue.after([&last]).tracked())?;
            }
            match round % 3 {
                0 => event.wait()?,
                1 => eventually("the event completed", || event.is_complete() == Ok(true)),
                _ => other.after([&event]).tracked().marker()?.wait()?,
            }
            gate.open();
            last.wait()?;
        }
    }
    chain.check()
}

pub fn asking_for_a_status_never_waits(t: &Test) -> Outcome {
    let (queue, mut chain, mut gate) = (t.queue()?, t.chain(Kind::Device)?, t.gate()?);
    gate.hold(&queue)?;
    let events = (0..16)
        .map(|_| chain.step(queue.tracked()))
        .collect::<Result<Vec<_>>>()?;
    gate.holds_back(&events)?;
    queue.finish()?;
    chain.check()
}

pub fn arguments_are_captured_when_the_enqueue_returns(t: &EachStyle) -> Outcome {
    let (queue, kernel, data, mut gate) = (
        t.queue()?,
        t.kernel("iota")?,
        t.zeroed(Kind::Device, 4 * 100)?,
        t.gate()?,
    );
    queue.tracked().fill(&data, &noise(1, 12), 12)?.wait()?;
    gate.hold(&queue)?;
    // Every enqueue reads the same bytes, which change as soon as it returns.
    let mut value = vec![0; 12];
    for index in 0..100 {
        value.copy_from_slice(&to_bytes(&iota(3, 4 * index as u32)));
        if index % 40 == 39 {
            queue.enqueue().fill(data.at(16 * index), &value, 12)?;
            queue.enqueue().launch(
                &kernel,
                1,
                args![data.at(16 * index + 12), 4 * index as u32 + 3],
            )?;
        } else {
            queue
                .enqueue()
                .launch(&kernel, 4, args![data.at(16 * index), value[..4]])?;
        }
        value.fill(0xff);
    }
    gate.open();
    queue.finish()?;
    assert_same(&data.words()?, &iota(400, 0), "each launch's own value");
    Ok(())
}

pub fn a_bad_launch_inside_a_run_is_refused_by_its_own_call(t: &EachStyle) -> Outcome {
    let (queue, mut chain, scale, local) = (
        t.queue()?,
        t.chain(Kind::Device)?,
        t.kernel("scale")?,
        t.kernel("local_end")?,
    );
    let over = 2 * t
        .device
        .info::<usize>(ur_device_info_t::MAX_WORK_GROUP_SIZE)?;
    for round in 0..8 {
        chain.run(&queue, 36)?;
        let (command, data) = (queue.enqueue(), &chain.data);
        let result = match round % 4 {
            0 => command.launch(&scale, 4, args![data, 1u64]),
            1 => command.launch(&scale, Range::from(over).local(&[over]), args![data, 1u32]),
            _ if t.backend == ur_backend_t::OPENCL => continue,
            2 => command.launch(&local, 1, args![data, Local(16 * MIB), 1u32, 1u32]),
            _ => command.launch(
                &scale,
                Range::from([1, 1 << 20]).local(&[1, 1]),
                args![data, 1u32],
            ),
        };
        assert!(result.is_err(), "round {round}");
        chain.run(&queue, 4)?;
    }
    queue.finish()?;
    chain.check()
}

pub fn a_shared_stream_has_every_earlier_command(t: &Test) -> Outcome {
    let (cuda, mut chain, log) = (
        t.cuda()?,
        t.chain(Kind::Device)?,
        t.zeroed(Kind::Host, 4 * RUN_LENGTHS.len())?,
    );
    let own = cuda.stream();
    for (queue, imported) in [(t.queue()?, false), (import_stream(t, own, true)?, true)] {
        // Handing the stream out must bring along what is queued already.
        chain.run(&queue, 150)?;
        let (stream, mut expected) = (if imported { own } else { stream_of(&queue)? }, Vec::new());
        for (round, length) in RUN_LENGTHS.into_iter().enumerate() {
            cu!(
                cuda,
                cuMemcpyAsync(log.at(16 * round), chain.data.at(0), 16usize, stream)
            );
            expected.extend(&chain.expected);
            chain.run(&queue, length)?;
        }
        cu!(cuda, cuStreamSynchronize(stream));
        chain.check()?;
        assert_same(&log.words()?, &expected, ("imported", imported));
    }
    Ok(())
}

pub fn an_out_of_order_queues_stream_follows_all_its_work(t: &Test) -> Outcome {
    let (cuda, source, queue) = (t.cuda()?, t.queue()?, t.queue_with(OUT_OF_ORDER)?);
    let (mut early, mut late, mut gate) = (t.chain(Kind::Host)?, t.chain(Kind::Host)?, t.gate()?);
    let held = gate.hold(&source)?;
    early.step(queue.enqueue())?;
    late.step(queue.after([&held]))?;
    let stream = stream_of(&queue)?;
    gate.open_soon();
    cu!(cuda, cuStreamSynchronize(stream));
    early.check().and(late.check())
}

pub fn independent_commands_overlap_on_an_out_of_order_queue(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    t.alone(work_beside_a_gate)
}

pub fn work_beside_a_gate(t: &InChild) -> Outcome {
    let (queue, mut chain, copy) = (
        t.queue_with(OUT_OF_ORDER)?,
        t.chain(Kind::Device)?,
        t.zeroed(Kind::Host, 4)?,
    );
    // The adapter loads its own kernels on first use, for which a driver may wait for the device.
    queue.tracked().fill(&copy, &noise(1, 16), 16)?.wait()?;
    for after_barrier in [false, true] {
        let mut gate = t.gate()?;
        if after_barrier {
            queue.enqueue().barrier()?;
        }
        gate.hold(&queue)?;
        let mut last = chain.step(queue.tracked())?;
        for _ in 0..40 {
            last = chain.step(queue.after([&last]).tracked())?;
        }
        queue
            .after([&last])
            .tracked()
            .copy(&copy, &chain.data, 16)?
            .wait()?;
        gate.open();
        assert_same(&copy.words()?, &chain.expected, after_barrier);
    }
    Ok(())
}

pub fn freeing_waits_for_commands_that_use_the_memory(t: &Test) -> Outcome {
    let (fill, add) = (t.kernel("iota")?, t.kernel("add")?);
    for queue in t.queues()? {
        for kind in USM_KINDS {
            t.require_usm(kind)?;
            let (memory, out, mut gate) = (
                t.allocate(kind, 16, null())?,
                t.zeroed(Kind::Host, 4)?,
                t.gate()?,
            );
            let mut last = gate.hold(&queue)?;
            for k in 0..40u32 {
                last = queue
                    .after([&last])
                    .tracked()
                    .launch(&fill, 4, args![memory, k])?;
            }
            queue
                .after([&last])
                .launch(&add, 4, args![out, memory, 0u32])?;
            drop(last);
            gate.open_soon();
            memory.free()?;
            assert_same(&out.words()?, &iota(4, 39), (&queue, kind));
        }
    }
    Ok(())
}

pub fn freeing_waits_for_a_kernel_that_has_the_address_as_a_number(t: &Test) -> Outcome {
    let (queue, indirect, mut gate) = (t.queue()?, t.kernel("indirect")?, t.gate()?);
    let (memory, out) = (t.memory(Kind::Device, &[9; 4])?, t.zeroed(Kind::Host, 1)?);
    let [to, from] = [out.at(0), memory.at(0)].map(|end| end.ptr::<u8>().addr() as u64);
    gate.hold(&queue)?;
    queue.enqueue().launch(&indirect, 1, args![to, from])?;
    gate.open_soon();
    drop(memory);
    assert_eq!(out.bytes()?, [9; 4]);
    Ok(())
}

pub fn freeing_waits_for_a_queue_that_was_released(t: &Test) -> Outcome {
    let (mut chain, source, queue, mut gate) =
        (t.chain(Kind::Device)?, t.queue()?, t.queue()?, t.gate()?);
    let out = t.zeroed(Kind::Host, 4)?;
    let held = gate.hold(&source)?;
    chain.step(queue.after([&held]))?;
    queue.enqueue().copy(&out, &chain.data, 16)?;
    gate.open_soon();
    queue.release()?;
    drop(chain.data);
    assert_same(&out.words()?, &chain.expected, "once the memory is freed");
    Ok(())
}
