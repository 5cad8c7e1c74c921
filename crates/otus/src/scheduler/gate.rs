//! The one place where an operation meets the rules that all operations share.
//!
//! An operation must not start if its object was cancelled after it was made, if a cancel scope
//! around it has fired, or if its job has used up its fair share. While it waits, it must notice the
//! first two. [`Gate::poll`] checks all three, and tells the operation what to do with a [`Cue`].

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use super::{Poller, Scheduler, Watch};
use crate::base::ambient;
use crate::base::error::Abort;

/// Counts the calls to an object's `cancel`, so that each reaches operations that have not been
/// polled yet. Add to the count first, and then abort or wake the operations that are waiting.
#[derive(Debug, Default)]
pub(crate) struct CancelCount(AtomicU32);

impl CancelCount {
    pub(crate) fn add_one(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    #[inline]
    fn get(&self) -> u32 {
        self.0.load(SeqCst)
    }
}

/// What an operation is to do in one step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cue {
    /// Start, or carry on.
    Proceed,
    /// The job must let others run. If the operation has an order to keep, it joins its queue
    /// unless it has done so. Either way it gives `Pending`, and is polled again soon.
    TakePlace,
    /// End, whether or not it has started. It may still give a success that it has reached, or
    /// `Pending` until the system lets go of it; it then gets this cue again.
    Abort(Abort),
}

pub(crate) struct Gate<P: Poller> {
    watch: Watch<P>,
    /// The object's count when the operation was made.
    cancels_seen: u32,
    has_started: bool,
}

impl<P: Poller> Gate<P> {
    /// Give each later call the same `cancels`.
    #[inline]
    pub(crate) fn new(cancels: Option<&CancelCount>) -> Self {
        let cancels_seen = cancels.map_or(0, CancelCount::get);
        Self { watch: Watch::new(), cancels_seen, has_started: false }
    }

    /// Takes one or two steps of the operation. Deadlines follow `scheduler`'s clock.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        scheduler: &Arc<Scheduler<P>>,
        cancels: Option<&CancelCount>,
        cx: &Context<'_>,
        mut step: impl FnMut(Cue) -> Poll<T>,
    ) -> Poll<T> {
        let mut cue = Cue::Proceed;
        if !self.has_started {
            let verdict = Watch::check(scheduler).and(self.check_cancels(cancels));
            if !ambient::has_share() {
                if verdict.is_ok() {
                    let poll = step(Cue::TakePlace);
                    debug_assert!(poll.is_pending());
                }
                return ambient::give_way(cx);
            }
            cue = verdict.map_or_else(Cue::Abort, |()| cue);
            self.has_started = true;
        }
        let mut poll = step(cue);
        // The count is checked again now that the operation is where a cancel would find it.
        if poll.is_pending()
            && cue == Cue::Proceed
            && let Err(cause) =
                self.check_cancels(cancels).and_then(|()| self.watch.poll(scheduler, cx.waker()))
        {
            poll = step(Cue::Abort(cause));
        }
        if poll.is_ready() {
            self.finish();
        }
        poll
    }

    #[inline]
    fn check_cancels(&self, cancels: Option<&CancelCount>) -> Result<(), Abort> {
        let is_cancelled = cancels.is_some_and(|count| count.get() != self.cancels_seen);
        if is_cancelled { Err(Abort::Cancelled) } else { Ok(()) }
    }

    /// Whether a new operation has nothing to mind, and so may start without `poll`. Call it under
    /// the lock that a cancel takes, and follow it with `start`, `finish` or `poll`.
    #[inline(always)]
    pub(crate) fn is_clear(&self, cancels: &CancelCount) -> bool {
        ambient::is_unhindered() && cancels.get() == self.cancels_seen
    }

    #[inline(always)]
    pub(crate) fn start(&mut self) {
        self.has_started = true;
    }

    #[inline(always)]
    pub(crate) fn finish(&mut self) {
        ambient::spend();
        self.watch.clear();
    }
}
