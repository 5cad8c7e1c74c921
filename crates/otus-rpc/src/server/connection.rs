//! The one task that reads a connection's calls, runs their handlers and writes their replies.

use super::answer::{Addressee, Answer};
use super::request::{Deferred, Request};
use super::session::Session;
use crate::fault::FaultCode;
use crate::frame::{Frame, FrameError, Header, Kind, PING, encode_raw_frame};
use crate::link::{FRAMES_PER_TURN, Inbound, InboundError, LINGER, Outbound};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt as _, StreamExt};
use otus::io::{Stream, shutdown_and_wait};
use otus::server::{Busy, Connection};
use otus::{FutureExt as _, time};
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// With this much in the bodies of its unanswered calls, a connection is not read.
const BODY_BYTES_IN_FLIGHT: usize = 16 << 20;

/// Answers a call, or starts to.
pub(super) type Dispatch<T> = dyn Fn(&mut Request<'_, T>) -> Option<Deferred> + Send + Sync;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) reply: u32,
    pub(super) calls: usize,
    pub(super) frame_time: Duration,
}

pub(super) async fn serve<S: Stream, P, T>(
    stream: S,
    connection: Connection<P>,
    session: Session<T>,
    dispatch: Arc<Dispatch<T>>,
    limits: Limits,
) -> io::Result<()> {
    let mut exchange = Exchange {
        inbound: Some(Inbound::new(&session.handle(), stream.clone(), limits.frame_time)),
        outbound: Outbound::new(stream.clone()),
        running: FuturesUnordered::new(),
        running_bytes: 0,
        busy: None,
        bad_input: None,
        connection: connection.clone(),
        session: session.clone(),
        dispatch,
        limits,
    };
    // Only wakes the task; the exchange reads the flags itself.
    let mut draining = pin!(connection.draining().fuse());
    let mut overdue = pin!(overdue(&connection, &session, limits.frame_time));
    let flushed = poll_fn(|cx| {
        _ = draining.as_mut().poll(cx);
        match exchange.poll(cx) {
            Poll::Pending => overdue.as_mut().poll(cx).map(Err),
            finished => finished,
        }
    })
    .await;
    let failure = exchange.bad_input.take();
    drop(exchange);
    if flushed.is_ok() {
        _ = shutdown_and_wait(&stream).cancel_after(LINGER).await;
    }
    if let (None, Err(error)) = (&failure, &flushed) {
        tracing::debug!("the connection ended: {error}");
    }
    failure.map_or(flushed, Err)
}

/// Ends when a closing connection has had its time. A shutdown has a deadline of its own.
async fn overdue<P, T>(
    connection: &Connection<P>,
    session: &Session<T>,
    time: Duration,
) -> io::Error {
    session.closing().await;
    let time = if connection.is_draining() { Duration::MAX } else { time };
    time::sleep(&session.handle(), time).await.err().unwrap_or_else(|| {
        let cause = format!("the last replies were still unsent after {time:?}");
        io::Error::new(io::ErrorKind::TimedOut, cause)
    })
}

struct Exchange<S: Stream, P, T> {
    /// `None` once no more calls are read.
    inbound: Option<Inbound<S>>,
    outbound: Outbound<S>,
    running: FuturesUnordered<Running>,
    running_bytes: usize,
    busy: Option<Busy>,
    /// The bad input that ended the reading.
    bad_input: Option<io::Error>,
    connection: Connection<P>,
    session: Session<T>,
    dispatch: Arc<Dispatch<T>>,
    limits: Limits,
}

impl<S: Stream, P, T> Exchange<S, P, T> {
    /// Ready once the last reply has been written.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.connection.is_draining() {
            self.session.close();
        }
        self.collect_replies(cx);
        let was_held_back = self.take_calls(cx)?;
        // Calls that were just deferred have yet to register with the set.
        self.collect_replies(cx);
        if self.running.is_empty() {
            self.busy = None;
            if self.session.is_closing() && !was_held_back {
                self.inbound = None;
            }
        } else if self.busy.is_none() {
            self.busy = Some(self.connection.busy());
        }
        let flushed = self.outbound.poll_flush(cx)?;
        if was_held_back && self.has_room() {
            cx.waker().wake_by_ref();
        }
        ready!(flushed);
        let is_over = self.inbound.is_none() && self.running.is_empty();
        if is_over { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Handlers run on even while the client reads nothing, since they may hold what others need.
    fn collect_replies(&mut self, cx: &mut Context<'_>) {
        while !self.running.is_empty()
            && let Poll::Ready(Some((reply, body_len))) = self.running.poll_next_unpin(cx)
        {
            self.running_bytes -= body_len;
            self.outbound.push(reply);
        }
    }

    fn has_room(&self) -> bool {
        self.outbound.has_room()
            && self.running.len() < self.limits.calls
            && self.running_bytes < BODY_BYTES_IN_FLIGHT
    }

    /// Says whether it stopped with calls perhaps left to take.
    fn take_calls(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        for _ in 0..FRAMES_PER_TURN {
            let has_room = self.has_room();
            let Some(inbound) = &mut self.inbound else { return Ok(false) };
            // A frame that has begun is read regardless, since its time is running.
            let next = if has_room || inbound.is_mid_frame() {
                inbound.poll_frame(cx, self.session.body_limit())
            } else if inbound.poll_has_more(cx)? == Poll::Ready(false) {
                Poll::Ready(Ok(None))
            } else {
                break;
            };
            match next {
                Poll::Pending => return Ok(false),
                Poll::Ready(Ok(Some(frame))) if frame.header.kind == Kind::Call => {
                    self.start(&frame, cx);
                }
                Poll::Ready(Ok(Some(_))) => {
                    self.refuse(InboundError::Misdirected("a server takes calls, not replies"));
                }
                Poll::Ready(Ok(None)) => self.stop_reading(),
                Poll::Ready(Err(InboundError::Io(error))) => return Err(error),
                Poll::Ready(Err(error)) => self.refuse(error),
            }
        }
        Ok(true)
    }

    fn start(&mut self, frame: &Frame, cx: &mut Context<'_>) {
        let to = self.addressee(frame.header);
        let mut answer = Answer { out: &mut self.outbound.queue, to };
        if self.session.is_closing() {
            return answer.fault(FaultCode::CLOSING, "the server takes no more calls");
        }
        if frame.header.message_id == PING {
            let encoded = encode_raw_frame(answer.out, to.call.reply(), &frame.body, to.limit);
            return answer.check(encoded);
        }
        let queued = answer.out.len();
        let mut request = Request { frame, session: &self.session, answer };
        match catch_unwind(AssertUnwindSafe(|| (self.dispatch)(&mut request))) {
            Ok(None) => {}
            // The first poll is made here, so that handlers start in the order of their calls.
            Ok(Some(mut handler)) => match handler.poll_unpin(cx) {
                Poll::Ready(reply) => self.outbound.push(reply),
                Poll::Pending => {
                    self.running_bytes += frame.body.len();
                    self.running.push(Running { handler, body_len: frame.body.len() });
                }
            },
            Err(payload) => {
                // A destructor can panic after the reply was written.
                request.answer.out.truncate(queued);
                request.answer.panicked(&*payload);
            }
        }
    }

    fn addressee(&self, call: Header) -> Addressee {
        let name = if call.message_id == PING { "ping" } else { "unnamed" };
        Addressee { call, name, limit: self.limits.reply }
    }

    #[cold]
    fn refuse(&mut self, error: InboundError) {
        tracing::warn!("closing the connection: {error}");
        match error {
            InboundError::Frame(FrameError::TooLarge { header, .. })
                if header.kind == Kind::Call =>
            {
                let to = self.addressee(header);
                Answer { out: &mut self.outbound.queue, to }.fault(FaultCode::TOO_LARGE, &error);
            }
            // A peer that sends nonsense is owed nothing more.
            _ => self.running.clear(),
        }
        self.bad_input = Some(error.into());
        self.stop_reading();
    }

    fn stop_reading(&mut self) {
        self.inbound = None;
        self.session.close();
    }
}

impl<S: Stream, P, T> Drop for Exchange<S, P, T> {
    fn drop(&mut self) {
        self.session.close();
    }
}

struct Running {
    handler: Deferred,
    body_len: usize,
}

impl Future for Running {
    type Output = (Vec<u8>, usize);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.handler.poll_unpin(cx).map(|reply| (reply, self.body_len))
    }
}
