//! Chooses the legal order of work that is most likely to expose a missing wait.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::scheduler::{Op, OpId, Scheduler};

/// How many later commands are searched for one that races with a command.
const LOOK_AHEAD: usize = 48;

enum Step {
    Enter(OpId),
    Overtake(OpId),
    Emit(OpId),
}

fn conflict(a: &Op, b: &Op) -> bool {
    a.footprint.iter().any(|(a, a_writes)| {
        b.footprint
            .iter()
            .any(|(b, b_writes)| (*a_writes || *b_writes) && a.start < b.end && b.start < a.end)
    })
}

impl Scheduler {
    /// SplitMix64.
    pub fn random(&mut self) -> u64 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.seed ^ self.seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// What the targets depend on, and what races with that, in the order to try them.
    pub fn plan(&mut self, targets: &[OpId]) -> Vec<OpId> {
        let (mut plan, mut seen, mut stack) = (Vec::new(), FxHashSet::default(), Vec::new());
        self.enter(&mut stack, targets.into());
        while let Some(step) = stack.pop() {
            match step {
                Step::Enter(id) if seen.insert(id) => {
                    stack.extend([Step::Emit(id), Step::Overtake(id)]);
                    self.enter(&mut stack, self.ops[&id].after.clone());
                }
                Step::Enter(_) => {}
                Step::Overtake(id) => stack.extend(self.racers(id).into_iter().map(Step::Enter)),
                Step::Emit(id) => plan.push(id),
            }
        }
        plan
    }

    /// Mostly visits the branch with the latest command first.
    fn enter(&mut self, stack: &mut Vec<Step>, mut ids: SmallVec<OpId, 2>) {
        ids.retain(|id| self.ops.contains_key(id));
        if ids.len() > 1 {
            ids.sort_by_cached_key(|id| self.ops[id].latest_command);
            if self.random().is_multiple_of(4) {
                let turn = self.random() as usize % ids.len();
                ids.rotate_left(turn);
            }
        }
        stack.extend(ids.into_iter().map(Step::Enter));
    }

    /// Later commands that use the same memory and do not wait for this one.
    fn racers(&self, id: OpId) -> Vec<OpId> {
        let (op, mut racers) = (&self.ops[&id], Vec::new());
        if op.footprint.is_empty() {
            return racers;
        }
        let mut dependents = SmallVec::<OpId, { LOOK_AHEAD + 1 }>::from([id]);
        for (&later_id, later) in self.ops.range(id + 1..).take(LOOK_AHEAD) {
            if later
                .after
                .iter()
                .any(|each| dependents.binary_search(each).is_ok())
            {
                dependents.push(later_id);
            } else if conflict(op, later) {
                racers.push(later_id);
            }
        }
        racers
    }
}
