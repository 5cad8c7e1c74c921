//! tokio's budget: its count, for each thread, of the operations that the running task may still
//! complete. Once that is spent, each of tokio's futures gives way.
//!
//! - In a tokio task, Otus's operations spend it too, so that they let the other tasks run.
//! - A loop of Otus's that is entered from a tokio task would never get a new one, so it suspends it.
//! - A loop whose jobs use tokio gives each of them a budget of its own.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::task::coop::{self, RestoreOnPending};

use super::primitives::thread_cell;

// How often `spend` has found the budget empty since it last could take from it.
thread_cell!(REFUSED: u16 = 0);

/// Whether the tokio task that is running, if there is one, may complete another operation. One
/// that polls on after `refusals` is in a foreign `block_on`, and is let through.
#[inline(never)]
pub(super) fn has_share(refusals: u16) -> bool {
    coop::has_budget_remaining() || REFUSED.with(Cell::get) >= refusals
}

/// Counts a completed operation, or a refusal. The count of refusals starts again at `period`.
#[inline(never)]
pub(super) fn spend(period: u16) {
    let taken = take_unit().inspect(RestoreOnPending::made_progress);
    REFUSED.with(|count| count.set(if taken.is_some() { 0 } else { (count.get() + 1) % period }));
}

/// Dropping the result puts the budget back to what it was before this call.
#[inline]
fn take_unit() -> Option<RestoreOnPending> {
    poll_once(poll_fn(coop::poll_proceed))
}

#[inline]
fn poll_once<F: Future>(future: F) -> Option<F::Output> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Runs `body` with no budget, and then restores the caller's.
pub(super) fn suspended<R>(body: impl FnOnce() -> R) -> R {
    poll_once(coop::unconstrained(async { body() })).expect("the future waits for nothing")
}

#[cfg(feature = "tokio")]
pub(super) use renewal::{Renewal, refill};

#[cfg(feature = "tokio")]
mod renewal {
    use std::mem::ManuallyDrop;
    use std::rc::Rc;

    use tokio::task::LocalSet;

    use super::{Cell, RestoreOnPending, poll_once, take_unit, thread_cell};

    // Dropping this sets the thread's budget to a full one. tokio has no call for that but
    // `block_on`, which takes a lock, and panics on a thread that is in a runtime already.
    thread_cell!(FULL: Option<ManuallyDrop<RestoreOnPending>> = None);

    /// Gives this thread a full budget.
    #[inline(never)]
    pub(in crate::base) fn refill() {
        FULL.with(|full| {
            drop(full.take().map(ManuallyDrop::into_inner).or_else(take_unit_in_new_task));
            full.set(take_unit().map(ManuallyDrop::new));
        });
    }

    /// A task starts with a full budget, and a `LocalSet` can run one on any thread.
    #[cold]
    fn take_unit_in_new_task() -> Option<RestoreOnPending> {
        let (tasks, taken) = (LocalSet::new(), Rc::new(Cell::new(None)));
        let place = taken.clone();
        tasks.spawn_local(async move { place.set(take_unit()) });
        poll_once(tasks);
        taken.take()
    }

    /// Makes up for what a job has spent, when it is dropped at the job's end.
    pub(in crate::base) enum Renewal {
        /// After a job that the loop ran.
        Refill,
        /// After a job inside another, such as one of a strand's batch.
        Refund { _unit: Option<RestoreOnPending> },
    }

    impl Renewal {
        #[inline(never)]
        pub(in crate::base) fn new(is_nested: bool) -> Self {
            if is_nested { Self::Refund { _unit: take_unit() } } else { Self::Refill }
        }
    }

    impl Drop for Renewal {
        fn drop(&mut self) {
            if matches!(self, Self::Refill) {
                refill();
            }
        }
    }
}
