//! Jobs in order, one at a time, on any executor.
//!
//! A strand has one ready queue, and whoever holds it has the strand's [`Turn`]: the strand itself
//! while it is idle, then a job in the executor, then the thread that runs that job. So exclusion is
//! ownership, whatever the executor does. Jobs posted meanwhile gather in the waiting queue.

use std::collections::VecDeque;
use std::sync::Arc;
use std::{fmt, mem, ptr, thread};

use super::presence::{self, Mark};
use super::{AnyExecutor, Executor, WorkGuard, trace};
use crate::base::job::Job;
use crate::base::primitives::Lock;
use crate::base::unwind::{Panic, catch};
use crate::driver::Core;

/// Jobs run before the executor's other work gets a chance.
const BATCH: usize = if cfg!(all(test, otus_loom)) { 2 } else { 32 };
/// A queue that grew past this many jobs gives the memory back when the strand is idle.
const KEPT_CAPACITY: usize = 1024;

/// An [`Executor`] whose jobs run on another executor, in the order of their posting and never two
/// at once. Clones are the same strand, and compare equal.
///
/// Each step of a task is a job, so other jobs run while a task is waiting. A handler's panic does
/// not jam the strand. Dropping a strand cancels nothing; if the executor beneath drops a job
/// instead of running it, the jobs that were queued on the strand are dropped too.
///
/// A `run`, `block_on` or `wait_for` that a handler calls is outside the strand, and the strand's
/// other jobs wait until that handler returns.
///
/// ```
/// use otus::{Executor, IoContext, Strand};
///
/// let ctx = IoContext::new()?;
/// let strand = Strand::new(ctx.handle());
/// strand.post(|| println!("first"));
/// strand.post(|| println!("second, however many threads run the context"));
/// ctx.run()?;
/// # std::io::Result::Ok(())
/// ```
///
/// `dispatch` is the one exception to the order: called from inside the strand, it runs its function at
/// once, ahead of those that are queued. It also runs at once if the strand is idle and the caller is
/// inside the executor beneath it. So that a busy strand does not starve others, it goes to the back of
/// that executor's queue after 32 jobs.
///
/// When the context is dropped, handlers and tasks are dropped outside the strand, so their destructors
/// cannot use `Guarded::with`.
#[derive(Clone)]
pub struct Strand(Arc<Shared>);

struct Shared {
    executor: AnyExecutor,
    /// The context behind the executor, whose `stop` ends a batch.
    core: Option<Arc<Core>>,
    queues: Lock<Queues>,
}

struct Queues {
    waiting: VecDeque<Job>,
    /// The ready queue, while no job is queued or running.
    idle: Option<Box<Ready>>,
    /// The ready queue, on its way back from an executor that runs jobs inside `execute`.
    bounced: Option<Box<Ready>>,
}

/// Boxed, so that a turn fits inside a job.
#[derive(Default)]
struct Ready(VecDeque<Job>);

impl Strand {
    /// A new strand, which shares nothing with any other.
    pub fn new(executor: impl Executor) -> Self {
        let queues = Queues { waiting: VecDeque::new(), idle: Some(Box::default()), bounced: None };
        Self(Arc::new(Shared {
            core: executor.track_work().map(|guard| guard.core().clone()),
            executor: AnyExecutor::new(executor),
            queues: Lock::new(queues),
        }))
    }

    /// The executor beneath.
    pub fn executor(&self) -> &AnyExecutor {
        &self.0.executor
    }

    /// Queues `job`, and takes the turn if the strand was idle.
    #[inline]
    fn enqueue(&self, job: Job) -> Option<Turn> {
        let mut queues = self.0.queues.lock();
        let Some(mut ready) = queues.idle.take() else {
            queues.waiting.push_back(job);
            return None;
        };
        drop(queues);
        ready.0.push_back(job);
        Some(Turn { strand: self.0.clone(), ready: Some(ready) })
    }
}

impl Executor for Strand {
    #[inline]
    fn execute(&self, job: Job) {
        let continues = job.is_continuation();
        if let Some(turn) = self.enqueue(job) {
            let run = move || turn.run(BATCH);
            self.0.executor.execute(if continues { Job::continuation(run) } else { Job::new(run) });
        }
    }

    #[inline]
    fn running_in_this_thread(&self) -> bool {
        presence::is_under(Mark::Running(self.0.address()))
    }

    fn track_work(&self) -> Option<WorkGuard> {
        self.0.executor.track_work()
    }

    /// Runs `handler` at once if the caller is inside the strand, or if the strand is idle and the
    /// executor beneath would dispatch at once. Otherwise queues it.
    #[inline]
    #[cfg_attr(feature = "tracing", track_caller)]
    fn dispatch(&self, handler: impl FnOnce() + Send + 'static) {
        let job = Job::new(trace::handler("dispatch", handler));
        if self.running_in_this_thread() {
            job.run();
        } else if let Some(turn) = self.enqueue(job) {
            if self.0.executor.running_in_this_thread() {
                turn.run(1);
            } else {
                self.0.executor.dispatch(move || turn.run(1));
            }
        }
    }
}

impl PartialEq for Strand {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Strand {}

impl fmt::Debug for Strand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Strand").field("executor", &self.0.executor).finish_non_exhaustive()
    }
}

impl Shared {
    #[inline]
    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}

/// The right to run a strand's jobs. Dropping it drops them, and leaves the strand idle.
struct Turn {
    strand: Arc<Shared>,
    /// Holds a job, or is `None` because the turn has been given up.
    ready: Option<Box<Ready>>,
}

impl Turn {
    /// Runs up to `limit` jobs, and leaves the rest to another job of the executor.
    fn run(mut self, mut limit: usize) {
        let address = self.strand.address();
        if presence::is_under(Mark::HandingOn(address)) {
            // To carry on here would deepen the stack with every batch.
            self.strand.queues.lock().bounced = self.ready.take();
            return;
        }
        let mut outcome = Ok(());
        while self.ready.is_some() {
            outcome = outcome.and(attempt(Mark::Running(address), || self.run_batch(limit)));
            self.refill();
            if self.ready.is_some() {
                let next = Self { strand: self.strand.clone(), ready: self.ready.take() };
                let hand_on = || self.strand.executor.defer(move || next.run(BATCH));
                outcome = outcome.and(attempt(Mark::HandingOn(address), hand_on));
                self.ready = self.strand.queues.lock().bounced.take();
            }
            limit = BATCH;
        }
        outcome.unwrap_or_else(|panic| panic.resume());
    }

    fn run_batch(&mut self, limit: usize) {
        for _ in 0..limit {
            let Some(job) = self.next_job() else { return };
            job.run();
            if self.strand.core.as_ref().is_some_and(|core| core.stopped()) {
                return;
            }
        }
    }

    #[inline]
    fn next_job(&mut self) -> Option<Job> {
        self.refill();
        self.ready.as_mut()?.0.pop_front()
    }

    /// If no job is ready, takes the waiting ones. If there are none, gives the turn up.
    #[inline]
    fn refill(&mut self) {
        let Some(ready) = self.ready.as_mut().filter(|ready| ready.0.is_empty()) else { return };
        let mut queues = self.strand.queues.lock();
        if !queues.waiting.is_empty() {
            return mem::swap(&mut ready.0, &mut queues.waiting);
        }
        let _freed_after_unlocking = [&mut ready.0, &mut queues.waiting]
            .map(|queue| (queue.capacity() > KEPT_CAPACITY).then(|| mem::take(queue)));
        queues.idle = self.ready.take();
        drop(queues);
    }
}

/// Holds a panic back until the turn has been passed on.
#[inline]
fn attempt(mark: Mark, body: impl FnOnce()) -> Result<(), Panic> {
    catch(|| presence::marked(mark, body))
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        let mut outcome = Ok(());
        // One by one, since a job's destructor may post another, or panic.
        while let Some(job) = self.next_job() {
            outcome = outcome.and(attempt(Mark::Unbroken, || drop(job)));
        }
        if let Err(panic) = outcome
            && !thread::panicking()
        {
            panic.resume();
        }
    }
}

#[cfg(all(test, otus_loom))]
#[path = "strand_model.rs"]
mod model;
