//! Sending frames: all that are queued during one write share the next.

use bytes::Bytes;
use futures_util::FutureExt;
use otus::io::WriteStream;
use std::task::{Context, Poll, ready};
use std::{io, mem};

/// A buffer that has grown past this is freed once it is sent.
const KEPT_CAPACITY: usize = 64 << 10;

/// With this much unsent, a connection takes on no more work.
const BACKLOG_BYTES: usize = 256 << 10;

/// Large buffers are written in pieces of this size, so that a slow reader's progress shows.
const PIECE_BYTES: usize = 1 << 20;

enum Writing<S: WriteStream> {
    Whole(S::WriteAll<Vec<u8>>),
    Piece(S::WriteAll<Bytes>),
}

pub(crate) struct Outbound<S: WriteStream> {
    stream: S,
    /// Whole frames, for the next write.
    pub(crate) queue: Vec<u8>,
    writing: Option<Writing<S>>,
    later_pieces: Bytes,
    finished_writes: u64,
    spare: Vec<u8>,
}

impl<S: WriteStream> Outbound<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self {
            stream,
            queue: Vec::new(),
            writing: None,
            later_pieces: Bytes::new(),
            finished_writes: 0,
            spare: Vec::new(),
        }
    }

    /// While a write is waiting, how many have finished before it.
    pub(crate) fn progress(&self) -> Option<u64> {
        self.writing.as_ref().map(|_| self.finished_writes)
    }

    pub(crate) fn has_room(&self) -> bool {
        self.queue.len() < BACKLOG_BYTES
    }

    pub(crate) fn push(&mut self, frames: Vec<u8>) {
        if self.queue.is_empty() && frames.len() > self.queue.capacity() {
            self.queue = frames;
        } else {
            self.queue.extend_from_slice(&frames);
        }
    }

    /// Ready once everything has been written.
    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            if let Some(writing) = &mut self.writing {
                let written = match writing {
                    Writing::Whole(write) => ready!(write.poll_unpin(cx))
                        .map(|(_, buffer)| Some(buffer))
                        .map_err(io::Error::from),
                    Writing::Piece(write) => {
                        ready!(write.poll_unpin(cx)).map(|_| None).map_err(io::Error::from)
                    }
                };
                self.writing = None;
                self.finished_writes += 1;
                if let Some(mut buffer) = written?
                    && buffer.capacity() <= KEPT_CAPACITY
                {
                    buffer.clear();
                    self.spare = buffer;
                }
            }
            if !self.later_pieces.is_empty() {
                let piece = match self.later_pieces.len() {
                    ..=PIECE_BYTES => mem::take(&mut self.later_pieces),
                    _ => self.later_pieces.split_to(PIECE_BYTES),
                };
                self.writing = Some(Writing::Piece(self.stream.write_all(piece)));
            } else if self.queue.is_empty() {
                return Poll::Ready(Ok(()));
            } else {
                let frames = mem::replace(&mut self.queue, mem::take(&mut self.spare));
                if frames.len() < 2 * PIECE_BYTES {
                    self.writing = Some(Writing::Whole(self.stream.write_all(frames)));
                } else {
                    self.later_pieces = frames.into();
                }
            }
        }
    }
}
