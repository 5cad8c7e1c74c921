//! The executor of a context.

use std::sync::Arc;
use std::{fmt, io};

use super::operation::with_handler;
use super::traits::HANDLER;
use super::{Executor, Operation, Task, WorkGuard, trace};
use crate::base::job::Job;
use crate::driver::{Backend, Core, Driver};
use crate::scheduler::SchedulerRef;
use crate::scheduler::task::{self, Home, Options, box_if_large};

/// A context's [`Executor`], and what I/O objects and timers are made with.
///
/// Handles of one context compare equal. One that outlives its context drops the handlers given to
/// it, and its objects return errors.
#[derive(Clone)]
pub struct Handle {
    pub(crate) core: Arc<Core>,
}

impl Handle {
    /// A random number, for jitter, sampling and the like. It is not fit for secrets. On a simulated
    /// host the seed chooses it, so a program that uses this still replays.
    pub fn random(&self) -> u64 {
        self.core.clock.random()
    }

    /// Makes every `run` and `poll` of the context return as soon as its present handler does, and
    /// later ones return at once until the context is restarted. Nothing is cancelled.
    pub fn stop(&self) {
        self.core.stop();
    }

    /// Whether the context was stopped, or ran out of work, and has not been restarted.
    pub fn stopped(&self) -> bool {
        self.core.stopped()
    }

    /// Keeps `run` from returning for want of work.
    pub fn work_guard(&self) -> WorkGuard {
        WorkGuard::new(&self.core)
    }

    /// The back end in use.
    pub fn backend(&self) -> Backend {
        self.core.poller.backend()
    }

    /// Why the system's best back end is not in use, if the automatic choice passed it over.
    pub fn fallback_reason(&self) -> Option<&io::Error> {
        self.core.poller.fallback.as_ref()
    }

    /// The back end's optional features by name, each with the reason if it is not in use. The
    /// names are for people, and may change.
    pub fn backend_features(&self) -> impl Iterator<Item = (&'static str, Option<String>)> + use<> {
        self.core.poller.features().into_iter()
    }

    /// Like [`call`](Executor::call), with `execute` to find the job a thread that is not one of
    /// the context's.
    #[track_caller]
    pub(crate) fn call_elsewhere<R: Send + 'static>(
        &self,
        function: impl FnOnce() -> R + Send + 'static,
        execute: impl Fn(Job) + Send + Sync + 'static,
    ) -> Task<R> {
        let future = trace::task("spawn_blocking", None, async { function() });
        self.core.hold();
        let home = Elsewhere { core: self.core.clone(), execute };
        Task::new(task::spawn(home, future, Options::default()))
    }

    #[inline]
    pub(super) fn home(&self) -> OnContext {
        self.core.hold();
        OnContext(SchedulerRef::new(&self.core))
    }
}

impl Executor for Handle {
    #[inline]
    fn execute(&self, job: Job) {
        self.core.post(job);
    }

    #[inline]
    fn running_in_this_thread(&self) -> bool {
        self.core.running_in_this_thread()
    }

    fn track_work(&self) -> Option<WorkGuard> {
        Some(self.work_guard())
    }

    #[inline]
    #[track_caller]
    fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        box_if_large!(future: F => {
            let future = trace::task("spawn", None, future);
            Task::new(task::spawn(self.home(), future, Options::default()))
        })
    }

    #[inline]
    #[track_caller]
    fn submit<O: Operation>(&self, operation: O, handler: impl FnOnce(O::Output) + Send + 'static) {
        box_if_large!(operation: O => {
            task::spawn(self.home(), with_handler(operation, handler), HANDLER);
        });
    }
}

impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.core, &other.core)
    }
}

impl Eq for Handle {}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("backend", &self.backend())
            .field("stopped", &self.stopped())
            .finish()
    }
}

/// A task's home directly on a context.
pub(super) struct OnContext(SchedulerRef<Driver>);

impl Home for OnContext {
    type Poller = Driver;
    const IS_SCHEDULER: bool = true;

    #[inline]
    fn scheduler(&self) -> Option<&Arc<Core>> {
        Some(&self.0)
    }

    fn execute(&self, job: Job) {
        self.0.post(job);
    }
}

/// The home of a task that is a context's work, but needs none of its threads.
struct Elsewhere<F> {
    core: Arc<Core>,
    execute: F,
}

impl<F: Fn(Job) + Send + Sync + 'static> Home for Elsewhere<F> {
    type Poller = Driver;
    const IS_SCHEDULER: bool = false;

    fn scheduler(&self) -> Option<&Arc<Core>> {
        Some(&self.core)
    }

    fn execute(&self, job: Job) {
        (self.execute)(job);
    }

    fn holds_this_thread(&self) -> bool {
        false
    }
}
