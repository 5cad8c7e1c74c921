//! The future behind every write, shutdown and connect.

use std::io;
use std::task::{Context, Poll, Waker};

use super::output::{Entry, Status};
use super::{Message, Object, Side};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::{Watch, sys};
use crate::scheduler::Count;

pub(crate) struct Write {
    /// `None` once finished.
    object: Option<Object>,
    /// `None` once it is in the descriptor's queue.
    message: Option<Message>,
    /// The ticket once queued; before that, the epoch at which the write was made.
    number: u32,
    watch: Watch,
}

/// A message, back from the queue.
pub(crate) struct Outcome {
    pub(crate) message: Message,
    pub(crate) sent: usize,
    pub(crate) error: Option<io::Error>,
}

impl Outcome {
    pub(crate) fn into_result(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}

impl Write {
    #[inline]
    pub(crate) fn new(object: &Object, message: Message) -> Self {
        let (number, object) = (object.epoch(), Some(object.clone()));
        Self { object, message: Some(message), number, watch: Watch::new() }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        let outcome = std::task::ready!(self.poll_in_turn(cx));
        self.finish();
        Poll::Ready(outcome)
    }

    /// Like `poll`, with a shortcut for a plain buffer that is the descriptor's only write, as most
    /// are. `unpack` is inlined on each path, so that the buffer is moved only once.
    #[inline(always)]
    pub(crate) fn poll_plain<T>(
        &mut self,
        cx: &Context<'_>,
        unpack: impl Fn(Message, usize, Option<io::Error>) -> T,
    ) -> Poll<T> {
        if let Some(object) = &self.object {
            let descriptor = object.descriptor();
            let core = &descriptor.core;
            let mut state = descriptor.state.lock();
            if self.message.is_none() {
                let is_sent = |entry: &mut Entry| {
                    entry.status == Status::Done && entry.error.is_none() && entry.waker.is_none()
                };
                if state.output.entries.only().is_some_and(is_sent) {
                    let Entry { message, sent, .. } = state.output.entries.take_only();
                    drop(state);
                    self.finish();
                    return Poll::Ready(unpack(message, sent, None));
                }
            } else if let Some(bytes) = self.message.as_ref().and_then(Message::plain_bytes)
                && ambient::is_unhindered()
                && state.is_clear_to_send()
                && object.epoch() == self.number
            {
                let length = bytes.len();
                let attempt = (!core.poller.engine.performs_sends(core)).then(|| {
                    core.count(Count::SystemCalls);
                    sys::send(state.raw(), bytes)
                });
                let message = self.message.take().expect("it was just seen");
                if matches!(attempt, Some(Ok(sent)) if sent == length) {
                    drop(state);
                    self.finish();
                    return Poll::Ready(unpack(message, length, None));
                }
                let waker = attempt.is_none().then(|| cx.waker().clone());
                self.number = state.output.push(Entry::new(message, waker));
                core.work_started();
                match attempt {
                    None => {
                        state.start(descriptor, Side::Output);
                        return Poll::Pending;
                    }
                    Some(result) => descriptor.carry_on(state, result),
                }
            }
        }
        self.poll(cx).map(|Outcome { message, sent, error }| unpack(message, sent, error))
    }

    #[inline(always)]
    fn finish(&mut self) {
        ambient::spend();
        self.watch.clear();
        self.object = None;
    }

    #[inline(never)]
    fn poll_in_turn(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        // Put back only while the ticket is good, which a waker's panic must not leave in doubt.
        let object = self.object.take().expect("an operation was polled after it completed");
        let poll = self.step(&object, cx);
        self.object = poll.is_pending().then_some(object);
        poll
    }

    fn step(&mut self, object: &Object, cx: &Context<'_>) -> Poll<Outcome> {
        if self.message.is_some() && !ambient::has_share() {
            // It takes its place in the queue even though its job must let others run.
            if Watch::check(object.core()).is_ok()
                && object.epoch() == self.number
                && object.is_open()
                && let Some(message) = self.message.take()
                && let Some(refused) = start(object, &mut self.number, message, None)
            {
                return Poll::Ready(refused);
            }
            return ambient::give_way(cx);
        }
        let outcome = match self.message.take() {
            Some(message) => start(object, &mut self.number, message, Some(cx.waker())),
            None => collect(object, self.number, None, cx.waker()),
        };
        let outcome = outcome.or_else(|| {
            let cause = self.watch.poll(object.core(), cx.waker()).err()?;
            collect(object, self.number, Some(cause), cx.waker())
        });
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    #[cold]
    fn abandon(&self, object: &Object) {
        object.descriptor().update(|state, wakeups| state.abandon(self.number, wakeups));
    }
}

/// Queues the message, and replaces `number` with its ticket. Without a waker it takes no result.
fn start(
    object: &Object,
    number: &mut u32,
    message: Message,
    waker: Option<&Waker>,
) -> Option<Outcome> {
    let descriptor = object.descriptor();
    let unfired = Watch::check(&descriptor.core);
    descriptor.update(|state, wakeups| {
        if let Err(cause) = unfired.and_then(|()| descriptor.admits(state, *number)) {
            return Some(Outcome { message, sent: 0, error: Some(cause.into()) });
        }
        descriptor.core.work_started();
        *number = state.output.push(Entry::new(message, None));
        state.advance_output(descriptor, wakeups);
        state.collect(*number, waker?, wakeups)
    })
}

fn collect(object: &Object, ticket: u32, abort: Option<Abort>, waker: &Waker) -> Option<Outcome> {
    object.descriptor().update(|state, wakeups| {
        if let Some(cause) = abort {
            state.output.abort(ticket, cause, wakeups);
        }
        state.collect(ticket, waker, wakeups)
    })
}

impl super::State {
    fn collect(
        &mut self,
        ticket: u32,
        waker: &Waker,
        wakeups: &mut super::Wakeups,
    ) -> Option<Outcome> {
        if !self.output.is_deliverable(ticket) {
            wakeups.register(&mut self.output.entries.member(ticket).waker, waker);
            return None;
        }
        let Entry { message, sent, error, waker, .. } = self.output.take(ticket, wakeups);
        waker.into_iter().for_each(|waker| wakeups.discard(waker));
        Some(Outcome { message, sent, error })
    }
}

impl Drop for Write {
    #[inline]
    fn drop(&mut self) {
        if let (Some(object), None) = (&self.object, &self.message) {
            self.abandon(object);
        }
    }
}
