//! One life of a host. All that a program holds of the simulated system goes through its process,
//! and stops working when that crashes.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::threads::Body;
use super::world::{Failure, State, World};
use crate::base::lock::Guard;
use crate::sim::current::{self, Globals, Status, Wait};

/// The time of day at the start: 2030-01-01, in seconds since 1970.
const FIRST_DAY: Duration = Duration::from_secs(1_893_456_000);

pub(crate) struct Process {
    pub(super) world: Arc<World>,
    pub(super) host: usize,
    pub(super) status: Status,
    globals: Globals,
}

/// In whole microseconds, which every platform can hold.
pub(super) fn wall_time(now: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + FIRST_DAY + Duration::from_micros(now / 1000)
}

impl Process {
    pub(super) fn new(world: &Arc<World>, host: usize) -> Self {
        let (status, globals) = Default::default();
        Self { world: world.clone(), host, status, globals }
    }

    /// The process of the calling thread, if that is a simulated one.
    #[inline]
    pub(crate) fn current() -> Option<Arc<Self>> {
        (current::process()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The calling thread, if it belongs to this process.
    pub(super) fn own_thread(&self) -> Option<usize> {
        current::with_thread(|thread| {
            std::ptr::addr_eq(Arc::as_ptr(&thread.process), self).then_some(thread.id)
        })?
    }

    #[inline]
    pub(super) fn check_alive(&self) -> io::Result<()> {
        if self.status.has_crashed.load(Relaxed) { Err(crashed()) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn lock(&self) -> io::Result<Guard<'_, State>> {
        self.check_alive().map(|()| self.world.state.lock())
    }
}

#[cold]
fn crashed() -> io::Error {
    io::Error::other("the simulated host has crashed")
}

impl current::Process for Process {
    fn origin(&self) -> Instant {
        self.world.origin
    }

    fn now(&self) -> u64 {
        self.world.now()
    }

    fn wall_time(&self) -> SystemTime {
        wall_time(self.now())
    }

    fn random(&self) -> u64 {
        self.lock().map_or(0, |mut state| state.random.next())
    }

    fn status(&self) -> &Status {
        &self.status
    }

    fn fail(&self, error: io::Error) {
        if let Ok(mut state) = self.lock()
            && state.failure.is_none()
        {
            self.world.has_failure.store(true, Relaxed);
            state.failure = Some(Failure { host: self.host, error });
        }
    }

    fn report_panic(&self, error: io::Error) {
        if self.lock().is_ok_and(|state| !state.settings.tolerates_panics) {
            self.fail(error);
        }
    }

    fn spawn(self: Arc<Self>, name: String, body: Body) {
        if let Ok(mut state) = self.lock() {
            self.status.has_spawned.store(true, Relaxed);
            state.add_thread(self.host, name, Some(body));
        }
    }

    fn begin_wait(&self, thread: usize, wait: Wait) -> bool {
        match self.lock() {
            Ok(mut state) => state.begin_wait(thread, wait),
            // A crashed thread that cannot unwind lets the others finish, since it may wait for them.
            Err(_) => {
                let cannot_unwind = cfg!(panic = "abort") || std::thread::panicking();
                cannot_unwind && !matches!(wait, Wait::Work | Wait::Delay)
            }
        }
    }

    fn wake(&self, thread: usize) {
        _ = self.lock().map(|mut state| state.wake(thread));
    }

    fn globals(&self) -> &Globals {
        &self.globals
    }
}
