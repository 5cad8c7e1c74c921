//! Which strands this thread is inside.
//!
//! Each mark is a frame on the stack, linked into a thread-local list until it returns.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::{iter, ptr};

use crate::base::primitives::thread_cell;
use crate::scheduler::innermost_entry;

/// What a frame is doing. A strand is named by its address, and outlives the frame.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mark {
    Running(usize),
    /// Inside the executor's `execute`, with the strand's next batch.
    HandingOn(usize),
    /// Anything else that a coroutine must not be suspended in.
    Unbroken,
}

struct Frame {
    mark: Mark,
    entry: usize,
    outer: *const Frame,
}

thread_cell!(INNERMOST: *const Frame = ptr::null());

/// Runs `body` under one more mark.
#[inline]
pub(crate) fn marked<R>(mark: Mark, body: impl FnOnce() -> R) -> R {
    struct Unlink(*const Frame);
    impl Drop for Unlink {
        #[inline]
        fn drop(&mut self) {
            INNERMOST.with(|innermost| innermost.set(self.0));
        }
    }

    let frame = Frame { mark, entry: innermost_entry(), outer: INNERMOST.with(Cell::get) };
    let _unlink = Unlink(frame.outer);
    INNERMOST.with(|innermost| innermost.set(&raw const frame));
    body()
}

/// Whether the caller is under `mark`. A loop entered since then hides it, because that loop's jobs
/// are no part of the handler that entered it.
#[inline]
pub(super) fn is_under(mark: Mark) -> bool {
    find_mark(|candidate| (candidate == mark).then_some(())).is_some()
}

/// The strand whose job the caller is in.
#[cfg(feature = "tracing")]
pub(super) fn innermost_strand() -> Option<usize> {
    find_mark(|mark| if let Mark::Running(strand) = mark { Some(strand) } else { None })
}

#[inline]
fn find_mark<T>(wanted: impl Fn(Mark) -> Option<T>) -> Option<T> {
    // SAFETY: a frame is linked only while `marked` is on this thread's stack, below the caller.
    let follow = |frame: *const Frame| unsafe { frame.as_ref() };
    let entry = innermost_entry();
    iter::successors(follow(INNERMOST.with(Cell::get)), |frame| follow(frame.outer))
        .take_while(|frame| frame.entry == entry)
        .find_map(|frame| wanted(frame.mark))
}

/// Identifies the innermost mark and the innermost loop around the caller.
#[cfg(feature = "stackful")]
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Place(usize, usize);

#[cfg(feature = "stackful")]
impl Place {
    pub(crate) fn here() -> Self {
        Self(INNERMOST.with(Cell::get).addr(), innermost_entry())
    }
}

/// Runs `body` as if on a thread of its own.
#[cfg(feature = "sim")]
pub(crate) fn set_aside<R>(body: impl FnOnce() -> R) -> R {
    let innermost = INNERMOST.with(|innermost| innermost.replace(ptr::null()));
    scopeguard::defer! { INNERMOST.with(|cell| cell.set(innermost)); }
    body()
}
