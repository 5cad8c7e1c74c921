//! How an operation obeys the cancel scopes that it is polled in.
//!
//! It calls [`Watch::check`] before it starts, and [`Watch::poll`] whenever it is about to return
//! `Pending`. Outside any scope, both are one test of a thread-local. It is the scope that has the
//! operation polled again when it fires.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Clock, NEVER, Poller, Scheduler};
use crate::base::ambient::{self, Trigger};
use crate::base::error::Abort;

pub(crate) struct Watch<P: Poller>(PhantomData<P>);

impl<P: Poller> Watch<P> {
    /// Fails if a scope has fired. Deadlines follow `scheduler`'s clock.
    #[inline(always)]
    pub(crate) fn check(scheduler: &Scheduler<P>) -> Result<(), Abort> {
        if scheduler.origin.is_inherited() {
            return Err(Abort::Inherited);
        }
        if ambient::in_scope() { Self::check_scopes(scheduler) } else { Ok(()) }
    }

    /// Like `check`, by the clock of the context that this thread is in, or else by real time.
    #[inline(never)]
    pub(crate) fn check_on_this_thread() -> Result<(), Abort> {
        if let Some(scheduler) = Scheduler::current() {
            return Self::check(&scheduler);
        }
        let mut verdict = Ok(());
        ambient::for_each_scope(|trigger| match (trigger.cause(), trigger) {
            (Some(cause), _) if cause != Abort::TimedOut => verdict = Err(cause),
            (cause, Trigger::Deadline(deadline, _))
                if cause.is_some() || Clock::has_passed_in_real_time(deadline) =>
            {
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
    fn check_scopes(scheduler: &Scheduler<P>) -> Result<(), Abort> {
        match Self::earliest_deadline(scheduler)? {
            time if time != NEVER && time <= scheduler.clock.now() => Err(Abort::TimedOut),
            _ => Ok(()),
        }
    }

    fn earliest_deadline(scheduler: &Scheduler<P>) -> Result<u64, Abort> {
        let mut earliest = NEVER;
        let mut cancel = None;
        ambient::for_each_scope(|trigger| match (trigger.cause(), trigger) {
            (Some(cause), _) if cause != Abort::TimedOut => cancel = Some(cause),
            (cause, Trigger::Deadline(deadline, _)) => {
                earliest = earliest.min(scheduler.clock.resolve(deadline));
                // It may have fired by the clock of another context.
                if cause.is_some() {
                    earliest = earliest.min(scheduler.clock.now());
                }
            }
            _ => {}
        });
        cancel.map_or(Ok(earliest), Err)
    }

    /// Fails if a scope has fired, and otherwise has the deadlines set their alarms on `scheduler`.
    #[inline]
    pub(crate) fn poll(scheduler: &Arc<Scheduler<P>>) -> Result<(), Abort> {
        if ambient::in_scope() { Self::lend_timers(scheduler) } else { Ok(()) }
    }

    #[inline(never)]
    fn lend_timers(scheduler: &Arc<Scheduler<P>>) -> Result<(), Abort> {
        ambient::for_each_scope(|trigger| {
            if let Trigger::Deadline(_, use_timers_of) = trigger {
                use_timers_of(scheduler);
            }
        });
        Self::check_scopes(scheduler)
    }
}
