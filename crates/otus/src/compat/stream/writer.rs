//! The writing half. Bytes are accepted only when they will go out by themselves, so that code which
//! never flushes a socket still works.
//!
//! The first write after a flush is sent at once, because the next call is most often another flush.
//! Small ones that follow it go to the stream's write queue, and share a system call.

use std::fmt;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::base::ambient;
use crate::buf::Payload;
use crate::driver::layer::Inlet;
use crate::driver::stream::{FULL_BATCH, Intake, LONGEST_COPIED, Offer, Outcome, Refusal};
use crate::driver::target::{AnyWrite, Owner};
use crate::driver::{Extent, Message};
use crate::executor::Handle;
use crate::io::adapter::{Unchanged, layer_on};
use crate::io::{Native, WriteStream};
use crate::scheduler::fair_step;

/// A [`WriteStream`] as an `AsyncWrite`.
///
/// What a write accepts is in the stream's write queue or with the system. So it goes out by itself,
/// also after a drop, and a later call reports its failure. No cancel scope reaches the stream, since
/// the crate that is writing would take the error for a broken connection. A deadline drops the wait
/// instead, which loses nothing.
pub struct CompatWriter<S: WriteStream> {
    stream: S,
    /// The stream itself, or else a layer that gives it a queue.
    queue: Owner,
    /// A flush or a shutdown that is under way.
    waiting: Option<Box<AnyWrite>>,
    shutdown: Progress,
    is_flushed: bool,
    /// Something has been queued since the last flush began.
    has_queued: bool,
    /// Every small write is queued, and a flush does not wait for those.
    pub(super) always_queues: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    NotBegun,
    Begun,
    Done,
}

impl<S: WriteStream> Unpin for CompatWriter<S> {}

/// The input of a layer that is only written.
struct NoInput;

impl Inlet for NoInput {
    fn poll_supply(&mut self, _: &Arc<Intake>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Err(io::ErrorKind::Unsupported.into()))
    }

    fn stop(&mut self) {}
}

impl<S: WriteStream> CompatWriter<S> {
    /// Wraps `stream`. If that is a stream of your own, the context of `handle` sends what it queues.
    pub fn new(handle: &Handle, stream: S) -> Self {
        let layer = || layer_on(handle, stream.clone(), NoInput, Arc::new(Unchanged::default()));
        let queue = stream
            .native_output()
            .map_or_else(|| Owner::Layer(layer()), |Native(it)| it.to_owner());
        Self {
            stream,
            queue,
            waiting: None,
            shutdown: Progress::NotBegun,
            is_flushed: true,
            has_queued: false,
            always_queues: false,
        }
    }

    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    fn begin(&mut self, message: Message) {
        let target = self.queue.target();
        self.waiting = Some(Box::new(target.write(message, Extent::All, target.gate())));
        self.has_queued = false;
    }

    #[inline]
    fn poll_waiting(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let Some(waiting) = &mut self.waiting else { return Poll::Ready(Ok(())) };
        let result = ready!(ambient::shielded(|| waiting.poll(cx, Outcome::into_result)));
        self.waiting = None;
        if self.shutdown == Progress::Begun {
            self.shutdown = if result.is_ok() { Progress::Done } else { Progress::NotBegun };
        }
        Poll::Ready(result)
    }

    #[inline]
    pub(super) fn poll_accept(
        &mut self,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        fair_step(cx, |cx| {
            loop {
                ready!(self.poll_waiting(cx))?;
                match self.accept(pieces) {
                    Ok(count) => return Poll::Ready(Ok(count)),
                    Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
                    Err(Refusal::NotNow) => self.begin(Message::Flush),
                }
            }
        })
    }

    #[inline]
    fn accept(&mut self, pieces: &[IoSlice<'_>]) -> Result<usize, Refusal> {
        let target = self.queue.target();
        let total: usize = pieces.iter().map(|piece| piece.len()).sum();
        let is_first = std::mem::take(&mut self.is_flushed) && !self.always_queues;
        // From any other thread, queued bytes would have to wait for a runner.
        let is_on_runner = target.core().running_in_this_thread();
        let mut sent = 0;
        if total > LONGEST_COPIED || total > 0 && (is_first || !is_on_runner) {
            sent = target.send_lent(pieces).map_err(Refusal::Failed)?;
            // A layer has only encoded them.
            self.has_queued |= matches!(self.queue, Owner::Layer(_));
        }
        // A large remainder may go without a copy too, once there is room.
        if sent > 0 && !(1..=FULL_BATCH).contains(&(total - sent)) {
            return Ok(sent);
        }
        let count = (total - sent).min(FULL_BATCH);
        // A reader that takes nothing is to hold no more than this.
        if sent == 0 && self.has_queued && target.queued() + count > FULL_BATCH {
            return Err(Refusal::NotNow);
        }
        let offered = match pieces {
            [only] if count <= LONGEST_COPIED => target.offer(None, Offer::Slice(&only[sent..])),
            _ => target.offer(None, Offer::Owned(&mut Some(copy(pieces, sent, count)))),
        };
        self.has_queued |= offered.is_ok();
        offered.map(|()| sent + count).or_else(|refusal| match refusal {
            Refusal::NotNow if sent > 0 => Ok(sent),
            refusal => Err(refusal),
        })
    }

    #[inline]
    pub(super) fn poll_flushed(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_waiting(cx))?;
        let is_left_to_queue = || self.always_queues && self.queue.target().is_only_corked();
        if self.has_queued && !is_left_to_queue() {
            self.begin(Message::Flush);
            ready!(self.poll_waiting(cx))?;
        }
        self.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_waiting(cx))?;
        if self.shutdown == Progress::NotBegun {
            self.shutdown = Progress::Begun;
            self.begin(Message::Shutdown);
        }
        self.poll_waiting(cx)
    }
}

/// The `count` bytes of `pieces` that follow the first `skipped`.
fn copy(pieces: &[IoSlice<'_>], mut skipped: usize, count: usize) -> Payload {
    let mut copy = Vec::with_capacity(count);
    for piece in pieces {
        let rest = &piece[piece.len().min(skipped)..];
        skipped -= piece.len() - rest.len();
        copy.extend_from_slice(&rest[..rest.len().min(count - copy.len())]);
    }
    Payload::Vec(copy)
}

impl<S: WriteStream + fmt::Debug> fmt::Debug for CompatWriter<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompatWriter").field("stream", &self.stream).finish_non_exhaustive()
    }
}
