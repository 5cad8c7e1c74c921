//! A transfer that one call completes, such as a datagram. Most find the output clear and are sent
//! in their first poll, so they are boxed and join the outbox only if they have to wait.

use std::io::ErrorKind;
use std::task::{Context, Poll};

use super::message::{Message, Transfer};
use super::object::Object;
use super::write::Write;
use crate::buf::{BufError, BufResult};
use crate::driver::backend::Gate;
use crate::driver::stream::Extent;
use crate::scheduler::Count;

pub(crate) struct SingleCall<T> {
    new: Option<(Object, Gate, T)>,
    waiting: Option<Box<Write>>,
}

impl<T: Transfer> SingleCall<T> {
    #[inline]
    pub(crate) fn new(object: &Object, transfer: T) -> Self {
        Self { new: Some((object.clone(), object.gate(), transfer)), waiting: None }
    }

    /// `unpack` gets the buffer out of the transfer.
    #[inline]
    pub(crate) fn poll<B>(
        &mut self,
        cx: &Context<'_>,
        unpack: impl FnOnce(T) -> B,
    ) -> Poll<BufResult<usize, B>> {
        if let Some((object, gate, transfer)) = &mut self.new {
            let (source, mut state) = (object.source(), object.source().lock());
            let (transport, _, output) = state.parts(&source.core);
            // A connection's failure must be kept for its reads, which the outbox does.
            let is_clear = !transport.endpoint.kind.is_connection()
                && output.has_nothing_ahead(&transport)
                && gate.lets_through(&source.core, &source.cancels);
            let result = is_clear.then(|| {
                source.core.count(Count::SystemCalls);
                transport.descriptor().calling(|descriptor| transfer.attempt(descriptor))
            });
            drop(state);
            let (object, mut gate, transfer) = self.new.take().expect("it was just seen");
            let must_repeat = |kind| matches!(kind, ErrorKind::WouldBlock | ErrorKind::Interrupted);
            if let Some(result) =
                result.filter(|it| !it.as_ref().is_err_and(|error| must_repeat(error.kind())))
            {
                gate.finish();
                return Poll::Ready(match result {
                    Ok(count) => Ok((count, unpack(transfer))),
                    Err(error) => Err(BufError::new(error, 0, unpack(transfer))),
                });
            }
            let message = Message::Custom(Box::new(transfer));
            self.waiting = Some(Box::new(Write::with_extent(&object, message, Extent::All, gate)));
        }
        let write = self.waiting.as_mut().expect("an operation was polled after it completed");
        write.poll(cx).map(|outcome| outcome.with_buffer(|message| unpack(message.unbox())))
    }
}
