//! The future behind every write, shutdown and connect.

use std::io;
use std::task::{Context, Poll, Waker};

use super::message::{Extent, Message};
use super::object::{Locked, Object};
use super::outbox::{Entry, Stage};
use super::state::State;
use crate::base::ambient;
use crate::base::error::Abort;
use crate::buf::{BufError, BufResult};
use crate::driver::backend::{Driver, Gate, Interest, Wakeups};
use crate::driver::object::quota::LONGEST_COPIED;
use crate::scheduler::{Count, Cue};

pub(crate) struct Write {
    /// `None` once finished.
    object: Option<Object>,
    /// The message is here until it joins the outbox. It and `place` change under the
    /// source's lock, before any waker is called, so a waker's panic leaves them true.
    message: Option<Message>,
    place: Place,
    gate: Gate,
}

#[derive(Clone, Copy)]
enum Place {
    Outside(Extent),
    InOutbox(u32),
    Collected,
}

/// A message, back from the outbox.
pub(crate) struct Outcome {
    message: Message,
    sent: usize,
    error: Option<io::Error>,
}

impl Outcome {
    pub(crate) fn into_result(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    /// The result, with the buffer that `unpack` gets out of the message.
    #[inline(always)]
    pub(crate) fn with_buffer<B>(self, unpack: impl FnOnce(Message) -> B) -> BufResult<usize, B> {
        let buffer = unpack(self.message);
        match self.error {
            None => Ok((self.sent, buffer)),
            Some(error) => Err(BufError::new(error, self.sent, buffer)),
        }
    }
}

impl Write {
    #[inline]
    pub(crate) fn new(object: &Object, message: Message) -> Self {
        Self::with_extent(object, message, Extent::All, object.gate())
    }

    #[inline]
    pub(crate) fn with_extent(
        object: &Object,
        message: Message,
        extent: Extent,
        gate: Gate,
    ) -> Self {
        Self {
            object: Some(object.clone()),
            message: Some(message),
            place: Place::Outside(extent),
            gate,
        }
    }

    /// Like `poll`, with a shortcut for a plain buffer that is the source's only write, as most
    /// are. `unpack` is inlined on each path, so that the buffer is moved only once.
    #[inline(always)]
    pub(crate) fn poll_plain<T>(
        &mut self,
        cx: &Context<'_>,
        unpack: impl Fn(Outcome) -> T,
    ) -> Poll<T> {
        let mut wakeups = None;
        if let Some(mut locked) = Locked::new(&mut self.object) {
            let (source, state) = locked.parts();
            let core = &source.core;
            let (mut transport, _, output) = state.parts(core);
            if let Place::InOutbox(ticket) = self.place {
                if let Some(Entry { message, sent, .. }) = output.outbox.take_if_sent(ticket) {
                    locked.release();
                    self.place = Place::Collected;
                    self.gate.finish();
                    return Poll::Ready(unpack(Outcome { message, sent, error: None }));
                }
            } else if let Place::Outside(extent) = self.place
                && transport.endpoint.is_corked
                && ambient::has_handler()
                && self.gate.is_clear(&source.cancels)
            {
                // It only joins those that will go out when the batch of jobs ends.
                let waker = cx.waker().clone();
                let message = self.message.take().expect("it is outside the outbox");
                let entry = Entry::new(message, extent, Some(waker));
                self.place = Place::InOutbox(output.outbox.push_plain(entry));
                self.gate.start();
                core.work_started();
                return Poll::Pending;
            } else if let Place::Outside(extent) = self.place
                && let Some(payload) = self.message.as_ref().and_then(Message::payload)
                && let Some(bytes) = Interest::Send(payload, 0).plain_bytes()
                && self.gate.is_clear(&source.cancels)
                && output.is_clear(&transport)
            {
                let length = payload.len();
                let is_corked = ambient::has_handler()
                    && length <= LONGEST_COPIED
                    && Driver::note_submitted_write(core);
                let may_call = !is_corked
                    && !Driver::prefers_request(
                        core,
                        transport.endpoint,
                        Interest::Send(payload, 0),
                    );
                let attempt = may_call.then(|| {
                    core.count(Count::SystemCalls);
                    transport.descriptor().send(bytes)
                });
                // First, since a panic here must not drop the user's buffer under the lock.
                let waker = attempt.is_none().then(|| cx.waker().clone());
                let message = self.message.take().expect("it was just seen");
                if matches!(attempt, Some(Ok(sent)) if sent == length) {
                    locked.release();
                    self.place = Place::Collected;
                    self.gate.finish();
                    return Poll::Ready(unpack(Outcome { message, sent: length, error: None }));
                }
                let ticket = output.outbox.entries.push_only(Entry::new(message, extent, waker));
                output.outbox.active = Some(ticket);
                self.place = Place::InOutbox(ticket);
                self.gate.start();
                core.work_started();
                let Some(result) = attempt else {
                    match is_corked {
                        true => transport.cork(),
                        false => transport
                            .start(output.outbox.entries.member(ticket).message.interest(0)),
                    }
                    return Poll::Pending;
                };
                let count = *result.as_ref().unwrap_or(&0);
                let wakeups = wakeups.insert(Wakeups::default());
                output.record(&mut transport, count, result.err(), wakeups);
                state.advance(core, wakeups);
            }
        }
        if let (Some(wakeups), Some(object)) = (&mut wakeups, &self.object) {
            wakeups.deliver(object.core());
        }
        self.poll(cx).map(unpack)
    }

    #[inline(never)]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        let Self { object, message, place, gate } = self;
        let source = object.as_ref().expect("an operation was polled after it completed").source();
        let core = &source.core;
        let poll = gate.poll(core, Some(&source.cancels), cx, |cue| {
            let outcome = source.update(|state, wakeups| {
                let (mut transport, _, output) = state.parts(core);
                let mut refusal = None;
                match (cue, *place) {
                    (Cue::Abort(cause), Place::InOutbox(ticket)) => {
                        output.abort(&mut transport, ticket, cause, wakeups)
                    }
                    (Cue::Abort(cause), _) => refusal = Some(cause),
                    (_, Place::Outside(_)) if !transport.is_open() => refusal = Some(Abort::Closed),
                    (_, Place::Outside(extent)) if let Some(message) = message.take() => {
                        *place = Place::InOutbox(output.push(
                            &mut transport,
                            Entry::new(message, extent, None),
                            wakeups,
                        ));
                    }
                    _ => {}
                }
                match refusal {
                    _ if cue == Cue::TakePlace => None,
                    Some(cause) => message.take().map(|message| Outcome {
                        message,
                        sent: 0,
                        error: Some(cause.into()),
                    }),
                    None => collect(state, place, cx.waker(), wakeups),
                }
            });
            outcome.map_or(Poll::Pending, Poll::Ready)
        });
        if poll.is_ready() {
            self.object = None;
        }
        poll
    }
}

/// Takes the entry if its result may be delivered, and otherwise has `waker` woken when it may.
fn collect(
    state: &mut State,
    place: &mut Place,
    waker: &Waker,
    wakeups: &mut Wakeups,
) -> Option<Outcome> {
    let (outbox, Place::InOutbox(ticket)) = (&mut state.output.outbox, *place) else { return None };
    if let stage @ Stage::Accepted = &mut outbox.entries.member(ticket).stage {
        // The message stays, and nobody asks for it back after a success.
        (*stage, *place) = (Stage::Queued, Place::Collected);
        return Some(Outcome { message: Message::Flush, sent: 0, error: None });
    } else if !outbox.is_deliverable(ticket) {
        wakeups.register(&mut outbox.entries.member(ticket).waker, waker);
        return None;
    }
    *place = Place::Collected;
    let Entry { message, sent, error, waker, .. } = outbox.take(ticket, wakeups);
    waker.into_iter().for_each(|waker| wakeups.discard(waker));
    Some(Outcome { message, sent, error })
}

#[cold]
fn abandon(object: &Object, ticket: u32) {
    object.source().update(|state, wakeups| {
        let (mut transport, _, output) = state.parts(object.core());
        output.abandon(&mut transport, ticket, wakeups);
    });
}

impl Drop for Write {
    #[inline]
    fn drop(&mut self) {
        if let (Some(object), Place::InOutbox(ticket)) = (&self.object, self.place) {
            abandon(object, ticket);
        }
    }
}
