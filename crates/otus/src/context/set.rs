//! One context for each core.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, panic};

use super::Builder;
use super::workers::{Workers, thread_settings};
use crate::executor::{Executor, Handle, LocalHandle, Task};
use crate::scheduler::task::TaskError;

/// Threads that each own a [`LocalContext`](crate::LocalContext), by default one for each core. They
/// share no queue and no ring, and none takes over from another that is held up.
///
/// Panics and dropping are as for a [`ThreadPool`](crate::ThreadPool).
///
/// ```
/// let set = otus::ContextSet::builder().threads(2).build()?;
/// let tasks = set.spawn_on_each(|index, _local| async move { *std::rc::Rc::new(index) });
/// for (index, task) in tasks.into_iter().enumerate() {
///     assert_eq!(task.wait()??, index);
/// }
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct ContextSet {
    workers: Workers,
    next: AtomicUsize,
}

impl ContextSet {
    /// A set with the default settings.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// The contexts, in the order of their threads.
    pub fn handles(&self) -> &[Handle] {
        &self.workers.handles
    }

    /// Each context in turn, for spreading connections over them.
    pub fn next_handle(&self) -> &Handle {
        &self.handles()[self.next.fetch_add(1, Relaxed) % self.handles().len()]
    }

    /// Calls `start` on each thread with its index and context, and runs the future that it gives
    /// there. That future need not be `Send`.
    pub fn spawn_on_each<F>(
        &self,
        start: impl FnOnce(usize, LocalHandle) -> F + Clone + Send + 'static,
    ) -> Vec<Task<F::Output>>
    where
        F: Future<Output: Send> + 'static,
    {
        let spawn = |(index, handle): (usize, &Handle)| {
            let (start, own) = (start.clone(), handle.clone());
            handle.spawn(async move {
                let mut task = {
                    let local = LocalHandle::new(own);
                    let task = local.spawn_local(start(index, local.clone()));
                    scopeguard::guard(task, |task| task.cancel())
                };
                match (&mut *task).await.map_err(TaskError::into_panic) {
                    Ok(output) => output,
                    Err(Some(payload)) => panic::resume_unwind(payload),
                    // The context is being dropped, and this task with it.
                    Err(None) => std::future::pending().await,
                }
            })
        };
        self.handles().iter().enumerate().map(spawn).collect()
    }

    /// [Stops](Handle::stop) every context, which ends its thread and drops it.
    pub fn stop(&self) {
        self.workers.stop();
    }

    /// Like [`ThreadPool::join`](crate::ThreadPool::join). Each context is dropped as soon as it
    /// has no work of its own, so hold a [`WorkGuard`](crate::WorkGuard) on one that others will
    /// still post to.
    pub fn join(&self) -> io::Result<()> {
        self.workers.join()
    }
}

thread_settings!(ContextSet);

impl Builder<ContextSet> {
    /// Starts the threads, each of which makes its context with these settings.
    pub fn build(self) -> io::Result<ContextSet> {
        let threads = self.threads.clone();
        let settings = self;
        #[cfg(feature = "tokio")]
        let settings = settings.sharing_one_runtime()?;
        let settings = Arc::new(settings);
        let workers = Workers::start(&threads, move || settings.open(true).map(Arc::new))?;
        Ok(ContextSet { workers, next: AtomicUsize::new(0) })
    }
}
