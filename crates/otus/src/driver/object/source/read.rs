//! The future behind every read, receive and accept.

use std::task::{Context, Poll, Waker};
use std::{io, mem};

use bytes::Bytes;

use super::inbox::Inbox;
use super::input::Reader;
use super::object::{Locked, Object};
use super::state::Source;
use super::transport::CALLS_IN_A_ROW;
use crate::base::error::Abort;
use crate::base::{ambient, grace};
use crate::driver::backend::{Gate, Watch};
use crate::driver::os::Descriptor;
use crate::scheduler::Cue;

/// What one kind of read does with the inbox.
pub(crate) trait Consumer {
    type Output;

    /// Takes what it can, and returns the result once there is one. Runs under the source's
    /// lock, so it must run no user code.
    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output>;

    /// How many more bytes it waits for. With none, it waits only for its turn.
    fn need(&self) -> usize {
        1
    }

    /// Whether it has `take_at_once`, and takes nothing from an empty inbox.
    const HAS_SHORTCUT: bool = false;

    /// Like `take`, for the usual case alone. In any other it changes nothing, and gives `None`.
    #[inline(always)]
    fn take_at_once(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        self.take(inbox)
    }

    /// Whether it gets its input by `call` where it can, past the inbox.
    const MAKES_CALLS: bool = false;

    /// Makes one plain call, and keeps what that brings for `take`. If it moves nothing, the
    /// ordinary call follows, and finds out why.
    fn call(&mut self, _: &Descriptor) -> io::Result<usize> {
        Ok(0)
    }

    /// Whether `take` has left something for `scan`, which is then called, and `take` again.
    fn must_scan(&self) -> bool {
        false
    }

    /// Looks at what was taken, outside the lock.
    fn scan(&mut self) {}

    /// Returns what a read that is all or nothing has taken, because it is about to fail.
    fn retract(&mut self) -> Bytes {
        Bytes::new()
    }

    fn fail(&mut self, error: io::Error) -> Self::Output;

    /// Returns the bytes taken so far, because the future was dropped.
    fn give_back(&mut self) -> Bytes {
        Bytes::new()
    }
}

/// Holds a place among the readers from its first poll until it gives its result or is dropped.
pub(crate) struct Read<C: Consumer> {
    /// `None` once finished.
    object: Option<Object>,
    gate: Gate,
    reading: Reading<C>,
}

struct Reading<C> {
    ticket: Option<u32>,
    consumer: C,
}

enum Step<T> {
    Done(T),
    Aborted(Abort),
    /// The consumer must look at what it has taken, outside the lock.
    Scan,
    Wait,
    /// There is more input, but other jobs must have their turn first.
    Yield,
}

impl<C: Consumer> Read<C> {
    #[inline]
    pub(crate) fn new(object: &Object, consumer: C) -> Self {
        let gate = Gate::new(Some(&object.source().cancels));
        Self { object: Some(object.clone()), gate, reading: Reading { ticket: None, consumer } }
    }

    /// Takes a shortcut if this is a source's only read, as most are: there is nobody to wake, and
    /// nothing for the source to do next.
    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<C::Output> {
        let Reading { ticket, consumer } = &mut self.reading;
        if C::HAS_SHORTCUT
            && grace::passed_deadline().is_none()
            && let Some(mut locked) = Locked::new(&mut self.object)
            && let (source, state) = locked.parts()
            && let (mut transport, input, _) = state.parts(&source.core)
            && input.has_lone_reader(&transport, ticket.is_some())
            && (ticket.is_some() || self.gate.is_clear(&source.cancels))
        {
            input.call_if_empty(&mut transport);
            let (inbox, endpoint) = (&mut input.receiver.inbox, transport.endpoint);
            let had = inbox.len();
            if let Some(output) = consumer.take_at_once(inbox) {
                let left = inbox.len();
                if ticket.take().is_some() {
                    // It has no waker.
                    mem::forget(input.readers.take_only());
                }
                locked.release();
                finish_shortcut(&mut self.gate, had, left);
                return Poll::Ready(output);
            } else if ticket.is_none()
                && !inbox.satisfies(1)
                && consumer.need() > 0
                && endpoint.expects_input()
                && !input.receiver.is_held_back()
            {
                *ticket = Some(input.readers.push_only(Reader::new(Some(cx.waker().clone()))));
                self.gate.start();
                source.core.work_started();
                return Poll::Pending;
            }
        }
        self.poll_in_turn(cx)
    }

    #[inline(never)]
    fn poll_in_turn(&mut self, cx: &Context<'_>) -> Poll<C::Output> {
        let Self { object, gate, reading } = self;
        let source = object.as_ref().expect("an operation was polled after it completed").source();
        if reading.ticket.is_some_and(|ticket| is_still_waiting(source, ticket, cx.waker())) {
            return Poll::Pending;
        }
        let poll = gate.poll(&source.core, Some(&source.cancels), cx, |cue| {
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
            match step {
                Step::Done(output) => return Poll::Ready(output),
                Step::Aborted(cause) => {
                    reading.leave(source, C::retract);
                    return Poll::Ready(reading.consumer.fail(cause.into()));
                }
                Step::Scan | Step::Yield => cx.waker().wake_by_ref(),
                Step::Wait => {}
            }
            Poll::Pending
        });
        if poll.is_ready() {
            self.object = None;
        }
        poll
    }
}

/// Whether a read is being polled only because something else in its task was, as under `select!` or
/// hyper. Nothing has happened to a reader that still has its waker.
#[inline]
fn is_still_waiting(source: &Source, ticket: u32, waker: &Waker) -> bool {
    let has_waker = |reader: &Reader| reader.waker.as_ref().is_some_and(|it| it.will_wake(waker));
    !ambient::in_scope()
        && grace::passed_deadline().is_none()
        && !source.core.origin.is_inherited()
        && source.lock().input.readers.get(ticket).is_some_and(has_waker)
}

/// Serves a new read from what the inbox has, if the shortcut can, or fails one that was cancelled
/// after its `gate` was made. This is for reads that otherwise go through `recv` and `unread`.
#[inline(always)]
pub(crate) fn read_at_once<C: Consumer>(
    object: &Object,
    gate: &mut Gate,
    consumer: &mut C,
) -> Option<C::Output> {
    let source = object.source();
    if let Err(cause) = gate.check_cancels(Some(&source.cancels)) {
        return Some(consumer.fail(cause.into()));
    }
    let mut state = source.lock();
    if !state.is_open()
        || !state.input.readers.is_empty()
        || !gate.lets_through(&source.core, &source.cancels)
    {
        return None;
    }
    let inbox = &mut state.input.receiver.inbox;
    let had = inbox.len();
    let output = consumer.take_at_once(inbox)?;
    let (left, spent) = (inbox.len(), inbox.take_spent(false));
    drop(state);
    drop(spent);
    finish_shortcut(gate, had, left);
    Some(output)
}

/// Charges the job for a read that found `had` bytes in the inbox. The one that leaves none pays for
/// the system call that brought them, and the others only for their copies.
#[inline(always)]
fn finish_shortcut(gate: &mut Gate, had: usize, left: usize) {
    if left == 0 { gate.finish() } else { gate.finish_copy(had - left) }
}

/// The deadline of a `time::timeout` that is giving its future its last polls.
fn grace_deadline(source: &Source) -> Option<u64> {
    grace::passed_deadline().map(|deadline| source.core.clock.at(deadline))
}

impl<C: Consumer> Reading<C> {
    fn take_place(&mut self, source: &Source) -> Step<C::Output> {
        source.update(|state, _| {
            let (mut transport, input, _) = state.parts(&source.core);
            if transport.is_open() {
                self.ticket.get_or_insert_with(|| input.readers.push(Reader::new(None)));
            }
            // The job's share has run out, and input that came in time may not have.
            if let Some(deadline) = grace_deadline(source) {
                let in_inbox = input.receiver.inbox.len();
                let overdue = input.receiver.measure_overdue(&mut transport, deadline);
                overdue.has_progressed(in_inbox).then(grace::extend);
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
        let consumer = &mut self.consumer;
        source.update(|state, wakeups| {
            let (mut transport, input, _) = state.parts(&source.core);
            if self.ticket.is_none() && !transport.is_open() {
                return Step::Aborted(Abort::Closed);
            }
            let ticket = *self.ticket.get_or_insert_with(|| input.readers.push(Reader::new(None)));
            let Reader { aborted, was_served, .. } = *input.readers.member(ticket);
            let mut may_wait = overdue.is_none();
            if input.readers.is_front(ticket) && (aborted.is_none() || was_served) {
                let receiver = &mut input.receiver;
                if let Some(deadline) = overdue {
                    may_wait = receiver.measure_overdue(&mut transport, deadline).awaits_request;
                }
                for round in 0.. {
                    if !consumer.must_scan()
                        && let Some(output) = consumer.take(&mut receiver.inbox)
                    {
                        input.leave(ticket, wakeups);
                        self.ticket = None;
                        return Step::Done(output);
                    } else if consumer.must_scan() {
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
            }
            if let Some(cause) = aborted.or((!may_wait).then_some(Abort::TimedOut)) {
                return Step::Aborted(cause);
            }
            let reader = input.readers.member(ticket);
            reader.need = consumer.need().try_into().unwrap_or(u32::MAX);
            wakeups.begin_wait(&source.core, &mut reader.waker, cx.waker());
            Step::Wait
        })
    }

    /// Gives up its place, and puts back what `untake` gets from the consumer.
    #[cold]
    fn leave(&mut self, source: &Source, untake: fn(&mut C) -> Bytes) {
        if let Some(ticket) = self.ticket.take() {
            let unread = untake(&mut self.consumer);
            source.update(|state, wakeups| {
                state.input.receiver.inbox.unread(unread);
                state.input.leave(ticket, wakeups);
            });
        }
    }
}

impl<C: Consumer> Drop for Read<C> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(object), Some(_)) = (&self.object, self.reading.ticket) {
            self.reading.leave(object.source(), C::give_back);
        }
    }
}
