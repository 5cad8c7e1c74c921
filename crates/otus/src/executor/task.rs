//! The handle of a spawned future.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use super::Operation;
use crate::base::waits;
use crate::driver::Gate;
use crate::scheduler::park_on;
use crate::scheduler::task::{Join, TaskError};

/// A spawned future. Await it for the result; dropping it lets the task run on by itself.
///
/// The task's panic comes out as a [`TaskError`], or goes to the
/// [builder's hook](crate::Builder::on_task_panic) if nobody takes the result. A cancel scope around
/// the `Task` ends the wait with an error that [`is_interrupted`](TaskError::is_interrupted), and the
/// task runs on. To wait for it again, or to cancel it then, await it as `&mut task`.
pub struct Task<T>(Join<T>);

impl<T> Task<T> {
    #[inline]
    pub(super) fn new(join: Option<Join<T>>) -> Self {
        Self(join.expect("only a handler's task has no join handle"))
    }

    /// Has the task's executor drop its future instead of polling it again. Unless the task
    /// finishes first, its result is then an error for which [`TaskError::is_cancelled`] is true.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Blocks this thread until other threads have finished the task.
    ///
    /// If the task is unfinished and may need this thread, this detaches it and fails with
    /// [`Deadlock`](io::ErrorKind::Deadlock). That is so inside the task's own executor or context,
    /// and on the thread that owns its [`LocalContext`](crate::LocalContext). Await it there, or
    /// use `block_on`.
    pub fn wait(self) -> io::Result<Result<T, TaskError>> {
        if !self.is_finished() && self.0.holds_this_thread() {
            let cause = "`Task::wait` would block a thread that the task runs on";
            return Err(io::Error::new(io::ErrorKind::Deadlock, cause));
        }
        Ok(park_on(self))
    }

    /// Whether the result is ready.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut poll = self.0.poll(cx.waker());
        if poll.is_pending() {
            poll = Gate::poll_scopes(cx).map(|cause| Err(TaskError::interrupted(cause.into())));
        }
        waits::simple_operation::<Self, _>(poll)
    }
}

impl<T: Send + 'static> Operation for Task<T> {}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("is_finished", &self.is_finished()).finish()
    }
}
