//! Which schedulers this thread is inside.
//!
//! The innermost entry's frame is in a thread-local, where one load finds it. Each entry keeps the
//! frame that it replaced on its stack, until it returns.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Arc;
use std::{io, iter, ptr};

use super::runner::Runner;
use super::{Poller, Scheduler};
use crate::base::error::Abort;
use crate::base::primitives::thread_cell;

#[derive(Clone, Copy)]
struct Frame {
    scheduler: *const (),
    runner: *const (),
    outer: *const Frame,
    poller: TypeId,
    /// Calls [`Runner::flush`] on `runner`.
    flush: unsafe fn(*const ()),
}

const OUTSIDE: Frame = Frame {
    scheduler: ptr::null(),
    runner: ptr::null(),
    outer: ptr::null(),
    poller: TypeId::of::<()>(),
    flush: |_| {},
};

thread_cell!(INNERMOST: Frame = OUTSIDE);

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
    // SAFETY: a frame is linked only while `enter` is on this thread's stack, below the caller.
    let follow = |frame: &Frame| unsafe { frame.outer.as_ref() };
    iter::successors(follow(&INNERMOST.with(Cell::get)), |frame| follow(frame))
        .find(|frame| wanted(frame))
        .map_or(ptr::null(), |frame| frame.runner)
}

/// Flushes this thread's lane in every scheduler that it is inside, because it is about to block.
pub(super) fn flush_all() {
    let innermost = INNERMOST.with(Cell::get);
    // SAFETY: a frame is linked only while `enter` is on this thread's stack, below the caller.
    for frame in iter::successors(Some(&innermost), |frame| unsafe { frame.outer.as_ref() }) {
        // SAFETY: the function was made for this frame's runner, which outlives the frame.
        unsafe { (frame.flush)(frame.runner) }
    }
}

/// Like [`Scheduler::with_runner`], for a caller that cannot keep the scheduler alive.
///
/// The scheduler at `address` must be alive as the call starts, unless that is null.
#[inline(always)]
pub(super) fn with_runner_of<P: Poller, R>(
    address: *const Scheduler<P>,
    body: impl FnOnce(Option<&Runner<'_, P>>) -> R,
) -> R {
    if address.is_null() {
        return body(None);
    }
    // SAFETY: two live schedulers at one address are the same scheduler.
    unsafe { find(move |frame| ptr::eq(frame.scheduler, address.cast()), body) }
}

impl<P: Poller> Scheduler<P> {
    #[inline(always)]
    pub(super) fn with_runner<R>(&self, body: impl FnOnce(Option<&Runner<'_, P>>) -> R) -> R {
        with_runner_of(self, body)
    }

    /// Identifies this thread's innermost entry into any scheduler; zero outside them all.
    pub(crate) fn innermost_entry() -> usize {
        INNERMOST.with(Cell::get).outer.addr()
    }

    /// The scheduler that this thread entered last.
    pub(crate) fn current() -> Option<Arc<Self>> {
        let ours = |frame: &Frame| frame.poller == TypeId::of::<P>();
        // SAFETY: the poller's type is compared.
        unsafe { find::<P, _>(ours, |runner| runner.map(|runner| runner.scheduler.clone())) }
    }

    #[inline]
    pub(crate) fn running_in_this_thread(&self) -> bool {
        self.with_runner(|runner| runner.is_some_and(|runner| runner.takes_jobs.get()))
    }

    /// Whether more jobs are waiting on this thread's lane.
    #[inline]
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn has_backlog_here(&self) -> bool {
        self.with_runner(|runner| runner.is_some_and(|runner| runner.backlog() > 0))
    }

    /// The index, and the driver's part, of the lane that this thread has claimed.
    #[inline]
    pub(crate) fn with_own_lane<R>(&self, body: impl FnOnce(Option<(usize, &P::Lane)>) -> R) -> R {
        self.with_runner(|runner| body(runner.map(|runner| (runner.lane.index, &*runner.io))))
    }

    /// Runs `body` as a runner. A nested entry keeps the lane of the outer one.
    pub(super) fn enter<R>(
        self: &Arc<Self>,
        takes_jobs: bool,
        body: impl FnOnce(&Runner<'_, P>) -> io::Result<R>,
    ) -> io::Result<R> {
        if self.origin.is_inherited() {
            return Err(Abort::Inherited.into());
        }
        self.with_runner(|outer| {
            let own;
            let runner = match outer {
                Some(runner) => {
                    runner.get_up_early();
                    runner
                }
                None => {
                    own = Runner::claim(self)?;
                    &own
                }
            };
            let replaced = INNERMOST.with(Cell::get);
            let frame = Frame {
                scheduler: Arc::as_ptr(self).cast(),
                runner: ptr::from_ref(runner).cast(),
                outer: &raw const replaced,
                poller: TypeId::of::<P>(),
                // SAFETY: it is called with this frame's runner, while the frame is linked.
                flush: |runner| unsafe { (*runner.cast::<Runner<'_, P>>()).flush() },
            };
            let _unlink = Unlink {
                replaced: &replaced,
                took_jobs: runner.takes_jobs.replace(takes_jobs),
                takes_jobs: &runner.takes_jobs,
            };
            INNERMOST.with(|innermost| innermost.set(frame));
            let result = body(runner)?;
            runner.before_returning(outer.is_some());
            Ok(result)
        })
    }
}

struct Unlink<'a> {
    replaced: &'a Frame,
    took_jobs: bool,
    takes_jobs: &'a Cell<bool>,
}

impl Drop for Unlink<'_> {
    fn drop(&mut self) {
        self.takes_jobs.set(self.took_jobs);
        INNERMOST.with(|innermost| innermost.set(*self.replaced));
    }
}
