//! What an operation learns from the stack that polls it: the cancel scopes around it, and how
//! much of its job's fair share is left.
#![allow(unsafe_code)]

mod scopes;

use std::cell::Cell;
use std::ptr;
use std::task::{Context, Poll};

use scopes::Scope;
pub(crate) use scopes::{
    Deadline, Patience, Protection, Trigger, Wait, fired_cause, for_each_scope, in_scope,
    note_timely_input, note_wait, polling_with, protect, scoped, scoped_as, shielded,
};

use super::primitives::thread_cell;
#[cfg(feature = "tokio-budget")]
use super::tokio_budget;

/// Operations that one job may complete before it has to let others run.
const SHARE: u16 = 128;
/// A job that polls on regardless, such as a foreign `block_on`, gets a new share after this.
const REFUSALS: u16 = 256;
/// A job's spending is counted in parts of an operation, since some cost less than a whole one.
const PARTS: u16 = 8;
/// A copy costs one part, and another for each so many bytes.
const BYTES_PER_PART: usize = 1024;

#[derive(Clone, Copy)]
struct Ambient {
    innermost: *const Scope<'static>,
    /// `None` outside any job, where fairness is some other executor's business. If that is tokio,
    /// its budget stands in for the share.
    spent: Option<u16>,
    has_handler: bool,
    is_in_submit: bool,
    budget: Budget,
}

/// Whether each job gets tokio's budget afresh, and if so, where this thread is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "tokio"), allow(dead_code))]
enum Budget {
    NotRenewed,
    BetweenJobs,
    InJob,
}

const OUTSIDE: Ambient = Ambient {
    innermost: ptr::null(),
    spent: None,
    has_handler: false,
    is_in_submit: false,
    budget: Budget::NotRenewed,
};

thread_cell!(AMBIENT: Ambient = OUTSIDE);

#[inline]
fn get() -> Ambient {
    AMBIENT.with(Cell::get)
}

#[inline]
fn set(ambient: Ambient) {
    AMBIENT.with(|cell| cell.set(ambient));
}

#[inline]
fn replacing<R>(ambient: Ambient, body: impl FnOnce() -> R) -> R {
    struct Restore(Ambient);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            set(self.0);
        }
    }
    let _restore = Restore(get());
    set(ambient);
    body()
}

/// Runs `body` as a job of its own: in no scope, and with a full share.
#[inline]
pub(crate) fn isolated<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(feature = "tokio")]
    let (budget, _renewal) = match get().budget {
        Budget::NotRenewed => (Budget::NotRenewed, None),
        outer => (Budget::InJob, Some(tokio_budget::Renewal::new(outer == Budget::InJob))),
    };
    #[cfg(not(feature = "tokio"))]
    let budget = Budget::NotRenewed;
    replacing(Ambient { spent: Some(0), budget, ..OUTSIDE }, body)
}

/// Runs `body`, which is a loop, so that each of its jobs starts with a full tokio budget.
#[cfg(feature = "tokio")]
pub(crate) fn with_tokio_budget<R>(body: impl FnOnce() -> R) -> R {
    tokio_budget::suspended(|| {
        tokio_budget::refill();
        replacing(Ambient { budget: Budget::BetweenJobs, ..get() }, body)
    })
}

/// Runs `body`, which is a loop, free of the budget of any tokio task that calls it.
#[inline]
pub(crate) fn without_tokio_budget<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(feature = "tokio-budget")]
    let body = || {
        tokio_budget::suspended(|| replacing(Ambient { budget: Budget::NotRenewed, ..get() }, body))
    };
    body()
}

/// Runs `body`, which starts an operation on behalf of `submit`.
#[inline]
pub(crate) fn for_handler<R>(body: impl FnOnce() -> R) -> R {
    replacing(
        Ambient { has_handler: true, is_in_submit: true, budget: get().budget, ..OUTSIDE },
        body,
    )
}

/// Runs `body`, which is a step of a user's future that may have been submitted. Unlike a single
/// operation it may loop, so it needs a share, and it may leave what it starts unpolled.
#[inline]
pub(crate) fn composing<R>(body: impl FnOnce() -> R) -> R {
    match get() {
        outer @ Ambient { has_handler: true, .. } => {
            replacing(Ambient { spent: Some(0), has_handler: false, ..outer }, body)
        }
        _ => body(),
    }
}

/// Whether this poll is inside `submit`, and so perhaps not on the executor of the later ones.
#[inline]
pub(crate) fn is_in_submit() -> bool {
    get().is_in_submit
}

/// Whether the operation being started is sure to be polled as soon as it is woken.
#[inline]
pub(crate) fn has_handler() -> bool {
    get().has_handler
}

/// Whether the running job may complete another operation.
#[inline]
pub(crate) fn has_share() -> bool {
    match get() {
        Ambient { spent: Some(spent), .. } => spent < SHARE * PARTS,
        // `submit` must start its operation at once, or a later one could overtake it.
        #[cfg(feature = "tokio-budget")]
        Ambient { has_handler: false, .. } => tokio_budget::has_share(REFUSALS),
        _ => true,
    }
}

/// Counts a completed operation, or a refusal, against the running job.
#[inline]
pub(crate) fn spend() {
    spend_parts(PARTS);
}

/// Like `spend`, for an operation that only copied `len` bytes, out of the read-ahead or into a write
/// queue. At the full price, a job would give way in the middle of a pipeline of small requests, and
/// their answers would take several system calls instead of one.
#[inline]
pub(crate) fn spend_on_copy(len: usize) {
    spend_parts((1 + len / BYTES_PER_PART).min(PARTS.into()) as u16);
}

/// Counts the time that the kernel took to copy `len` bytes of a file, apart from the operation itself.
#[cfg(target_os = "linux")]
pub(crate) fn spend_on_bulk(len: usize) {
    /// So a job lets others run after each mebibyte.
    const BYTES_PER_OPERATION: usize = 8 * 1024;
    for _ in 0..len / BYTES_PER_OPERATION {
        if has_share() {
            spend();
        }
    }
}

#[inline(always)]
fn spend_parts(parts: u16) {
    let ambient = get();
    #[cfg(feature = "tokio-budget")]
    if ambient.spent.is_none() && !ambient.has_handler {
        return tokio_budget::spend(SHARE + REFUSALS);
    }
    let next = |spent| if spent + parts >= (SHARE + REFUSALS) * PARTS { 0 } else { spent + parts };
    set(Ambient { spent: ambient.spent.map(next), ..ambient });
}

/// Sends the caller to the back of its queue.
#[cold]
pub(crate) fn give_way<T>(cx: &Context<'_>) -> Poll<T> {
    spend();
    scopes::note_turn(cx.waker());
    cx.waker().wake_by_ref();
    Poll::Pending
}

/// Runs `body` as if on a thread of its own.
#[cfg(feature = "sim")]
pub(crate) fn set_aside<R>(body: impl FnOnce() -> R) -> R {
    replacing(OUTSIDE, body)
}
