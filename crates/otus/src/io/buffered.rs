//! Gathering small writes into large ones.

use std::{fmt, io, mem};

use bytes::{Buf, BytesMut};

use super::WriteStream;

const DEFAULT_CAPACITY: usize = 16 * 1024;

/// A stream that holds small writes back, and sends them together.
///
/// Reads need no such wrapper, since a stream keeps what a read leaves of a chunk: make them on
/// [the stream](Self::get_ref). Dropping this value drops what it holds, so flush it first.
///
/// ```
/// # async fn reply(stream: otus::net::TcpStream) -> std::io::Result<()> {
/// let mut out = otus::io::Buffered::new(stream);
/// out.write("status: ").await?;
/// out.write("ok\n").await?;
/// out.flush().await
/// # }
/// ```
pub struct Buffered<S: WriteStream> {
    stream: S,
    capacity: usize,
    /// Empty while there is a write under way.
    held: BytesMut,
    /// Kept here, so that dropping a flush leaves it to the next.
    sending: Option<S::WriteAll<BytesMut>>,
}

impl<S: WriteStream> Buffered<S> {
    /// Holds up to 16 KiB.
    pub fn new(stream: S) -> Self {
        Self::with_capacity(stream, DEFAULT_CAPACITY)
    }

    /// Holds up to `capacity` bytes, or one write if that is larger.
    pub fn with_capacity(stream: S, capacity: usize) -> Self {
        Self { stream, capacity, held: BytesMut::new(), sending: None }
    }

    /// The stream beneath. A write made on it passes what is held.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// Takes a copy of `bytes`, after a flush if there is no room for them. On an error, a cancel
    /// or a drop it has taken none of them.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        if self.sending.is_some() || self.held.len() + bytes.as_ref().len() > self.capacity {
            self.flush().await?;
        }
        self.held.extend_from_slice(bytes.as_ref());
        Ok(())
    }

    /// Sends all that is held. After an error, a cancel or a drop, the next flush carries on
    /// from the first byte that was not sent.
    pub async fn flush(&mut self) -> io::Result<()> {
        if !self.held.is_empty() {
            self.sending = Some(self.stream.write_all(mem::take(&mut self.held)));
        }
        let Some(sending) = &mut self.sending else { return Ok(()) };
        let outcome = sending.await;
        self.sending = None;
        let (sent, result);
        (sent, result, self.held) = match outcome {
            Ok((_, buffer)) => (buffer.len(), Ok(()), buffer),
            Err(failure) => {
                let sent = failure.transferred();
                let (error, buffer) = failure.into_parts();
                (sent.min(buffer.len()), Err(error), buffer)
            }
        };
        self.held.advance(sent);
        result
    }

    /// Flushes, then ends the stream's writing side. A cancel or a drop before then leaves it open.
    pub async fn shutdown(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.stream.shutdown().await
    }
}

impl<S: WriteStream + fmt::Debug> fmt::Debug for Buffered<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffered").field("stream", &self.stream).finish_non_exhaustive()
    }
}
