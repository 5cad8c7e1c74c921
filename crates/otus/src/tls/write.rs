//! The writes of a TLS stream.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use super::connection::Connection;
use super::named::tls_operation;
use super::outbox::{Message, Outcome};
use crate::buf::{BufError, BufResult, Contents, Payload, WriteBuf};
use crate::driver::Gate;
use crate::driver::quota::{LONGEST_COPIED, Offer, Refusal};
use crate::io::Stream;
use crate::io::queue::with_buffer;
use crate::scheduler::{Cue, fair_step};

/// The future behind every operation that has a place in the outbox.
struct Write<S: Stream> {
    /// `None` once finished.
    connection: Option<Arc<Connection<S>>>,
    /// The message is here until it joins the outbox, and then has a ticket.
    message: Option<Message>,
    ticket: Option<u32>,
    gate: Gate,
}

impl<S: Stream> Write<S> {
    fn new(connection: &Arc<Connection<S>>, message: Message, gate: Gate) -> Self {
        Self { connection: Some(connection.clone()), message: Some(message), ticket: None, gate }
    }

    fn poll(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        let Self { connection, message, ticket, gate } = self;
        let connection = connection.as_ref().expect("an operation was polled after it completed");
        let (core, sender) = (connection.core(), &connection.sender);
        let recheck = gate.recheck(core, &connection.cancels);
        let outcome = ready!(gate.poll(core, Some(&connection.cancels), cx, |cue| {
            if let Cue::Abort(cause) = cue
                && let Some(message) = message.take()
            {
                return Poll::Ready(Outcome { message, count: 0, result: Err(cause.into()) });
            }
            let (own, mut is_settled) = sender.update(|outbox, deferred| {
                if let Some(message) = message.take() {
                    *ticket = Some(outbox.push(message, deferred));
                }
                let own = ticket.expect("a message that has joined the outbox has a ticket");
                (own, outbox.is_settled(own))
            });
            let mut abort = match cue {
                Cue::Proceed => None,
                // The queue may have taken it, and then it must go out without another poll.
                Cue::TakePlace if is_settled => return sender.hand_over(|_, _| Poll::Pending),
                Cue::TakePlace => return Poll::Pending,
                Cue::Abort(cause) => Some(cause),
            };
            while !is_settled && abort.is_none() {
                let has_progressed = sender.step();
                is_settled = sender.is_settled(own);
                if !is_settled && !has_progressed {
                    let waker = cx.waker().clone();
                    sender.update(|outbox, deferred| outbox.register(own, waker, deferred));
                    return Poll::Pending;
                } else if !is_settled {
                    abort = recheck().err();
                    // A large message that the system takes at once must still let others run.
                    if abort.is_none()
                        && fair_step(&mut Context::from_waker(cx.waker()), |_| Poll::Ready(()))
                            .is_pending()
                    {
                        return Poll::Pending;
                    }
                }
            }
            let outcome = sender.hand_over(|outbox, deferred| {
                abort.into_iter().for_each(|cause| outbox.abort(own, cause, deferred));
                outbox.collect(own, deferred).inspect(|_| *ticket = None)
            });
            if outcome.is_none() {
                let waker = cx.waker().clone();
                sender.update(|outbox, deferred| outbox.register(own, waker, deferred));
            }
            outcome.map_or(Poll::Pending, Poll::Ready)
        }));
        drop(recheck);
        self.connection = None;
        Poll::Ready(outcome)
    }
}

impl<S: Stream> Drop for Write<S> {
    fn drop(&mut self) {
        if let (Some(connection), Some(ticket)) = (&self.connection, self.ticket) {
            connection.sender.hand_over(|outbox, deferred| outbox.abandon(ticket, deferred));
        }
    }
}

/// The operation of [`TlsStream::write_all`](super::TlsStream::write_all).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WriteAll<S: Stream, B>(Write<S>, PhantomData<B>);

impl<S: Stream, B: WriteBuf> WriteAll<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B) -> Self {
        let message = Message::Write(buffer.into_payload());
        Self(Write::new(connection, message, connection.gate()), PhantomData)
    }
}

tls_operation!(WriteAll<S, B: Contents> => BufResult<usize, B>, |this, cx| {
    let Outcome { message, count, result } = ready!(this.0.poll(cx));
    let buffer = B::from_payload(message.into_payload());
    Poll::Ready(match result {
        Ok(()) => Ok((count, buffer)),
        Err(error) => Err(BufError::new(error, count, buffer)),
    })
});

/// The operation of [`TlsStream::flush`](super::TlsStream::flush).
///
/// ```
/// async fn say_goodbye(stream: &otus::tls::TlsStream<otus::net::TcpStream>) -> std::io::Result<()> {
///     stream.queue("goodbye\n").await?;
///     stream.flush().await
/// }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Flush<S: Stream>(Write<S>);

impl<S: Stream> Flush<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>) -> Self {
        Self(Write::new(connection, Message::Flush, connection.gate()))
    }
}

tls_operation!(Flush<S> => io::Result<()>, |this, cx| this.0.poll(cx).map(|it| it.result));

/// The operation of [`TlsStream::shutdown`](super::TlsStream::shutdown).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Shutdown<S: Stream>(Write<S>);

impl<S: Stream> Shutdown<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>) -> Self {
        Self(Write::new(connection, Message::Shutdown, connection.gate()))
    }
}

tls_operation!(Shutdown<S> => io::Result<()>, |this, cx| this.0.poll(cx).map(|it| it.result));

/// Gives a message to the queue if that need not wait, and the gate lets it through.
fn offer<S: Stream>(
    connection: &Connection<S>,
    gate: &mut Gate,
    offer: Offer<'_>,
) -> Result<(), Refusal> {
    connection.sender.offer(offer, || gate.lets_through(connection.core(), &connection.cancels))?;
    gate.finish();
    Ok(())
}

pub(super) fn try_queue<S: Stream, B: WriteBuf>(
    connection: &Connection<S>,
    buffer: B,
) -> Result<(), BufError<B>> {
    let mut payload = Some(buffer.into_payload());
    connection.sender.offer(Offer::Owned(&mut payload), || true).map_err(|refusal| {
        with_buffer((refusal.into(), payload.expect("a refused message is left where it is")))
    })
}

/// The operation of [`TlsStream::queue`](super::TlsStream::queue).
///
/// ```
/// # use otus::{net::TcpStream, tls::TlsStream};
/// # async fn answer(stream: TlsStream<TcpStream>, body: Vec<u8>) -> std::io::Result<()> {
/// stream.queue(format!("{}\r\n", body.len())).await?;
/// stream.queue(body).await?;
/// // Both go out by themselves, and share a record.
/// # Ok(()) }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Queue<S: Stream, B> {
    /// The message, until the first poll has offered it.
    new: Option<Payload>,
    waiting: Write<S>,
    buffer: PhantomData<B>,
}

impl<S: Stream, B: WriteBuf> Queue<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B) -> Self {
        Self::with_gate(connection, buffer, connection.gate())
    }

    fn with_gate(connection: &Arc<Connection<S>>, buffer: B, gate: Gate) -> Self {
        let connection = Some(connection.clone());
        let waiting = Write { connection, message: None, ticket: None, gate };
        Self { new: Some(buffer.into_payload()), waiting, buffer: PhantomData }
    }
}

tls_operation!(Queue<S, B: Contents> => Result<(), BufError<B>>, |this, cx| {
    let Write { connection: hold, message, gate, .. } = &mut this.waiting;
    if let (Some(connection), Some(_)) = (&*hold, &this.new) {
        let offered = offer(connection, gate, Offer::Owned(&mut this.new));
        let payload = this.new.take();
        if offered.is_ok() {
            *hold = None;
            return Poll::Ready(Ok(()));
        }
        // If the stream has failed, the outbox says so again.
        *message = payload.map(Message::Queued);
    }
    let Outcome { message, result, .. } = ready!(this.waiting.poll(cx));
    Poll::Ready(result.map_err(|error| with_buffer((error, message.into_payload()))))
});

/// The future of [`TlsStream::queue_slice`](super::TlsStream::queue_slice).
///
/// ```
/// # use otus::{net::TcpStream, tls::TlsStream};
/// # async fn count(stream: TlsStream<TcpStream>) -> std::io::Result<()> {
/// for number in 0..1000_u32 {
///     stream.queue_slice(&number.to_be_bytes()).await?;
/// }
/// stream.flush().await
/// # }
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct QueueSlice<'a, S: Stream> {
    connection: &'a Arc<Connection<S>>,
    new: Option<(Gate, &'a [u8])>,
    waiting: Option<Box<Queue<S, Vec<u8>>>>,
}

impl<'a, S: Stream> QueueSlice<'a, S> {
    pub(super) fn new(connection: &'a Arc<Connection<S>>, bytes: &'a [u8]) -> Self {
        Self { connection, new: Some((connection.gate(), bytes)), waiting: None }
    }
}

impl<S: Stream> Future for QueueSlice<'_, S> {
    type Output = io::Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let connection = self.connection;
        if let Some((mut gate, bytes)) = self.new.take() {
            if bytes.len() <= LONGEST_COPIED
                && offer(connection, &mut gate, Offer::Slice(bytes)).is_ok()
            {
                return Poll::Ready(Ok(()));
            }
            self.waiting = Some(Box::new(Queue::with_gate(connection, bytes.to_vec(), gate)));
        }
        let waiting = self.waiting.as_mut().expect("a future was polled after it completed");
        Pin::new(waiting).poll(cx).map_err(Into::into)
    }
}

impl<S: Stream> fmt::Debug for QueueSlice<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSlice").finish_non_exhaustive()
    }
}
