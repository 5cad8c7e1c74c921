//! What a context has been doing.

use std::time::Duration;

use crate::driver::Driver;
use crate::executor::Handle;
use crate::scheduler::Count;

/// A snapshot of a context's counters. They are read one after another while it runs, so they need
/// not agree with each other exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Jobs run so far. A batch of a strand's jobs counts as one.
    pub jobs: u64,
    /// Jobs that are ready now, and waiting for a thread. A strand's jobs count as one.
    pub queued_jobs: u64,
    /// Tasks that have been spawned and have not finished, blocking functions included.
    pub live_tasks: u64,
    /// The real time so far that threads have been at work inside the context, summed over them.
    /// A thread is at work from its first job until it next sleeps or leaves, so a job that is
    /// still running counts, and so does [`busy_poll`](crate::Builder::busy_poll).
    pub busy_time: Duration,
    /// Operations and timers that are waiting now.
    pub operations_in_flight: u64,
    /// Requests on sockets, pipes and devices handed so far to the system, to be completed later.
    /// A reactor makes none.
    pub submissions: u64,
    /// System calls made so far to wait, to submit, and to transfer on sockets, pipes and devices.
    pub system_calls: u64,
    /// Times so far that one thread took jobs from another.
    pub steals: u64,
    /// The memory that the receive pool has now, in bytes. That includes the blocks that are held by
    /// unread input, or by chunks that the program has kept.
    pub pool_bytes: u64,
}

impl Handle {
    /// Reads the context's counters, which are always kept.
    ///
    /// ```
    /// use otus::{Executor, IoContext};
    ///
    /// let ctx = IoContext::new()?;
    /// ctx.post(|| {});
    /// ctx.run()?;
    /// assert_eq!(ctx.counters().jobs, 1);
    /// # std::io::Result::Ok(())
    /// ```
    pub fn counters(&self) -> Counters {
        let core = &self.core;
        let finished = core.total(Count::WaitsFinished);
        let (jobs, finished_tasks) = (core.total(Count::Jobs), core.total(Count::TasksFinished));
        let dequeued = jobs + core.total(Count::JobsDropped);
        Counters {
            jobs,
            queued_jobs: core.total(Count::JobsQueued).saturating_sub(dequeued),
            live_tasks: core.total(Count::TasksStarted).saturating_sub(finished_tasks),
            busy_time: core.busy_time(),
            operations_in_flight: core.total(Count::WaitsStarted).saturating_sub(finished),
            submissions: core.total(Count::Submissions),
            system_calls: Driver::system_calls(core),
            steals: core.total(Count::Steals),
            pool_bytes: core.poller.pool_bytes() as u64,
        }
    }
}
