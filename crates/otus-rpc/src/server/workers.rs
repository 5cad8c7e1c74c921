//! The executor for work that blocks, behind a bounded queue.

use futures_util::FutureExt;
use otus::sync::{Event, Permit, Semaphore};
use otus::{AnyExecutor, Executor, Handle, Task};
use std::future::poll_fn;
use std::num::NonZero;
use std::task::Poll;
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

    /// Work that has to wait for room is not started while `unpaused` is unset.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        handle: &Handle,
        unpaused: &Event,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let mut turn = self.places.acquire();
        if let Poll::Ready(place) = poll_fn(|cx| Poll::Ready(turn.poll_unpin(cx))).await {
            return Ok(self.start(handle, place?, work).await?);
        }
        // The wait has a task of its own. A paused handler would keep the place that it is given, and
        // so hold up every other client's work.
        let (workers, context, unpaused) = (self.clone(), handle.clone(), unpaused.clone());
        let mut waiting = CancelOnDrop(handle.spawn(async move {
            let mut place = turn.await?;
            while !unpaused.is_set() {
                drop(place);
                unpaused.wait().await?;
                place = workers.places.acquire().await?;
            }
            Ok(workers.start(&context, place, work).await?)
        }));
        (&mut waiting.0).await?
    }

    fn start<T: Send + 'static>(
        &self,
        handle: &Handle,
        place: Permit,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Task<T> {
        let job = move || {
            let _place = place;
            work()
        };
        match &self.executor {
            Some(executor) => executor.spawn(async move { job() }),
            None => handle.spawn_blocking(job),
        }
    }
}

struct CancelOnDrop<T>(Task<T>);

impl<T> Drop for CancelOnDrop<T> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
