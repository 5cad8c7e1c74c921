//! What composed operations, TLS and the adapters need of a stream.

use std::io;

use crate::buf::{BufError, BufResult, Chunk, Contents, WriteBuf};
use crate::driver::Object;

/// The argument of a hidden method that needs no other.
///
/// Each hidden method of the stream traits takes a type that other crates can neither name nor make,
/// so they can neither implement nor call it. Its name starts with `__`, since it would still make a
/// method of the same name in another trait ambiguous.
///
/// ```compile_fail,E0603
/// fn ask(stream: impl otus::io::ReadStream) {
///     stream.__splice_from(otus::io::traits::Internal);
/// }
/// ```
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Internal;

/// How a copy or a composed read finds out that a stream is one of Otus's own. No other crate can
/// name or make one.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Own<'a>(pub(crate) &'a Object);

/// A small message that an adapter would like queued. No other crate can name or make one.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Small<'a>(pub(crate) &'a [u8]);

/// Bytes that TLS has only on loan. No other crate can name or make one.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Lent<'a>(pub(crate) &'a [io::IoSlice<'a>]);

/// A source of bytes. Like Otus's own objects, it is a cheap handle whose futures own what they use.
///
/// A future that you have no name for can be a `Pin<Box<dyn Future<Output = _> + Send>>`.
pub trait ReadStream: Clone + Send + Sync + 'static {
    /// The future of [`recv`](Self::recv).
    type Recv: Future<Output = io::Result<Option<Chunk>>> + Unpin + Send + 'static;

    /// Waits for at least one byte, or gives `None` at the end. A cancel or a drop must lose
    /// nothing.
    fn recv(&self) -> Self::Recv;

    /// Puts bytes back, so that the next read gives them before any others.
    fn unread(&self, chunk: Chunk);

    /// The object that a copy may splice this stream's bytes from.
    #[doc(hidden)]
    fn __splice_from(&self, _: Internal) -> Option<Own<'_>> {
        None
    }

    /// The object whose inbox has this stream's bytes, for a read that it can serve at once.
    #[doc(hidden)]
    fn __read_ahead(&self, _: Internal) -> Option<Own<'_>> {
        self.__splice_from(Internal)
    }

    /// Called after such a read, in place of a `recv` that has ended.
    #[doc(hidden)]
    fn __note_read(&self, _: Own<'_>) {}
}

/// A destination for bytes, and a cheap handle as a [`ReadStream`] is.
pub trait WriteStream: Clone + Send + Sync + 'static {
    /// The future of [`write_all`](Self::write_all).
    type WriteAll<B: Contents>: Future<Output = BufResult<usize, B>> + Unpin + Send;
    /// The future of [`shutdown`](Self::shutdown).
    type Shutdown: Future<Output = io::Result<()>> + Unpin + Send + 'static;

    /// Sends all of `buffer`, after the writes that were polled earlier and without interleaving.
    /// Success means that nothing is held back for a later flush.
    ///
    /// A cancel reports how many bytes were sent. A drop must not leave half a message in front of
    /// the next one.
    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B>;

    /// Tells the reader, after the earlier writes, that no more will come. A cancel or a drop
    /// before then leaves the stream open.
    fn shutdown(&self) -> Self::Shutdown;

    /// The object that a copy may splice this stream's bytes to.
    #[doc(hidden)]
    fn __splice_to(&self, _: Internal) -> Option<Own<'_>> {
        None
    }

    /// Copies the message to the stream's write queue, if it has one that holds little, and returns
    /// whether it did. A later write, even an empty one, waits for it and reports its failure.
    #[doc(hidden)]
    fn __queue_small(&self, _: Small<'_>) -> io::Result<bool> {
        Ok(false)
    }

    /// Sends what the system takes at once, if nothing else waits, and gives the count. It runs no
    /// user's code, so it may be called under a lock.
    #[doc(hidden)]
    fn __send_lent(&self, _: Lent<'_>) -> io::Result<usize> {
        Ok(0)
    }
}

/// A [`WriteStream`] that has a write queue, as each of Otus's own does. They have these methods
/// without this trait, which is for generic code. [`TcpStream::queue`](crate::net::TcpStream::queue)
/// has the rules.
///
/// ```
/// use otus::io::{QueueStream, ReadStream, ReadStreamExt};
///
/// async fn echo_lines(stream: impl ReadStream + QueueStream) -> std::io::Result<()> {
///     loop {
///         let (_, line) = stream.read_until(Vec::new(), b'\n', 1000).await?;
///         stream.queue(line).await?;
///     }
/// }
/// ```
pub trait QueueStream: WriteStream {
    /// The future of [`queue`](Self::queue).
    type Queue<B: Contents>: Future<Output = Result<(), BufError<B>>> + Unpin + Send;
    /// The future of [`queue_slice`](Self::queue_slice).
    type QueueSlice<'a>: Future<Output = io::Result<()>> + Unpin + Send;
    /// The future of [`flush`](Self::flush).
    type Flush: Future<Output = io::Result<()>> + Unpin + Send + 'static;

    /// Adds `buffer` to the queue, whole, and waits only while the queue is at its limit.
    fn queue<B: WriteBuf>(&self, buffer: B) -> Self::Queue<B>;

    /// Like [`queue`](Self::queue), with a copy of `bytes`.
    fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> Self::QueueSlice<'a>;

    /// Like [`queue`](Self::queue), but at the limit it fails with
    /// [`WouldBlock`](io::ErrorKind::WouldBlock).
    fn try_queue<B: WriteBuf>(&self, buffer: B) -> Result<(), BufError<B>>;

    /// Waits until the system has all that was queued or written earlier.
    fn flush(&self) -> Self::Flush;

    /// How many queued bytes the system does not have yet.
    fn queued(&self) -> usize;

    /// Sets how many bytes may be queued before a further message must wait.
    fn set_queue_limit(&self, bytes: usize);
}

/// The methods of a [`QueueStream`], for a type that has inherent ones of the same names.
macro_rules! forward_queue_methods {
    () => {
        #[inline]
        fn queue<B: $crate::buf::WriteBuf>(&self, buffer: B) -> Self::Queue<B> {
            self.queue(buffer)
        }

        #[inline]
        fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> Self::QueueSlice<'a> {
            self.queue_slice(bytes)
        }

        #[inline]
        fn try_queue<B: $crate::buf::WriteBuf>(
            &self,
            buffer: B,
        ) -> Result<(), $crate::buf::BufError<B>> {
            self.try_queue(buffer)
        }

        fn flush(&self) -> Self::Flush {
            self.flush()
        }

        fn queued(&self) -> usize {
            self.queued()
        }

        fn set_queue_limit(&self, bytes: usize) {
            self.set_queue_limit(bytes);
        }
    };
}
pub(crate) use forward_queue_methods;

/// A stream that goes both ways.
pub trait Stream: ReadStream + WriteStream {}

impl<S: ReadStream + WriteStream> Stream for S {}
