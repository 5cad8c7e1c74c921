//! hyper's executor and timer.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use hyper::rt;

use crate::driver::Alarm;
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

    fn wait(&self, deadline: u64) -> Pin<Box<dyn rt::Sleep>> {
        // hyper's timers guard connections, which are work in their own right.
        Box::pin(Wait { alarm: Alarm::background(&self.0.core, deadline), deadline })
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
        self.wait(self.0.core.clock.after(duration))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        self.wait(self.0.core.clock.at(deadline))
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

/// hyper postpones a timer with each request, so the alarm follows only when it rings too early.
struct Wait {
    alarm: Alarm,
    deadline: u64,
}

impl Wait {
    fn reset(&mut self, deadline: Instant) {
        self.deadline = self.alarm.scheduler().clock.at(deadline);
        if self.deadline < self.alarm.deadline() {
            self.alarm.reset(self.deadline);
        }
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { alarm, deadline } = self.get_mut();
        while ready!(alarm.poll(cx.waker())).is_ok() && alarm.deadline() < *deadline {
            alarm.reset(*deadline);
        }
        Poll::Ready(())
    }
}

impl rt::Sleep for Wait {}
