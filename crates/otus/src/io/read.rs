//! The reads of a stream.

use std::task::{Context, Poll};
use std::{hint, io};

use super::append::{Amount, Append};
use super::delimiter::Delimiter;
use super::feeder::Feeder;
use super::until::Until;
use crate::base::named::operation;
use crate::buf::{BufResult, Chunk, ReadBuf};
use crate::driver::target::{AnyFeed, Target};
use crate::driver::{Consumer, Feed, Inbox, ReadFrom};

/// The operation of a stream's `recv`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Recv(ReadFrom<AnyFeed, TakeChunk>);

impl Recv {
    #[inline(always)]
    pub(crate) fn new(target: Target<'_>) -> Self {
        Self(ReadFrom::new(target, TakeChunk))
    }
}

operation!(Recv => io::Result<Option<Chunk>>, |this, cx| this.0.poll(cx));

struct TakeChunk;

impl Consumer for TakeChunk {
    type Output = io::Result<Option<Chunk>>;

    #[inline(always)]
    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        match inbox.pop_chunk() {
            Some(bytes) => Some(Ok(Some(bytes.into()))),
            None => inbox.end().map(|end| end.map(|()| None)),
        }
    }

    const HAS_SHORTCUT: bool = true;

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// The operation of a socket's `peek`.
///
/// ```
/// async fn speaks_tls(stream: &otus::net::TcpStream) -> std::io::Result<bool> {
///     const HANDSHAKE_RECORD: u8 = 22;
///     Ok(stream.peek().await?.is_some_and(|bytes| bytes[0] == HANDSHAKE_RECORD))
/// }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Peek(ReadFrom<AnyFeed, ShowChunk>);

impl Peek {
    pub(crate) fn new(target: Target<'_>) -> Self {
        Self(ReadFrom::new(target, ShowChunk))
    }
}

operation!(Peek => io::Result<Option<Chunk>>, |this, cx| this.0.poll(cx));

struct ShowChunk;

impl Consumer for ShowChunk {
    type Output = io::Result<Option<Chunk>>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        let Some(bytes) = inbox.pop_chunk() else {
            // The end of a connection is final, so the next read is told of it too.
            return inbox.end().map(|end| end.map(|()| None));
        };
        inbox.unread(bytes.clone());
        Some(Ok(Some(bytes.into())))
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// Where a read into a buffer gets its input.
#[repr(u64)] // See `AnyFeed`.
pub(super) enum Origin {
    Native(AnyFeed),
    Foreign(Box<Feeder>),
}

impl Feed for Origin {
    #[inline(always)]
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        match self {
            Self::Native(feed) => feed.poll(consumer, cx),
            Self::Foreign(feed) => {
                hint::cold_path();
                feed.poll(consumer, cx)
            }
        }
    }

    #[inline(always)]
    fn leave<C: Consumer>(&mut self, consumer: &mut C) {
        match self {
            Self::Native(feed) => feed.leave(consumer),
            Self::Foreign(feed) => feed.leave(consumer),
        }
    }

    #[inline(always)]
    fn needs_drop_when_done(&self) -> bool {
        matches!(self, Self::Foreign(_))
    }
}

/// The operation of each of a stream's reads that end by a count, such as `read_exact`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Read<B: ReadBuf>(ReadFrom<Origin, Append<B>>);

impl<B: ReadBuf> Read<B> {
    #[inline(always)]
    pub(super) fn new(origin: Origin, buffer: B, amount: Amount) -> Self {
        // The feed comes first, so that the buffer is moved straight to its place.
        Self(ReadFrom::new(origin, Append::new(buffer, amount)))
    }
}

operation!(Read<B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx));

/// The operation of a stream's `read_until`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadUntil<B: ReadBuf>(ReadFrom<Origin, Until<B>>);

impl<B: ReadBuf> ReadUntil<B> {
    #[inline(always)]
    pub(super) fn new(origin: Origin, buffer: B, delimiter: impl Delimiter, limit: usize) -> Self {
        Self(ReadFrom::new(origin, Until::new(buffer, delimiter, limit)))
    }
}

operation!(ReadUntil<B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx));
