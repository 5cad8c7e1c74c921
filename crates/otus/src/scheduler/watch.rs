//! How an operation obeys the cancel scopes that it is polled in.
//!
//! It calls [`Watch::check`] before it starts, and [`Watch::poll`] whenever it is about to return
//! `Pending`. Outside any scope, both are one test of a thread-local.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::{Alarm, Clock, NEVER, Poller, Scheduler};
use crate::base::ambient::{self, Trigger};
use crate::base::error::Abort;
use crate::base::token::TokenListener;

/// Dropped by hand, so that the usual empty watch costs one inline test and no call.
pub(crate) struct Watch<P: Poller>(ManuallyDrop<Option<Box<Registrations<P>>>>);

struct Registrations<P: Poller> {
    alarm: Option<Alarm<P>>,
    listeners: SmallVec<[TokenListener; 1]>,
}

impl<P: Poller> Watch<P> {
    pub(crate) const fn new() -> Self {
        Self(ManuallyDrop::new(None))
    }

    /// Fails if a scope has fired. Deadlines follow `scheduler`'s clock.
    #[inline]
    pub(crate) fn check(scheduler: &Scheduler<P>) -> Result<(), Abort> {
        if scheduler.origin.is_inherited() {
            return Err(Abort::Inherited);
        }
        if ambient::in_scope() { Self::unexpired_deadline(scheduler).map(drop) } else { Ok(()) }
    }

    /// Like `check`, by the clock of the context that this thread is in, or else by real time.
    #[inline(never)]
    pub(crate) fn check_on_this_thread() -> Result<(), Abort> {
        match Scheduler::current() {
            Some(scheduler) => Self::check(&scheduler),
            None => Self::check_in_real_time(),
        }
    }

    #[inline(never)]
    fn check_in_real_time() -> Result<(), Abort> {
        let mut verdict = Ok(());
        ambient::for_each_scope(|trigger| match trigger {
            Trigger::Token(token) if token.is_cancelled() => verdict = Err(Abort::TokenCancelled),
            Trigger::Deadline(deadline) if Clock::has_passed_in_real_time(deadline) => {
                verdict = verdict.and(Err(Abort::TimedOut));
            }
            _ => {}
        });
        verdict
    }

    /// The deadline that has passed, if that is all that has fired.
    pub(crate) fn passed_deadline(scheduler: &Scheduler<P>) -> Option<u64> {
        let deadline = Self::earliest_deadline(scheduler).ok()?;
        (deadline <= scheduler.clock.now()).then_some(deadline)
    }

    #[inline(never)]
    fn unexpired_deadline(scheduler: &Scheduler<P>) -> Result<u64, Abort> {
        match Self::earliest_deadline(scheduler)? {
            time if time != NEVER && time <= scheduler.clock.now() => Err(Abort::TimedOut),
            time => Ok(time),
        }
    }

    fn earliest_deadline(scheduler: &Scheduler<P>) -> Result<u64, Abort> {
        let (mut earliest, mut cancelled) = (NEVER, false);
        ambient::for_each_scope(|trigger| match trigger {
            Trigger::Deadline(deadline) => {
                earliest = earliest.min(scheduler.clock.resolve(deadline))
            }
            Trigger::Token(token) => cancelled |= token.is_cancelled(),
        });
        if cancelled { Err(Abort::TokenCancelled) } else { Ok(earliest) }
    }

    /// Fails if a scope has fired, and otherwise has `waker` woken when one does.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        scheduler: &Arc<Scheduler<P>>,
        waker: &Waker,
    ) -> Result<(), Abort> {
        if !ambient::in_scope() {
            self.clear();
            return Ok(());
        }
        self.register(scheduler, waker).inspect_err(|_| self.clear())
    }

    /// Like `poll`, where no scope is a deadline.
    #[inline]
    pub(crate) fn poll_tokens(&mut self, waker: &Waker) -> Result<(), Abort> {
        if !ambient::in_scope() {
            self.clear();
            return Ok(());
        }
        *self.listen(waker) = None;
        Self::check_in_real_time()
    }

    /// Registers with each token around the caller, and gives the place for the alarm.
    fn listen(&mut self, waker: &Waker) -> &mut Option<Alarm<P>> {
        let fresh = || Box::new(Registrations { alarm: None, listeners: SmallVec::new() });
        let Registrations { alarm, listeners } = &mut **self.0.get_or_insert_with(fresh);
        let mut count = 0;
        ambient::for_each_scope(|trigger| {
            if let Trigger::Token(token) = trigger {
                if !listeners.get(count).is_some_and(|listener| token.is_heard_by(listener)) {
                    listeners.truncate(count);
                    listeners.push(token.listen());
                }
                listeners[count].register(waker);
                count += 1;
            }
        });
        listeners.truncate(count);
        alarm
    }

    #[inline(never)]
    fn register(&mut self, scheduler: &Arc<Scheduler<P>>, waker: &Waker) -> Result<(), Abort> {
        let alarm = self.listen(waker);
        let deadline = Self::unexpired_deadline(scheduler)?;
        alarm.take_if(|it| it.deadline() != deadline || !Arc::ptr_eq(it.scheduler(), scheduler));
        if deadline == NEVER {
            return Ok(());
        }
        match alarm.get_or_insert_with(|| Alarm::background(scheduler, deadline)).poll(waker) {
            Poll::Ready(outcome) => outcome.and(Err(Abort::TimedOut)),
            Poll::Pending => Ok(()),
        }
    }

    /// Called when the operation ends.
    #[inline]
    pub(crate) fn clear(&mut self) {
        if self.0.is_some() {
            self.unregister();
        }
    }

    #[inline(never)]
    fn unregister(&mut self) {
        *self.0 = None;
    }
}

impl<P: Poller> Drop for Watch<P> {
    #[inline]
    fn drop(&mut self) {
        self.clear();
    }
}
