//! The future behind every write, shutdown and connect.

use std::io;
use std::task::{Context, Poll, Waker};

use super::output::{Entry, Status};
use super::{Message, Object, Side, State, Wakeups};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::{Watch, sys};
use crate::scheduler::Count;

const COMPLETED: &str = "an operation was polled after it completed";

pub(crate) struct Write {
    /// `None` once finished.
    object: Option<Object>,
    /// `None` once it is in the descriptor's queue.
    message: Option<Message>,
    place: Place,
    watch: Watch,
}

/// Changes under the descriptor's lock, before any waker is called, so a waker's panic leaves it true.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside { epoch: u32 },
    Queued { ticket: u32 },
    Collected,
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
        let (place, object) = (Place::Outside { epoch: object.epoch() }, Some(object.clone()));
        Self { object, message: Some(message), place, watch: Watch::new() }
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
            let mut state = descriptor.lock();
            if let Place::Queued { .. } = self.place {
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
                && self.place == (Place::Outside { epoch: object.epoch() })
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
                self.place =
                    Place::Queued { ticket: state.output.push_only(Entry::new(message, waker)) };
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
        self.place = Place::Collected;
        self.watch.clear();
        self.object = None;
    }

    #[inline(never)]
    fn poll_in_turn(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        let Self { object, message, place, watch } = self;
        let object = object.as_ref().expect(COMPLETED);
        if message.is_some() && !ambient::has_share() {
            // It takes its place in the queue even though its job must let others run.
            if Watch::check(object.core()).is_ok()
                && *place == (Place::Outside { epoch: object.epoch() })
                && object.is_open()
                && let Some(message) = message.take()
                && let Some(refused) = place.enter(object, message, None)
            {
                return Poll::Ready(refused);
            }
            return ambient::give_way(cx);
        }
        let outcome = match message.take() {
            Some(message) => place.enter(object, message, Some(cx.waker())),
            None => place.check(object, None, cx.waker()),
        };
        let outcome = outcome.or_else(|| {
            let cause = watch.poll(object.core(), cx.waker()).err()?;
            place.check(object, Some(cause), cx.waker())
        });
        outcome.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Place {
    /// Queues the message. Without a waker it takes no result.
    fn enter(
        &mut self,
        object: &Object,
        message: Message,
        waker: Option<&Waker>,
    ) -> Option<Outcome> {
        let Self::Outside { epoch } = *self else { panic!("{COMPLETED}") };
        let descriptor = object.descriptor();
        let unfired = Watch::check(&descriptor.core);
        descriptor.update(|state, wakeups| {
            if let Err(cause) = unfired.and_then(|()| descriptor.admits(state, epoch)) {
                return Some(Outcome { message, sent: 0, error: Some(cause.into()) });
            }
            descriptor.core.work_started();
            let ticket = state.output.push(Entry::new(message, None));
            *self = Self::Queued { ticket };
            state.advance_output(descriptor, wakeups);
            self.collect(state, ticket, waker?, wakeups)
        })
    }

    fn check(&mut self, object: &Object, abort: Option<Abort>, waker: &Waker) -> Option<Outcome> {
        let Self::Queued { ticket } = *self else { panic!("{COMPLETED}") };
        object.descriptor().update(|state, wakeups| {
            if let Some(cause) = abort {
                state.output.abort(ticket, cause, wakeups);
            }
            self.collect(state, ticket, waker, wakeups)
        })
    }

    fn collect(
        &mut self,
        state: &mut State,
        ticket: u32,
        waker: &Waker,
        wakeups: &mut Wakeups,
    ) -> Option<Outcome> {
        if !state.output.is_deliverable(ticket) {
            wakeups.register(&mut state.output.entries.member(ticket).waker, waker);
            return None;
        }
        *self = Self::Collected;
        let Entry { message, sent, error, waker, .. } = state.output.take(ticket, wakeups);
        waker.into_iter().for_each(|waker| wakeups.discard(waker));
        Some(Outcome { message, sent, error })
    }
}

#[cold]
fn abandon(object: &Object, ticket: u32) {
    object.descriptor().update(|state, wakeups| state.abandon(ticket, wakeups));
}

impl Drop for Write {
    #[inline]
    fn drop(&mut self) {
        if let (Some(object), Place::Queued { ticket }) = (&self.object, self.place) {
            abandon(object, ticket);
        }
    }
}
