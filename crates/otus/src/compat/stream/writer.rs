//! The writing half. Bytes are accepted only when they will go out by themselves, so that code which
//! never flushes a socket still works.
//!
//! The first write after a flush is sent at once, because the next call is most often another flush.
//! Small ones that follow it go to the stream's write queue, if it has one, and share a system call.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use crate::base::ambient;
use crate::driver::Driver;
use crate::executor::{Executor, Handle};
use crate::io::WriteStream;
use crate::io::traits::Small;
use crate::scheduler::{Cue, Gate};
use crate::time;

/// The most that one write accepts. A TLS stream starts this much with one poll.
const MOST_ACCEPTED: usize = 64 * 1024;
/// The largest buffer that is kept after a flush.
const MOST_KEPT: usize = 16 * 1024;

/// A [`WriteStream`] as an `AsyncWrite`.
///
/// A write copies up to 64 KiB into a reused buffer and starts sending it. The next write, flush or
/// shutdown waits for that, and reports its error. On Otus's own streams, small writes with no flush
/// between them are queued instead, and go out together when the present batch of jobs ends. A
/// cancel scope ends a wait, but never takes back bytes that were accepted.
///
/// If the adapter is dropped first, a task on the context finishes the send within the context's
/// [`linger`](crate::Builder::linger). Flush to learn whether the bytes were sent.
pub struct CompatWriter<S: WriteStream> {
    stream: S,
    handle: Handle,
    spare: Vec<u8>,
    flight: Option<S::WriteAll<Vec<u8>>>,
    /// Whether the flight holds the waker of a writer who is waiting for it.
    is_awaited: bool,
    failure: Option<io::Error>,
    is_flushed: bool,
    /// The last write went to the stream's queue, where it may still be.
    has_queued: bool,
    /// Every small write is queued, and a flush does not wait for those.
    pub(super) always_queues: bool,
    /// `None` inside once it has succeeded.
    shutdown: Option<Option<S::Shutdown>>,
    gate: Gate<Driver>,
    /// Dropped when the adapter and its last send are gone.
    pub(super) keepsake: Option<Box<dyn Send + Sync>>,
}

impl<S: WriteStream> Unpin for CompatWriter<S> {}

impl<S: WriteStream> CompatWriter<S> {
    /// Wraps `stream`. The context of `handle` finishes a send that outlives the adapter.
    pub fn new(handle: &Handle, stream: S) -> Self {
        Self {
            stream,
            handle: handle.clone(),
            spare: Vec::new(),
            flight: None,
            is_awaited: false,
            failure: None,
            is_flushed: true,
            has_queued: false,
            always_queues: false,
            shutdown: None,
            gate: Gate::default(),
            keepsake: None,
        }
    }

    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// Moves the flight on, unless that would take its wake from a writer.
    #[inline]
    pub(super) fn nudge(&mut self, cx: &mut Context<'_>) {
        if !self.is_awaited {
            self.drive(cx);
        }
    }

    #[inline]
    fn drive(&mut self, cx: &mut Context<'_>) {
        // Neither a scope nor a spent share may hold back what has been accepted.
        if let Some(flight) = &mut self.flight
            && let Poll::Ready(result) = ambient::isolated(|| Pin::new(flight).poll(cx))
        {
            self.flight = None;
            match result {
                Ok((_, buffer)) => self.spare = buffer,
                Err(error) => self.failure = Some(error.into()),
            }
        }
    }

    #[inline]
    fn poll_sent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.drive(cx);
        self.is_awaited = false;
        if self.flight.is_some() {
            // The send is under way, so the gate is only to watch the scopes.
            self.gate.start();
            _ = self.gate.poll(&self.handle.core, None, cx, |cue| match cue {
                Cue::Abort(cause) => Poll::Ready(Err::<(), _>(cause)),
                _ => Poll::Pending,
            })?;
            self.is_awaited = true;
            return Poll::Pending;
        }
        self.gate = Gate::default();
        Poll::Ready(self.failure.take().map_or(Ok(()), Err))
    }

    #[inline]
    pub(super) fn poll_accept(
        &mut self,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_sent(cx))?;
        ready!(Gate::admit(&self.handle.core, cx))?;
        let count = pieces.iter().map(|piece| piece.len()).sum::<usize>().min(MOST_ACCEPTED);
        let mut buffer = mem::take(&mut self.spare);
        buffer.clear();
        buffer.reserve(count);
        for piece in pieces {
            buffer.extend_from_slice(&piece[..piece.len().min(count - buffer.len())]);
        }
        // From any other thread, queued bytes would have to wait for a runner.
        let may_queue = (!mem::take(&mut self.is_flushed) || self.always_queues)
            && self.handle.running_in_this_thread();
        if may_queue && self.stream.__queue_small(Small(&buffer))? {
            (self.spare, self.has_queued) = (buffer, true);
            return Poll::Ready(Ok(count));
        }
        self.start(buffer);
        self.drive(cx);
        Poll::Ready(self.failure.take().map_or(Ok(count), Err))
    }

    #[inline]
    fn start(&mut self, buffer: Vec<u8>) {
        (self.flight, self.has_queued) = (Some(self.stream.write_all(buffer)), false);
    }

    /// Starts an empty write, which ends when the queued ones before it have.
    fn follow_queued(&mut self) {
        if self.has_queued {
            let mut buffer = mem::take(&mut self.spare);
            buffer.clear();
            self.start(buffer);
        }
    }

    #[inline]
    pub(super) fn poll_flushed(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.always_queues {
            self.follow_queued();
        }
        ready!(self.poll_sent(cx))?;
        self.is_flushed = true;
        if self.spare.capacity() > MOST_KEPT {
            self.spare = Vec::new();
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_flushed(cx))?;
        if let Some(shutdown) = self.shutdown.get_or_insert_with(|| Some(self.stream.shutdown())) {
            let result = ready!(Pin::new(shutdown).poll(cx));
            self.shutdown = result.is_ok().then_some(None);
            result?;
            self.has_queued = false;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: WriteStream> Drop for CompatWriter<S> {
    fn drop(&mut self) {
        self.follow_queued();
        self.drive(&mut Context::from_waker(Waker::noop()));
        // Dropping the flight would withdraw it if it had sent nothing.
        if let Some(flight) = self.flight.take() {
            let rest = time::timeout(&self.handle, self.handle.core.poller.linger(), flight);
            let keepsake = self.keepsake.take();
            self.handle.spawn(async move { drop((rest.await, keepsake)) });
        }
    }
}

impl<S: WriteStream + fmt::Debug> fmt::Debug for CompatWriter<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompatWriter").field("stream", &self.stream).finish_non_exhaustive()
    }
}
