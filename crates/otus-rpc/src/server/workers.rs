//! The executor for work that blocks, behind a bounded queue.

use otus::sync::Semaphore;
use otus::{AnyExecutor, Executor, Handle, TaskError};
use std::num::NonZero;
use std::{io, thread};

#[derive(Clone)]
pub(super) struct Workers {
    /// `None` stands for the context's blocking threads.
    executor: Option<AnyExecutor>,
    places: Semaphore,
}

impl Default for Workers {
    fn default() -> Self {
        // Each job gets a thread at once, so this is what limits them.
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self { executor: None, places: Semaphore::new(cores) }
    }
}

impl Workers {
    pub(super) fn new(executor: impl Executor, max_jobs: usize) -> Self {
        let places = Semaphore::new(max_jobs.max(1));
        Self { executor: Some(AnyExecutor::new(executor)), places }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        handle: &Handle,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let place = self.places.acquire().await?;
        let job = move || {
            let _place = place;
            work()
        };
        let task = match &self.executor {
            Some(executor) => executor.spawn(async move { job() }),
            None => handle.spawn_blocking(job),
        };
        task.await.map_err(TaskError::into)
    }
}
