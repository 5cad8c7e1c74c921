//! hyper's executor and timer.

use std::cell::Cell;
use std::pin::Pin;
use std::time::{Duration, Instant};

use hyper::rt;

use crate::compat::wait::Wait;
use crate::executor::{Executor, Handle};
use crate::scheduler::Priority;
use crate::time;

thread_local! {
    static PRIORITY: Cell<Priority> = const { Cell::new(Priority::Normal) };
}

/// Gives `priority` to the tasks that hyper spawns during `poll`. A builder's executor cannot be
/// replaced, and one builder may serve acceptors of several priorities.
#[inline]
pub(super) fn spawning_at<T>(priority: Priority, poll: impl FnOnce() -> T) -> T {
    let _outer = scopeguard::guard(PRIORITY.replace(priority), |outer| PRIORITY.set(outer));
    poll()
}

/// A context as hyper's [`Executor`](rt::Executor) and [`Timer`](rt::Timer).
///
/// Its timers ignore cancel scopes, and end at once when the context is dropped.
#[derive(Clone, Debug)]
pub struct Runtime(pub(super) Handle);

impl Runtime {
    /// Runs hyper's tasks and timers on the context of `handle`.
    pub fn new(handle: &Handle) -> Self {
        Self(handle.clone())
    }
}

impl<F: Future<Output: Send + 'static> + Send + 'static> rt::Executor<F> for Runtime {
    fn execute(&self, future: F) {
        match PRIORITY.get() {
            Priority::Normal => self.0.spawn(future),
            priority => self.0.with_priority(priority).spawn(future),
        };
    }
}

impl rt::Timer for Runtime {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(Wait::new(&self.0, self.0.core.clock.after(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(Wait::new(&self.0, self.0.core.clock.at(deadline)))
    }

    fn now(&self) -> Instant {
        time::now(&self.0)
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn rt::Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<Wait>() {
            Some(wait) => wait.get_mut().reset(deadline),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

impl rt::Sleep for Wait {}
