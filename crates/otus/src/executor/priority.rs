//! The executor that queues a context's jobs at a priority.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Executor, Handle, WorkGuard};
use crate::base::job::Job;
use crate::scheduler::Priority;

/// An [`Executor`] whose jobs run on a context at one [`Priority`]. It is made by
/// [`Handle::with_priority`], and compares equal to another of the same context and priority.
///
/// A task that is spawned on it, a handler that is submitted to it and a [`Strand`](crate::Strand)
/// that is built on it have that priority each time they are woken. A job that has
/// started is never interrupted.
///
/// ```
/// use otus::{Executor, IoContext, Priority};
///
/// let ctx = IoContext::new()?;
/// ctx.post(|| println!("second"));
/// ctx.with_priority(Priority::Low).post(|| println!("third"));
/// ctx.with_priority(Priority::High).post(|| println!("first"));
/// ctx.run()?;
/// # std::io::Result::Ok(())
/// ```
///
/// Jobs of one priority keep their order. A lower priority is slowed and never starved: after 16 jobs in a
/// row, one job that they have held back runs. So with all three busy, `Normal` and `Low` together get one
/// job in 17, and `Low` gets one in 17 of those.
///
/// Urgent work cannot run until a thread has noticed it. A busy thread stops between jobs to collect
/// I/O, timers and other threads' posts, about every 30 µs on io_uring and every millisecond elsewhere.
/// While a `High` executor exists, or a task or strand of one, that millisecond becomes 100 µs, and the
/// thread reads the clock at least every eighth job. So if another thread makes urgent posts, keep one
/// `High` executor alive instead of making one for each post.
///
/// - A job that has started is never interrupted. Up to 32 jobs of a strand count as one job.
/// - Each thread orders its own queue. One thread may run `Low` jobs while another has `High` ones queued.
/// - `dispatch` from inside the context runs its handler at once, whatever the priority.
/// - Channels, semaphores and a stream's reads and writes serve their waiters without regard to priority.
#[derive(Clone, PartialEq, Eq)]
pub struct PriorityHandle(Arc<Inner>);

/// While one that is `High` exists, it is counted in its scheduler. Tasks and strands hold their
/// executor, so the count tells whether urgent work may be waiting for I/O or a timer.
#[derive(PartialEq, Eq)]
struct Inner {
    handle: Handle,
    priority: Priority,
}

impl Handle {
    /// An executor for this context whose jobs have `priority`.
    ///
    /// While one that is [`High`](Priority::High) exists, or a task or strand of one, a busy thread
    /// looks for I/O, timers and other threads' posts more often, so that they do not wait for long
    /// behind other jobs.
    pub fn with_priority(&self, priority: Priority) -> PriorityHandle {
        if priority == Priority::High {
            self.core.high_executors.fetch_add(1, Relaxed);
        }
        PriorityHandle(Arc::new(Inner { handle: self.clone(), priority }))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.priority == Priority::High {
            self.handle.core.high_executors.fetch_sub(1, Relaxed);
        }
    }
}

impl PriorityHandle {
    /// The context's plain handle, to make I/O objects and timers with. Those have no priority:
    /// an operation has that of the task or handler that waits for it.
    pub fn handle(&self) -> Handle {
        self.0.handle.clone()
    }

    /// The priority of this executor's jobs.
    pub fn priority(&self) -> Priority {
        self.0.priority
    }
}

impl Executor for PriorityHandle {
    #[inline]
    fn execute(&self, job: Job) {
        self.0.handle.core.post_at(self.priority(), job);
    }

    #[inline]
    fn running_in_this_thread(&self) -> bool {
        self.0.handle.running_in_this_thread()
    }

    fn track_work(&self) -> Option<WorkGuard> {
        self.0.handle.track_work()
    }
}

impl fmt::Debug for PriorityHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PriorityHandle").field(&self.priority()).field(&self.0.handle).finish()
    }
}
