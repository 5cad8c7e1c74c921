//! Reading lines and frames in place.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::Poll;
use std::time::Instant;
use std::{fmt, io, mem};

use bytes::Bytes;

use super::delimiter::{Delimiter, Pattern, Search, not_found};
use super::traits::ReadStream;
use crate::base::grace::{self, Answer};
use crate::scheduler::fair_step;

/// So many reads from the chunk at hand count as one operation against the job's fair share.
const READS_PER_OPERATION: u8 = 32;
/// Room for a longer message than this is not kept while the reader waits for the next.
const MOST_KEPT: usize = 4096;

/// Takes messages out of a stream, and lends each until the next call. A stream's `reader` makes one.
///
/// It holds the chunk that the stream last gave. A message that lies within that costs no lock and no
/// copy, and only one that straddles two chunks is put together.
///
/// A call that fails, is cancelled or is dropped takes nothing, so the next one sees the same bytes.
/// Dropping the reader gives the stream back all that has not been taken. Until then, other reads of
/// the stream get what follows that.
///
/// ```
/// use otus::net::TcpStream;
///
/// /// Echoes frames that start with their length.
/// async fn echo_frames(stream: TcpStream) -> std::io::Result<()> {
///     let mut input = stream.reader();
///     while !input.fill().await?.is_empty() {
///         let header = input.peek(2).await?;
///         let length = usize::from(u16::from_be_bytes([header[0], header[1]]));
///         stream.queue_slice(input.exact(2 + length).await?).await?;
///     }
///     Ok(())
/// }
/// ```
pub struct Reader<S: ReadStream> {
    stream: S,
    /// Bytes that were copied out of earlier chunks, and come before this one's.
    joined: Vec<u8>,
    joined_start: usize,
    chunk: Bytes,
    chunk_start: usize,
    reads_left: u8,
    /// A delimiter, and how many of the joined bytes are known not to have it.
    searched: Option<(Box<[u8]>, usize)>,
    stop: Stop,
}

/// Whether the reader is to end between two messages.
enum Stop {
    Never,
    When(Pin<Box<dyn Future<Output = Instant> + Send + Sync>>),
    /// Once it has taken the input that had come by this time.
    After(Instant),
    Now,
}

impl<S: ReadStream> Reader<S> {
    pub(super) fn new(stream: S) -> Self {
        Self {
            stream,
            joined: Vec::new(),
            joined_start: 0,
            chunk: Bytes::new(),
            chunk_start: 0,
            reads_left: READS_PER_OPERATION,
            searched: None,
            stop: Stop::Never,
        }
    }

    /// Has the stream seem to end between two messages, once `signal` has given a time and the input
    /// that had come by then has been taken.
    pub(crate) fn ending_at(
        mut self,
        signal: impl Future<Output = Instant> + Send + Sync + 'static,
    ) -> Self {
        self.stop = Stop::When(Box::pin(signal));
        self
    }

    /// Takes the bytes up to and including `delimiter`, or gives `None` if the stream has ended
    /// cleanly between two messages.
    ///
    /// It fails with [`NotFound`](io::ErrorKind::NotFound) if the delimiter does not end within
    /// `limit` bytes, and with [`UnexpectedEof`](io::ErrorKind::UnexpectedEof) if the stream ends in
    /// the middle of a message. [`fill`](Self::fill) then shows what there is.
    #[inline]
    pub async fn until(
        &mut self,
        delimiter: impl Delimiter,
        limit: usize,
    ) -> io::Result<Option<&[u8]>> {
        let pattern = Pattern::new(delimiter);
        let rest = self.rest_of_chunk();
        if let Some(end) = pattern.find_at_once(&rest[..rest.len().min(limit)])
            && self.may_skip_checks()
        {
            return Ok(Some(self.take_from_chunk(end)));
        }
        Ok(self.find(pattern, limit).await?.map(|end| self.take(end)))
    }

    /// Takes exactly `count` bytes, or fails with [`UnexpectedEof`](io::ErrorKind::UnexpectedEof).
    /// Memory is used only as they arrive, but check a count that comes from the peer all the same.
    #[inline]
    pub async fn exact(&mut self, count: usize) -> io::Result<&[u8]> {
        if count <= self.rest_of_chunk().len() && self.may_skip_checks() {
            return Ok(self.take_from_chunk(count));
        }
        self.gather(count).await?;
        Ok(self.take(count))
    }

    /// Like [`exact`](Self::exact), but leaves the bytes for the next call. Use it for the header of
    /// a frame, and then take the frame whole, so that no deadline can come between the two.
    #[inline]
    pub async fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        if count > self.rest_of_chunk().len() || !self.may_skip_checks() {
            self.gather(count).await?;
        }
        Ok(&self.at_hand()[..count])
    }

    /// Shows the bytes at hand, after waiting if there are none. They are empty only at the end.
    /// Follow it with [`consume`](Self::consume).
    #[inline]
    pub async fn fill(&mut self) -> io::Result<&[u8]> {
        if self.rest_of_chunk().is_empty() || !self.may_skip_checks() {
            self.give_way().await;
            while self.at_hand().is_empty() && self.receive().await? {}
        }
        Ok(self.at_hand())
    }

    /// Takes the first `count` of the bytes that [`fill`](Self::fill) showed, or all if there are
    /// fewer.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.take(count.min(self.at_hand().len()));
    }

    /// The stream.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    #[inline]
    fn rest_of_chunk(&self) -> &[u8] {
        &self.chunk[self.chunk_start..]
    }

    #[inline]
    fn joined_len(&self) -> usize {
        self.joined.len() - self.joined_start
    }

    /// The next bytes that lie together.
    #[inline]
    fn at_hand(&self) -> &[u8] {
        if self.joined_len() > 0 { &self.joined[self.joined_start..] } else { self.rest_of_chunk() }
    }

    /// Whether a read may be served straight from the chunk. If so, it is counted.
    #[inline]
    fn may_skip_checks(&mut self) -> bool {
        let may_skip = self.joined_len() == 0 && self.reads_left > 0;
        self.reads_left -= u8::from(may_skip);
        may_skip
    }

    async fn give_way(&mut self) {
        if self.reads_left == 0 {
            poll_fn(|cx| fair_step(cx, |_| Poll::Ready(()))).await;
            self.reads_left = READS_PER_OPERATION;
        }
        self.reads_left -= 1;
    }

    #[inline]
    fn take_from_chunk(&mut self, count: usize) -> &[u8] {
        &self.chunk[advance(&mut self.chunk_start, count)]
    }

    /// Takes the start of `at_hand`.
    #[inline]
    fn take(&mut self, count: usize) -> &[u8] {
        if self.joined_len() == 0 {
            return self.take_from_chunk(count);
        }
        self.searched = None;
        if matches!(self.stop, Stop::Now) && count == self.joined_len() {
            // This was the message that had begun. The chunk would end in the start of another.
            self.return_chunk();
        }
        &self.joined[advance(&mut self.joined_start, count)]
    }

    /// Moves the next `count` bytes of the chunk to the joined ones, which may come to `most`.
    fn join(&mut self, count: usize, most: usize) {
        // Only once half are spent, or overlapping peeks would move the same bytes again and again.
        if self.joined_start >= self.joined_len() {
            self.joined.drain(..mem::take(&mut self.joined_start));
        }
        let needed = self.joined.len() + count;
        if needed > self.joined.capacity() {
            let doubled =
                (2 * self.joined.capacity()).min(most.saturating_add(2 * self.joined_start));
            self.joined.reserve_exact(needed.max(doubled) - self.joined.len());
        }
        self.joined.extend_from_slice(&self.chunk[advance(&mut self.chunk_start, count)]);
    }

    /// Makes `at_hand` at least `count` bytes long.
    async fn gather(&mut self, count: usize) -> io::Result<()> {
        self.give_way().await;
        while self.at_hand().len() < count {
            self.join(self.rest_of_chunk().len().min(count - self.joined_len()), count);
            if self.joined_len() < count && !self.receive().await? {
                return Err(ended_early(self.joined_len()));
            }
        }
        Ok(())
    }

    /// Makes `at_hand` include the next message, and gives its length.
    async fn find(&mut self, mut pattern: Pattern, limit: usize) -> io::Result<Option<usize>> {
        pattern.check()?;
        self.give_way().await;
        let mut search = Search::default();
        // A call that was dropped has searched these, though a delimiter may begin near their end.
        let known = self.searched.as_ref().filter(|(it, _)| pattern.literal() == Some(&**it));
        let seen = known.map_or(0, |(it, searched)| searched.saturating_sub(it.len() - 1));
        let joined = &self.joined[self.joined_start..];
        let unseen = joined.get(seen..joined.len().min(limit)).unwrap_or_default();
        if let Some(end) = pattern.scan(&mut search, unseen) {
            return Ok(Some(seen + end?));
        }
        loop {
            let (before, rest) = (self.joined_len(), self.rest_of_chunk());
            let piece = &rest[..rest.len().min(limit.saturating_sub(before))];
            let length = piece.len();
            match pattern.scan(&mut search, piece).transpose()? {
                Some(end) if before == 0 => return Ok(Some(end)),
                Some(end) => {
                    self.join(end, limit);
                    return Ok(Some(before + end));
                }
                None if before + length >= limit => return Err(not_found(limit)),
                None => self.join(length, limit),
            }
            if let Some(literal) = pattern.literal().filter(|_| length > 0) {
                self.searched = Some((literal.into(), before + length));
            }
            if !self.receive().await? {
                return if self.joined_len() == 0 {
                    Ok(None)
                } else {
                    Err(ended_early(self.joined_len()))
                };
            }
        }
    }

    /// Replaces the chunk, which is used up. Returns false at the end.
    async fn receive(&mut self) -> io::Result<bool> {
        // Even an empty chunk would keep its block from the pool while this waits.
        self.set_chunk(Bytes::new());
        let is_between_messages = self.joined_len() == 0;
        if is_between_messages && self.joined.capacity() > MOST_KEPT {
            self.joined = Vec::new();
            self.joined_start = 0;
        }
        let (mut recv, stop) = (self.stream.recv(), &mut self.stop);
        let received = poll_fn(|cx| {
            if let Stop::When(signal) = stop
                && let Poll::Ready(time) = signal.as_mut().poll(cx)
            {
                *stop = Stop::After(time);
            }
            if let Stop::After(time) = *stop {
                match grace::ask(time, || Pin::new(&mut recv).poll(cx)) {
                    Answer::InTime(input) => return Poll::Ready(input),
                    Answer::NotYet => return Poll::Pending,
                    // A stream of the user's cannot tell when its input came, and may never run out.
                    Answer::Unchecked(input) => {
                        *stop = Stop::Now;
                        return Poll::Ready(input);
                    }
                    Answer::Nothing => *stop = Stop::Now,
                }
            }
            match stop {
                Stop::Now if is_between_messages => Poll::Ready(Ok(None)),
                _ => Pin::new(&mut recv).poll(cx),
            }
        });
        let Some(chunk) = received.await? else { return Ok(false) };
        self.set_chunk(chunk.into_shared());
        Ok(true)
    }

    fn set_chunk(&mut self, chunk: Bytes) {
        self.chunk = chunk;
        self.chunk_start = 0;
    }

    fn return_chunk(&mut self) {
        if !self.rest_of_chunk().is_empty() {
            self.stream.unread(self.chunk.slice(self.chunk_start..).into());
        }
        self.set_chunk(Bytes::new());
    }
}

/// Moves `start` on by `count`, and gives what it has passed.
#[inline]
fn advance(start: &mut usize, count: usize) -> Range<usize> {
    *start += count;
    *start - count..*start
}

fn ended_early(count: usize) -> io::Error {
    let cause = format!("the stream ended {count} bytes into a message");
    io::Error::new(io::ErrorKind::UnexpectedEof, cause)
}

impl<S: ReadStream> Drop for Reader<S> {
    fn drop(&mut self) {
        self.return_chunk();
        if self.joined_len() > 0 {
            let joined = Bytes::from(mem::take(&mut self.joined));
            self.stream.unread(joined.slice(self.joined_start..).into());
        }
    }
}

impl<S: ReadStream + fmt::Debug> fmt::Debug for Reader<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("stream", &self.stream).finish_non_exhaustive()
    }
}
