//! Which schedulers this thread is inside.
//!
//! A job may enter a scheduler, its own or another, so entries nest. Each has a [`Frame`], which
//! points to its runner. The innermost frame is in a thread-local, where one load finds it. Each
//! entry keeps the frame that it replaced on its stack, and puts that back when it returns.
//!
//! So a frame, and the runner that it points to, are alive for as long as the frame can be found.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Arc;
use std::{iter, ptr};

use scopeguard::defer;

use super::runner::Runner;
use super::{Poller, Scheduler};
use crate::base::primitives::thread_cell;

/// The pointers have no types, because a thread-local cannot be generic over the poller.
#[derive(Clone, Copy)]
struct Frame {
    scheduler: *const (),
    runner: *const (),
    outer: *const Frame,
    poller: TypeId,
    /// Calls [`Runner::flush`] on `runner`.
    flush: Option<unsafe fn(*const ())>,
}

const OUTSIDE: Frame = Frame {
    scheduler: ptr::null(),
    runner: ptr::null(),
    outer: ptr::null(),
    poller: TypeId::of::<()>(),
    flush: None,
};

thread_cell!(INNERMOST: Frame = OUTSIDE);

/// Runs `body` with `runner` as this thread's innermost.
pub(super) fn with_frame<P: Poller, R>(runner: &Runner<'_, P>, body: impl FnOnce() -> R) -> R {
    let outer = INNERMOST.with(Cell::get);
    let frame = Frame {
        scheduler: Arc::as_ptr(runner.scheduler).cast(),
        runner: ptr::from_ref(runner).cast(),
        outer: &raw const outer,
        poller: TypeId::of::<P>(),
        // SAFETY: it is called only with this frame's runner, while the frame can be found.
        flush: Some(|runner| unsafe { (*runner.cast::<Runner<'_, P>>()).flush() }),
    };
    defer! { INNERMOST.with(|innermost| innermost.set(outer)); }
    INNERMOST.with(|innermost| innermost.set(frame));
    body()
}

/// The frames around the innermost, from the inside out. They last only for the present call.
fn outer_frames() -> impl Iterator<Item = Frame> {
    // SAFETY: a frame is linked only while `with_frame` is on this thread's stack, below the caller.
    let outer = |frame: &Frame| unsafe { frame.outer.as_ref() }.copied();
    iter::successors(outer(&INNERMOST.with(Cell::get)), outer)
}

/// Calls `body` with the runner of the innermost frame that is `wanted`.
///
/// # Safety
/// `wanted` must accept only `OUTSIDE` and frames whose poller is `P`.
#[inline(always)]
unsafe fn find<P: Poller, R>(
    wanted: impl Fn(&Frame) -> bool,
    body: impl FnOnce(Option<&Runner<'_, P>>) -> R,
) -> R {
    let frame = INNERMOST.with(Cell::get);
    let runner = if wanted(&frame) { frame.runner } else { find_outer(wanted) };
    // SAFETY: the runner outlives its frame, and the caller vouches for its type.
    body(unsafe { runner.cast::<Runner<'_, P>>().as_ref() })
}

#[cold]
#[inline(never)]
fn find_outer(wanted: impl Fn(&Frame) -> bool) -> *const () {
    outer_frames().find(wanted).map_or(ptr::null(), |frame| frame.runner)
}

/// Calls `body` with this thread's runner of the scheduler at `address`, if it has one.
///
/// Unless `address` is null, no other scheduler may have it: an `Arc` or a `Weak` must keep its memory
/// as the call starts.
#[inline(always)]
pub(super) fn with_runner_of<P: Poller, R>(
    address: *const Scheduler<P>,
    body: impl FnOnce(Option<&Runner<'_, P>>) -> R,
) -> R {
    if address.is_null() {
        return body(None);
    }
    // SAFETY: no other scheduler can be at that address.
    unsafe { find(move |frame| ptr::eq(frame.scheduler, address.cast()), body) }
}

pub(super) fn innermost_scheduler<P: Poller>() -> Option<Arc<Scheduler<P>>> {
    let ours = |frame: &Frame| frame.poller == TypeId::of::<P>();
    // SAFETY: the poller's type is compared.
    unsafe { find::<P, _>(ours, |runner| runner.map(|runner| runner.scheduler.clone())) }
}

/// Identifies this thread's innermost entry into any scheduler; zero outside them all.
#[inline]
pub(crate) fn innermost_entry() -> usize {
    INNERMOST.with(Cell::get).outer.addr()
}

/// Flushes this thread's lane in every scheduler that it is inside, because it is about to block.
pub(super) fn flush_all() {
    for frame in iter::once(INNERMOST.with(Cell::get)).chain(outer_frames()) {
        // SAFETY: the function was made for this frame's runner, which outlives the frame.
        frame.flush.inspect(|flush| unsafe { flush(frame.runner) });
    }
}

/// Runs `body` as if on a thread of its own.
#[cfg(feature = "sim")]
pub(crate) fn set_aside<R>(body: impl FnOnce() -> R) -> R {
    let innermost = INNERMOST.with(|innermost| innermost.replace(OUTSIDE));
    defer! { INNERMOST.with(|cell| cell.set(innermost)); }
    body()
}
