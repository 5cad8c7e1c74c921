//! The executor for work that blocks, behind a bounded queue.

use otus::sync::Semaphore;
use otus::{AnyExecutor, Executor, FutureExt, TaskError, ThreadPool};
use std::num::NonZero;
use std::sync::OnceLock;
use std::{io, thread};

const DEFAULT_MAX_JOBS: usize = 256;

#[derive(Clone)]
pub(super) struct Workers {
    executor: Option<AnyExecutor>,
    places: Semaphore,
}

impl Default for Workers {
    fn default() -> Self {
        Self { executor: None, places: Semaphore::new(DEFAULT_MAX_JOBS) }
    }
}

impl Workers {
    pub(super) fn new(executor: impl Executor, max_jobs: usize) -> Self {
        let places = Semaphore::new(max_jobs.max(1));
        Self { executor: Some(AnyExecutor::new(executor)), places }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let place = self.places.acquire().shield().await?;
        let job = async move {
            let _place = place;
            work()
        };
        let task = match &self.executor {
            Some(executor) => executor.spawn(job),
            None => shared_pool()?.spawn(job),
        };
        task.await.map_err(TaskError::into)
    }
}

/// Not `otus::system()`, whose I/O would wait while every thread was blocked.
fn shared_pool() -> io::Result<&'static ThreadPool> {
    static POOL: OnceLock<ThreadPool> = OnceLock::new();
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    let pool = ThreadPool::new(thread::available_parallelism().map_or(1, NonZero::get))?;
    Ok(POOL.get_or_init(|| pool))
}
