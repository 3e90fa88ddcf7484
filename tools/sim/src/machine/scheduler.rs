//! Holds submitted work as a graph of dependencies, and runs it as late as it may.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::work::{Footprint, HostFunction, Work};
use super::{Handle, Machine, Sim};
use crate::ptx::{Grid, Progress};

/// Numbers work in order of submission. Work that is no longer held, or is 0, has completed.
pub type OpId = u64;

/// With this much pending, a submitter helps, as if the device's queue were full.
const BACKLOG: usize = 4096;
/// No work waits longer than this many quiet periods.
const PATIENCE: u32 = 20;
const SLICES_PER_TURN: usize = 8;
const NAP: Duration = Duration::from_micros(500);

thread_local! {
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

pub fn in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

pub struct Op {
    pub after: SmallVec<OpId, 2>,
    pub footprint: Footprint,
    /// Itself, or for a mere marker the latest command that it waits for.
    pub latest_command: OpId,
    context: Handle,
    work: Work,
    grid: Grid,
    submitted: Instant,
    handed_to_host: bool,
}

#[derive(Default)]
pub struct Scheduler {
    pub ops: BTreeMap<OpId, Op>,
    pub seed: u64,
    last_id: OpId,
    last_relief: OpId,
    /// When a caller last submitted work or ran some to its end.
    last_activity: Option<Instant>,
    host_functions: VecDeque<(OpId, HostFunction, i32)>,
    threads_started: bool,
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            ..Self::default()
        }
    }
}

fn spawn(machine: &'static Machine, name: &str, body: fn(&mut Sim)) {
    let run = move || {
        // Without this thread callers would hang, which is harder to understand than an abort.
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(&mut machine.lock())));
        std::process::abort();
    };
    std::thread::Builder::new()
        .name(name.into())
        .spawn(run)
        .expect("the simulator needs its threads");
}

impl Sim {
    pub fn is_pending(&self, id: OpId) -> bool {
        self.scheduler.ops.contains_key(&id)
    }

    pub(super) fn submit(
        &mut self,
        context: Handle,
        after: impl IntoIterator<Item = OpId>,
        work: Work,
    ) -> OpId {
        let after: SmallVec<OpId, 2> = after
            .into_iter()
            .filter(|&id| self.is_pending(id))
            .collect();
        let is_marker = matches!(
            work,
            Work::Nothing | Work::Stamp(_) | Work::Allocate(_) | Work::Keep { .. }
        );
        if is_marker && after.is_empty() {
            _ = self.perform(&work, &mut Grid::default());
            return 0;
        }
        if !std::mem::replace(&mut self.scheduler.threads_started, true) {
            spawn(self.machine, "ur-sim device", Self::run_in_background);
            spawn(self.machine, "ur-sim host", Self::run_host_functions);
        }
        if self.scheduler.ops.is_empty() {
            self.machine.submitted.notify_one();
        }
        let (footprint, submitted, scheduler) =
            (self.footprint(&work), Instant::now(), &mut self.scheduler);
        scheduler.last_id += 1;
        scheduler.last_activity = Some(submitted);
        let id = scheduler.last_id;
        let latest_command = after
            .iter()
            .filter(|_| is_marker)
            .map(|id| scheduler.ops[id].latest_command)
            .max()
            .unwrap_or(id);
        let mut grid = Grid::default();
        grid.backwards = scheduler.random() & 1 == 1;
        scheduler.ops.insert(
            id,
            Op {
                after,
                footprint,
                latest_command,
                context,
                work,
                grid,
                submitted,
                handed_to_host: false,
            },
        );
        id
    }

    /// Keeps the backlog, and so memory, bounded. It never blocks.
    pub(super) fn relieve(&mut self) {
        let scheduler = &mut self.scheduler;
        if scheduler.ops.len() > BACKLOG
            && (scheduler.last_id - scheduler.last_relief) as usize > scheduler.ops.len() / 4
        {
            scheduler.last_relief = scheduler.last_id;
            let older: Vec<OpId> = scheduler
                .ops
                .keys()
                .copied()
                .take(scheduler.ops.len() - BACKLOG / 2)
                .collect();
            let mut plan = scheduler.plan(&older);
            self.pass(&mut plan, true);
        }
    }

    pub fn wait(&mut self, targets: &[OpId]) {
        let mut plan = self.scheduler.plan(targets);
        while targets.iter().any(|&id| self.is_pending(id)) {
            if !self.pass(&mut plan, true) && targets.iter().any(|&id| self.is_pending(id)) {
                self.nap(plan.len());
            }
        }
    }

    /// Whether the work is complete. Half of all queries move it along.
    pub fn poll(&mut self, targets: &[OpId]) -> bool {
        if targets.iter().any(|&id| self.is_pending(id)) && self.scheduler.random() & 1 == 1 {
            let mut plan = self.scheduler.plan(targets);
            self.pass(&mut plan, true);
        }
        !targets.iter().any(|&id| self.is_pending(id))
    }

    pub fn drain(&mut self, context: Handle) {
        self.drain_where(|each| each == context);
    }

    pub fn drain_where(&mut self, context: impl Fn(Handle) -> bool) {
        let targets: Vec<OpId> = self
            .scheduler
            .ops
            .iter()
            .filter(|(_, op)| context(op.context))
            .map(|(&id, _)| id)
            .collect();
        self.wait(&targets);
    }

    /// Sleeps longer when there is more to look through, so that waiting stays cheap.
    fn nap(&mut self, pending: usize) {
        self.machine
            .completed
            .wait_for(&mut self.state, NAP + Duration::from_micros(pending as u64));
    }

    /// Gives a turn to all in the plan that can run, and drops what completes. Returns whether
    /// anything moved.
    fn pass(&mut self, plan: &mut Vec<OpId>, asked: bool) -> bool {
        let mut moved = false;
        plan.retain(|&id| {
            let mut progress = Progress::Working;
            for _ in 0..SLICES_PER_TURN {
                progress = self.step(id);
                moved |= progress != Progress::Blocked;
                MutexGuard::bump(&mut self.state);
                if progress != Progress::Working {
                    break;
                }
            }
            if asked && progress == Progress::Done {
                self.scheduler.last_activity = Some(Instant::now());
            }
            progress != Progress::Done
        });
        moved
    }

    fn step(&mut self, id: OpId) -> Progress {
        let Some(op) = self.scheduler.ops.get(&id) else {
            return Progress::Done;
        };
        if op.handed_to_host || op.after.iter().any(|&each| self.is_pending(each)) {
            return Progress::Blocked;
        }
        let Some(mut op) = self.scheduler.ops.remove(&id) else {
            return Progress::Done;
        };
        let fault = self.healthy(op.context).err().map_or(0, |error| error.code);
        let progress = match &op.work {
            Work::Host(function) => {
                self.scheduler
                    .host_functions
                    .push_back((id, function.clone(), fault));
                op.handed_to_host = true;
                self.scheduler.ops.insert(id, op);
                self.machine.host_function_due.notify_one();
                // A brief function ends before the plan goes on, which keeps the plan's order.
                self.nap(2000);
                return if self.is_pending(id) {
                    Progress::Blocked
                } else {
                    Progress::Done
                };
            }
            Work::Kernel(_) | Work::Transfer(_) | Work::Fill(_) | Work::Await { .. }
                if fault != 0 =>
            {
                Progress::Done
            }
            work => self.perform(work, &mut op.grid).unwrap_or_else(|error| {
                if self.settings.trace > 0 {
                    eprintln!(
                        "ur-sim: fault {}: {}",
                        error.code,
                        error.reason.as_deref().unwrap_or_default()
                    );
                }
                if let Ok(context) = self.contexts.get_mut(op.context) {
                    context.fault = Some(error);
                }
                Progress::Done
            }),
        };
        if progress == Progress::Done {
            self.machine.completed.notify_all();
        } else {
            self.scheduler.ops.insert(id, op);
        }
        progress
    }

    fn run_in_background(&mut self) {
        let quiet = self.settings.quiet;
        loop {
            if self.scheduler.ops.is_empty() {
                self.machine.submitted.wait(&mut self.state);
                continue;
            }
            let now = Instant::now();
            let silence = now - self.scheduler.last_activity.unwrap_or(now);
            let is_due = |op: &Op| silence >= quiet || now - op.submitted >= quiet * PATIENCE;
            let due: Vec<OpId> = self
                .scheduler
                .ops
                .iter()
                .take_while(|(_, op)| is_due(op))
                .map(|(&id, _)| id)
                .collect();
            let mut plan = self.scheduler.plan(&due);
            let planning = now.elapsed();
            if !self.pass(&mut plan, false) {
                let rest = quiet.saturating_sub(silence).max(NAP + 4 * planning);
                self.machine.submitted.wait_for(&mut self.state, rest);
            }
        }
    }

    /// One thread runs them all, so one that blocks holds up the others, as the driver allows.
    fn run_host_functions(&mut self) {
        IN_HOST_FUNCTION.set(true);
        loop {
            let Some((id, function, fault)) = self.scheduler.host_functions.pop_front() else {
                self.machine.host_function_due.wait(&mut self.state);
                continue;
            };
            MutexGuard::unlocked(&mut self.state, || function(fault));
            self.scheduler.ops.remove(&id);
            self.machine.completed.notify_all();
        }
    }
}
