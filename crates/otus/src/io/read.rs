//! The reads of a stream.

use std::io;

use super::append::{Amount, Append};
use super::delimiter::Delimiter;
use super::until::Until;
use crate::base::named::operation;
use crate::buf::{BufResult, Chunk, ReadBuf};
use crate::driver::{Consumer, Inbox, Object, Read};

/// The operation of a stream's `recv`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Recv(Read<TakeChunk>);

impl Recv {
    #[inline]
    pub(crate) fn new(object: &Object) -> Self {
        Self(Read::new(object, TakeChunk))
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
pub struct Peek(Read<ShowChunk>);

impl Peek {
    pub(crate) fn new(object: &Object) -> Self {
        Self(Read::new(object, ShowChunk))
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

macro_rules! appending {
    ($name:ident, $method:literal, $amount:ident $(($count:ident))?) => {
        #[doc = concat!("The operation of a stream's `", $method, "`.")]
        #[must_use = "operations do nothing unless polled or submitted"]
        pub struct $name<B: ReadBuf>(Read<Append<B>>);

        impl<B: ReadBuf> $name<B> {
            #[inline]
            pub(crate) fn new(object: &Object, buffer: B $(, $count: usize)?) -> Self {
                Self(Read::new(object, Append::new(buffer, Amount::$amount $(($count))?)))
            }
        }

        operation!($name<B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx));
    };
}

appending!(ReadSome, "read_some", Some);
appending!(ReadExact, "read_exact", Exactly(count));
appending!(ReadAtLeast, "read_at_least", AtLeast(count));
appending!(ReadUpTo, "read_up_to", UpTo(limit));
appending!(ReadToEnd, "read_to_end", ToEnd(limit));

/// The operation of a stream's `read_until`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadUntil<B: ReadBuf>(Read<Until<B>>);

impl<B: ReadBuf> ReadUntil<B> {
    #[inline]
    pub(crate) fn new(object: &Object, buffer: B, delimiter: impl Delimiter, limit: usize) -> Self {
        Self(Read::new(object, Until::new(buffer, delimiter, limit)))
    }
}

operation!(ReadUntil<B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx));
