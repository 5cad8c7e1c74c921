//! How a read, a receive or an accept gets its input from a source.

use std::task::{Context, Poll, Waker};

use super::object::Object;
use super::state::Source;
use super::transport::CALLS_IN_A_ROW;
use crate::base::error::Abort;
use crate::base::{ambient, grace, waits};
use crate::driver::backend::{Gate, Watch};
use crate::driver::stream::{Consumer, Feed, Inbox, ReadFrom, Waiter};
use crate::scheduler::Cue;

pub(crate) type Read<C> = ReadFrom<SourceFeed, C>;

#[repr(C)] // See `AnyFeed`.
pub(crate) struct SourceFeed {
    gate: Gate,
    ticket: Option<u32>,
    /// `None` once finished.
    object: Option<Object>,
}

struct Reading<'a, C> {
    ticket: &'a mut Option<u32>,
    consumer: &'a mut C,
}

enum Step<T> {
    Done(T),
    Aborted(Abort),
    /// An earlier read that is no longer polled holds the start of the input.
    Stranded,
    /// The consumer must look at what it has taken, outside the lock.
    Scan,
    Wait,
    /// There is more input, but other jobs must have their turn first.
    Yield,
}

impl From<&Object> for SourceFeed {
    #[inline]
    fn from(object: &Object) -> Self {
        Self { gate: object.gate(), ticket: None, object: Some(object.clone()) }
    }
}

impl Feed for SourceFeed {
    #[inline(always)]
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        let poll = match self.take_shortcut(consumer, cx) {
            Some(Poll::Ready(result)) => {
                self.object = None;
                return Poll::Ready(result(consumer));
            }
            Some(Poll::Pending) => Poll::Pending,
            None => self.poll_in_turn(consumer, cx),
        };
        if poll.is_ready() {
            self.object = None;
        } else if let Some(object) = &self.object {
            waits::note_object(&**object.source());
        }
        poll
    }

    #[inline]
    fn leave<C: Consumer>(&mut self, consumer: &mut C) {
        if let (Some(object), ticket @ Some(_)) = (&self.object, &mut self.ticket) {
            Reading { ticket, consumer }.leave(object.source(), C::give_back);
        }
    }
}

impl SourceFeed {
    /// For a source's only read, as most are: there is nobody to wake, and nothing for the source
    /// to do next.
    #[inline(always)]
    fn take_shortcut<C: Consumer>(
        &mut self,
        consumer: &mut C,
        cx: &Context<'_>,
    ) -> Option<Poll<impl FnOnce(&mut C) -> C::Output + use<C>>> {
        if !C::HAS_SHORTCUT || grace::passed_deadline().is_some() {
            return None;
        }
        let ticket = &mut self.ticket;
        let source = self.object.as_ref()?.source();
        let mut state = source.lock();
        let (mut transport, input, _) = state.parts(&source.core);
        let may_start = ticket.is_some() || self.gate.lets_through(&source.core, &source.cancels);
        if !may_start || !input.has_lone_reader(&transport, ticket.is_some()) {
            return None;
        }
        input.call_if_empty(&mut transport);
        let inbox = &mut input.receiver.inbox;
        let had = inbox.len();
        if let Some(result) = consumer.take_at_once(inbox) {
            // The read that leaves nothing pays for the system call, and the others for their copies.
            let left = inbox.len();
            if left == 0 {
                self.gate.finish();
                transport.note_traffic();
            } else {
                self.gate.finish_copy(had - left);
                transport.note_untimed_traffic();
            }
            if ticket.take().is_some() {
                input.readers.remove_only();
            }
            return Some(Poll::Ready(result));
        }
        let has_only_to_wait = ticket.is_none()
            && !inbox.satisfies(1)
            && consumer.need() > 0
            && transport.endpoint.expects_input()
            && !input.receiver.is_held_back()
            && !ambient::in_scope();
        has_only_to_wait.then(|| {
            *ticket = Some(input.readers.push_only(cx.waker().clone()));
            self.gate.start();
            source.core.work_started();
            Poll::Pending
        })
    }

    #[inline(never)]
    fn poll_in_turn<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        let Self { object, gate, ticket } = self;
        let mut reading = Reading { ticket, consumer };
        let source = object.as_ref().expect("an operation was polled after it completed").source();
        if reading.ticket.is_some_and(|ticket| is_still_waiting(source, ticket, cx.waker())) {
            return Poll::Pending;
        }
        gate.poll(&source.core, Some(&source.cancels), cx, |cue| {
            let step = match cue {
                Cue::Proceed if let Some(deadline) = grace_deadline(source) => {
                    reading.steps_in_grace(source, cx, deadline)
                }
                Cue::Proceed => reading.steps(source, cx, None),
                Cue::TakePlace => reading.take_place(source),
                Cue::Abort(Abort::TimedOut)
                    if let Some(deadline) = Watch::passed_deadline(&source.core) =>
                {
                    reading.steps(source, cx, Some(deadline))
                }
                Cue::Abort(cause) => Step::Aborted(cause),
            };
            let error = match step {
                Step::Done(output) => return Poll::Ready(output),
                Step::Aborted(cause) => cause.into(),
                Step::Stranded => Waiter::stranded_error(),
                Step::Scan | Step::Yield => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Step::Wait => return Poll::Pending,
            };
            reading.leave(source, C::retract);
            Poll::Ready(reading.consumer.fail(error))
        })
    }
}

/// Whether a read is being polled only because something else in its task was, as under `select!` or
/// hyper. Nothing has happened to a reader that still has its waker.
#[inline]
fn is_still_waiting(source: &Source, ticket: u32, waker: &Waker) -> bool {
    let is_same = |known: &Waker| known.will_wake(waker);
    !ambient::in_scope()
        && grace::passed_deadline().is_none()
        && !source.core.origin.is_inherited()
        && source.lock().input.readers.member(ticket).waker.as_ref().is_some_and(is_same)
}

/// The deadline of a `time::timeout` that is giving its future its last polls.
fn grace_deadline(source: &Source) -> Option<u64> {
    grace::passed_deadline().map(|deadline| source.core.clock.at(deadline))
}

impl<C: Consumer> Reading<'_, C> {
    fn take_place(&mut self, source: &Source) -> Step<C::Output> {
        source.update(|state, _| {
            let (mut transport, input, _) = state.parts(&source.core);
            if transport.is_open() {
                input.readers.enter(self.ticket);
            }
            // The job's share has run out, and input that came in time may not have.
            if let Some(deadline) = grace_deadline(source) {
                let in_inbox = input.receiver.inbox.len();
                let overdue = input.receiver.measure_overdue(&mut transport, deadline);
                if overdue.has_progressed(in_inbox) {
                    grace::extend();
                }
            }
        });
        Step::Wait
    }

    #[cold]
    fn steps_in_grace(
        &mut self,
        source: &Source,
        cx: &Context<'_>,
        deadline: u64,
    ) -> Step<C::Output> {
        match self.steps(source, cx, Some(deadline)) {
            Step::Wait => {
                grace::extend();
                Step::Wait
            }
            // It is the timeout's to end the read, which may yet be polled again outside it.
            Step::Aborted(Abort::TimedOut) => Step::Yield,
            step => step,
        }
    }

    /// `overdue` is the deadline, if that has passed. The read then waits for no new input.
    fn steps(
        &mut self,
        source: &Source,
        cx: &Context<'_>,
        overdue: Option<u64>,
    ) -> Step<C::Output> {
        let mut step = self.step(source, cx, overdue);
        // Overdue input is bounded, whereas to yield would let the next poll fetch more.
        for _ in 0..if overdue.is_some() { usize::MAX } else { CALLS_IN_A_ROW } {
            let Step::Scan = step else { break };
            self.consumer.scan();
            step = self.step(source, cx, overdue);
        }
        step
    }

    #[inline]
    fn step(&mut self, source: &Source, cx: &Context<'_>, overdue: Option<u64>) -> Step<C::Output> {
        let consumer = &mut *self.consumer;
        source.update(|state, wakeups| {
            let (mut transport, input, _) = state.parts(&source.core);
            if self.ticket.is_none() && !transport.is_open() {
                return Step::Aborted(Abort::Closed);
            }
            let ticket = input.readers.enter(self.ticket);
            let aborted = input.readers.member(ticket).aborted;
            let mut may_wait = overdue.is_none();
            if input.readers.may_take(ticket) {
                let receiver = &mut input.receiver;
                if let Some(deadline) = overdue {
                    may_wait = receiver.measure_overdue(&mut transport, deadline).awaits_request;
                }
                for round in 0.. {
                    if !consumer.must_scan()
                        && let Some(output) = consumer.take(&mut receiver.inbox)
                    {
                        input.readers.leave(ticket, wakeups);
                        transport.note_traffic();
                        *self.ticket = None;
                        return Step::Done(output);
                    }
                    input
                        .readers
                        .member(ticket)
                        .note_progress(consumer.need(), consumer.holds_input());
                    if consumer.must_scan() {
                        return Step::Scan;
                    }
                    let has_more = match overdue {
                        _ if aborted.is_some() => false,
                        Some(_) => receiver.fill_overdue(&mut transport, consumer.need()),
                        None if C::MAKES_CALLS => {
                            receiver.call_instead(&mut transport, |it| consumer.call(it))
                        }
                        None => receiver.fill(&mut transport, consumer.need()),
                    };
                    if !has_more {
                        break;
                    } else if round == CALLS_IN_A_ROW && overdue.is_none() && !C::MAKES_CALLS {
                        return Step::Yield;
                    }
                }
            } else if input.readers.member(ticket).is_stranded() {
                return Step::Stranded;
            }
            if let Some(cause) = aborted.or((!may_wait).then_some(Abort::TimedOut)) {
                return Step::Aborted(cause);
            }
            transport.time_traffic();
            let waiter = input.readers.member(ticket);
            waiter.note_progress(consumer.need(), consumer.holds_input());
            wakeups.begin_wait(&source.core, &mut waiter.waker, cx.waker());
            Step::Wait
        })
    }

    /// Gives up its place, after `put_back` has returned what the consumer holds.
    #[cold]
    fn leave(&mut self, source: &Source, put_back: fn(&mut C, &mut Inbox)) {
        if let Some(ticket) = self.ticket.take() {
            source.update(|state, wakeups| {
                put_back(self.consumer, &mut state.input.receiver.inbox);
                state.input.readers.leave(ticket, wakeups);
            });
        }
    }
}
