//! A lane: one stream, and the steps that have been accepted for it but not yet sent to the driver.
//!
//! Most steps are sent at once. Two things keep them back:
//!
//! - Launches that arrive in quick succession are held for some microseconds and sent as one graph
//!   (`pacing` decides when, and `replay` how).
//! - Work on the host *stalls* the lane, and everything after it is kept until that work is done.
//!   No stream is ever blocked on the host, so that work may call back into UR.
//!
//! Whoever holds the `Sender` sends the backlog, without the lock: the thread that needs it sent,
//! or else the lane's own thread. Lock order: a lane's backlog is never locked with another's.

mod habits;
#[cfg(test)]
mod models;
mod pacing;
mod point;
mod replay;
mod sender;
mod steps;
mod thread;
mod writer;

use std::mem::take;
use std::sync::Arc;

use ur_core::{Error, Result, settings};
use ur_driver::gpu::{EventKind, Stream};

use super::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use super::sync::thread::yield_now;
use super::sync::{Condvar, Mutex, MutexGuard, clock};
use pacing::Pacing;
use point::Markers;
pub use point::Point;
use sender::Sender;
pub use sender::in_host_work;
use steps::Steps;
pub use steps::{HostWork, Outcome};
pub use writer::{Schedule, Writer};

pub struct Lane {
    stream: Stream,
    /// Whether launches may be held, and sent as graphs.
    batches: bool,
    backlog: Mutex<Backlog>,
    /// Signalled when the sender comes back.
    sender_back: Condvar,
    /// Signalled when a marker is recorded. Its own lock, so that waiters need not take the backlog's.
    recorded: (Mutex<()>, Condvar),
    /// The position of the last command accepted, and of the last one known to have ended.
    accepted: AtomicU64,
    completed: AtomicU64,
    stalled: AtomicBool,
    /// Whether the program has the stream, and so may use it behind our back.
    exposed: AtomicBool,
    /// Whether the station counts the lane as busy.
    pub(super) listed: AtomicBool,
    /// The first failure of a step that was sent after its enqueue had returned.
    failure: Mutex<Option<Error>>,
}

struct Backlog {
    steps: Steps,
    /// `None` while some thread is sending.
    sender: Option<Box<Sender>>,
    /// How many steps, kept or being sent, may wait for the host.
    stalls: usize,
    pacing: Pacing,
    markers: Markers,
    thread: thread::State,
}

#[derive(PartialEq, Eq)]
enum Progress {
    Sent,
    Stalled,
    UnderWay,
}

impl Backlog {
    /// Whether every accepted step is on the stream.
    fn is_sent(&self) -> bool {
        self.steps.is_empty() && self.sender.is_some()
    }
}

impl Lane {
    pub fn new(stream: Stream) -> Arc<Self> {
        let batches = settings::get().threads && stream.device.driver.traits.batches_launches;
        Arc::new(Self {
            stream,
            batches,
            backlog: Mutex::new(Backlog {
                steps: Steps::default(),
                sender: Some(Box::default()),
                stalls: 0,
                pacing: Pacing::default(),
                markers: Markers::default(),
                thread: thread::State::default(),
            }),
            sender_back: Condvar::new(),
            recorded: Default::default(),
            accepted: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            stalled: AtomicBool::new(false),
            exposed: AtomicBool::new(false),
            listed: AtomicBool::new(false),
            failure: Mutex::new(None),
        })
    }

    /// Hands out the stream. From now on every command is on it when its enqueue returns.
    pub fn expose(&self) -> &Stream {
        let mut backlog = self.backlog.lock();
        self.exposed.store(true, Ordering::SeqCst);
        self.send_everything(&mut backlog);
        &self.stream
    }

    /// The stream, if the calling thread is running host work of this lane.
    pub fn stream_for_host_work(&self) -> Option<&Stream> {
        sender::is_in_host_work_of(self).then_some(&self.stream)
    }

    pub fn is_exposed(&self) -> bool {
        self.exposed.load(Ordering::SeqCst)
    }

    pub fn is_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }

    /// The position of the last command.
    pub fn position(&self) -> u64 {
        self.accepted.load(Ordering::SeqCst)
    }

    /// Whether some wait has already shown that all its work has ended.
    pub fn is_known_idle(&self) -> bool {
        self.has_completed(self.position()) && !self.is_exposed()
    }

    pub fn is_idle(&self) -> Result<bool> {
        if self.is_known_idle() {
            return Ok(true);
        }
        let Some(position) = self.sent_position() else {
            return Ok(false);
        };
        let idle = self.stream.is_idle()?;
        if idle {
            self.complete(position);
        }
        Ok(idle)
    }

    /// Runs `work`, which ends before it returns, if the lane is idle. Says whether it did.
    #[inline]
    pub fn while_idle(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<bool> {
        let backlog = self.backlog.lock();
        // A late failure is left for a wait to report.
        if !(backlog.is_sent() && self.is_known_idle()) || self.failure.lock().is_some() {
            return Ok(false);
        }
        work(&self.stream).map(|()| true)
    }

    /// The point after all that has been accepted.
    pub fn tail(lane: &Arc<Self>) -> Result<Point> {
        Writer::observe(lane).mark(EventKind::Plain)
    }

    /// The same for a lane of any queue. Once it is closed, the program may destroy its stream.
    pub(super) fn tail_if_open(lane: &Arc<Self>) -> Result<Option<Point>> {
        let mut writer = Writer::observe(lane);
        writer
            .is_open()
            .then(|| writer.mark(EventKind::Plain))
            .transpose()
    }

    /// [`Lane::synchronize`] for a lane of any queue.
    pub(super) fn outlast(self: &Arc<Self>) -> Result<()> {
        if !self.is_exposed() || sender::is_in_host_work_of(self) {
            return self.synchronize();
        }
        let tail = self.stream.device.settle(Self::tail_if_open(self))?;
        tail.map_or(Ok(()), |tail| tail.synchronize())
    }

    /// Flushes, but gives up on other threads at `deadline`. While the lane's own thread sends what is
    /// there now, the deadline is kept `grace` ahead: the enqueues that it stands in for would have waited.
    pub(super) fn flush_before(&self, deadline: &mut u64, grace: u64) {
        let position = self.position();
        while self.nudge() == Progress::UnderWay {
            let now = clock::now();
            if now >= *deadline {
                return;
            }
            let is_sending = (self.backlog.try_lock()).is_some_and(|it| it.thread.is_sending);
            if is_sending && self.position() == position {
                *deadline = (now + grace).max(*deadline);
            }
        }
    }

    /// Takes one step toward an empty backlog. It never waits for the lock, whose holder could be
    /// busy with later work.
    fn nudge(&self) -> Progress {
        match self.backlog.try_lock() {
            Some(backlog) if backlog.stalls > 0 => return Progress::Stalled,
            Some(backlog) if backlog.is_sent() => return Progress::Sent,
            Some(mut backlog) if backlog.sender.is_some() => self.claim(&mut backlog),
            busy => {
                drop(busy);
                yield_now();
            }
        }
        Progress::UnderWay
    }

    /// Sends all that does not wait for the host.
    pub fn flush(&self) {
        self.send_unless_stalled(&mut self.backlog.lock());
    }

    /// Flushes a lane that its queue has given up, and keeps only what the next is likely to need.
    pub(super) fn rest(&self) {
        let mut backlog = self.backlog.lock();
        self.send_unless_stalled(&mut backlog);
        backlog.markers.trim();
    }

    /// Gives up the graphs, events and buffers that only make it faster, unless it is in use.
    pub(super) fn shed(&self) {
        if let Some(mut backlog) = self.backlog.try_lock().filter(|it| it.is_sent()) {
            let sender = backlog.sender.replace(Box::default());
            let kept = (sender, take(&mut backlog.steps), take(&mut backlog.markers));
            drop(backlog);
            drop(kept);
        }
    }

    /// Waits for all that has been accepted, and reports the failure of any step that was sent late.
    pub fn finish(self: &Arc<Self>) -> Result<()> {
        let waited = self.synchronize();
        self.take_failure().and(waited)
    }

    /// Waits for all that has been accepted, and leaves late failures for the lane's own queue.
    pub fn synchronize(self: &Arc<Self>) -> Result<()> {
        if sender::is_in_host_work_of(self) {
            // What comes after the running host work cannot end before it does.
            return self.stream.synchronize();
        }
        if !self.is_known_idle() {
            let Some(position) = self.sent_position() else {
                // With no event to be had, wait for the stall to end.
                let tail = Self::tail(self)
                    .inspect_err(|_| self.send_everything(&mut self.backlog.lock()));
                return self.stream.device.settle(tail)?.synchronize();
            };
            self.stream.synchronize()?;
            self.complete(position);
        }
        Ok(())
    }

    /// Flushes, and gives the last position unless the lane is stalled.
    fn sent_position(&self) -> Option<u64> {
        let mut backlog = self.backlog.lock();
        self.send_unless_stalled(&mut backlog);
        backlog.is_sent().then(|| self.position())
    }

    pub fn has_completed(&self, position: u64) -> bool {
        self.completed.load(Ordering::SeqCst) >= position
    }

    fn complete(&self, position: u64) {
        self.completed.fetch_max(position, Ordering::SeqCst);
    }

    fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
    }

    pub(super) fn take_failure(&self) -> Result<()> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    fn set_stalls(&self, backlog: &mut Backlog, stalls: usize) {
        backlog.stalls = stalls;
        self.stalled.store(stalls > 0, Ordering::Relaxed);
    }

    fn send_unless_stalled(&self, backlog: &mut MutexGuard<Backlog>) {
        while !backlog.is_sent() && backlog.stalls == 0 {
            self.send_or_wait(backlog);
        }
    }

    /// Sends the whole backlog, waiting for any host work in it, unless this thread is that work.
    fn send_everything(&self, backlog: &mut MutexGuard<Backlog>) {
        while !backlog.is_sent() && !sender::is_in_host_work_of(self) {
            self.send_or_wait(backlog);
        }
    }

    fn send_or_wait(&self, backlog: &mut MutexGuard<Backlog>) {
        /// Longer than a batch takes to send, and about what it costs to sleep and be woken.
        const SPIN_NS: u64 = 60_000;

        if backlog.stalls > 0 {
            return self.sender_back.wait(backlog);
        }
        if backlog.sender.is_some() {
            return self.claim(backlog);
        }
        // A stall that begins meanwhile is for the caller to judge, which may not wait for one.
        let started = clock::now();
        while backlog.sender.is_none() && backlog.stalls == 0 {
            if clock::now() - started >= SPIN_NS {
                return self.sender_back.wait(backlog);
            }
            MutexGuard::unlocked(backlog, yield_now);
        }
    }

    /// Sends the backlog's first `launches` launches, with the steps among them. The sender is in.
    fn send(&self, backlog: &mut MutexGuard<Backlog>, launches: usize) {
        let mut sender = backlog.sender.take().expect("the caller checked");
        backlog.steps.move_front(launches, &mut sender.steps);
        let stalls = MutexGuard::unlocked(backlog, || sender.send(self));
        self.return_sender(backlog, sender, stalls);
    }

    fn return_sender(&self, backlog: &mut Backlog, mut sender: Box<Sender>, stalls_ended: usize) {
        sender
            .spent
            .drain(..)
            .for_each(|marker| backlog.markers.put(marker));
        backlog.sender = Some(sender);
        self.set_stalls(backlog, backlog.stalls - stalls_ended);
        self.sender_back.notify_all();
    }
}
