//! Which schedulers this thread is inside.
//!
//! Each entry links a frame on the stack into a thread-local list, until it returns.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Arc;
use std::{io, iter, ptr};

use super::runner::Runner;
use super::{Poller, Scheduler};
use crate::base::primitives::thread_cell;

struct Frame {
    scheduler: *const (),
    poller: TypeId,
    runner: *const (),
    outer: *const Frame,
}

thread_cell!(INNERMOST: *const Frame = ptr::null());

/// Calls `body` with the runner of the innermost frame that is `wanted`.
///
/// # Safety
/// `wanted` must accept only frames whose poller is `P`.
#[inline(always)]
unsafe fn find<P: Poller, R>(
    wanted: impl Fn(&Frame) -> bool,
    body: impl FnOnce(Option<&Runner<'_, P>>) -> R,
) -> R {
    // SAFETY: a frame is linked only while `enter` is on this thread's stack, below the caller.
    let follow = |frame: *const Frame| unsafe { frame.as_ref() };
    let mut frames =
        iter::successors(follow(INNERMOST.with(Cell::get)), |frame| follow(frame.outer));
    // SAFETY: the runner outlives its frame, and the caller vouches for its type.
    body(frames.find(|frame| wanted(frame)).map(|frame| unsafe { &*frame.runner.cast() }))
}

/// Like [`Scheduler::with_runner`], for a caller that cannot keep the scheduler alive.
///
/// The scheduler at `address` must be alive as the call starts.
#[inline(always)]
pub(super) fn with_runner_of<P: Poller, R>(
    address: *const Scheduler<P>,
    body: impl FnOnce(Option<&Runner<'_, P>>) -> R,
) -> R {
    // SAFETY: two live schedulers at one address are the same scheduler.
    unsafe { find(|frame| ptr::eq(frame.scheduler, address.cast()), body) }
}

impl<P: Poller> Scheduler<P> {
    #[inline(always)]
    pub(super) fn with_runner<R>(&self, body: impl FnOnce(Option<&Runner<'_, P>>) -> R) -> R {
        with_runner_of(self, body)
    }

    /// Identifies this thread's innermost entry into any scheduler; zero outside them all.
    pub(crate) fn innermost_entry() -> usize {
        INNERMOST.with(Cell::get).addr()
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
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) fn has_backlog_here(&self) -> bool {
        self.with_runner(|runner| runner.is_some_and(|runner| runner.backlog() > 0))
    }

    /// The index, and the driver's part, of the lane that this thread has claimed.
    #[inline]
    pub(crate) fn with_own_lane<R>(&self, body: impl FnOnce(Option<(usize, &P::Lane)>) -> R) -> R {
        self.with_runner(|runner| body(runner.map(|runner| (runner.lane.index, &runner.lane.io))))
    }

    /// Runs `body` as a runner. A nested entry keeps the lane of the outer one.
    pub(super) fn enter<R>(
        self: &Arc<Self>,
        takes_jobs: bool,
        body: impl FnOnce(&Runner<'_, P>) -> io::Result<R>,
    ) -> io::Result<R> {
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
            let frame = Frame {
                scheduler: Arc::as_ptr(self).cast(),
                poller: TypeId::of::<P>(),
                runner: ptr::from_ref(runner).cast(),
                outer: INNERMOST.with(Cell::get),
            };
            let _unlink = Unlink {
                outer: frame.outer,
                took_jobs: runner.takes_jobs.replace(takes_jobs),
                takes_jobs: &runner.takes_jobs,
            };
            INNERMOST.with(|innermost| innermost.set(&raw const frame));
            let result = body(runner)?;
            runner.before_returning(outer.is_some());
            Ok(result)
        })
    }
}

struct Unlink<'a> {
    outer: *const Frame,
    took_jobs: bool,
    takes_jobs: &'a Cell<bool>,
}

impl Drop for Unlink<'_> {
    fn drop(&mut self) {
        self.takes_jobs.set(self.took_jobs);
        INNERMOST.with(|innermost| innermost.set(self.outer));
    }
}
