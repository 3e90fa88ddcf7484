//! Rows that get memory and give it back.

use anyhow::{Result, ensure};
use ur_sys::{ur_usm_pool_flags_t as PoolFlags, ur_usm_type_t};

use crate::{
    api::{Borrower, Place, Queue, Span},
    lane::{pattern, same},
    worker::Bench,
};

/// Checks that the first and last bytes of some memory hold what is copied there.
fn check_usable(bench: &Bench, queue: &Queue, memory: Span) -> Result<()> {
    const PROBE: usize = 64;
    let (api, expected) = (bench.api, pattern(PROBE));
    let scratch = api.allocate(Place::Device, 2 * PROBE)?;
    let (source, result) = (
        scratch.span().part(0, PROBE),
        scratch.span().part(PROBE, PROBE),
    );
    api.upload(queue, source, &expected)?;
    for offset in [0, memory.bytes() - PROBE] {
        api.fill(queue, result, &[0])?;
        api.copy(queue, memory.part(offset, PROBE), source)?;
        api.copy(queue, result, memory.part(offset, PROBE))?;
        same(&api.read(queue, result)?, &expected)?;
    }
    Ok(())
}

pub fn cycle(bench: &Bench, place: Place, bytes: usize) -> Result<()> {
    let count = bench.count(if bytes < 1 << 20 { 1000 } else { 20 });
    bench.measure(count, || {
        (0..count).try_for_each(|_| bench.api.allocate(place, bytes).map(drop))
    })?;
    check_usable(
        bench,
        &bench.queue()?,
        bench.api.allocate(place, bytes)?.span(),
    )
}

fn expect_device_memory(bench: &Bench, span: Span) -> Result<()> {
    ensure!(
        bench.api.is_device_memory(span)?,
        "device memory was reported as something else"
    );
    Ok(())
}

pub fn query(bench: &Bench) -> Result<()> {
    let memory = bench.api.allocate(Place::Device, 4096)?;
    let count = bench.count(10_000);
    bench.measure(count, || {
        (0..count).try_for_each(|n| expect_device_memory(bench, memory.span().part(n % 4096, 1)))
    })?;
    Ok(())
}

pub fn among_many(bench: &Bench, live: usize) -> Result<()> {
    let allocate = || bench.api.allocate(Place::Device, 256);
    let mut made = (0..live)
        .map(|_| allocate().map(Some))
        .collect::<Result<Vec<_>>>()?;
    // A prime stride visits the allocations in no useful order. They are listed in that order, so
    // that reading the list costs the same at any length.
    let mut memories: Vec<_> = (0..live)
        .filter_map(|turn| made[turn * 7919 % live].take())
        .collect();
    ensure!(memories.len() == live, "the stride missed an allocation");
    let (count, mut victim) = (bench.count(1000), 0);
    bench.measure(count, || {
        (0..count).try_for_each(|_| {
            victim = (victim + 1) % live;
            memories[victim] = allocate()?;
            expect_device_memory(bench, memories[(victim + live / 2) % live].span())
        })
    })?;
    check_usable(bench, &bench.queue()?, memories[victim].span())
}

pub fn ordered(bench: &Bench, kind: ur_usm_type_t, bytes: usize) -> Result<()> {
    let (api, queue, count) = (bench.api, bench.queue()?, bench.count(20));
    bench.measure(count, || {
        (0..count)
            .try_for_each(|_| api.with_ordered_memory(&queue, kind, bytes, &mut |_| Ok(())))?;
        api.finish(&queue)
    })?;
    api.with_ordered_memory(&queue, kind, bytes, &mut |memory| {
        check_usable(bench, &queue, memory)
    })?;
    api.finish(&queue)
}

/// Times getting memory and giving it back, `count` times, and then checks that it works.
fn time_loan(
    bench: &Bench,
    count: usize,
    mut lend: impl FnMut(Borrower) -> Result<()>,
) -> Result<()> {
    let queue = bench.queue()?;
    bench.measure(count, || (0..count).try_for_each(|_| lend(&mut |_| Ok(()))))?;
    lend(&mut |memory| check_usable(bench, &queue, memory))
}

pub fn virtual_memory(bench: &Bench, bytes: usize) -> Result<()> {
    time_loan(bench, 1, |borrower| {
        bench.api.with_virtual_memory(bytes, borrower)
    })
}

pub fn pooled(bench: &Bench, bytes: usize) -> Result<()> {
    bench
        .api
        .ur()?
        .with_pool(PoolFlags::EMPTY, bytes, &mut |lend| {
            time_loan(bench, bench.count(20), lend)
        })
}

pub fn zeroed(bench: &Bench, bytes: usize) -> Result<()> {
    let (ur, queue) = (bench.api.ur()?, bench.queue()?);
    let lend = |borrower: Borrower| {
        ur.with_pool(PoolFlags::ZERO_INITIALIZE_BLOCK, bytes, &mut |lend| {
            lend(borrower)
        })
    };
    time_loan(bench, 1, lend)?;
    // That has left words in the memory, which is likely to come again.
    lend(&mut |memory| same(&bench.api.read(&queue, memory)?, &vec![0; bytes / 4]))
}

pub fn shared_physical(bench: &Bench, bytes: usize) -> Result<()> {
    let ur = bench.api.ur()?;
    time_loan(bench, 1, |borrower| {
        ur.with_shared_physical(bytes, borrower)
    })
}

pub fn registered(bench: &Bench, bytes: usize) -> Result<()> {
    const PAGE: usize = 4096;
    let mut words = pattern(bytes + PAGE);
    let skipped = words.as_ptr().align_offset(PAGE);
    let pages = &mut words[skipped..][..bytes / 4];
    time_loan(bench, 1, |borrower| {
        bench.api.ur()?.with_registered(pages, borrower)
    })
}

pub fn exported(bench: &Bench, bytes: usize) -> Result<()> {
    time_loan(bench, 1, |borrower| {
        bench.api.ur()?.with_exported(bytes, borrower)
    })
}

pub fn offered(bench: &Bench, bytes: usize) -> Result<()> {
    let memory = bench.api.allocate(Place::Device, bytes)?;
    time_loan(bench, bench.count(20), |borrower| {
        bench
            .api
            .ur()?
            .offer(memory.span())
            .and_then(|()| borrower(memory.span()))
    })
}
