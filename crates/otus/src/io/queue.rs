//! Queued writes, for streams and files.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io, mem};

use crate::base::named::operation;
use crate::buf::{BufError, Contents, Payload, WriteBuf};
use crate::driver::Gate;
use crate::driver::queueing::{Owner, Rejected, Target, Waiting};

/// The operation of a stream's or a file's `queue`.
///
/// ```
/// # async fn answer(stream: otus::net::TcpStream, body: Vec<u8>) -> std::io::Result<()> {
/// stream.queue(format!("{}\r\n", body.len())).await?;
/// stream.queue(body).await?;
/// // Both go out by themselves, in one system call.
/// # Ok(()) }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Queue<B> {
    new: Option<(Owner, Gate, Payload)>,
    waiting: Option<Box<Waiting>>,
    buffer: PhantomData<B>,
}

impl<B: WriteBuf> Queue<B> {
    #[inline]
    pub(crate) fn new(target: Target<'_>, buffer: B) -> Self {
        let new = Some((target.to_owner(), target.gate(), buffer.into_payload()));
        Self { new, waiting: None, buffer: PhantomData }
    }
}

operation!(Queue<B: Contents> => Result<(), BufError<B>>, |this, cx| {
    if let Some((owner, gate, payload)) = this.new.take() {
        this.waiting = owner.target().queue(gate, payload).map_err(with_buffer)?;
    }
    poll_waiting(&mut this.waiting, cx).map_err(with_buffer)
});

#[inline]
fn poll_waiting(
    waiting: &mut Option<Box<Waiting>>,
    cx: &Context<'_>,
) -> Poll<Result<(), Rejected>> {
    waiting.as_mut().map_or(Poll::Ready(Ok(())), |waiting| waiting.poll(cx))
}

pub(crate) fn with_buffer<B: Contents>((error, payload): Rejected) -> BufError<B> {
    BufError::new(error, 0, B::from_payload(payload))
}

pub(crate) fn try_queue<B: WriteBuf>(target: Target<'_>, buffer: B) -> Result<(), BufError<B>> {
    target.try_queue(buffer.into_payload()).map_err(with_buffer)
}

/// The future of a stream's or a file's `queue_slice`.
///
/// ```
/// # async fn echo_lines(stream: otus::net::TcpStream) -> std::io::Result<()> {
/// let mut line = Vec::new();
/// loop {
///     line.clear();
///     (_, line) = stream.read_until(line, '\n', 1000).await?;
///     stream.queue_slice(&line).await?;
/// }
/// # }
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct QueueSlice<'a> {
    new: Option<(Target<'a>, Gate, &'a [u8])>,
    waiting: Option<Box<Waiting>>,
}

impl<'a> QueueSlice<'a> {
    #[inline]
    pub(crate) fn new(target: Target<'a>, bytes: &'a [u8]) -> Self {
        Self { new: Some((target, target.gate(), bytes)), waiting: None }
    }
}

impl Future for QueueSlice<'_> {
    type Output = io::Result<()>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some((target, gate, bytes)) = mem::take(&mut self.new) {
            self.waiting = target.queue_slice(gate, bytes)?;
        }
        poll_waiting(&mut self.waiting, cx).map_err(|(error, _)| error)
    }
}

impl fmt::Debug for QueueSlice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSlice").finish_non_exhaustive()
    }
}

/// For a type whose `object` field is the given variant of `Target`, and that has a `flush`.
macro_rules! queue_methods {
    ($type:ty, $variant:ident, $flush:ty) => {
        impl $crate::io::QueueStream for $type {
            type Queue<B: $crate::buf::Contents> = $crate::io::Queue<B>;
            type QueueSlice<'a> = $crate::io::QueueSlice<'a>;
            type Flush = $flush;

            $crate::io::traits::forward_queue_methods!();
        }

        impl $type {
            /// Adds `buffer` to the write queue, and is ready at once unless the queue is at its
            /// [limit](Self::set_queue_limit). An empty queue takes a message of any size.
            ///
            /// Queued bytes go out by themselves, at the latest when this thread's present batch of
            /// jobs ends, and in order among the other writes. Small messages are copied together,
            /// and large ones are sent from where they are. If sending fails, what is queued is
            /// discarded, and the next queue, write, flush or shutdown gets the error.
            ///
            /// A message is taken whole or not at all. A cancel or a drop while it waits for room
            /// sends none of it; neither takes back what the queue has already.
            #[inline]
            pub fn queue<B: $crate::buf::WriteBuf>(&self, buffer: B) -> $crate::io::Queue<B> {
                $crate::io::Queue::new(
                    $crate::driver::queueing::Target::$variant(&self.object),
                    buffer,
                )
            }

            /// Like [`queue`](Self::queue), with a copy of `bytes`.
            #[inline]
            pub fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> $crate::io::QueueSlice<'a> {
                $crate::io::QueueSlice::new(
                    $crate::driver::queueing::Target::$variant(&self.object),
                    bytes,
                )
            }

            /// Like [`queue`](Self::queue), but never waits. At the limit it fails with
            /// [`WouldBlock`](std::io::ErrorKind::WouldBlock), and gives the buffer back.
            #[inline]
            pub fn try_queue<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> Result<(), $crate::buf::BufError<B>> {
                $crate::io::queue::try_queue(
                    $crate::driver::queueing::Target::$variant(&self.object),
                    buffer,
                )
            }

            /// How many queued bytes the system does not have yet.
            pub fn queued(&self) -> usize {
                self.object.queued()
            }

            /// Sets how many bytes may be queued before a further message must wait, for every
            /// clone. The default is 256 KiB.
            pub fn set_queue_limit(&self, bytes: usize) {
                self.object.set_queue_limit(bytes);
            }
        }
    };
}
pub(crate) use queue_methods;
