//! The one task that reads a connection's calls, runs their handlers and writes their replies.

use super::answer::{Addressee, Answer};
use super::request::{Deferred, Request};
use super::running::{Running, Ticket};
use super::session::{Room, Session};
use super::stall::StallTimer;
use super::waiting::{Arrival, Waiting};
use crate::fault::FaultCode;
use crate::frame::{
    CONTROL_HEADER, Control, Frame, FrameError, Header, Kind, PING, encode_raw_frame,
};
use crate::link::{FRAMES_PER_TURN, Inbound, InboundError, LINGER, Outbound};
use futures_util::FutureExt as _;
use otus::io::{Stream, shutdown_and_wait};
use otus::server::{Busy, Connection};
use otus::{FutureExt as _, Handle, time};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, mem};

/// With this much in the bodies of its unanswered calls, a connection starts no more.
const BODY_BYTES_IN_FLIGHT: usize = 16 << 20;

/// With this much in replies that its client has yet to read, a connection's handlers pause.
const REPLY_BYTES_HELD: usize = 64 << 20;

/// How often a connection that is too full to be read checks that its client is still there.
const PROBE_PERIOD: Duration = Duration::from_secs(1);

const UNSTARTED: &str = "the handler was not started";

/// Answers a call, or starts to.
pub(super) type Dispatch<T> = dyn Fn(&mut Request<'_, T>) -> Option<Deferred> + Send + Sync;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) reply: u32,
    pub(super) calls: usize,
    pub(super) frame_time: Duration,
    pub(super) write_time: Duration,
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
        outbound: Outbound::new(&session.handle(), stream.clone()),
        waiting: Waiting::default(),
        running: Running::default(),
        room: Room::AMPLE,
        started_calls: 0,
        call_timeout: None,
        write_stall: StallTimer::new(limits.write_time / 4),
        read_stall: StallTimer::new(limits.frame_time.min(PROBE_PERIOD)),
        closing_deadline: None,
        handle: session.handle(),
        busy: None,
        bad_input: None,
        connection: connection.clone(),
        session: session.clone(),
        dispatch,
        limits,
    };
    // These only wake the task; the exchange reads the flags itself.
    let mut draining = pin!(connection.draining().fuse());
    let mut closing = pin!(session.closing().fuse());
    let flushed = poll_fn(|cx| {
        _ = draining.as_mut().poll(cx);
        _ = closing.as_mut().poll(cx);
        exchange.poll(cx)
    })
    .await;
    let failure = exchange.bad_input.take();
    drop(exchange);
    if flushed.is_ok() && failure.is_some() {
        // The acceptor closes a failed connection at once, and the input that is left unread would
        // turn that into a reset, which could destroy the last replies.
        _ = shutdown_and_wait(&stream).cancel_after(LINGER).await;
    }
    if let (None, Err(error)) = (&failure, &flushed) {
        tracing::debug!("the connection ended: {error}");
    }
    failure.map_or(flushed, Err)
}

struct Exchange<S: Stream, P, T> {
    /// `None` once no more calls are read.
    inbound: Option<Inbound<S>>,
    outbound: Outbound,
    waiting: Waiting,
    running: Running,
    /// What the session was last told.
    room: Room,
    started_calls: u64,
    /// What the client last said that each of its calls has.
    call_timeout: Option<Duration>,
    write_stall: StallTimer,
    read_stall: StallTimer,
    closing_deadline: Option<time::Sleep>,
    handle: Handle,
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
        self.probe_client(cx)?;
        let was_paused = self.is_paused();
        let flushed = self.flush(cx)?;
        let room = Room { is_writable: self.outbound.has_room(), is_paused: self.is_paused() };
        if mem::replace(&mut self.room, room) != room {
            self.session.set_room(room);
        }
        let may_resume = was_paused && !room.is_paused;
        let may_start = !self.waiting.is_empty() && self.has_room();
        if may_resume || may_start || was_held_back && self.may_read() {
            cx.waker().wake_by_ref();
        }
        let is_over = self.inbound.is_none() && self.waiting.is_empty() && self.running.is_empty();
        if is_over && flushed.is_ready() {
            return Poll::Ready(Ok(()));
        }
        self.check_closing_time(cx)?;
        Poll::Pending
    }

    /// Handlers may hold what other clients need, so they run on long after new calls have to wait.
    fn is_paused(&self) -> bool {
        self.outbound.held_bytes() >= REPLY_BYTES_HELD
    }

    fn collect_replies(&mut self, cx: &mut Context<'_>) {
        while !self.is_paused()
            && let Some((ticket, reply)) = self.running.next_reply(cx)
        {
            self.push_reply(ticket, reply);
        }
        self.collect_items();
    }

    fn collect_items(&mut self) {
        if self.running.has_streams() {
            self.outbound.push(self.session.outbox().take_frames());
        }
    }

    fn push_reply(&mut self, ticket: Ticket, reply: Vec<u8>) {
        if ticket.is_stream {
            // A stream's items go before its end.
            self.outbound.push(self.session.outbox().take_frames());
        }
        self.outbound.push(reply);
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<Poll<()>> {
        // The next tick is soon enough to learn that a few small replies are stuck.
        let flushed = if self.write_stall.is_ticking(cx)? && !self.session.is_closing() {
            self.outbound.send(cx).map(|()| Poll::Pending)?
        } else {
            self.outbound.poll_flush(cx)?
        };
        if self.running.has_streams() && self.outbound.has_room() {
            self.session.outbox().next_turn();
        }
        let limit = self.limits.write_time;
        match self.write_stall.poll(cx, &self.handle, self.outbound.progress())? {
            Some(stalled) if stalled >= limit => {
                Err(timed_out(format!("the client has not read its replies for {limit:?}")))
            }
            _ => Ok(flushed),
        }
    }

    /// The end of a stream waits behind its unread bytes, so only a write can show that a client
    /// has gone.
    fn probe_client(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let is_unread = self.waiting.is_full() && !self.outbound.is_writing();
        let progress = is_unread.then_some(self.started_calls);
        if self.read_stall.poll(cx, &self.handle, progress)?.is_some() {
            encode_raw_frame(&mut self.outbound.queue, CONTROL_HEADER.reply(), &[], 0)
                .expect("an empty body is within any limit");
        }
        Ok(())
    }

    /// Fails when a closing connection has had its time. A shutdown has a deadline of its own.
    fn check_closing_time(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.session.is_closing() {
            return Ok(());
        }
        let time =
            if self.connection.is_draining() { Duration::MAX } else { self.limits.frame_time };
        let deadline = self.closing_deadline.get_or_insert_with(|| time::sleep(&self.handle, time));
        match deadline.poll_unpin(cx)? {
            Poll::Pending => Ok(()),
            Poll::Ready(()) => {
                let time = self.limits.frame_time;
                Err(timed_out(format!("the last replies were still unsent after {time:?}")))
            }
        }
    }

    /// Whether another call may start.
    fn has_room(&self) -> bool {
        self.outbound.has_room()
            && self.running.calls() < self.limits.calls
            && self.running.body_bytes() < BODY_BYTES_IN_FLIGHT
    }

    fn may_read(&self) -> bool {
        self.outbound.has_room() && !self.waiting.is_full()
    }

    /// Says whether it stopped with frames perhaps left to read.
    fn take_calls(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        for _ in 0..FRAMES_PER_TURN {
            if !self.waiting.is_empty() && self.has_room() {
                self.start_waiting_call(cx);
                continue;
            }
            let may_read = self.may_read();
            let Some(inbound) = &mut self.inbound else { return Ok(false) };
            // A frame that has begun is read regardless, since its time is running.
            let next = if may_read || inbound.is_mid_frame() {
                inbound.poll_frame(cx, self.session.body_limit())
            } else if inbound.poll_has_more(cx)? == Poll::Ready(false) {
                Poll::Ready(Ok(None))
            } else {
                break;
            };
            match next {
                Poll::Pending => return Ok(false),
                Poll::Ready(Ok(Some(frame))) if frame.header.kind == Kind::Call => {
                    self.receive(frame, cx);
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

    fn receive(&mut self, frame: Frame, cx: &mut Context<'_>) {
        if let Some(control) = Control::decode(&frame) {
            self.obey(control);
        } else if self.waiting.is_empty() && self.has_room() {
            self.start(&frame, self.call_timeout, cx);
        } else {
            let deadline =
                self.call_timeout.and_then(|time| time::now(&self.handle).checked_add(time));
            self.waiting.push(Arrival { frame, deadline });
        }
    }

    fn obey(&mut self, control: Control) {
        match control {
            Control::Timeout(timeout) => self.call_timeout = timeout,
            Control::Cancel(call_id) => match self.waiting.remove(call_id) {
                Some(call) => self.answer(call.frame.header).fault(FaultCode::CANCELLED, UNSTARTED),
                None => self.running.cancel(call_id),
            },
            Control::Credit(call_id, bytes) => self.session.outbox().add_credit(call_id, bytes),
            Control::Unknown => {}
        }
    }

    fn start_waiting_call(&mut self, cx: &mut Context<'_>) {
        let Some(Arrival { frame, deadline }) = self.waiting.pop() else { return };
        // A client that has finished sending may have a long queue to get through.
        self.closing_deadline = None;
        match deadline.map(|deadline| deadline.saturating_duration_since(time::now(&self.handle))) {
            Some(Duration::ZERO) => {
                self.answer(frame.header).fault(FaultCode::TIMED_OUT, UNSTARTED)
            }
            time_left => self.start(&frame, time_left, cx),
        }
    }

    fn start(&mut self, frame: &Frame, timeout: Option<Duration>, cx: &mut Context<'_>) {
        self.started_calls += 1;
        let to = self.addressee(frame.header);
        let mut answer = Answer { out: &mut self.outbound.queue, to };
        if self.session.refuses_calls() {
            return answer.fault(FaultCode::CLOSING, "the server takes no more calls");
        }
        if frame.header.message_id == PING {
            let encoded = encode_raw_frame(answer.out, to.call.reply(), &frame.body, to.limit);
            return answer.check(encoded);
        }
        let queued = answer.out.len();
        let mut request = Request { frame, session: &self.session, answer, is_stream: false };
        match catch_unwind(AssertUnwindSafe(|| (self.dispatch)(&mut request))) {
            Ok(None) => {}
            Ok(Some(mut handler)) => {
                let (to, is_stream) = (request.answer.to, request.is_stream);
                let ticket = Ticket { to, body_len: frame.body.len(), is_stream };
                // The first poll is made here, so that handlers start in the order of their calls.
                match handler.poll_unpin(cx) {
                    Poll::Ready(reply) => self.push_reply(ticket, reply),
                    Poll::Pending => {
                        let deadline = timeout.map(|time| time::sleep(&self.handle, time));
                        self.running.push(ticket, handler, deadline);
                        // A stream's first items count against the room for the next call.
                        self.collect_items();
                    }
                }
            }
            Err(payload) => {
                // A destructor can panic after the reply was written.
                request.answer.out.truncate(queued);
                request.answer.panicked(&*payload);
            }
        }
    }

    fn answer(&mut self, call: Header) -> Answer<'_> {
        Answer { to: self.addressee(call), out: &mut self.outbound.queue }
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
                self.answer(header).fault(FaultCode::TOO_LARGE, &error);
            }
            // A peer that sends nonsense is owed nothing more.
            _ => (self.waiting, self.running) = Default::default(),
        }
        self.bad_input = Some(error.into());
        self.stop_reading();
    }

    fn stop_reading(&mut self) {
        self.inbound = None;
        self.session.end_input();
    }
}

impl<S: Stream, P, T> Drop for Exchange<S, P, T> {
    fn drop(&mut self) {
        self.outbound.push(self.session.outbox().take_frames());
        self.session.close();
        self.session.set_room(Room::AMPLE);
    }
}

fn timed_out(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, cause)
}
