//! Sending frames: all that are queued during one write share the next.

use futures_util::FutureExt;
use otus::io::WriteStream;
use std::task::{Context, Poll, ready};
use std::{io, mem};

/// A buffer that has grown past this is freed once it is sent.
const KEPT_CAPACITY: usize = 64 << 10;

/// With this much unsent, a connection takes on no more work.
const BACKLOG_BYTES: usize = 256 << 10;

pub(crate) struct Outbound<S: WriteStream> {
    stream: S,
    /// Whole frames, for the next write.
    pub(crate) queue: Vec<u8>,
    writing: Option<S::WriteAll<Vec<u8>>>,
    spare: Vec<u8>,
}

impl<S: WriteStream> Outbound<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self { stream, queue: Vec::new(), writing: None, spare: Vec::new() }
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
                let written = ready!(writing.poll_unpin(cx));
                self.writing = None;
                let (_, mut buffer) = written?;
                if buffer.capacity() <= KEPT_CAPACITY {
                    buffer.clear();
                    self.spare = buffer;
                }
            }
            if self.queue.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let frames = mem::replace(&mut self.queue, mem::take(&mut self.spare));
            self.writing = Some(self.stream.write_all(frames));
        }
    }
}
