//! A source as the owner of an outbox, and the shortcut of a lone write.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::message::Message;
use super::object::Object;
use crate::base::waits;
use crate::driver::backend::{Core, Driver, Interest, Wakeups};
use crate::driver::stream::{self, Admission, Content, Entry, Outbox, Outcome, Place, Sink};
use crate::scheduler::{CancelCount, Count};

pub(crate) type Write = stream::Write<Object>;

impl Sink for Object {
    type Message = Message;

    #[inline]
    fn core(&self) -> &Arc<Core> {
        self.core()
    }

    #[inline]
    fn cancels(&self) -> &CancelCount {
        &self.source().cancels
    }

    fn update_outbox<R>(
        &self,
        message: Option<Message>,
        change: impl FnOnce(&mut Outbox<Message>, Option<Admission<Message>>, bool, &mut Wakeups) -> R,
    ) -> R {
        self.source().update(|state, wakeups| {
            let (transport, _, output) = state.parts(self.core());
            let admission = message.map(|message| match message {
                _ if transport.is_open() => Admission::Admitted(message),
                // A pipe's shutdown has closed it, though its user has not.
                Message::Flush | Message::Shutdown if transport.is_shut_down_pipe() => {
                    Admission::Answered(message, Ok(()))
                }
                _ => Admission::Answered(message, transport.refusal_of_bytes().map_or(Ok(()), Err)),
            });
            let result = change(&mut output.outbox, admission, transport.is_sending(), wakeups);
            // A task that waits for a message to be sent will write no more meanwhile.
            transport.endpoint.is_corked &= output.outbox.ends_with_queued();
            result
        })
    }
}

impl Write {
    /// Like `poll`, with a shortcut for a plain buffer that is the source's only write, as most
    /// are. `unpack` is inlined on each path, so that the buffer is moved only once.
    #[inline(always)]
    pub(crate) fn poll_plain<T>(
        &mut self,
        cx: &Context<'_>,
        unpack: impl Fn(Outcome<Message>) -> T,
    ) -> Poll<T> {
        match self.take_shortcut(cx) {
            Some(Poll::Ready(outcome)) => {
                self.place = Place::Collected;
                self.sink = None;
                self.gate.finish();
                Poll::Ready(unpack(outcome))
            }
            Some(Poll::Pending) => {
                if let Some(object) = &self.sink {
                    waits::note_object(&**object.source());
                }
                Poll::Pending
            }
            None => self.poll(cx).map(unpack),
        }
    }

    #[inline(always)]
    fn take_shortcut(&mut self, cx: &Context<'_>) -> Option<Poll<Outcome<Message>>> {
        let source = self.sink.as_ref()?.source();
        let core = &source.core;
        let mut state = source.lock();
        let (mut transport, _, output) = state.parts(core);
        let extent = match self.place {
            Place::Outside(extent) => extent,
            _ => return output.outbox.collect_only().map(Poll::Ready),
        };
        let payload = self.message.as_ref()?.payload()?;
        let interest = Interest::Send(payload, 0);
        let (bytes, length) = (interest.plain_bytes()?, payload.len());
        if !self.gate.is_clear(&source.cancels) || !output.is_clear(&transport) {
            return None;
        }
        let attempt = (!Driver::prefers_request(core, transport.endpoint, interest)).then(|| {
            core.count(Count::SystemCalls);
            transport.descriptor().send(bytes)
        });
        // First, since a panic here must not drop the user's buffer under the lock.
        let waker = attempt.is_none().then(|| cx.waker().clone());
        let message = self.message.take()?;
        if matches!(attempt, Some(Ok(sent)) if sent == length) {
            transport.note_sent(length);
            return Some(Poll::Ready(Outcome {
                message: Some(message),
                sent: length,
                error: None,
            }));
        }
        let entry = Entry::new(message, extent, waker);
        self.place = Place::InOutbox(output.outbox.push_plain(core, entry));
        self.gate.start();
        let Some(result) = attempt else {
            transport.start(output.outbox.active()?.message.interest(0));
            return Some(Poll::Pending);
        };
        let mut wakeups = Wakeups::default();
        output.record(&mut transport, *result.as_ref().unwrap_or(&0), result.err(), &mut wakeups);
        state.advance(core, &mut wakeups);
        drop(state);
        wakeups.deliver(core);
        None
    }
}
