//! Many threads that mix every kind of command, checked against models on the host. With `--soak`
//! it goes on for so long, and also checks that the process does not grow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use crate::harness::outcome::Stop;
use crate::prelude::*;
use crate::support::heap::{heap_bytes, spare_heap_bytes};
use crate::support::scenarios::{SCENARIOS, Scene};

const SOAK_THREADS: usize = 16;
const SOAK_ROUNDS: usize = 10;

/// What all threads use at once.
struct Shared<'t> {
    t: &'t Test,
    /// The first is in order.
    queues: Vec<Queue>,
    /// A chain that passes from thread to thread, with the event of its last step.
    relay: Mutex<(Chain<'t>, Event)>,
}

impl Shared<'_> {
    /// `turn` picks the kind of episode, and `random` its details.
    fn episode(&self, own: &Queue, turn: usize, random: &mut Random) -> Outcome {
        let (t, seed) = (self.t, u64::from(random.word()));
        for _ in 0..4 {
            let (chain, last) = &mut *self.relay.lock()?;
            let queue = &self.queues[random.below(self.queues.len())];
            *last = chain.step(queue.after([&*last]).tracked())?;
        }
        let outcome = match SCENARIOS.get(turn % (SCENARIOS.len() + 2)) {
            Some((_, scenario)) => {
                let queue = if random.one_in(2) {
                    own
                } else {
                    &self.queues[0]
                };
                scenario(&mut Scene {
                    t,
                    queue,
                    random: Random(seed),
                })
            }
            None if random.one_in(2) => super::random_programs::run(t, &self.queues, seed),
            None => super::random_programs::run(t, &t.queues()?, seed),
        };
        match outcome {
            Err(Stop::Skip(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Calls `report` with the number of episodes after each round, while all is at rest.
    ///
    /// The threads last through all rounds. New ones would each get another of the C library's
    /// arenas, and leave their freed megabytes resident in it.
    fn run(
        &self,
        threads: usize,
        rounds: usize,
        length: Duration,
        report: impl Fn(usize) -> Outcome + Sync,
    ) -> Outcome {
        let (all, episodes) = (Barrier::new(threads), AtomicUsize::new(0));
        let play = |thread: usize, round: usize| {
            let mut random = Random(self.t.options.seed << 32 | (round * threads + thread) as u64);
            let (start, own, first) = (Instant::now(), self.t.queue()?, 4 * thread + round);
            for turn in (0..).take_while(|turn| *turn < 4 || start.elapsed() < length) {
                self.episode(&own, first + turn, &mut random)?;
                episodes.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        };
        let settle = || {
            self.queues.iter().try_for_each(Queue::finish)?;
            self.relay.lock()?.0.check()?;
            report(episodes.swap(0, Ordering::Relaxed))
        };
        on_threads(threads, |thread| {
            // A thread that has failed still meets the others.
            let mut outcome = Ok(());
            for round in 0..rounds {
                outcome = outcome.and_then(|()| play(thread, round));
                if all.wait().is_leader() {
                    outcome = outcome.and_then(|()| settle());
                }
                all.wait();
            }
            outcome
        })
    }
}

fn resident_bytes() -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    Ok(line
        .unwrap_or_default()
        .trim_end_matches("kB")
        .trim()
        .parse::<u64>()?
        << 10)
}

/// Zero where the device does not tell.
fn device_bytes(t: &Test) -> u64 {
    let [all, free] = [
        ur_device_info_t::GLOBAL_MEM_SIZE,
        ur_device_info_t::GLOBAL_MEM_FREE,
    ]
    .map(|name| t.device.info::<u64>(name).ok());
    all.zip(free).map_or(0, |(all, free)| all - free)
}

/// Has the adapter list its live objects, which it does when the last reference to it goes.
fn report_objects(adapters: &[Adapter]) -> Outcome {
    let count = |adapter: &Adapter| adapter.info::<u32>(ur_adapter_info_t::REFERENCE_COUNT);
    let mut references = Vec::new();
    for adapter in adapters {
        references.extend(std::iter::repeat_n(adapter, count(adapter)? as usize));
    }
    for adapter in &references {
        call!(adapter.library(), urAdapterRelease(adapter.raw()))?;
    }
    for adapter in &references {
        call!(adapter.library(), urAdapterRetain(adapter.raw()))?;
    }
    Ok(())
}

/// Prints episodes, and resident, heap, device and spare heap bytes for each round.
pub fn mix_commands(process: &Process) -> Outcome {
    let session = process.open()?;
    let (threads, rounds, length) = match std::env::var("SOAK")?.parse()? {
        0 => (4, 2, Duration::ZERO),
        seconds => (
            SOAK_THREADS,
            SOAK_ROUNDS,
            Duration::from_secs(seconds) / SOAK_ROUNDS as u32,
        ),
    };
    let t = session.test(process.device)?;
    let shared = Shared {
        t: &t,
        queues: t.queues()?,
        relay: Mutex::new((t.chain(Kind::Device)?, t.queue()?.tracked().marker()?)),
    };
    let adapters = &session.adapters;
    shared.run(threads, rounds, length, |episodes| {
        let (resident, heap, device) = (resident_bytes()?, heap_bytes(), device_bytes(&t));
        println!(
            "{episodes} {resident} {heap} {device} {}",
            spare_heap_bytes()
        );
        report_objects(adapters)
    })?;
    drop(shared);
    drop(t);
    session.close()
}

/// Caches fill early, and to a bound. What leaks goes on growing in the second half.
#[track_caller]
fn assert_flat(what: &str, samples: &[u64], slack: u64) {
    let (early, late) = samples.split_at(samples.len() / 2);
    let (early, last) = (
        early.iter().max().expect("there were rounds"),
        late[late.len() - 1],
    );
    assert!(
        last <= early + slack.max(early / 10),
        "{what} grew: {samples:?}"
    );
}

pub fn many_threads_mix_commands(t: &Once) -> Outcome {
    let soak = t.options.soak.unwrap_or(0);
    let child = t.child(mix_commands).env("SOAK", soak.to_string());
    let printed = child.env("UR_RS_LEAKS", "1").run()?;
    let sum = |list: &str| {
        list.split(' ')
            .filter_map(|word| word.parse::<u64>().ok())
            .sum::<u64>()
    };
    let lists = printed
        .stderr
        .lines()
        .filter_map(|line| line.split_once("; native"));
    let mut objects: Vec<_> = lists
        .map(|(ur, native)| (sum(ur), sum(native), native))
        .collect();
    assert!(
        matches!(objects.pop(), Some((0, 0, _))),
        "{}",
        printed.stderr
    );

    println!("episodes  resident MiB  heap MiB  spare MiB  device MiB  UR objects  native objects");
    let mut columns: [Vec<u64>; 5] = Default::default();
    for (line, (ur, native, kinds)) in printed.stdout.lines().zip(objects) {
        let numbers = line
            .split(' ')
            .map(str::parse)
            .collect::<Result<Vec<u64>, _>>()?;
        let [resident, heap, device, spare] = [1, 2, 3, 4].map(|column| numbers[column] >> 20);
        println!(
            "{:8}  {resident:12}  {heap:8}  {spare:9}  {device:10}  {ur:10}  {native:6}{kinds}",
            numbers[0]
        );
        columns
            .iter_mut()
            .zip([resident, heap, device, ur, native])
            .for_each(|(column, sample)| column.push(sample));
    }
    assert_flat("the number of UR objects", &columns[3], 0);
    if soak > 0 {
        assert_flat("resident memory", &columns[0], 32);
        assert_flat("the heap", &columns[1], 32);
        assert_flat("device memory", &columns[2], 32);
        assert_flat("the number of native objects", &columns[4], 1024);
    }
    Ok(())
}
