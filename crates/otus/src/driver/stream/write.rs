//! The future behind every write, flush, shutdown and connect.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::outbox::{Content, Entry, Extent, Outbox};
use crate::buf::{BufError, BufResult};
use crate::driver::backend::{Core, Gate, Wakeups};
use crate::scheduler::{CancelCount, Cue};

/// A user's hold on whatever owns an outbox and sends its entries.
pub(crate) trait Sink: Clone {
    type Message: Content;

    fn core(&self) -> &Arc<Core>;

    fn cancels(&self) -> &CancelCount;

    /// Tells a later dump that a write waits for it, unless the gate can by `cancels`.
    fn note_wait(&self) {}

    /// Calls `change` under the lock, and then sends what has become possible. `change` is also told
    /// whether the active entry is held, and what becomes of `message` if that is a new one.
    fn update_outbox<R>(
        &self,
        message: Option<Self::Message>,
        change: impl FnOnce(
            &mut Outbox<Self::Message>,
            Option<Admission<Self::Message>>,
            bool,
            &mut Wakeups,
        ) -> R,
    ) -> R;
}

/// What becomes of a new message.
pub(crate) enum Admission<M> {
    Admitted(M),
    /// It ends at once, as after a close.
    Answered(M, io::Result<()>),
}

pub(crate) struct Write<S: Sink> {
    /// `None` once finished.
    pub(in crate::driver) sink: Option<S>,
    /// The message is here until it joins the outbox. `place` changes under the lock, before any
    /// waker is called, so a waker's panic leaves it true.
    pub(in crate::driver) message: Option<S::Message>,
    pub(in crate::driver) place: Place,
    pub(in crate::driver) gate: Gate,
}

#[derive(Clone, Copy)]
pub(in crate::driver) enum Place {
    Outside(Extent),
    InOutbox(u32),
    Collected,
}

/// A message, back from the outbox.
pub(crate) struct Outcome<M> {
    /// `None` if the queue has taken it.
    pub(crate) message: Option<M>,
    pub(crate) sent: usize,
    pub(crate) error: Option<io::Error>,
}

impl<M> Outcome<M> {
    pub(crate) fn into_result(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    /// The result, with the buffer that `unpack` gets out of the message.
    #[inline(always)]
    pub(crate) fn with_buffer<B>(self, unpack: impl FnOnce(M) -> B) -> BufResult<usize, B> {
        let buffer = unpack(self.message.expect("only the queue keeps a message"));
        match self.error {
            None => Ok((self.sent, buffer)),
            Some(error) => Err(BufError::new(error, self.sent, buffer)),
        }
    }
}

impl<S: Sink> Write<S> {
    #[inline]
    pub(crate) fn new(sink: &S, message: S::Message) -> Self {
        Self::with_extent(sink, message, Extent::All, Gate::new(Some(sink.cancels())))
    }

    #[inline]
    pub(crate) fn with_extent(sink: &S, message: S::Message, extent: Extent, gate: Gate) -> Self {
        let (sink, message) = (Some(sink.clone()), Some(message));
        Self { sink, message, place: Place::Outside(extent), gate }
    }

    #[inline(never)]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Outcome<S::Message>> {
        let Self { sink, message, place, gate } = self;
        let sink = sink.as_ref().expect("an operation was polled after it completed");
        let poll = gate.poll(sink.core(), Some(sink.cancels()), cx, |cue| {
            let answer = match (cue, *place) {
                (Cue::Abort(cause), Place::InOutbox(ticket)) => {
                    sink.update_outbox(None, |outbox, _, is_held, wakeups| {
                        outbox.abort(ticket, cause, is_held, wakeups);
                    });
                    None
                }
                (Cue::Abort(cause), _) => Some(Err(cause.into())),
                (_, Place::Outside(extent)) => join(sink, message, extent, place),
                _ => None,
            };
            match (answer, *place) {
                _ if cue == Cue::TakePlace => Poll::Pending,
                (None, Place::InOutbox(ticket)) => {
                    sink.update_outbox(None, |outbox, _, _, wakeups| {
                        let outcome = outbox.collect(ticket, cx.waker(), wakeups);
                        if outcome.is_some() {
                            *place = Place::Collected;
                        }
                        outcome.map_or(Poll::Pending, Poll::Ready)
                    })
                }
                (answer, _) => {
                    let error = answer.and_then(Result::err);
                    Poll::Ready(Outcome { message: message.take(), sent: 0, error })
                }
            }
        });
        if poll.is_ready() {
            self.sink = None;
        } else {
            sink.note_wait();
        }
        poll
    }
}

/// Moves `message` into the outbox, or else leaves it and gives its result.
fn join<S: Sink>(
    sink: &S,
    message: &mut Option<S::Message>,
    extent: Extent,
    place: &mut Place,
) -> Option<io::Result<()>> {
    sink.update_outbox(message.take(), |outbox, admission, _, wakeups| match admission? {
        Admission::Admitted(admitted) => {
            let entry = Entry::new(admitted, extent, None);
            *place = Place::InOutbox(outbox.push(sink.core(), entry, wakeups));
            None
        }
        Admission::Answered(refused, result) => {
            *message = Some(refused);
            Some(result)
        }
    })
}

impl<S: Sink> Drop for Write<S> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(sink), Place::InOutbox(ticket)) = (&self.sink, self.place) {
            abandon(sink, ticket);
        }
    }
}

#[cold]
fn abandon(sink: &impl Sink, ticket: u32) {
    sink.update_outbox(None, |outbox, _, is_held, wakeups| {
        outbox.abandon(ticket, is_held, wakeups);
    });
}
