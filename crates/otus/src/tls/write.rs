//! The writes of a TLS stream.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::connection::{Connection, Place, Side};
use super::named::tls_operation;
use super::sender::lock;
use crate::buf::{BufError, BufResult, Contents, Payload, WriteBuf};
use crate::io::Stream;

/// The operation of [`TlsStream::write_all`](super::TlsStream::write_all).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WriteAll<S: Stream, B> {
    /// `None` once finished.
    message: Option<(Place<S>, Payload)>,
    /// How much has been encrypted, and so is bound to be sent.
    sealed: usize,
    /// How much the transport has taken.
    sent: usize,
    buffer: PhantomData<B>,
}

impl<S: Stream, B: WriteBuf> WriteAll<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B) -> Self {
        let message = Some((Place::new(connection, Side::Writing), buffer.into_payload()));
        Self { message, sealed: 0, sent: 0, buffer: PhantomData }
    }
}

impl<S: Stream, B: Contents> WriteAll<S, B> {
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<BufResult<usize, B>> {
        let Self { message, sealed, sent, .. } = self;
        let (place, payload) =
            message.as_mut().expect("an operation was polled after it completed");
        let result = ready!(place.poll(cx, |connection, recheck, cx| {
            loop {
                ready!(connection.poll_flush(cx)).inspect_err(|_| *sealed = *sent)?;
                *sent = *sealed;
                if *sent == payload.len() {
                    return Poll::Ready(Ok(()));
                }
                recheck()?;
                *sealed += lock(&connection.sender).seal(&connection.session, payload, *sent)?;
            }
        }));
        let buffer = B::from_payload(message.take().expect("it was just polled").1);
        Poll::Ready(match result {
            Ok(()) => Ok((*sealed, buffer)),
            Err(error) => Err(BufError::new(error, *sealed, buffer)),
        })
    }
}

tls_operation!(WriteAll<S, B: Contents> => BufResult<usize, B>, |this, cx| this.advance(cx));

impl<S: Stream, B> Drop for WriteAll<S, B> {
    fn drop(&mut self) {
        if let Some((place, payload)) = self.message.take()
            && self.sealed > 0
        {
            lock(&place.connection.sender).adopt(payload, self.sealed);
        }
    }
}

/// The operation of [`TlsStream::shutdown`](super::TlsStream::shutdown).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Shutdown<S: Stream>(Option<Place<S>>);

impl<S: Stream> Shutdown<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>) -> Self {
        Self(Some(Place::new(connection, Side::Writing)))
    }
}

tls_operation!(Shutdown<S> => io::Result<()>, |this, cx| {
    let place = this.0.as_mut().expect("an operation was polled after it completed");
    let result = ready!(place.poll(cx, |connection, _, cx| {
        loop {
            ready!(connection.poll_flush(cx))?;
            if !lock(&connection.sender).end(&connection.session) {
                return Poll::Ready(Ok(()));
            }
        }
    }));
    this.0 = None;
    Poll::Ready(result)
});
