//! A stream whose traffic holds off the idle timeout.

use std::any::Any;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::activity::Activity;
use crate::buf::{Chunk, Contents, WriteBuf};
use crate::executor::Operation;
use crate::io::traits::{Lent, Small};
use crate::io::{ReadStream, WriteStream};
use crate::net::TcpStream;

/// The stream that an [`Acceptor`](super::Acceptor) hands out. Each receive or write that ends
/// restarts the idle timeout. Cancels and drops do what they do on `S`.
#[derive(Clone, Debug)]
pub struct Accepted<S> {
    stream: S,
    activity: Arc<Activity>,
}

impl<S> Accepted<S> {
    pub(super) fn new(stream: S, activity: Arc<Activity>) -> Self {
        Self { stream, activity }
    }

    /// The listener's own stream, for its options and its other operations. The idle timeout does
    /// not see those, unless they are passed through [`track`](Self::track).
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// Restarts the idle timeout when `operation` ends.
    #[inline]
    pub fn track<F: Future + Unpin>(&self, operation: F) -> Tracked<F> {
        Tracked { operation, activity: self.activity.clone() }
    }
}

/// The TCP connection that `stream` is, with or without an [`Accepted`] around it.
pub(crate) fn as_tcp(stream: &dyn Any) -> Option<&TcpStream> {
    stream.downcast_ref().or_else(|| stream.downcast_ref().map(Accepted::get_ref))
}

impl<S: ReadStream> ReadStream for Accepted<S> {
    type Recv = Tracked<S::Recv>;

    #[inline]
    fn recv(&self) -> Self::Recv {
        self.track(self.stream.recv())
    }

    fn unread(&self, chunk: Chunk) {
        self.stream.unread(chunk);
    }
}

impl<S: WriteStream> WriteStream for Accepted<S> {
    type WriteAll<B: Contents> = Tracked<S::WriteAll<B>>;
    type Shutdown = S::Shutdown;

    #[inline]
    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
        self.track(self.stream.write_all(buffer))
    }

    fn shutdown(&self) -> Self::Shutdown {
        self.stream.shutdown()
    }

    #[inline]
    fn queue_small(&self, message: Small<'_>) -> io::Result<bool> {
        self.stream.queue_small(message).inspect(|_| self.activity.note_use())
    }

    fn send_lent(&self, bytes: Lent<'_>) -> io::Result<usize> {
        self.stream.send_lent(bytes).inspect(|_| self.activity.note_use())
    }
}

/// An operation of an [`Accepted`] stream.
#[derive(Debug)]
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Tracked<F> {
    operation: F,
    activity: Arc<Activity>,
}

impl<F: Future + Unpin> Future for Tracked<F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let output = ready!(Pin::new(&mut self.operation).poll(cx));
        self.activity.note_use();
        Poll::Ready(output)
    }
}

impl<O: Operation + Unpin> Operation for Tracked<O> {}
