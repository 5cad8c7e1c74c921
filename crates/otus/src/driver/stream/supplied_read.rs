//! How a read gets its input from an [`Intake`](super::Intake).

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;
use std::{hint, io};

use super::consumer::Consumer;
use super::inbox::Inbox;
use super::intake::Supplier;
use super::read::Feed;
use super::readers::Waiter;
use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::grace::{self, Answer};
use crate::driver::backend::{Gate, Watch};
use crate::scheduler::{Cue, fair_step};

#[repr(C)] // See `AnyFeed`.
pub(crate) struct SuppliedFeed {
    gate: Gate,
    ticket: Option<u32>,
    /// `None` once finished.
    supplier: Option<Arc<dyn Supplier>>,
    /// It has been polled after a deadline, so later polls must look for that first.
    was_overdue: bool,
}

struct Reading<'a, C> {
    ticket: &'a mut Option<u32>,
    was_overdue: &'a mut bool,
    consumer: &'a mut C,
}

enum Step<T> {
    Done(T),
    Failed(io::Error),
    /// The consumer must look at what it has taken, outside the lock.
    Scan,
    Ask,
    Wait,
}

impl Feed for SuppliedFeed {
    #[inline(always)]
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        match self.take_at_once(consumer) {
            Some(result) => {
                self.supplier = None;
                Poll::Ready(result(consumer))
            }
            None => {
                hint::cold_path();
                self.poll_in_turn(consumer, cx)
            }
        }
    }

    #[inline]
    fn leave<C: Consumer>(&mut self, consumer: &mut C) {
        if let Self { supplier: Some(supplier), ticket: ticket @ Some(_), was_overdue, .. } = self {
            Reading { ticket, was_overdue, consumer }.leave(&**supplier, C::give_back);
        }
    }
}

impl SuppliedFeed {
    #[inline]
    pub(crate) fn new(gate: Gate, supplier: Arc<dyn Supplier>) -> Self {
        Self { supplier: Some(supplier), gate, ticket: None, was_overdue: false }
    }

    #[inline(never)]
    fn poll_in_turn<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        let Self { supplier, gate, ticket, was_overdue } = self;
        let mut reading = Reading { ticket, was_overdue, consumer };
        let supplier = supplier.as_deref().expect("an operation was polled after it completed");
        let poll = gate.poll(&supplier.intake().core, Some(supplier.cancels()), cx, |cue| {
            reading.poll(supplier, cue, cx).map(|result| {
                result.unwrap_or_else(|error| {
                    reading.leave(supplier, C::retract);
                    reading.consumer.fail(error)
                })
            })
        });
        if poll.is_ready() {
            self.supplier = None;
        }
        poll
    }

    /// Serves a new read from the inbox, if no other is ahead of it.
    #[inline(always)]
    fn take_at_once<C: Consumer>(
        &mut self,
        consumer: &mut C,
    ) -> Option<impl FnOnce(&mut C) -> C::Output + use<C>> {
        if !C::HAS_SHORTCUT || self.ticket.is_some() || grace::passed_deadline().is_some() {
            return None;
        }
        let (supplier, gate) = (self.supplier.as_deref()?, &mut self.gate);
        let (intake, cancels) = (supplier.intake(), supplier.cancels());
        let mut state = intake.state.lock();
        let had = state.inbox.len();
        let is_first = state.readers.is_empty() && !state.is_closed;
        if had == 0 || !is_first || !gate.lets_through(&intake.core, cancels) {
            return None;
        }
        let result = consumer.take_at_once(&mut state.inbox)?;
        let left = state.inbox.len();
        if let Some(spent) = state.inbox.take_spent(false) {
            drop((state, spent));
        }
        gate.finish_copy(had - left);
        Some(result)
    }
}

impl<C: Consumer> Reading<'_, C> {
    fn poll(
        &mut self,
        supplier: &dyn Supplier,
        cue: Cue,
        cx: &Context<'_>,
    ) -> Poll<io::Result<C::Output>> {
        let core = &supplier.intake().core;
        *self.was_overdue |= cue == Cue::Abort(Abort::TimedOut);
        let passed = self.was_overdue.then(|| Watch::passed_deadline(core)).flatten();
        match cue {
            Cue::TakePlace => return self.take_place(supplier),
            Cue::Abort(cause) if cause != Abort::TimedOut || passed.is_none() => {
                return Poll::Ready(Err(cause.into()));
            }
            _ => {}
        }
        // A `time::timeout` drops the read, where a scope needs it to fail.
        let deadline = passed.map(|it| core.clock.instant(it)).or_else(grace::passed_deadline);
        let mut may_wait = passed.is_none();
        let mut may_ask = true;
        loop {
            match self.step(supplier, may_ask, deadline.is_some(), cx.waker()) {
                Step::Done(output) => {
                    if deadline.is_some_and(|it| passed.is_some() && has_progressed(supplier, it)) {
                        ambient::note_timely_input();
                    }
                    return Poll::Ready(Ok(output));
                }
                Step::Failed(error) => return Poll::Ready(Err(error)),
                Step::Scan => self.consumer.scan(),
                Step::Wait if may_wait => return Poll::Pending,
                Step::Wait => return Poll::Ready(Err(Abort::TimedOut.into())),
                Step::Ask => match ask(supplier, deadline) {
                    Answer::InTime(Err(error)) | Answer::Unchecked(Err(error)) => {
                        supplier.intake().wake_by_ref();
                        return Poll::Ready(Err(error));
                    }
                    Answer::InTime(Ok(())) | Answer::Unchecked(Ok(())) => {
                        // A supplier may always be ready. Overdue input is bounded, though.
                        let cx = &mut Context::from_waker(cx.waker());
                        may_ask =
                            deadline.is_some() || fair_step(cx, |_| Poll::Ready(())).is_ready();
                    }
                    Answer::NotYet => {
                        may_ask = false;
                        may_wait = true;
                    }
                    Answer::Nothing => may_ask = false,
                },
            }
        }
    }

    fn take_place<T>(&mut self, supplier: &dyn Supplier) -> Poll<T> {
        supplier.intake().update(|state, _| {
            if !state.is_closed {
                state.readers.enter(self.ticket);
            }
        });
        // The job's share has run out, and input that came in time may not have.
        if grace::passed_deadline().is_some_and(|deadline| has_progressed(supplier, deadline)) {
            grace::extend();
        }
        Poll::Pending
    }

    fn step(
        &mut self,
        supplier: &dyn Supplier,
        may_ask: bool,
        is_overdue: bool,
        waker: &Waker,
    ) -> Step<C::Output> {
        let (intake, consumer) = (supplier.intake(), &mut *self.consumer);
        let mut is_supply_unwanted = false;
        let step = intake.update(|state, wakeups| {
            if self.ticket.is_none() && state.is_closed {
                return Step::Failed(Abort::Closed.into());
            }
            let ticket = state.readers.enter(self.ticket);
            let may_take = state.readers.may_take(ticket);
            if may_take
                && !consumer.must_scan()
                && let Some(output) = consumer.take(&mut state.inbox)
            {
                state.readers.leave(ticket, wakeups);
                *self.ticket = None;
                is_supply_unwanted = state.readers.is_empty() && state.awaits_supplier;
                return Step::Done(output);
            }
            let waiter = state.readers.member(ticket);
            if waiter.is_stranded() && !may_take {
                return Step::Failed(Waiter::stranded_error());
            }
            waiter.note_progress(consumer.need(), consumer.holds_input());
            match waiter.aborted {
                _ if may_take && consumer.must_scan() => Step::Scan,
                Some(cause) => Step::Failed(cause.into()),
                None if may_take && may_ask && (is_overdue || !state.awaits_supplier) => {
                    state.awaits_supplier = true;
                    state.most_wanted = consumer.most();
                    Step::Ask
                }
                None => {
                    wakeups.begin_wait(&intake.core, &mut waiter.waker, waker);
                    Step::Wait
                }
            }
        });
        if is_supply_unwanted {
            stop_supplying(supplier);
        }
        step
    }

    /// Gives up its place, after `put_back` has returned what the consumer holds.
    #[cold]
    fn leave(&mut self, supplier: &dyn Supplier, put_back: fn(&mut C, &mut Inbox)) {
        let Some(ticket) = self.ticket.take() else { return };
        let was_last = supplier.intake().update(|state, wakeups| {
            put_back(self.consumer, &mut state.inbox);
            state.readers.leave(ticket, wakeups);
            state.readers.is_empty()
        });
        if was_last {
            stop_supplying(supplier);
        }
    }
}

/// Whether reads have got further since `deadline` than at any earlier call.
fn has_progressed(supplier: &dyn Supplier, deadline: Instant) -> bool {
    let intake = supplier.intake();
    let mut state = intake.state.lock();
    let taken = state.supplied.cast_signed() - state.inbox.len() as i64;
    state.overdue.after(&intake.core.clock, deadline).has_progressed(taken)
}

fn stop_supplying(supplier: &dyn Supplier) {
    supplier.stop_supplying();
    // A new read may have begun to wait for what was just dropped.
    supplier.intake().wake_by_ref();
}

/// Asks for more input or, if a `deadline` has passed, for more that came before it.
fn ask(supplier: &dyn Supplier, deadline: Option<Instant>) -> Answer<io::Result<()>> {
    let intake = supplier.intake();
    let waker = Waker::from(intake.clone());
    // The read's own gate hears the scopes, and what it has started may outlast it.
    let poll = || ambient::shielded(|| supplier.poll_supply(&mut Context::from_waker(&waker)));
    let Some(deadline) = deadline else {
        return match poll() {
            Poll::Ready(result) => Answer::InTime(result),
            Poll::Pending => Answer::NotYet,
        };
    };
    if intake.state.lock().overdue.after(&intake.core.clock, deadline).is_exhausted {
        intake.wake_by_ref();
        return Answer::Nothing;
    }
    let answer = grace::ask(deadline, poll);
    if let Answer::Unchecked(_) = answer {
        intake.state.lock().overdue.is_exhausted = true;
    }
    answer
}
