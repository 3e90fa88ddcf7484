//! Rows about the host: start-up, code that the device triggers, and the process's footprint.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{
    api::{Event, Place, QueueKind::InOrder},
    lane::{Lane, pattern},
    protocol::Reply,
    script::{CYCLE, REPEATED},
    worker::{Assignment, Bench},
};

pub fn list_devices(bench: &Bench) -> Result<()> {
    let mut command = Assignment {
        list_only: true,
        ..bench.assignment.clone()
    }
    .command()?;
    let list = || {
        let output = command.output()?;
        ensure!(
            output.status.success(),
            "{}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        let reply = String::from_utf8_lossy(&output.stdout)
            .lines()
            .find_map(Reply::parse);
        ensure!(
            matches!(reply, Some(Reply::Hello(found)) if found.is_ours() == bench.assignment.ours),
            "the device was not listed"
        );
        Ok(())
    };
    bench.measure(1, list).map(drop)
}

/// Times `count` steps that each lead to one call on the host, until all the calls have come.
fn time_host_calls(
    bench: &Bench,
    count: usize,
    step: impl Fn(&Lane, &'static AtomicUsize) -> Result<()>,
) -> Result<()> {
    let lane = bench.lane(InOrder, REPEATED)?;
    // Leaked, since calls may still be on their way when a row fails.
    let calls = &*Box::leak(Box::new(AtomicUsize::new(0)));
    let mut expected = 0;
    bench.measure(count, || {
        (0..count).try_for_each(|_| step(&lane, calls))?;
        expected += count;
        lane.finish()?;
        let deadline = Instant::now() + Duration::from_secs(10);
        while calls.load(Ordering::Acquire) < expected {
            ensure!(Instant::now() < deadline, "a call on the host never came");
            thread::yield_now();
        }
        Ok(())
    })?;
    ensure!(
        calls.load(Ordering::Acquire) == expected,
        "a call on the host came twice"
    );
    lane.check()
}

pub fn tasks(bench: &Bench, count: usize) -> Result<()> {
    time_host_calls(bench, count, |lane, calls| {
        lane.issue()?;
        bench.api.host_task(&lane.queue, calls)
    })
}

pub fn callbacks(bench: &Bench, count: usize) -> Result<()> {
    time_host_calls(bench, count, |lane, calls| {
        bench
            .api
            .on_completion(&lane.issue_with_event(None)?, calls)
    })
}

fn time_signals(bench: &Bench, count: usize, signalled: &Event, awaited: &Event) -> Result<()> {
    let lane = bench.lane(InOrder, REPEATED)?;
    bench.measure(count, || {
        (0..count).try_for_each(|_| {
            lane.issue()
                .and_then(|()| bench.api.signal(&lane.queue, signalled))
        })?;
        bench.api.wait(awaited)
    })?;
    lane.check()
}

pub fn signals(bench: &Bench, count: usize) -> Result<()> {
    let event = bench.api.reusable_event()?;
    time_signals(bench, count, &event, &event)
}

pub fn shared_signals(bench: &Bench, count: usize) -> Result<()> {
    let [event, opened] = bench.api.ur()?.shared_event()?;
    time_signals(bench, count, &event, &opened)
}

fn cpu_seconds() -> Result<f64> {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes one `timespec`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    ensure!(status == 0, "the process has no CPU clock");
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9)
}

pub fn idle_cpu(bench: &Bench) -> Result<()> {
    let lane = bench.lane(InOrder, REPEATED)?;
    let host = pattern(bench.bytes(16 << 20));
    let memory = bench.api.allocate(Place::Device, size_of_val(&host[..]))?;
    let watch = Duration::from_millis(bench.count(200) as u64);
    bench.sample(|| {
        // Launches and a large copy start whatever helper threads there are.
        (0..bench.count(2000)).try_for_each(|_| lane.issue())?;
        bench.api.upload(&lane.queue, memory.span(), &host)?;
        lane.finish()?;
        thread::sleep(watch / 4);
        let before = cpu_seconds()?;
        thread::sleep(watch);
        Ok((cpu_seconds()? - before) / watch.as_secs_f64() * 100.0)
    })?;
    lane.check()
}

fn resident_kib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

/// Each of the five samples adds two million launches, half of them with events.
pub fn memory_growth(bench: &Bench) -> Result<()> {
    let lane = bench.lane(InOrder, CYCLE)?;
    let mut after_warm_up = None;
    bench.sample(|| {
        for _ in 0..bench.count(1000) {
            for _ in 0..bench.count(1000) {
                lane.issue()?;
                lane.issue_with_event(None)?;
            }
            lane.finish()?;
        }
        let resident = resident_kib()?;
        Ok(resident - *after_warm_up.get_or_insert(resident))
    })?;
    lane.check()
}
