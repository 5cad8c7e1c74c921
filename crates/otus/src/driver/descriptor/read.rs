//! The future behind every read, receive and accept.

use std::task::{Context, Poll};
use std::{io, mem};

use bytes::Bytes;

use super::input::Reader;
use super::{CALLS_IN_A_ROW, Inbox, Object, State};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::Watch;

/// What one kind of read does with the inbox.
pub(crate) trait Consumer {
    type Output;

    /// Takes what it can, and returns the result once there is one. Runs under the descriptor's
    /// lock, so it must run no user code.
    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output>;

    /// How many more bytes it waits for. With none, it waits only for its turn.
    fn need(&self) -> usize {
        1
    }

    /// Whether `take` gives the result as soon as the inbox has anything, and until then does
    /// nothing.
    fn is_one_step(&self) -> bool {
        false
    }

    /// Whether `take` has left something for `digest`, which is then called, and `take` again.
    fn must_digest(&self) -> bool {
        false
    }

    /// Looks at what was taken, outside the lock.
    fn digest(&mut self) {}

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

/// Holds a turn from its first poll until it gives its result or is dropped.
pub(crate) struct Read<C: Consumer> {
    /// `None` once finished.
    object: Option<Object>,
    /// The ticket once `queued`; before that, the epoch at which the read was made.
    number: u32,
    queued: bool,
    watch: Watch,
    consumer: C,
}

enum Step<T> {
    Done(T),
    Aborted(Abort),
    Digest,
    Wait,
    GiveWay,
}

impl<C: Consumer> Read<C> {
    #[inline]
    pub(crate) fn new(object: &Object, consumer: C) -> Self {
        Self {
            number: object.epoch(),
            object: Some(object.clone()),
            queued: false,
            watch: Watch::new(),
            consumer,
        }
    }

    /// Takes a shortcut if this is a descriptor's only read, as most are: there is nobody to wake,
    /// and nothing for the descriptor to do next.
    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<C::Output> {
        if self.consumer.is_one_step()
            && (self.queued || ambient::is_unhindered())
            && let Some(object) = &self.object
            && let descriptor = object.descriptor()
            && let mut state = descriptor.lock()
            && state.has_lone_reader(self.queued)
            && (self.queued || object.epoch() == self.number)
        {
            if state.help_lone_reader(descriptor) {
                if let Some(output) = self.consumer.take(&mut state.input.inbox) {
                    if mem::take(&mut self.queued) {
                        // It has no waker.
                        mem::forget(state.input.readers.take_only());
                    }
                    let spent = state.input.inbox.take_spent();
                    drop((state, spent));
                    ambient::spend();
                    self.finish();
                    return Poll::Ready(output);
                }
            } else if !self.queued && state.expects_input(descriptor) {
                self.number = state.input.readers.push_only(Reader::new(Some(cx.waker().clone())));
                self.queued = true;
                descriptor.core.work_started();
                return Poll::Pending;
            }
        }
        self.poll_in_turn(cx)
    }

    #[inline(never)]
    fn poll_in_turn(&mut self, cx: &Context<'_>) -> Poll<C::Output> {
        let mut step = self.steps(cx, None);
        let core = self.object.as_ref().expect("the read is unfinished").core();
        if !matches!(step, Step::Done(_) | Step::Aborted(_))
            && let Err(cause) = self.watch.poll(core, cx.waker())
        {
            step = Step::Aborted(cause);
        }
        if matches!(step, Step::Aborted(Abort::TimedOut))
            && (self.queued || ambient::has_share())
            && let Some(deadline) = Watch::passed_deadline(core)
        {
            step = self.steps(cx, Some(deadline));
        }
        let cause = match step {
            Step::Done(output) => {
                ambient::spend();
                self.finish();
                return Poll::Ready(output);
            }
            Step::Aborted(cause) if self.queued || ambient::has_share() => cause,
            Step::Wait => return Poll::Pending,
            Step::Aborted(_) | Step::Digest | Step::GiveWay => return ambient::give_way(cx),
        };
        ambient::spend();
        let taken = self.consumer.retract();
        self.leave(taken);
        self.finish();
        Poll::Ready(self.consumer.fail(cause.into()))
    }

    /// `overdue` is the deadline, if that has passed. The read then waits for no new input.
    fn steps(&mut self, cx: &Context<'_>, overdue: Option<u64>) -> Step<C::Output> {
        let mut step = self.step(cx, overdue);
        // The stock is bounded, whereas to give way would let the next poll fetch more.
        for _ in 0..if overdue.is_some() { usize::MAX } else { CALLS_IN_A_ROW } {
            let Step::Digest = step else { break };
            self.consumer.digest();
            step = self.step(cx, overdue);
        }
        step
    }

    #[inline]
    fn step(&mut self, cx: &Context<'_>, overdue: Option<u64>) -> Step<C::Output> {
        let Self { object, number, queued, consumer, .. } = self;
        let descriptor =
            object.as_ref().expect("an operation was polled after it completed").descriptor();
        if !*queued
            && overdue.is_none()
            && let Err(cause) = Watch::check(&descriptor.core)
        {
            return Step::Aborted(cause);
        }
        descriptor.update(|state, wakeups| {
            let is_new = !*queued;
            if is_new {
                if let Err(cause) = descriptor.admits(state, *number) {
                    return Step::Aborted(cause);
                }
                *number = state.input.readers.push(Reader::new(None));
                *queued = true;
            }
            let Reader { aborted, was_served, .. } = *state.input.readers.member(*number);
            let has_turn = state.input.readers.is_front(*number);
            if has_turn && (aborted.is_none() || was_served) {
                if is_new && !ambient::has_share() {
                    return Step::GiveWay;
                }
                if let Some(deadline) = overdue {
                    state.take_stock(descriptor, deadline);
                }
                let fill = if overdue.is_some() { State::fill_from_stock } else { State::fill };
                for round in 0.. {
                    if consumer.must_digest() {
                        return Step::Digest;
                    } else if let Some(output) = consumer.take(&mut state.input.inbox) {
                        state.input.leave(*number, wakeups);
                        *queued = false;
                        return Step::Done(output);
                    } else if consumer.must_digest() {
                        return Step::Digest;
                    } else if aborted.is_some() || !fill(state, descriptor, consumer.need()) {
                        break;
                    } else if round == CALLS_IN_A_ROW && overdue.is_none() {
                        return Step::GiveWay;
                    }
                }
            }
            if let Some(cause) = aborted {
                return Step::Aborted(cause);
            } else if overdue.is_some() && !(has_turn && state.stock_is_in_flight()) {
                return Step::Aborted(Abort::TimedOut);
            }
            let reader = state.input.readers.member(*number);
            reader.need = consumer.need().try_into().unwrap_or(u32::MAX);
            if wakeups.register(&mut reader.waker, cx.waker()) {
                descriptor.core.work_started();
            }
            Step::Wait
        })
    }

    #[inline(always)]
    fn finish(&mut self) {
        self.watch.clear();
        self.object = None;
    }

    #[cold]
    fn abandon(&mut self) {
        let taken = self.consumer.give_back();
        self.leave(taken);
    }

    fn leave(&mut self, unread: Bytes) {
        if let Some(object) = &self.object
            && mem::take(&mut self.queued)
        {
            object.descriptor().update(|state, wakeups| {
                state.input.inbox.unread(unread);
                state.input.leave(self.number, wakeups);
            });
        }
    }
}

impl<C: Consumer> Drop for Read<C> {
    #[inline]
    fn drop(&mut self) {
        if self.queued {
            self.abandon();
        }
    }
}
