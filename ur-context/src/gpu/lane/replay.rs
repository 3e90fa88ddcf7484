//! Sends runs of launches as kept graphs with fresh arguments. Even a run of one is faster that way.
//!
//! Changing a node's function is slow, so a graph is kept by its sequence of functions. Building one
//! is slow too, so that waits until the sequence has come up often enough (`habits`).

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;
use ur_core::{Result, log};
use ur_driver::gpu::{Launch, Stream, unload_count};

use super::habits::{self, Habits};
use super::pacing::FULL_BATCH;
use crate::gpu::kept_graph::KeptGraph;

const MOST_GRAPHS: usize = 128;
/// Once the cache is full, this many launches pay for one new node, which keeps the cost of a stream
/// that defeats the cache to a few percent.
const LAUNCHES_PER_NODE: usize = 100;

/// Launches with no options and nothing between them.
pub(super) trait Run<'a>: ExactSizeIterator<Item = Launch<'a>> + Clone {}

impl<'a, T: ExactSizeIterator<Item = Launch<'a>> + Clone> Run<'a> for T {}

#[derive(Default)]
pub(super) struct Replays {
    /// Each with the time of its last use.
    graphs: FxHashMap<u64, (KeptGraph, usize)>,
    habits: Habits,
    /// Launches sent so far.
    time: usize,
    /// The time up to which launches have been spent on replacing graphs.
    spent: usize,
    unloads: u64,
}

impl Replays {
    /// A launch that fails does not stop the others.
    pub fn send<'a>(&mut self, mut run: impl Run<'a>, stream: &Stream) -> Result<()> {
        if self.unloads != unload_count() {
            self.unloads = unload_count();
            self.graphs.clear();
        }
        let mut result = Ok(());
        while run.len() > 0 {
            let replayed = self.replay_prefix(run.clone().take(FULL_BATCH), stream);
            let sent = replayed.unwrap_or(1);
            self.time += sent;
            if let (Some(launch), None) = (run.nth(sent - 1), replayed) {
                result = result.and(stream.launch(&launch));
            }
        }
        result
    }

    /// Sends the longest start of `run` that has a graph, and returns its length.
    fn replay_prefix<'a>(&mut self, run: impl Run<'a>, stream: &Stream) -> Option<usize> {
        if !stream.device.driver.traits.batches_launches {
            return None;
        }
        // The whole run, or a power of two of it.
        let mut candidates = SmallVec::<(usize, u64), 8>::new();
        let mut hasher = FxHasher::default();
        for (length, launch) in (1usize..).zip(run.clone()) {
            launch.shape.function.hash(&mut hasher);
            if length.is_power_of_two() || length == run.len() {
                candidates.push((length, hasher.finish()));
            }
        }

        let mut longest_first = candidates.into_iter().rev();
        let (length, key) = longest_first
            .find(|&(length, key)| self.has_or_builds(key, run.clone().take(length), stream))?;
        let (graph, last_used) = self.graphs.get_mut(&key)?;
        *last_used = self.time;
        match graph.run(run, stream) {
            Ok(()) => Some(length),
            // Sent one by one, the launch at fault reports its own error.
            Err(error) => {
                log!(
                    debug,
                    stream.device.driver.backend,
                    "dropping a graph: {error}"
                );
                self.graphs.remove(&key);
                None
            }
        }
    }

    fn has_or_builds<'a>(&mut self, key: u64, run: impl Run<'a>, stream: &Stream) -> bool {
        if let Some((graph, _)) = self.graphs.get(&key) {
            return graph.functions().eq(run.map(|it| it.shape.function));
        }
        let length = run.len();
        if !self.habits.note(key, length, self.time) || !self.make_room(habits::cost(length)) {
            return false;
        }
        self.habits.forget(key);
        let backend = stream.device.driver.backend;
        log!(debug, backend, "building a graph of {length} launches");
        KeptGraph::new(stream.device, run)
            .map(|graph| self.graphs.insert(key, (graph, self.time)))
            .is_ok()
    }

    fn make_room(&mut self, cost: usize) -> bool {
        if self.graphs.len() < MOST_GRAPHS {
            return true;
        }
        if self.time - self.spent < cost * LAUNCHES_PER_NODE {
            return false;
        }
        self.spent += cost * LAUNCHES_PER_NODE;
        let stalest = self
            .graphs
            .iter()
            .min_by_key(|(_, (_, last_used))| last_used)
            .map(|(key, _)| *key);
        stalest.and_then(|key| self.graphs.remove(&key)).is_some()
    }
}
