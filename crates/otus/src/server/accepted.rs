//! A stream whose traffic holds off the idle timeout.

use std::any::Any;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::activity::Activity;
use crate::buf::{BufError, Chunk, Contents, WriteBuf};
use crate::executor::Operation;
use crate::io::traits::{Internal, Lent, Own, Small, forward_queue_methods};
use crate::io::{QueueStream, ReadStream, WriteStream};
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
        Tracked { operation, activity: self.activity.timeout.map(|_| self.activity.clone()) }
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

    #[inline]
    fn __read_ahead(&self, _: Internal) -> Option<Own<'_>> {
        self.stream.__read_ahead(Internal)
    }

    #[inline]
    fn __note_read(&self, own: Own<'_>) {
        self.stream.__note_read(own);
        self.activity.note_use();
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
    fn __queue_small(&self, message: Small<'_>) -> io::Result<bool> {
        self.stream.__queue_small(message).inspect(|_| self.activity.note_use())
    }

    fn __send_lent(&self, bytes: Lent<'_>) -> io::Result<usize> {
        self.stream.__send_lent(bytes).inspect(|_| self.activity.note_use())
    }
}

/// The write queue of `S`. A message that it takes restarts the idle timeout, as a flush does.
impl<S: QueueStream> Accepted<S> {
    /// As [`TcpStream::queue`].
    #[inline]
    pub fn queue<B: WriteBuf>(&self, buffer: B) -> Tracked<S::Queue<B>> {
        self.track(self.stream.queue(buffer))
    }

    /// As [`TcpStream::queue_slice`].
    #[inline]
    pub fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> Tracked<S::QueueSlice<'a>> {
        self.track(self.stream.queue_slice(bytes))
    }

    /// As [`TcpStream::try_queue`].
    #[inline]
    pub fn try_queue<B: WriteBuf>(&self, buffer: B) -> Result<(), BufError<B>> {
        self.stream.try_queue(buffer).inspect(|()| self.activity.note_use())
    }

    /// As [`TcpStream::flush`].
    pub fn flush(&self) -> Tracked<S::Flush> {
        self.track(self.stream.flush())
    }

    /// As [`TcpStream::queued`].
    pub fn queued(&self) -> usize {
        self.stream.queued()
    }

    /// As [`TcpStream::set_queue_limit`].
    pub fn set_queue_limit(&self, bytes: usize) {
        self.stream.set_queue_limit(bytes);
    }
}

impl<S: QueueStream> QueueStream for Accepted<S> {
    type Queue<B: Contents> = Tracked<S::Queue<B>>;
    type QueueSlice<'a> = Tracked<S::QueueSlice<'a>>;
    type Flush = Tracked<S::Flush>;

    forward_queue_methods!();
}

/// An operation of an [`Accepted`] stream.
#[derive(Debug)]
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Tracked<F> {
    operation: F,
    /// `None` if there is no idle timeout to restart.
    activity: Option<Arc<Activity>>,
}

impl<F: Future + Unpin> Future for Tracked<F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let output = ready!(Pin::new(&mut self.operation).poll(cx));
        self.activity.iter().for_each(|activity| activity.note_use());
        Poll::Ready(output)
    }
}

impl<O: Operation + Unpin> Operation for Tracked<O> {}
