//! A context with threads of its own.

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use super::Builder;
use super::owner::Owner;
use super::workers::{Workers, thread_settings};
use crate::executor::Handle;
use crate::scheduler::Limits;

/// A context that its own threads run. It derefs to its [`Handle`], and so has I/O and timers too.
///
/// A handler's panic costs the pool no thread, and comes out of [`join`](Self::join). Dropping the
/// pool stops it, waits for the running handlers, and drops the context with the jobs still queued.
/// One of its own handlers may drop it too: that does not wait.
///
/// ```
/// use otus::{Executor, LocalContext, ThreadPool};
///
/// let (ctx, pool) = (LocalContext::new()?, ThreadPool::new(2)?);
/// let sum = pool.call(|| (1..=100).sum::<u32>());
/// assert_eq!(ctx.block_on(sum)??, 5050);
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct ThreadPool {
    // Dropped first, so that the threads have left when the context goes.
    pub(super) workers: Workers,
    context: Arc<Owner>,
}

impl ThreadPool {
    /// A pool of `threads` threads, with the default settings.
    pub fn new(threads: usize) -> io::Result<Self> {
        Self::builder().threads(threads).build()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// The pool's executor.
    pub fn handle(&self) -> Handle {
        self.context.0.clone()
    }

    /// How many threads the pool started.
    pub fn threads(&self) -> usize {
        self.workers.handles.len()
    }

    /// Lends the calling thread to the pool until that is stopped, or joined and out of work.
    /// Returns the number of jobs run, and unwinds with a handler's panic, as
    /// [`run`](crate::IoContext::run) does.
    pub fn attach(&self) -> io::Result<usize> {
        self.context.run(Limits::RUN)
    }

    /// Waits until no work is left or the pool is [stopped](Handle::stop), and its threads have
    /// ended. The pool runs nothing afterwards.
    ///
    /// Fails with [`Deadlock`](io::ErrorKind::Deadlock) on a thread of the pool. It also fails in a
    /// forked child, which has none of the threads; dropping the pool there does not wait.
    ///
    /// # Panics
    /// With the panic of a handler, if there was one, once the threads have ended.
    pub fn join(&self) -> io::Result<()> {
        self.workers.join()
    }
}

thread_settings!(ThreadPool);

impl Builder<ThreadPool> {
    /// Makes the context and starts its threads.
    pub fn build(self) -> io::Result<ThreadPool> {
        let context = Arc::new(self.open(false)?);
        let shared = context.clone();
        let workers = Workers::start(&self.threads, move || Ok(shared.clone()))?;
        Ok(ThreadPool { workers, context })
    }
}

impl Deref for ThreadPool {
    type Target = Handle;

    #[inline]
    fn deref(&self) -> &Handle {
        &self.context.0
    }
}
