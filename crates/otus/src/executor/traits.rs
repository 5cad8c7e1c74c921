//! The `Executor` trait, and the styles of completion that it provides.

use std::sync::Arc;

use super::operation::with_handler;
use super::{Operation, Task, WorkGuard, trace};
use crate::base::job::Job;
use crate::driver::{Core, Driver};
use crate::scheduler::task::{self, Home, Options, box_if_large};

pub(super) const HANDLER: Options = Options { is_handler: true, is_local: false };

/// Decides where and when jobs run.
///
/// Two methods make an executor; the others are built on them. On Otus's own executors, only
/// [`dispatch`](Self::dispatch) ever runs its handler inside the call. A handler's panic unwinds out
/// of the `run` that called it, which can be called again.
///
/// A job may run on any thread, so it cannot take a value that is not `Send`. A
/// [`LocalHandle`](crate::LocalHandle) can.
///
/// ```compile_fail,E0277
/// fn post(executor: impl otus::Executor, shared: std::rc::Rc<u32>) {
///     executor.post(move || drop(shared));
/// }
/// ```
///
/// ```compile_fail
/// fn spawn(executor: impl otus::Executor) {
///     executor.spawn(async {
///         let shared = std::rc::Rc::new(0);
///         std::future::ready(()).await;
///         drop(shared);
///     });
/// }
/// ```
pub trait Executor: Clone + Send + Sync + 'static {
    /// Arranges for `job` to be run.
    fn execute(&self, job: Job);

    /// Whether the caller is inside this executor, so that a job may be run on the spot.
    fn running_in_this_thread(&self) -> bool;

    /// Tells the context behind this executor that a job is still to come. An executor that wraps
    /// another should forward this, or `run` may return while its tasks are waiting.
    fn track_work(&self) -> Option<WorkGuard> {
        None
    }

    /// Queues `handler`.
    #[inline]
    #[cfg_attr(feature = "tracing", track_caller)]
    fn post(&self, handler: impl FnOnce() + Send + 'static) {
        self.execute(Job::new(trace::handler("post", handler)));
    }

    /// Runs `handler` at once if the caller is inside this executor, and otherwise queues it.
    #[inline]
    #[cfg_attr(feature = "tracing", track_caller)]
    fn dispatch(&self, handler: impl FnOnce() + Send + 'static) {
        let job = Job::new(trace::handler("dispatch", handler));
        if self.running_in_this_thread() { job.run() } else { self.execute(job) }
    }

    /// Queues `handler` as the continuation of the running one.
    #[inline]
    #[cfg_attr(feature = "tracing", track_caller)]
    fn defer(&self, handler: impl FnOnce() + Send + 'static) {
        self.execute(Job::continuation(trace::handler("defer", handler)));
    }

    /// Runs `future` as a task, every step of it on this executor.
    #[track_caller]
    fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        box_if_large!(future: F => {
            let future = trace::task("spawn", None, future);
            Task::new(task::spawn(Through::new(self), future, Options::default()))
        })
    }

    /// Queues `handler`, and gives its result or its panic in a [`Task`]. On a
    /// [`ThreadPool`](crate::ThreadPool), this is how a task has blocking work done for it.
    #[track_caller]
    fn call<R: Send + 'static>(&self, handler: impl FnOnce() -> R + Send + 'static) -> Task<R> {
        self.spawn(async move { handler() })
    }

    /// Starts `operation` now, and runs `handler` on this executor with its result.
    #[track_caller]
    fn submit<O: Operation>(&self, operation: O, handler: impl FnOnce(O::Output) + Send + 'static) {
        box_if_large!(operation: O => {
            task::spawn(Through::new(self), with_handler(operation, handler), HANDLER);
        });
    }
}

/// A task's home on any executor.
pub(super) struct Through<E> {
    executor: E,
    core: Option<Arc<Core>>,
}

impl<E: Executor> Through<E> {
    pub(super) fn new(executor: &E) -> Self {
        Self { executor: executor.clone(), core: executor.track_work().map(WorkGuard::into_core) }
    }
}

impl<E: Executor> Home for Through<E> {
    type Poller = Driver;
    const IS_SCHEDULER: bool = false;

    fn scheduler(&self) -> Option<&Arc<Core>> {
        self.core.as_ref()
    }

    fn execute(&self, job: Job) {
        self.executor.execute(job);
    }

    fn holds_this_thread(&self) -> bool {
        let is_here = |core: &Core| core.is_owned_by_this_thread() || core.running_in_this_thread();
        self.executor.running_in_this_thread() || self.core.as_deref().is_some_and(is_here)
    }
}
