//! The adapter's own threads start on first need, sleep when idle, keep to the process's CPUs and
//! end at teardown.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use crate::prelude::*;
use crate::support::tasks::on_host;

/// Their folders in `/proc`. Drivers have threads too, so they are told by their names.
pub(super) fn helpers() -> Vec<PathBuf> {
    let tasks = fs::read_dir("/proc/self/task")
        .expect("Linux lists threads")
        .flatten()
        .map(|task| task.path());
    tasks
        .filter(|task| {
            fs::read_to_string(task.join("comm")).is_ok_and(|name| name.starts_with("ur-rs"))
        })
        .collect()
}

/// The lines of a thread's status that hold `key`.
fn status_lines(task: impl Into<PathBuf>, key: &str) -> Vec<String> {
    let status = fs::read_to_string(task.into().join("status")).unwrap_or_default();
    status
        .lines()
        .filter(|line| line.contains(key))
        .map(str::to_owned)
        .collect()
}

/// All that the adapter uses threads for.
fn work(t: &Test) -> Outcome {
    let (queue, mut chain, data) = (t.queue()?, t.chain(Kind::Device)?, noise(1, 8 * MIB));
    let device = t.memory(Kind::Device, &data)?;
    for _ in 0..4 {
        chain.run(&queue, 100)?;
        queue.finish()?;
    }
    assert_same(&device.bytes()?, &data, "a large copy");
    chain.check()
}

/// Keeps this thread, and so all later ones, to so many of its CPUs.
fn narrow_affinity(count: usize) {
    // SAFETY: a zeroed set is empty, and each call gets the set with its size.
    unsafe {
        let (mut allowed, mut chosen): (libc::cpu_set_t, libc::cpu_set_t) = std::mem::zeroed();
        assert_eq!(
            libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed),
            0
        );
        for cpu in (0..libc::CPU_SETSIZE as usize)
            .filter(|&cpu| libc::CPU_ISSET(cpu, &allowed))
            .take(count)
        {
            libc::CPU_SET(cpu, &mut chosen);
        }
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&chosen), &chosen), 0);
    }
}

pub fn follow_their_life(process: &Process) -> Outcome {
    narrow_affinity(2);
    let session = process.open()?;
    let t = session.test(process.device)?;
    let (queue, mut chain) = (t.queue()?, t.chain(Kind::Device)?);
    chain.step(queue.tracked())?.wait()?;
    assert_eq!(
        helpers().len(),
        0,
        "threads started before they were needed"
    );

    eventually("a helper thread started", || {
        work(&t).is_ok() && !helpers().is_empty()
    });
    for helper in helpers() {
        assert_eq!(
            status_lines(helper, "Cpus_allowed_list"),
            status_lines("/proc/self", "Cpus_allowed_list")
        );
    }
    // A thread that spins is never asleep, and one that wakes on a timer keeps switching.
    let states = || {
        helpers()
            .iter()
            .map(|task| [status_lines(task, "State"), status_lines(task, "ctxt")].concat())
            .collect::<Vec<_>>()
    };
    eventually("the helper threads slept", || {
        let before = states();
        std::thread::sleep(Duration::from_millis(120));
        before == states()
            && before
                .iter()
                .all(|lines| lines.iter().any(|line| line.contains("sleeping")))
    });

    drop((chain, queue));
    drop(t);
    session.close()?;
    // A joined thread's entry can linger for a moment.
    eventually("the helper threads ended", || helpers().is_empty());
    Ok(())
}

pub fn they_start_late_sleep_when_idle_and_end(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    t.child(follow_their_life)
        .without("UR_RS_THREADS")
        .run()
        .map(drop)
}

pub fn work_on_one_cpu(process: &Process) -> Outcome {
    narrow_affinity(1);
    let session = process.open()?;
    session.test(process.device)?.run(|t| {
        work(t)?;
        for helper in helpers() {
            assert_eq!(
                status_lines(helper, "Cpus_allowed_list"),
                status_lines("/proc/self", "Cpus_allowed_list")
            );
        }
        Ok(())
    })?;
    session.close()
}

pub fn they_keep_to_a_single_cpu(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    t.child(work_on_one_cpu)
        .without("UR_RS_THREADS")
        .run()
        .map(drop)
}

pub fn work_without_them(t: &InChild) -> Outcome {
    work(t)?;
    assert_eq!(helpers().len(), 0);
    if let Ok(simulator) = t.simulator() {
        assert_eq!(simulator.live(c"graph"), 0);
    }
    super::speed_rules::queued_work_starts_without_another_call(t)
}

pub fn one_setting_turns_them_and_batching_off(t: &Once) -> Outcome {
    t.require_gpu_back_end()?;
    t.child(work_without_them)
        .env("UR_RS_THREADS", "0")
        .run()
        .map(drop)
}

pub fn free_in_host_tasks(t: &InChild) -> Outcome {
    const FREES: usize = 200;
    t.require(ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP)?;
    t.require_usm(Kind::Device)?;
    let (queue, (sender, counts)) = (t.queue()?, mpsc::channel());
    let blocks = (0..FREES).map(|_| t.allocate(Kind::Device, 64, null()));
    let blocks = blocks.collect::<Result<Vec<_>>>()?;
    // Each free has the second task behind it, and so cannot be done yet.
    let (go, all_queued) = mpsc::channel();
    on_host(queue.enqueue(), move || {
        _ = all_queued.recv();
        drop(blocks);
    })?;
    on_host(queue.enqueue(), move || _ = sender.send(helpers().len()))?;
    go.send(())?;
    queue.finish()?;
    let threads = counts.recv()?;
    assert!(threads < 8, "{threads} threads for {FREES} frees");
    Ok(())
}

pub fn frees_from_a_host_task_need_no_thread_each(t: &Once) -> Outcome {
    t.child(free_in_host_tasks)
        .without("UR_RS_THREADS")
        .run()
        .map(drop)
}
