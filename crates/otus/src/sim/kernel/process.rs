//! One life of a host. All that a program holds of the simulated system goes through its process,
//! and stops working when that crashes.

use std::any::Any;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::state::State;
use super::threads::{Body, Wait};
use super::world::{Failure, World};
use crate::base::lock::{Guard, Lock};

/// The time of day at the start: 2030-01-01, in seconds since 1970.
const FIRST_DAY: Duration = Duration::from_secs(1_893_456_000);

/// Where a process takes signals.
pub(crate) trait SignalHandler: Send + Sync {
    /// Returns whether it wants the signal with this number.
    fn accept(&self, number: usize) -> bool;
}

pub(crate) struct Process {
    pub(crate) world: Arc<World>,
    pub(crate) host: usize,
    /// Its threads look at this and the next with every job, and so without the simulation's lock.
    has_crashed: AtomicBool,
    has_spawned: AtomicBool,
    /// For the report of a deadlock. Their type belongs to a higher layer.
    contexts: Lock<Vec<Weak<dyn Any + Send + Sync>>>,
    signal_handlers: Lock<Vec<Weak<dyn SignalHandler>>>,
    /// What a real process would keep in a `static`. It is dropped at the crash.
    pub(crate) globals: Lock<Option<Box<dyn Any + Send>>>,
}

/// In whole microseconds, which every platform can hold.
pub(crate) fn wall_time(now: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + FIRST_DAY + Duration::from_micros(now / 1000)
}

impl Process {
    /// The new process has no thread yet.
    pub(crate) fn new(world: &Arc<World>, host: usize) -> Arc<Self> {
        let (has_crashed, has_spawned, contexts, signal_handlers, globals) = Default::default();
        Arc::new(Self {
            world: world.clone(),
            host,
            has_crashed,
            has_spawned,
            contexts,
            signal_handlers,
            globals,
        })
    }

    /// The instant that stands for the start of the simulation.
    pub(crate) fn origin(&self) -> Instant {
        self.world.origin
    }

    /// Nanoseconds since the start of the simulation.
    pub(crate) fn now(&self) -> u64 {
        self.world.now()
    }

    pub(crate) fn wall_time(&self) -> SystemTime {
        wall_time(self.now())
    }

    pub(crate) fn random(&self) -> u64 {
        self.lock().map_or(0, |mut state| state.random.next())
    }

    #[inline]
    pub(crate) fn has_crashed(&self) -> bool {
        self.has_crashed.load(Relaxed)
    }

    /// From now on, nothing that its threads do has any effect.
    pub(crate) fn set_crashed(&self) {
        self.has_crashed.store(true, Relaxed);
    }

    /// Whether it has started a second thread.
    #[inline]
    pub(crate) fn has_spawned(&self) -> bool {
        self.has_spawned.load(Relaxed)
    }

    #[inline]
    pub(crate) fn check_alive(&self) -> io::Result<()> {
        if self.has_crashed() { Err(crashed()) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn lock(&self) -> io::Result<Guard<'_, State>> {
        self.check_alive().map(|()| self.world.state.lock())
    }

    /// Ends the simulation's run with an error.
    pub(crate) fn fail(&self, error: io::Error) {
        if !self.has_crashed() {
            self.world.fail(Failure { host: self.host, error });
        }
    }

    /// Like `fail`, for a panic or an error that a real program would survive, unless the test tolerates those.
    pub(crate) fn report_panic(&self, error: io::Error) {
        if self.lock().is_ok_and(|state| !state.settings.tolerates_panics) {
            self.fail(error);
        }
    }

    pub(crate) fn add_context(&self, context: Weak<dyn Any + Send + Sync>) {
        let mut contexts = self.contexts.lock();
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(context);
    }

    pub(crate) fn contexts(&self) -> Vec<Arc<dyn Any + Send + Sync>> {
        self.contexts.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn add_signal_handler(&self, handler: Weak<dyn SignalHandler>) {
        let mut handlers = self.signal_handlers.lock();
        handlers.retain(|handler| handler.strong_count() > 0);
        handlers.push(handler);
    }

    /// Offers a signal to every handler, and returns whether any wanted it.
    pub(crate) fn deliver_signal(&self, number: usize) -> bool {
        let handlers: Vec<_> =
            self.signal_handlers.lock().iter().filter_map(Weak::upgrade).collect();
        handlers.iter().filter(|handler| handler.accept(number)).count() > 0
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn has_tokio(&self) -> bool {
        self.lock().is_ok_and(|state| state.settings.has_tokio)
    }

    pub(crate) fn spawn(&self, name: String, body: Body) {
        if let Ok(mut state) = self.lock() {
            self.has_spawned.store(true, Relaxed);
            state.add_thread(self.host, name, Some(body));
        }
    }

    /// Arranges for `thread` to be resumed when `wait` is over. Returns false if it is over now.
    pub(crate) fn begin_wait(&self, thread: usize, wait: Wait) -> bool {
        let Ok(mut state) = self.lock() else {
            // A crashed thread that cannot unwind lets the others finish, since it may wait for them.
            let cannot_unwind = cfg!(panic = "abort") || std::thread::panicking();
            return cannot_unwind && !matches!(wait, Wait::Work | Wait::Delay);
        };
        let State { threads, events, random, .. } = &mut *state;
        threads.begin_wait(thread, wait, events, random)
    }

    /// Ends a wait of `thread`, if it is in one.
    pub(crate) fn wake(&self, thread: usize) {
        if let Ok(mut state) = self.lock() {
            state.threads.wake(thread);
        }
    }
}

#[cold]
fn crashed() -> io::Error {
    io::Error::other("the simulated host has crashed")
}
