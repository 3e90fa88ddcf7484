//! Cached memory stays a small share of the card, and never makes an allocation fail.

use crate::harness::child::Child;
use crate::prelude::*;

const CARD: usize = 256 * MIB;

fn on_a_small_card(t: &Test, body: impl Fn(&InChild) -> Outcome) -> Outcome<Child> {
    t.simulator()?;
    Ok(t.child(body)
        .env("UR_SIM_MEMORY_MIB", (CARD / MIB).to_string())
        .without("UR_RS_CACHING"))
}

fn allocate(t: &Test, count: usize, size: usize) -> Result<Vec<Usm>> {
    (0..count)
        .map(|_| t.allocate(Kind::Device, size, null()))
        .collect()
}

pub fn free_much_and_count_what_stays(t: &InChild) -> Outcome {
    let (simulator, others) = (
        t.simulator()?,
        [
            t.within(t.device.context()?)?,
            t.within(t.device.context()?)?,
        ],
    );
    let before = simulator.live(c"device_bytes") as usize;
    // The share is the card's, however many contexts there are.
    for t in others.iter().chain([t]) {
        for (count, size) in [(600, 40_000), (30, MIB + 1), (3, 7 * MIB), (1, 100 * MIB)] {
            drop(allocate(t, count, size)?);
            let kept = simulator.live(c"device_bytes") as usize - before;
            assert!(
                kept <= CARD / 32,
                "{kept} bytes are kept after {count} of {size}"
            );
        }
    }
    Ok(())
}

pub fn the_cache_is_capped(t: &Once) -> Outcome {
    on_a_small_card(t, free_much_and_count_what_stays)?
        .run()
        .map(drop)
}

/// Allocates until the card is full, and tells how many blocks fitted.
fn capacity(t: &Test, size: usize) -> usize {
    let mut blocks = Vec::new();
    loop {
        match t.allocate(Kind::Device, size, null()) {
            Ok(block) => blocks.push(block),
            full => {
                refused!(full, ERROR_OUT_OF_DEVICE_MEMORY);
                return blocks.len();
            }
        }
    }
}

pub fn fill_the_card_with_a_warm_cache(t: &InChild) -> Outcome {
    let other = t.within(t.device.context()?)?;
    let cold = capacity(t, 4 * MIB);
    assert!(cold >= CARD / (4 * MIB) - 2, "only {cold} blocks fit");
    for cacher in [t, &other] {
        drop((allocate(cacher, 50, 40_000)?, allocate(cacher, 5, MIB)?));
        assert_eq!(capacity(t, 4 * MIB), cold);
    }
    // A full card refuses a buffer too, at its creation or its first use, and then goes on.
    let (queue, full) = (t.queue()?, allocate(t, cold, 4 * MIB)?);
    let use_buffer = || {
        t.context
            .buffer(16 * MIB)
            .and_then(|buffer| queue.tracked().fill_buffer(&buffer, &[1], 0, 4)?.wait())
    };
    refused!(
        use_buffer(),
        ERROR_OUT_OF_DEVICE_MEMORY | ERROR_MEM_OBJECT_ALLOCATION_FAILURE
    );
    drop(full);
    Ok(use_buffer()?)
}

pub fn the_cache_is_emptied_before_an_allocation_fails(t: &Once) -> Outcome {
    on_a_small_card(t, fill_the_card_with_a_warm_cache)?
        .run()
        .map(drop)
}

pub fn allocate_in_a_loop(t: &InChild) -> Outcome {
    let (simulator, caching) = (t.simulator()?, !is_turned_off("UR_RS_CACHING"));
    for (kind, size) in [
        (Kind::Device, 100),
        (Kind::Device, 4 * MIB),
        (Kind::Host, 100),
        (Kind::Host, 4 * MIB),
    ] {
        drop(t.allocate(kind, size, null())?);
        let before = simulator.live(c"allocation");
        let blocks = [t.allocate(kind, size, null())?];
        assert_eq!(
            simulator.live(c"allocation"),
            before + u64::from(!caching),
            "{kind:?}, {size}"
        );
        drop(blocks);
        assert_eq!(simulator.live(c"allocation"), before, "{kind:?}, {size}");
    }
    Ok(())
}

pub fn freed_memory_is_reused_unless_caching_is_off(t: &Once) -> Outcome {
    ["1", "0"].into_iter().try_for_each(|on| {
        on_a_small_card(t, allocate_in_a_loop)?
            .env("UR_RS_CACHING", on)
            .run()
            .map(drop)
    })
}

pub fn fail_each_kind_of_allocation(t: &InChild) -> Outcome {
    const OUT_OF_MEMORY: i32 = 2;
    let simulator = t.simulator()?;
    let functions = [
        (Kind::Device, c"cuMemAlloc_v2"),
        (Kind::Host, c"cuMemHostAlloc"),
        (Kind::Shared, c"cuMemAllocManaged"),
    ];
    for (kind, function) in functions {
        let (injected, live) = (simulator.failures_injected(), simulator.live(c"allocation"));
        simulator.fail_call(Some(function), 1, OUT_OF_MEMORY);
        let result = t.allocate(kind, 4096, null()).map(drop);
        assert_eq!(
            simulator.failures_injected(),
            injected + 1,
            "{function:?} was not called"
        );
        // The adapter may try again.
        match kind {
            Kind::Host => refused!(result, SUCCESS | ERROR_OUT_OF_HOST_MEMORY),
            _ => refused!(result, SUCCESS | ERROR_OUT_OF_DEVICE_MEMORY),
        }
        assert_eq!(simulator.live(c"allocation"), live, "{kind:?}");
        assert_eq!(t.memory(kind, &[3; 64])?.bytes()?, [3; 64]);
    }
    Ok(())
}

pub fn a_failed_allocation_leaves_nothing_behind(t: &Once) -> Outcome {
    t.cuda()?;
    on_a_small_card(t, fail_each_kind_of_allocation)?
        .env("UR_RS_CACHING", "0")
        .run()
        .map(drop)
}

pub fn release_many_warm_queues(t: &InChild) -> Outcome {
    const QUEUES: usize = 48;
    let (simulator, mut chain) = (t.simulator()?, t.chain(Kind::Device)?);
    let mut queues = Vec::new();
    for _ in 0..QUEUES {
        let (queue, before) = (t.queue()?, simulator.live(c"graph"));
        eventually("the queue got a graph", || {
            let ran = chain.run(&queue, 64).is_ok() && queue.finish().is_ok();
            ran && simulator.live(c"graph") > before
        });
        chain.step(queue.tracked())?.wait()?;
        queues.push(queue);
    }
    let live = || [c"graph", c"event"].map(|kind| simulator.live(kind));
    let (warm, mut history) = (live(), Vec::new());
    for queue in queues {
        drop(queue);
        history.push(live());
    }
    assert_eq!(history[15], warm, "a few queues stay warm");
    // A lane is passed over if its thread is looking at it just then.
    let fell = |pair: &&[[_; 2]]| pair[1][0] < pair[0][0] && pair[1][1] < pair[0][1];
    assert!(history.windows(2).filter(fell).count() >= 24, "{history:?}");
    chain.check()
}

pub fn only_the_last_queues_released_leave_graphs_and_events(t: &Once) -> Outcome {
    drop((t.simulator()?, t.cuda()?));
    let child = t.child(release_many_warm_queues);
    child.without("UR_RS_THREADS").run().map(drop)
}

pub fn a_queue_gives_up_the_events_of_a_burst_as_it_works(t: &Once) -> Outcome {
    let (simulator, queue) = (t.simulator()?, t.queue()?);
    let mut chain = t.chain(Kind::Device)?;
    let burst = (0..200).map(|_| chain.step(queue.tracked()));
    let burst = burst.collect::<Result<Vec<_>>>()?;
    Event::wait_all(&burst)?;
    drop(burst);
    let after_burst = simulator.live(c"event");
    for _ in 0..5000 {
        chain.step(queue.tracked())?.wait()?;
    }
    let later = simulator.live(c"event");
    assert!(later + 15 < after_burst, "{after_burst}, then {later}");
    chain.check()
}
