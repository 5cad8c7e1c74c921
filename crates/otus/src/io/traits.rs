//! What every stream has, whether it is one of Otus's own or a user's.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;

use super::append::Amount;
use super::delimiter::Delimiter;
use super::feeder::{Chunks, Feeder};
use super::queue::{Queue, QueueSlice, try_queue};
use super::read::{Origin, Read, ReadUntil};
use super::reader::Reader;
use super::write::Flush;
use crate::buf::{BufError, BufResult, Chunk, Contents, ReadBuf, WriteBuf};
use crate::driver::layer::Ending;
use crate::driver::target::Target;

/// One of Otus's own streams, as [`ReadStream::native_input`] and [`WriteStream::native_output`]
/// give it.
#[derive(Clone, Copy)]
pub struct Native<'a>(pub(crate) Target<'a>);

impl fmt::Debug for Native<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Native").finish_non_exhaustive()
    }
}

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

    /// A [`Reader`], which takes lines and frames out of this stream without copying them.
    fn reader(&self) -> Reader<Self> {
        Reader::new(self.clone())
    }

    /// The stream of Otus's own that this one is. If your type only holds one, and has no need to
    /// see its bytes, return what that one gives. Reads then go straight to it and take their turns
    /// there, and a copy can splice from it.
    fn native_input(&self) -> Option<Native<'_>> {
        None
    }
}

/// Gives every [`ReadStream`] the reads that Otus's own streams have as inherent methods. They are
/// described on [`TcpStream`](crate::net::TcpStream).
///
/// On a stream of your own they are made of [`recv`](ReadStream::recv) and
/// [`unread`](ReadStream::unread), and are as safe to cancel and to drop. To have several at once take
/// turns, put the stream in an [`Adapter`](super::Adapter).
pub trait ReadStreamExt: ReadStream {
    /// Appends what has arrived, up to the buffer's capacity, or growing it if it is full. The count
    /// is 0 only at the end.
    #[inline]
    fn read_some<B: ReadBuf>(&self, buffer: B) -> Read<B> {
        Read::new(origin(self), buffer, Amount::Some)
    }

    /// Appends exactly `count` bytes, or fails with
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
    #[inline]
    fn read_exact<B: ReadBuf>(&self, buffer: B, count: usize) -> Read<B> {
        Read::new(origin(self), buffer, Amount::Exactly(count))
    }

    /// Like [`read_exact`](Self::read_exact), but also appends what else has arrived: up to the
    /// buffer's capacity, or up to 64 KiB more if it has no room for `count`.
    fn read_at_least<B: ReadBuf>(&self, buffer: B, count: usize) -> Read<B> {
        Read::new(origin(self), buffer, Amount::AtLeast(count))
    }

    /// Like [`read_exact`](Self::read_exact), but an end before `limit` is no error.
    fn read_up_to<B: ReadBuf>(&self, buffer: B, limit: usize) -> Read<B> {
        Read::new(origin(self), buffer, Amount::UpTo(limit))
    }

    /// Appends the rest of the stream. If that is more than `limit` bytes, it appends `limit` and
    /// fails with [`FileTooLarge`](std::io::ErrorKind::FileTooLarge).
    fn read_to_end<B: ReadBuf>(&self, buffer: B, limit: usize) -> Read<B> {
        Read::new(origin(self), buffer, Amount::ToEnd(limit))
    }

    /// Appends the bytes up to and including `delimiter`, which must end within `limit` bytes.
    #[inline]
    fn read_until<B: ReadBuf>(
        &self,
        buffer: B,
        delimiter: impl Delimiter,
        limit: usize,
    ) -> ReadUntil<B> {
        ReadUntil::new(origin(self), buffer, delimiter, limit)
    }
}

impl<S: ReadStream> ReadStreamExt for S {}

#[inline(always)]
fn origin<S: ReadStream>(stream: &S) -> Origin {
    match stream.native_input() {
        Some(Native(target)) => Origin::Native(target.into()),
        None => {
            // It is made now, so that the stream's own `cancel` reaches a read that is not polled yet.
            let receiving = Receiving { recv: Some(stream.recv()), stream: stream.clone() };
            Origin::Foreign(Box::new(Feeder::new(Box::new(receiving))))
        }
    }
}

/// A stream, with the `recv` that is under way on it.
pub(crate) struct Receiving<S: ReadStream> {
    recv: Option<S::Recv>,
    pub(crate) stream: S,
}

impl<S: ReadStream> Receiving<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self { recv: None, stream }
    }
}

impl<S: ReadStream> Chunks for Receiving<S> {
    #[inline]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Chunk>>> {
        let poll = Pin::new(self.recv.get_or_insert_with(|| self.stream.recv())).poll(cx);
        if poll.is_ready() {
            self.recv = None;
        }
        poll
    }

    fn stop(&mut self) {
        self.recv = None;
    }

    fn put_back(&mut self, bytes: Bytes) {
        // First, since its drop may put back bytes that come later still.
        self.stop();
        if !bytes.is_empty() {
            self.stream.unread(bytes.into());
        }
    }
}

/// A destination for bytes, and a cheap handle as a [`ReadStream`] is.
///
/// Each of Otus's own streams has a write queue, whose rules are described at
/// [`TcpStream::queue`](crate::net::TcpStream::queue). A stream of your own gets one from an
/// [`Adapter`](super::Adapter). Without that, its `queue` waits as its `write_all` does.
///
/// ```
/// use otus::io::Stream;
///
/// async fn echo_lines(stream: impl Stream) -> std::io::Result<()> {
///     let mut input = stream.reader();
///     while let Some(line) = input.until(b'\n', 1024).await? {
///         stream.queue_slice(line).await?;
///     }
///     Ok(())
/// }
/// ```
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

    /// Adds `buffer` to the queue, whole, and waits only while the queue is at its limit.
    #[inline]
    fn queue<B: WriteBuf>(&self, buffer: B) -> Queue<B> {
        match self.native_output() {
            Some(Native(target)) => Queue::new(target, buffer),
            None => Queue::by_writing(self.write_all(buffer)),
        }
    }

    /// Like [`queue`](Self::queue), with a copy of `bytes`.
    #[inline]
    fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> QueueSlice<'a> {
        match self.native_output() {
            Some(Native(target)) => QueueSlice::new(target, bytes),
            None => QueueSlice::by_writing(self.write_all(bytes.to_vec())),
        }
    }

    /// Like [`queue`](Self::queue), but at the limit it fails with
    /// [`WouldBlock`](io::ErrorKind::WouldBlock). With no queue it is
    /// [`Unsupported`](io::ErrorKind::Unsupported).
    #[inline]
    fn try_queue<B: WriteBuf>(&self, buffer: B) -> Result<(), BufError<B>> {
        let Some(Native(target)) = self.native_output() else {
            let cause = "this stream has no write queue: put it in an `otus::io::Adapter`";
            return Err(BufError::new(
                io::Error::new(io::ErrorKind::Unsupported, cause),
                0,
                buffer,
            ));
        };
        try_queue(target, buffer)
    }

    /// Waits until the system has all that was queued or written earlier.
    fn flush(&self) -> Flush {
        match self.native_output() {
            Some(Native(target)) => Flush::new(target),
            None => Flush::by_writing(self.write_all(Vec::new())),
        }
    }

    /// How many queued bytes the system does not have yet.
    fn queued(&self) -> usize {
        self.native_output().map_or(0, |Native(target)| target.queued())
    }

    /// Sets how many bytes may be queued before a further message must wait.
    fn set_queue_limit(&self, bytes: usize) {
        if let Some(Native(target)) = self.native_output() {
            target.set_queue_limit(bytes);
        }
    }

    /// Ends the stream as broken, for every clone, so that its reader does not take what came for the
    /// whole. The bytes that it has accepted are delivered first. A TCP connection is then reset, and
    /// TLS sends no closing alert. Other streams can only be closed.
    fn reset(&self) {
        if let Some(Native(target)) = self.native_output() {
            target.end(Ending::Reset);
        }
    }

    /// Like [`ReadStream::native_input`], for the queue and for a copy to this stream.
    fn native_output(&self) -> Option<Native<'_>> {
        None
    }
}

/// A stream that goes both ways.
pub trait Stream: ReadStream + WriteStream {}

impl<S: ReadStream + WriteStream> Stream for S {}
