//! Which sequences of kernels are worth a graph. Time is counted in launches.

use rustc_hash::FxHashMap;

const MOST_SEQUENCES: usize = 4096;
/// A graph takes as long to build as this many nodes more than it has.
const FIXED_COST: usize = 8;
/// The time that building takes for each node is saved by about this many launches from a graph.
const LAUNCHES_TO_BREAK_EVEN: usize = 3;
/// A sequence whose length is no power of two must carry one launch in this many. A rarer one is
/// an accident of timing, and those would go on filling the cache for millions of launches.
const LEAST_SHARE: usize = 16;

#[derive(Default)]
pub(super) struct Habits(FxHashMap<u64, Sightings>);

struct Sightings {
    since: usize,
    launches: usize,
}

/// What it takes to build a graph of `length` launches, in nodes.
pub(super) fn cost(length: usize) -> usize {
    length + FIXED_COST
}

impl Habits {
    /// Notes a sequence that has no graph, and says whether one would repay its cost.
    pub fn note(&mut self, key: u64, length: usize, now: usize) -> bool {
        if self.0.len() >= MOST_SEQUENCES {
            self.0.clear();
        }
        let afresh = || Sightings {
            since: now,
            launches: 0,
        };
        let seen = self.0.entry(key).or_insert_with(afresh);
        if !length.is_power_of_two() && now - seen.since > seen.launches * LEAST_SHARE {
            *seen = afresh();
        }
        seen.launches += length;
        seen.launches >= cost(length) * LAUNCHES_TO_BREAK_EVEN
    }

    pub fn forget(&mut self, key: u64) {
        self.0.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sighting at which a sequence that comes up every `period` launches gets its graph.
    fn built_at(length: usize, period: usize) -> Option<usize> {
        let mut habits = Habits::default();
        (1..10_000).find(|turn| habits.note(7, length, turn * period))
    }

    #[test]
    fn a_loop_gets_a_graph_of_its_own_length() {
        assert_eq!(built_at(49, 50), Some(4));
        assert_eq!(built_at(3, 40), Some(11));
    }

    #[test]
    fn the_tail_of_a_long_run_is_served_by_powers_of_two() {
        assert_eq!(built_at(49, 2000), None);
        assert_eq!(built_at(32, 2000), Some(4));
    }
}
