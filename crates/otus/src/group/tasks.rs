//! Tasks that are cancelled and joined together.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, io, mem};

use pin_project_lite::pin_project;

use super::wakers::Wakers;
use crate::base::ambient::{self, Wait};
use crate::base::token::CancelToken;
use crate::base::waits;
use crate::executor::{Executor, Task};
use crate::scheduler::task::TaskError;
use crate::scope::FutureExt;

/// Tasks, on any executors, that are cancelled and joined together. Dropping the group
/// [aborts](Self::abort) them, and does not wait.
///
/// A task's result is kept until [`join`](Self::join) or [`join_next`](Self::join_next) takes it.
///
/// ```
/// use otus::{IoContext, group::TaskGroup, time};
/// use std::time::Duration;
///
/// let ctx = IoContext::new()?;
/// let mut naps = TaskGroup::new();
/// naps.spawn(&ctx.handle(), time::sleep(&ctx, Duration::MAX));
/// naps.cancel();
/// let nap = ctx.block_on(naps.join())?.remove(0)?;
/// assert!(otus::is_cancelled(&nap.unwrap_err()));
/// # std::io::Result::Ok(())
/// ```
pub struct TaskGroup<T> {
    children: BTreeMap<usize, (Task<io::Result<T>>, Waker)>,
    spawned: usize,
    /// Taken from `wakers`, and still to be polled.
    woken: VecDeque<usize>,
    wakers: Wakers,
    /// What a `join` that was dropped had collected.
    collected: BTreeMap<usize, Result<T, TaskError>>,
    token: CancelToken,
    /// What `spawned` was when a scope last waited for the cancelled tasks.
    awaited: usize,
}

impl<T> TaskGroup<T> {
    /// A group with no tasks.
    pub fn new() -> Self {
        Self {
            children: BTreeMap::new(),
            spawned: 0,
            woken: VecDeque::new(),
            wakers: Wakers::default(),
            collected: BTreeMap::new(),
            token: CancelToken::new(),
            awaited: 0,
        }
    }

    /// Runs `future` as a task on `executor`, inside the group's cancel scope.
    pub fn spawn(
        &mut self,
        executor: &impl Executor,
        future: impl Future<Output = T> + Send + 'static,
    ) where
        T: Send + 'static,
    {
        let task = executor.spawn(AsResult { future }.with_cancel(&self.token));
        self.children.insert(self.spawned, (task, self.wakers.add(self.spawned)));
        self.spawned = self.spawned.wrapping_add(1);
    }

    /// Cancels the operations of every task, those spawned later included, so that each ends in its
    /// own way and gives its own output. A task that cannot hear the cancel is dropped, as by
    /// [`abort`](Self::abort).
    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// Has the future of every present task dropped, as [`Task::cancel`] does.
    pub fn abort(&self) {
        self.children.values().for_each(|(task, _)| task.cancel());
    }

    /// How many results have yet to be taken.
    pub fn len(&self) -> usize {
        self.children.len() + self.collected.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits for any task to end. Gives `None` if the group is empty.
    ///
    /// A scope that fires around this [cancels](Self::cancel) the group, and the wait goes on.
    /// Dropping the wait loses no result.
    pub async fn join_next(&mut self) -> Option<Result<T, TaskError>> {
        let (_, result) = match self.collected.pop_first() {
            Some(collected) => collected,
            None => self.next_to_end().await?,
        };
        Some(result)
    }

    /// Waits for every task, and gives the results in the order of spawning. Scopes and dropping
    /// are as for [`join_next`](Self::join_next).
    pub async fn join(&mut self) -> Vec<Result<T, TaskError>> {
        while let Some((number, result)) = self.next_to_end().await {
            self.collected.insert(number, result);
        }
        mem::take(&mut self.collected).into_values().collect()
    }

    async fn next_to_end(&mut self) -> Option<(usize, Result<T, TaskError>)> {
        poll_fn(|cx| {
            let poll = waits::combinator::<TaskGroup<T>, _>(|| self.poll_children(cx));
            if poll.is_pending() {
                self.obey_scopes(cx);
            }
            poll
        })
        .await
    }

    /// Passes a scope's cancel on to the tasks, which then end in time, and has the scope wait for them.
    fn obey_scopes(&mut self, cx: &Context<'_>) {
        if ambient::fired_cause(cx.waker()).is_none() {
            return;
        }
        self.cancel();
        if mem::replace(&mut self.awaited, self.spawned) == self.spawned {
            ambient::note_wait(cx.waker(), Wait::Protected);
        } else {
            // Each wait for new tasks tries the scope's patience, or a loop that restarts them
            // would never end.
            ambient::note_wait(cx.waker(), Wait::Turn);
            cx.waker().wake_by_ref();
        }
    }

    fn poll_children(&mut self, cx: &Context<'_>) -> Poll<Option<(usize, Result<T, TaskError>)>> {
        while !self.children.is_empty() {
            if self.woken.is_empty() {
                self.woken = self.wakers.take_woken(cx.waker());
            }
            let Some(number) = self.woken.pop_front() else { return Poll::Pending };
            if let Some((task, waker)) = self.children.get_mut(&number)
                && let Poll::Ready(result) = Pin::new(task).poll(&mut Context::from_waker(waker))
            {
                self.children.remove(&number);
                let result = result.and_then(|output| output.map_err(|_| TaskError::CANCELLED));
                return Poll::Ready(Some((number, result)));
            }
        }
        Poll::Ready(None)
    }
}

pin_project! {
    /// Gives a task's output room for the group's cancel. An `async` block would hold `F` twice.
    struct AsResult<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for AsResult<F> {
    type Output = io::Result<F::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().future.poll(cx).map(Ok)
    }
}

impl<T> Default for TaskGroup<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for TaskGroup<T> {
    fn drop(&mut self) {
        self.abort();
    }
}

impl<T> fmt::Debug for TaskGroup<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskGroup").field("unjoined", &self.children.len()).finish_non_exhaustive()
    }
}
