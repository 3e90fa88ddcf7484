//! A lane's own thread, which sends what nobody else comes for.
//!
//! Each lane has its own, because sending can block for as long as that lane's earlier work runs.

use std::sync::Arc;
use std::time::Duration;

use ur_core::{Result, error};

use super::pacing::LONGEST_HOLD;
use super::{Backlog, Lane};
use crate::gpu::sync::thread::{self, JoinHandle};
use crate::gpu::sync::{MutexGuard, clock};

/// How long the thread keeps looking after its last work. Waking it costs the program a system call.
const LINGER_NS: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct State {
    handle: Option<JoinHandle<()>>,
    /// Whether it will look at the backlog again within [`LONGEST_HOLD`] without being woken.
    watching: bool,
    pub is_sending: bool,
    pub closed: bool,
}

impl Lane {
    /// Makes sure that the thread looks at the backlog soon, or at once if `urgent`.
    #[inline]
    pub(super) fn alert(self: &Arc<Self>, backlog: &mut Backlog, urgent: bool) -> Result<()> {
        let state = &mut backlog.thread;
        match &state.handle {
            _ if state.watching && !urgent => return Ok(()),
            Some(handle) => handle.thread().unpark(),
            None => {
                let lane = self.clone();
                let spawned = thread::Builder::new()
                    .name("ur-rs lane".to_owned())
                    .spawn(move || lane.watch());
                state.handle = Some(spawned.map_err(|cause| {
                    error!(ERROR_OUT_OF_RESOURCES, "cannot start a thread: {cause}")
                })?);
            }
        }
        state.watching = true;
        Ok(())
    }

    /// Ends the thread once the backlog is sent. The lane takes no more commands.
    pub fn close(&self) {
        let mut backlog = self.backlog.lock();
        backlog.thread.closed = true;
        let handle = backlog.thread.handle.take();
        drop(backlog);
        if let Some(handle) = handle.filter(|handle| handle.thread().id() != thread::current().id())
        {
            handle.thread().unpark();
            _ = handle.join();
        }
    }

    /// Sends the backlog because the program needs it sent. The sender is in, and nothing is stalled.
    pub(super) fn claim(&self, backlog: &mut MutexGuard<Backlog>) {
        let held = backlog.steps.launches();
        backlog.pacing.note_claimed(held);
        self.send(backlog, usize::MAX);
    }

    fn watch(&self) {
        // By default a sleep may last 50 microseconds longer than it was asked to.
        // SAFETY: only sets a number for this thread.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000) };

        let (mut seen, mut last_active) = (0, clock::now());
        let mut backlog = self.backlog.lock();
        while !(backlog.thread.closed && backlog.steps.is_empty()) {
            let now = clock::now();
            if !backlog.steps.is_empty() || seen != self.position() {
                (seen, last_active) = (self.position(), now);
            }
            // Steps that are not launches have nothing to gain from waiting.
            let due = backlog
                .steps
                .oldest()
                .filter(|_| backlog.stalls == 0)
                .map_or(now, |oldest| oldest + LONGEST_HOLD);

            if backlog.steps.is_empty() && now - last_active > LINGER_NS {
                backlog.thread.watching = false;
                MutexGuard::unlocked(&mut backlog, thread::park);
            } else if backlog.steps.is_empty() || due > now {
                let nap = if due > now { due - now } else { LONGEST_HOLD };
                MutexGuard::unlocked(&mut backlog, || {
                    thread::park_timeout(Duration::from_nanos(nap))
                });
            } else if backlog.sender.is_none() {
                self.sender_back.wait(&mut backlog);
            } else {
                let launches = match (backlog.stalls, backlog.steps.launches()) {
                    (0, held @ 1..) => backlog.pacing.when_due(held, now),
                    _ => usize::MAX,
                };
                backlog.thread.is_sending = true;
                self.send(&mut backlog, launches);
                backlog.thread.is_sending = false;
            }
        }
    }
}
