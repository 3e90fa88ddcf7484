//! The threads that help with large copies on the host.
//!
//! A copy never waits for one to wake, which takes as long as copying megabytes does. That is why
//! they are not a work-stealing pool, whose scopes wait for every job to start.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use ur_core::{clock, teardown};

/// Below this size, waking other threads costs more than it saves.
pub const WORTH_SHARING: usize = 512 << 10;
/// With the caller, this many threads keep the bus full.
const MOST_THREADS: usize = 8;
/// Copies come in groups, so a helper looks out for the next one this long before it sleeps.
const LINGER_NS: u64 = 300_000;

/// A copy in chunks, which any thread may take.
pub trait Chore: Send + Sync {
    /// Whether any chunk is still to be taken.
    fn wants_help(&self) -> bool;

    /// Copies one chunk, if one is ready.
    fn help(&self) -> bool;
}

struct Board {
    chores: Vec<Arc<dyn Chore>>,
    /// `None` until the first copy, and after teardown.
    threads: Option<Vec<JoinHandle<()>>>,
}

// The standard library's condition variable wakes all its sleepers with one system call.
static BOARD: Mutex<Board> = Mutex::new(Board {
    chores: Vec::new(),
    threads: None,
});
static POSTED: Condvar = Condvar::new();
/// Counts changes to the board, for helpers that are not asleep.
static NEWS: AtomicU64 = AtomicU64::new(0);

fn board() -> MutexGuard<'static, Board> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks for help with `chore`, until it is dismissed.
pub fn call(chore: Arc<dyn Chore>) {
    let mut board = board();
    board.chores.push(chore);
    board.threads.get_or_insert_with(|| {
        teardown::register(stop);
        let count = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_THREADS)
            - 1;
        let spawn = |_| {
            thread::Builder::new()
                .name("ur-rs copy".to_owned())
                .spawn(serve)
                .ok()
        };
        (0..count).filter_map(spawn).collect()
    });
    drop(board);
    announce();
}

pub fn dismiss(chore: &dyn Chore) {
    board()
        .chores
        .retain(|posted| !std::ptr::addr_eq(&**posted, chore));
}

fn announce() {
    NEWS.fetch_add(1, Ordering::Release);
    POSTED.notify_all();
}

fn stop() {
    let threads = board().threads.take();
    announce();
    threads
        .into_iter()
        .flatten()
        .for_each(|thread| _ = thread.join());
}

fn serve() {
    let is_own = |thread: &JoinHandle<()>| thread.thread().id() == thread::current().id();
    let mut lingered = false;
    let mut posted = board();
    while posted.threads.iter().flatten().any(is_own) {
        let chore = posted
            .chores
            .iter()
            .find(|chore| chore.wants_help())
            .cloned();
        if chore.is_none() && std::mem::take(&mut lingered) {
            posted = POSTED.wait(posted).unwrap_or_else(PoisonError::into_inner);
            continue;
        }
        let news = NEWS.load(Ordering::Acquire);
        drop(posted);
        match chore {
            Some(chore) => work_on(&*chore),
            None => lingered = !hears_news(news),
        }
        posted = board();
    }
}

fn work_on(chore: &dyn Chore) {
    let mut patience = Patience::default();
    while chore.wants_help() {
        if chore.help() {
            patience = Patience::default();
        } else {
            patience.wait();
        }
    }
}

fn hears_news(known: u64) -> bool {
    let (until, mut patience) = (clock::now() + LINGER_NS, Patience::default());
    while NEWS.load(Ordering::Acquire) == known && clock::now() < until {
        patience.wait();
    }
    NEWS.load(Ordering::Acquire) != known
}

/// Spins briefly, then gives way to any thread that needs the core.
#[derive(Default)]
pub struct Patience(u32);

impl Patience {
    pub fn wait(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(128) {
            thread::yield_now();
        } else {
            std::hint::spin_loop();
        }
    }
}
