//! The writes of a stream, and the wait for its release.

use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::base::named::operation;
use crate::buf::{BufResult, Contents, WriteBuf};
use crate::driver::stream::Outcome;
use crate::driver::target::{AnyWrite, Rejected, Target};
use crate::driver::{Extent, Message, WaitClosed};

/// The operation of a stream's `write_all` and `write_some`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Write<B>(AnyWrite, PhantomData<B>);

impl<B: WriteBuf> Write<B> {
    #[inline(always)]
    pub(crate) fn new(target: Target<'_>, buffer: B, extent: Extent) -> Self {
        let message = Message::Bytes(buffer.into_payload());
        Self(target.write(message, extent, target.gate()), PhantomData)
    }
}

operation!(Write<B: Contents> => BufResult<usize, B>, |this, cx| {
    this.0.poll(cx, |outcome| outcome.with_buffer(|message| B::from_payload(message.into_payload())))
});

/// A flush, or a message that the queue could not take at once.
pub(super) enum Waiting {
    Native(AnyWrite),
    /// A stream that has no queue is given a write instead.
    Foreign(Pin<Box<dyn Future<Output = Result<(), Rejected>> + Send>>),
}

impl Waiting {
    pub(super) fn by_writing<B: WriteBuf>(
        mut write: impl Future<Output = BufResult<usize, B>> + Unpin + Send + 'static,
    ) -> Self {
        Self::Foreign(Box::pin(std::future::poll_fn(move |cx| {
            let result = ready!(Pin::new(&mut write).poll(cx));
            Poll::Ready(result.map(drop).map_err(|failure| {
                let (error, buffer) = failure.into_parts();
                (error, Some(buffer.into_payload()))
            }))
        })))
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Rejected>> {
        match self {
            Self::Native(write) => write.poll(cx, |Outcome { message, error, .. }| match message {
                Some(Message::Bytes(payload)) => {
                    error.map_or(Ok(()), |it| Err((it, Some(payload))))
                }
                _ => error.map_or(Ok(()), |error| Err((error, None))),
            }),
            Self::Foreign(write) => write.as_mut().poll(cx),
        }
    }
}

/// The operation of a stream's `flush`.
///
/// ```
/// async fn say_goodbye(stream: &otus::net::TcpStream) -> std::io::Result<()> {
///     stream.queue("goodbye\n").await?;
///     stream.flush().await
/// }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Flush(Waiting);

impl Flush {
    pub(crate) fn new(target: Target<'_>) -> Self {
        Self(Waiting::Native(target.write(Message::Flush, Extent::All, target.gate())))
    }

    pub(super) fn by_writing(
        write: impl Future<Output = BufResult<usize, Vec<u8>>> + Unpin + Send + 'static,
    ) -> Self {
        Self(Waiting::by_writing(write))
    }
}

operation!(Flush => io::Result<()>, |this, cx| this.0.poll(cx).map_err(|(error, _)| error));

/// The operation of a stream's `shutdown`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Shutdown(AnyWrite);

impl Shutdown {
    pub(crate) fn new(target: Target<'_>) -> Self {
        Self(target.write(Message::Shutdown, Extent::All, target.gate()))
    }
}

operation!(Shutdown => io::Result<()>, |this, cx| this.0.poll(cx, Outcome::into_result));

/// The operation of an object's `closed`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Closed(pub(crate) WaitClosed);

operation!(Closed => io::Result<()>, |this, cx| this.0.poll(cx));
