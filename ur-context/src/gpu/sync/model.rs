//! Loom's primitives in the shape of the real ones.

use std::ops::{Deref, DerefMut};

pub use loom::sync::atomic;

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $type:ty = const { $value:expr };) => {
        loom::thread_local!(static $name: $type = $value);
    };
}
pub(crate) use per_thread;

/// Runs `model` under each schedule with so many preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
pub fn check(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(move || {
        clock::NOW.set(1_000_000_000);
        // The first thread's stack is too small.
        thread::spawn(model).join().unwrap();
    });
}

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

pub struct MutexGuard<'a, T>(&'a Mutex<T>, Option<loom::sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(self, self.0.lock().ok())
    }

    /// Loom takes a failed try for a blocked thread. Callers try until they succeed, which is this.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(self.lock())
    }
}

impl<T> MutexGuard<'_, T> {
    pub fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        guard.1 = None;
        let result = work();
        *guard = guard.0.lock();
        result
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.1.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.1.as_mut().unwrap()
    }
}

#[derive(Default)]
pub struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<T>) {
        guard.1 = self.0.wait(guard.1.take().unwrap()).ok();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// Stands still, except while a thread yields or sleeps.
pub mod clock {
    use std::cell::Cell;

    // Loom runs all the threads of a model on one real thread.
    std::thread_local!(pub(super) static NOW: Cell<u64> = const { Cell::new(0) });

    pub fn now() -> u64 {
        NOW.get()
    }
}

/// Loom's own `unpark` also ends a wait for a lock, so parking is built here.
pub mod thread {
    use std::sync::Arc;
    use std::time::Duration;

    use super::{Condvar, Mutex, clock};

    #[derive(Clone, Default)]
    pub struct Thread(Arc<(Mutex<bool>, Condvar)>);

    pub struct JoinHandle<T>(loom::thread::JoinHandle<T>, Thread);

    pub struct Builder;

    loom::thread_local!(static CURRENT: std::cell::OnceCell<Thread> = Default::default());

    impl Builder {
        pub fn new() -> Self {
            Self
        }

        pub fn name(self, _: String) -> Self {
            self
        }

        pub fn spawn(
            self,
            work: impl FnOnce() + Send + 'static,
        ) -> std::io::Result<JoinHandle<()>> {
            Ok(spawn(work))
        }
    }

    pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let thread = Thread::default();
        let own = thread.clone();
        let handle = loom::thread::Builder::new().stack_size(1 << 14).spawn(|| {
            CURRENT.with(|current| _ = current.set(own));
            work()
        });
        JoinHandle(handle.unwrap(), thread)
    }

    impl<T> JoinHandle<T> {
        pub fn thread(&self) -> &Thread {
            &self.1
        }

        pub fn join(self) -> std::thread::Result<T> {
            self.0.join()
        }
    }

    impl Thread {
        pub fn id(&self) -> usize {
            Arc::as_ptr(&self.0).addr()
        }

        pub fn unpark(&self) {
            *self.0.0.lock() = true;
            self.0.1.notify_all();
        }
    }

    pub fn current() -> Thread {
        CURRENT.with(|current| current.get().unwrap().clone())
    }

    pub fn park() {
        let Thread(parker) = current();
        let mut is_woken = parker.0.lock();
        while !std::mem::take(&mut *is_woken) {
            parker.1.wait(&mut is_woken);
        }
    }

    std::thread_local!(pub static LONGEST_NAP: std::cell::Cell<Duration> = Default::default());

    pub fn park_timeout(nap: Duration) {
        LONGEST_NAP.set(LONGEST_NAP.get().max(nap));
        yield_now();
    }

    /// Takes longer than any time limit in the code.
    pub fn yield_now() {
        clock::NOW.set(clock::now() + 10_000_000);
        loom::thread::yield_now();
    }
}
