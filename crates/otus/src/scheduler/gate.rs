//! The one place where an operation meets the rules that all operations share.
//!
//! An operation must not start if its object was cancelled after it was made, if a cancel scope
//! around it has fired, or if its job has used up its fair share. While it waits, it must notice the
//! first two. [`Gate::poll`] checks all three, and tells the operation what to do with a [`Cue`].

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use super::{Poller, Scheduler, Watch};
use crate::base::ambient::{self, Patience, Trigger, Wait};
use crate::base::error::Abort;
use crate::base::waits;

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
    poller: PhantomData<fn() -> P>,
    /// The object's count when the operation was made.
    cancels_seen: u32,
    has_started: bool,
}

impl<P: Poller> Default for Gate<P> {
    #[inline]
    fn default() -> Self {
        Self::new(None)
    }
}

impl<P: Poller> Gate<P> {
    /// Give each later call the same `cancels`.
    #[inline]
    pub(crate) fn new(cancels: Option<&CancelCount>) -> Self {
        let cancels_seen = cancels.map_or(0, CancelCount::get);
        Self { poller: PhantomData, cancels_seen, has_started: false }
    }

    /// Takes one or two steps of the operation. Deadlines follow `scheduler`'s clock.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        scheduler: &Arc<Scheduler<P>>,
        cancels: Option<&CancelCount>,
        cx: &Context<'_>,
        step: impl FnMut(Cue) -> Poll<T>,
    ) -> Poll<T> {
        let (check, watch) = (|| Watch::check(scheduler), || Watch::poll(scheduler));
        waits::on_object(
            cancels,
            #[inline(always)]
            || self.poll_with(check, watch, cancels, cx, step),
        )
    }

    /// Like `poll`, for a wait that belongs to no context.
    #[inline]
    pub(crate) fn poll_anywhere<T>(
        &mut self,
        cx: &Context<'_>,
        step: impl FnMut(Cue) -> Poll<T>,
    ) -> Poll<T> {
        let check =
            || if ambient::in_scope() { Watch::<P>::check_on_this_thread() } else { Ok(()) };
        let watch = || ambient::fired_cause(cx.waker()).map_or(Ok(()), Err);
        self.poll_with(check, watch, None, cx, step)
    }

    /// The whole gate, for a wait that has found nothing. It is ready if a scope has fired.
    #[inline]
    pub(crate) fn poll_scopes(cx: &Context<'_>) -> Poll<Abort> {
        if ambient::fired_cause(cx.waker()).is_none() {
            return Poll::Pending;
        }
        Self::new(None).poll_anywhere(cx, |cue| match cue {
            Cue::Abort(cause) => Poll::Ready(cause),
            _ => Poll::Pending,
        })
    }

    /// Polls a part of an operation that may be a user's future, and fails it if it does not hear a
    /// scope that has fired. The scope would otherwise drop the operation, with its buffer and count.
    #[inline]
    pub(crate) fn poll_part<T>(
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let waker = cx.waker();
        let Some(cause) = ambient::fired_cause(waker) else { return poll(cx) };
        let trigger = Trigger::Group { is_decided: false };
        match ambient::scoped(trigger, &mut Patience::default(), waker, || poll(cx)) {
            (Poll::Pending, Wait::Other) => Poll::Ready(Err(cause.into())),
            (poll, _) => poll,
        }
    }

    /// Whether the running job has used up its share, so that its next operation will give way.
    #[inline]
    pub(crate) fn is_share_spent() -> bool {
        !ambient::has_share()
    }

    #[inline(always)]
    fn poll_with<T>(
        &mut self,
        check: impl FnOnce() -> Result<(), Abort>,
        watch: impl FnOnce() -> Result<(), Abort>,
        cancels: Option<&CancelCount>,
        cx: &Context<'_>,
        mut step: impl FnMut(Cue) -> Poll<T>,
    ) -> Poll<T> {
        ambient::polling_with(
            cx.waker(),
            #[inline(always)]
            || {
                let mut cue = Cue::Proceed;
                if !self.has_started {
                    let verdict = self.check_cancels(cancels).and(check());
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
                    && let Err(cause) = self.check_cancels(cancels).and_then(|()| watch())
                {
                    cue = Cue::Abort(cause);
                    poll = step(cue);
                }
                if poll.is_ready() {
                    self.finish();
                } else if cue != Cue::Proceed {
                    ambient::note_wait(cx.waker(), Wait::Protected);
                }
                poll
            },
        )
    }

    /// The whole gate, for an operation that ends as soon as it has started.
    #[inline]
    pub(crate) fn admit(
        scheduler: &Arc<Scheduler<P>>,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Abort>> {
        Self::new(None).poll(scheduler, None, cx, |cue| match cue {
            Cue::Proceed => Poll::Ready(Ok(())),
            Cue::TakePlace => Poll::Pending,
            Cue::Abort(cause) => Poll::Ready(Err(cause)),
        })
    }

    #[inline]
    pub(crate) fn check_cancels(&self, cancels: Option<&CancelCount>) -> Result<(), Abort> {
        let is_cancelled = cancels.is_some_and(|count| count.get() != self.cancels_seen);
        if is_cancelled { Err(Abort::Cancelled) } else { Ok(()) }
    }

    /// Whether a new operation has nothing to mind, and so may start without `poll`. Call it under
    /// the lock that a cancel takes, and follow it with `start`, `finish` or `poll`.
    #[inline(always)]
    pub(crate) fn is_clear(&self, cancels: &CancelCount) -> bool {
        !ambient::in_scope() && ambient::has_share() && cancels.get() == self.cancels_seen
    }

    /// Like `is_clear`, for an operation that then ends at once, and so need not watch the scopes.
    #[inline(always)]
    pub(crate) fn lets_through(&self, scheduler: &Scheduler<P>, cancels: &CancelCount) -> bool {
        ambient::has_share()
            && cancels.get() == self.cancels_seen
            && Watch::check(scheduler).is_ok()
    }

    #[inline(always)]
    pub(crate) fn start(&mut self) {
        self.has_started = true;
    }

    #[inline(always)]
    pub(crate) fn finish(&mut self) {
        ambient::spend();
    }

    /// Like `finish`, for an operation that only copied `len` bytes.
    #[inline(always)]
    pub(crate) fn finish_copy(&mut self, len: usize) {
        ambient::spend_on_copy(len);
    }
}

/// Takes one `step` of a loop within its job's fair share, and leaves scopes to the step.
#[inline]
pub(crate) fn fair_step<T>(
    cx: &mut Context<'_>,
    step: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    if !ambient::has_share() {
        return ambient::give_way(cx);
    }
    let poll = step(cx);
    if poll.is_ready() {
        ambient::spend();
    }
    poll
}
