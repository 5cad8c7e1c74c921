//! Sending frames: all that are made during one write share the next.
//!
//! They go through the stream's write queue, which delivers them even if the connection's task is
//! dropped, as it is at the end of a program.

use futures_util::FutureExt;
use otus::Handle;
use otus::io::futures::Flush;
use otus::io::{Adapter, Stream, WriteStream};
use std::task::{Context, Poll, ready};
use std::{io, mem};

/// A new buffer has room for as much as the last one held, up to this.
const MOST_RESERVED: usize = 4 << 10;

/// With this much unsent, a connection takes on no more work.
const BACKLOG_BYTES: usize = 256 << 10;

/// Well below the backlog, so that a write is always waited for when there is no room.
const UNWATCHED_BYTES: usize = BACKLOG_BYTES / 16;

/// A stream that has a write queue, whatever its type.
trait Output: Send + Sync {
    fn queue(&self, frames: Vec<u8>) -> io::Result<()>;
    fn queued(&self) -> usize;
    fn flush(&self) -> Flush;
}

impl<S: WriteStream> Output for S {
    fn queue(&self, frames: Vec<u8>) -> io::Result<()> {
        Ok(self.try_queue(frames)?)
    }

    fn queued(&self) -> usize {
        WriteStream::queued(self)
    }

    fn flush(&self) -> Flush {
        WriteStream::flush(self)
    }
}

pub(crate) struct Outbound {
    output: Box<dyn Output>,
    /// Whole frames, for the next write.
    pub(crate) queue: Vec<u8>,
    /// The write that is under way, and its length.
    writing: Option<(Flush, usize)>,
    /// The bytes that have been queued since the last write that was waited for.
    behind: usize,
    /// All the bytes that have been queued so far.
    written: u64,
}

impl Outbound {
    pub(crate) fn new(handle: &Handle, stream: impl Stream) -> Self {
        /// The limits are kept here, and a drop cannot wait for room.
        fn unlimited(stream: impl WriteStream) -> Box<dyn Output> {
            stream.set_queue_limit(usize::MAX);
            Box::new(stream)
        }
        let output = match stream.native_output() {
            Some(_) => unlimited(stream),
            None => unlimited(Adapter::new(handle, stream)),
        };
        Self { output, queue: Vec::new(), writing: None, behind: 0, written: 0 }
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    /// While a write is waiting, how many bytes the system has taken.
    pub(crate) fn progress(&self) -> Option<u64> {
        self.is_writing().then(|| self.written.wrapping_sub(self.output.queued() as u64))
    }

    pub(crate) fn has_room(&self) -> bool {
        self.queue.len() + self.behind < BACKLOG_BYTES
    }

    /// The bytes that are in memory until they have been sent.
    pub(crate) fn held_bytes(&self) -> usize {
        self.queue.len() + self.behind + self.writing.as_ref().map_or(0, |(_, len)| *len)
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
        self.poll_queued(cx, 1)
    }

    /// Like `poll_flush`, but the task is not woken only to learn that a few bytes have been written.
    pub(crate) fn send(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        _ = self.poll_queued(cx, UNWATCHED_BYTES)?;
        Ok(())
    }

    /// Queues the frames, and waits for the writes while they come to `least_watched` bytes.
    fn poll_queued(&mut self, cx: &mut Context<'_>, least_watched: usize) -> Poll<io::Result<()>> {
        // Even behind a write, since only the stream can tell the peer if they are lost.
        let len = self.queue.len();
        if len > 0 {
            let next = Vec::with_capacity(len.min(MOST_RESERVED));
            self.output.queue(mem::replace(&mut self.queue, next))?;
            self.written += len as u64;
            self.behind += len;
        }
        loop {
            if let Some((flush, _)) = &mut self.writing {
                let flushed = ready!(flush.poll_unpin(cx));
                self.writing = None;
                flushed?;
            }
            if self.behind < least_watched {
                return Poll::Ready(Ok(()));
            }
            self.writing = Some((self.output.flush(), mem::take(&mut self.behind)));
        }
    }
}

impl Drop for Outbound {
    fn drop(&mut self) {
        if !self.queue.is_empty() {
            // This fails only on a stream that has ended, and the calls then fail too.
            _ = self.output.queue(mem::take(&mut self.queue));
        }
    }
}
