//! The last polls that `time::timeout` gives its future, so that input which came in time is read.
//!
//! A timeout drops its future, where a cancel scope fails the operations inside it. So the reads are
//! told of the deadline here: they wait for no new input, and may ask for one more poll.

use std::cell::Cell;
use std::task::Poll;
use std::time::Instant;

use super::primitives::thread_cell;

thread_cell!(DEADLINE: Option<Instant> = None);
thread_cell!(IS_EXTENDED: bool = false);
thread_cell!(IS_HEEDED: bool = false);

/// Runs `poll` after `deadline`. Also gives whether a read has asked for another.
pub(crate) fn poll_after<R>(deadline: Instant, poll: impl FnOnce() -> R) -> (R, bool) {
    let outer = DEADLINE.with(|cell| cell.replace(Some(deadline)));
    let _restore = scopeguard::guard((), |()| DEADLINE.with(|cell| cell.set(outer)));
    let was_extended = IS_EXTENDED.with(Cell::take);
    let result = poll();
    let is_extended = IS_EXTENDED.with(Cell::get);
    // A timeout around this one, if it has passed too, must allow that poll as well.
    IS_EXTENDED.with(|cell| cell.set(outer.is_some() && (was_extended || is_extended)));
    (result, is_extended)
}

/// Runs `body`, which blocks or runs other jobs, free of any deadline that the caller is under.
#[inline]
pub(crate) fn suspended<R>(body: impl FnOnce() -> R) -> R {
    let outer = (DEADLINE.with(Cell::take), IS_EXTENDED.with(Cell::take));
    scopeguard::defer! {
        DEADLINE.with(|cell| cell.set(outer.0));
        IS_EXTENDED.with(|cell| cell.set(outer.1));
    }
    body()
}

/// The deadline that has passed, if the caller is being polled in `poll_after`.
#[inline]
pub(crate) fn passed_deadline() -> Option<Instant> {
    DEADLINE.with(Cell::get).inspect(|_| IS_HEEDED.with(|cell| cell.set(true)))
}

/// Whether the caller is being polled in `poll_after`. To ask this is not to heed the deadline.
#[cfg(feature = "_tls")]
pub(crate) fn is_overdue() -> bool {
    DEADLINE.with(Cell::get).is_some()
}

/// What a stream says when it is asked for input that came before a deadline.
pub(crate) enum Answer<T> {
    InTime(T),
    /// It took no notice of the deadline.
    Unchecked(T),
    /// It is finding out, and will wake the task.
    NotYet,
    Nothing,
}

/// Asks a stream, by polling a read of it, for input that came before `deadline`.
pub(crate) fn ask<T>(deadline: Instant, poll: impl FnOnce() -> Poll<T>) -> Answer<T> {
    match poll_after(deadline, || watch_for_heed(poll)) {
        ((Poll::Ready(input), true), _) => Answer::InTime(input),
        ((Poll::Ready(input), false), _) => Answer::Unchecked(input),
        ((Poll::Pending, _), true) => Answer::NotYet,
        ((Poll::Pending, _), false) => Answer::Nothing,
    }
}

/// Runs `poll` within `poll_after`. Also gives whether anything in it has asked for the deadline.
fn watch_for_heed<R>(poll: impl FnOnce() -> R) -> (R, bool) {
    let was_heeded = IS_HEEDED.with(Cell::take);
    let result = poll();
    let is_heeded = IS_HEEDED.with(Cell::get);
    IS_HEEDED.with(|cell| cell.set(was_heeded || is_heeded));
    (result, is_heeded)
}

/// The caller must have arranged to be woken, and must not ask without limit.
pub(crate) fn extend() {
    IS_EXTENDED.with(|cell| cell.set(true));
}
