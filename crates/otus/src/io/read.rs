//! The reads of a stream.

use std::{io, mem};

use bytes::Bytes;

use crate::base::named::operation;
use crate::buf::{BLOCK, BufError, BufResult, Chunk, ReadBuf};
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

    #[inline]
    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        match inbox.pop(usize::MAX) {
            Some(bytes) => Some(Ok(Some(bytes.into()))),
            None => inbox.end().map(|end| end.map(|()| None)),
        }
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// The operation of a stream's `read_some`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadSome<B: ReadBuf>(Read<Append<B>>);

impl<B: ReadBuf> ReadSome<B> {
    pub(crate) fn new(object: &Object, buffer: B) -> Self {
        let most = Some(buffer.spare()).filter(|&spare| spare > 0).unwrap_or(BLOCK);
        Self(Read::new(object, Append { buffer, taken: 0, most, exactly: false }))
    }
}

operation!(ReadSome<B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx));

/// The operation of a stream's `read_exact`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadExact<B: ReadBuf>(Read<Append<B>>);

impl<B: ReadBuf> ReadExact<B> {
    pub(crate) fn new(object: &Object, buffer: B, count: usize) -> Self {
        Self(Read::new(object, Append { buffer, taken: 0, most: count, exactly: true }))
    }
}

operation!(ReadExact<B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx));

struct Append<B> {
    buffer: B,
    taken: usize,
    most: usize,
    exactly: bool,
}

impl<B: ReadBuf> Consumer for Append<B> {
    type Output = BufResult<usize, B>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        while self.taken < self.most
            && let Some(bytes) = inbox.pop(self.most - self.taken)
        {
            self.buffer.append_bytes(&bytes);
            self.taken += bytes.len();
        }
        if self.need() > 0 {
            match inbox.end()? {
                Err(error) => return Some(self.fail(error)),
                Ok(()) if self.exactly => {
                    return Some(self.fail(io::ErrorKind::UnexpectedEof.into()));
                }
                Ok(()) => {}
            }
        }
        Some(Ok((self.taken, mem::take(&mut self.buffer))))
    }

    fn need(&self) -> usize {
        if self.exactly { self.most - self.taken } else { usize::from(self.taken == 0) }
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(BufError::new(error, self.taken, mem::take(&mut self.buffer)))
    }

    fn give_back(&mut self) -> Bytes {
        if self.taken == 0 {
            Bytes::new()
        } else {
            mem::take(&mut self.buffer).into_last(self.taken)
        }
    }
}
