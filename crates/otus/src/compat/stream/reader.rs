//! The reading half.

use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use bytes::Buf;

use crate::base::ambient;
use crate::buf::Chunk;
use crate::io::{Chunks, ReadStream, Receiving};

/// A [`ReadStream`] as an `AsyncRead`, which copies once, and an `AsyncBufRead`, which does not.
///
/// No cancel scope reaches the stream, since the crate that is reading would take the error for a
/// broken connection. A deadline drops the wait instead, which loses nothing.
/// Dropping the adapter gives what it has not handed out back to the stream.
pub struct CompatReader<S: ReadStream> {
    input: Receiving<S>,
    chunk: Chunk,
}

impl<S: ReadStream> Unpin for CompatReader<S> {}

impl<S: ReadStream> CompatReader<S> {
    /// Wraps `stream`.
    pub fn new(stream: S) -> Self {
        Self { input: Receiving::new(stream), chunk: Chunk::default() }
    }

    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        &self.input.stream
    }

    /// The bytes at hand, which are none only at the end.
    #[inline]
    pub(super) fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        if self.chunk.is_empty() {
            let received = ready!(ambient::shielded(|| self.input.poll_next(cx)));
            self.chunk = received?.unwrap_or_default();
        }
        Poll::Ready(Ok(&self.chunk))
    }

    #[inline]
    pub(super) fn advance(&mut self, count: usize) {
        if count < self.chunk.len() {
            self.chunk.advance(count);
        } else {
            // Even an empty chunk would keep its block from the pool.
            self.chunk = Chunk::default();
        }
    }

    /// Gives `put` up to `room` bytes, and returns their count.
    #[inline]
    pub(super) fn poll_copy(
        &mut self,
        cx: &mut Context<'_>,
        room: usize,
        put: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<usize>> {
        if room == 0 {
            return Poll::Ready(Ok(0));
        }
        let bytes = ready!(self.poll_bytes(cx))?;
        let count = room.min(bytes.len());
        put(&bytes[..count]);
        self.advance(count);
        Poll::Ready(Ok(count))
    }
}

impl<S: ReadStream> Drop for CompatReader<S> {
    fn drop(&mut self) {
        self.input.put_back(mem::take(&mut self.chunk).into_shared());
    }
}

impl<S: ReadStream + fmt::Debug> fmt::Debug for CompatReader<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompatReader").field("stream", &self.input.stream).finish_non_exhaustive()
    }
}
