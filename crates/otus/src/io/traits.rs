//! What composed operations, TLS and the adapters need of a stream.

use std::io;

use crate::buf::{BufResult, Chunk, Contents, WriteBuf};
use crate::driver::Object;

/// How a copy finds out that a stream is one of Otus's own. No other crate can name or make one.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Splicable<'a>(pub(crate) &'a Object);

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

    #[doc(hidden)]
    fn splice_from(&self) -> Option<Splicable<'_>> {
        None
    }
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

    #[doc(hidden)]
    fn splice_to(&self) -> Option<Splicable<'_>> {
        None
    }

    /// Copies the message to the stream's write queue, if it has one that holds little, and returns
    /// whether it did. A later write, even an empty one, waits for it and reports its failure.
    #[doc(hidden)]
    fn queue_small(&self, _: Small<'_>) -> io::Result<bool> {
        Ok(false)
    }

    /// Sends what the system takes at once, if nothing else waits, and gives the count. It runs no
    /// user's code, so it may be called under a lock.
    #[doc(hidden)]
    fn send_lent(&self, _: Lent<'_>) -> io::Result<usize> {
        Ok(0)
    }
}

/// A stream that goes both ways.
pub trait Stream: ReadStream + WriteStream {}

impl<S: ReadStream + WriteStream> Stream for S {}
