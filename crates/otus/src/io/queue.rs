//! Queued writes. A message is offered at the first poll, and waits only if it is not taken.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use super::write::Waiting;
use crate::base::named::operation;
use crate::buf::{BufError, BufResult, Contents, Payload, WriteBuf};
use crate::driver::stream::{LONGEST_COPIED, Offer, Refusal};
use crate::driver::target::{Owner, Rejected, Target};
use crate::driver::{Extent, Gate, Message};

/// The operation of a stream's `queue`.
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

    pub(super) fn by_writing(
        write: impl Future<Output = BufResult<usize, B>> + Unpin + Send + 'static,
    ) -> Self {
        Self { new: None, waiting: Some(Waiting::by_writing(write).into()), buffer: PhantomData }
    }
}

operation!(Queue<B: Contents> => Result<(), BufError<B>>, |this, cx| {
    if let Some((owner, gate, payload)) = this.new.take() {
        this.waiting = offer(owner.target(), gate, payload).map_err(with_buffer)?;
    }
    poll_waiting(&mut this.waiting, cx).map_err(with_buffer)
});

/// Gives the wait for room, unless the queue takes the message at once.
#[inline(always)]
fn offer(
    target: Target<'_>,
    mut gate: Gate,
    payload: Payload,
) -> Result<Option<Box<Waiting>>, Rejected> {
    let mut payload = Some(payload);
    match target.offer(Some(&mut gate), Offer::Owned(&mut payload)) {
        Ok(()) => Ok(None),
        Err(Refusal::NotNow) => Ok(payload.map(|payload| wait(target, gate, payload))),
        Err(Refusal::Failed(error)) => Err((error, payload)),
    }
}

#[cold]
fn wait(target: Target<'_>, gate: Gate, payload: Payload) -> Box<Waiting> {
    Box::new(Waiting::Native(target.write(Message::Bytes(payload), Extent::Queued, gate)))
}

#[inline]
fn poll_waiting(
    waiting: &mut Option<Box<Waiting>>,
    cx: &mut Context<'_>,
) -> Poll<Result<(), Rejected>> {
    waiting.as_mut().map_or(Poll::Ready(Ok(())), |waiting| waiting.poll(cx))
}

fn with_buffer<B: Contents>((error, payload): Rejected) -> BufError<B> {
    BufError::new(error, 0, B::from_payload(payload.expect("a refused message comes back")))
}

#[inline]
pub(super) fn try_queue<B: WriteBuf>(target: Target<'_>, buffer: B) -> Result<(), BufError<B>> {
    let mut payload = Some(buffer.into_payload());
    let offered = target.offer(None, Offer::Owned(&mut payload));
    offered.map_err(|refusal| with_buffer((refusal.into(), payload)))
}

/// The future of a stream's `queue_slice`.
///
/// ```
/// # async fn count(stream: otus::net::TcpStream) -> std::io::Result<()> {
/// for number in 0..1000_u32 {
///     stream.queue_slice(&number.to_be_bytes()).await?;
/// }
/// # Ok(()) }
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

    pub(super) fn by_writing(
        write: impl Future<Output = BufResult<usize, Vec<u8>>> + Unpin + Send + 'static,
    ) -> Self {
        Self { new: None, waiting: Some(Waiting::by_writing(write).into()) }
    }
}

impl Future for QueueSlice<'_> {
    type Output = io::Result<()>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some((target, mut gate, bytes)) = self.new.take() {
            let copy = || Payload::Vec(bytes.to_vec());
            self.waiting = if bytes.len() > LONGEST_COPIED {
                offer(target, gate, copy()).map_err(|(error, _)| error)?
            } else {
                match target.offer(Some(&mut gate), Offer::Slice(bytes)) {
                    Ok(()) => return Poll::Ready(Ok(())),
                    Err(Refusal::NotNow) => Some(wait(target, gate, copy())),
                    Err(Refusal::Failed(error)) => return Poll::Ready(Err(error)),
                }
            };
        }
        poll_waiting(&mut self.waiting, cx).map_err(|(error, _)| error)
    }
}

impl fmt::Debug for QueueSlice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSlice").finish_non_exhaustive()
    }
}
