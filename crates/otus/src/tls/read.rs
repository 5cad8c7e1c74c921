//! The reads of a TLS stream. Each takes plaintext only as it completes, so a drop loses none.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;
use std::{io, mem};

use smallvec::SmallVec;

use super::collector::LEAST_POOLED;
use super::connection::Connection;
use super::named::tls_operation;
use super::overdue::{self, Answer};
use super::session::Session;
use crate::base::error::Abort;
use crate::base::{ambient, grace};
use crate::buf::{BLOCK, BufError, BufResult, Chunk, ReadBuf};
use crate::driver::{Gate, Watch};
use crate::io::Stream;
use crate::scheduler::Cue;

/// Holds a place among the readers from its first poll until it gives its result or is dropped.
struct Read<S: Stream> {
    /// `None` once finished.
    reading: Option<Reading<S>>,
    gate: Gate,
}

struct Reading<S: Stream> {
    connection: Arc<Connection<S>>,
    ticket: Option<u32>,
    recv: Option<S::Recv>,
    /// It has been polled after a deadline, so later polls must look for that first.
    was_overdue: bool,
}

impl<S: Stream> Read<S> {
    fn new(connection: &Arc<Connection<S>>) -> Self {
        let (gate, connection) = (connection.gate(), connection.clone());
        Self {
            reading: Some(Reading { connection, ticket: None, recv: None, was_overdue: false }),
            gate,
        }
    }

    /// Waits for `need` bytes or a clean end. `take` is given the session if the turn had come.
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        need: usize,
        take: impl FnOnce(io::Result<()>, Option<&mut Session>) -> T,
    ) -> Poll<T> {
        let reading = self.reading.as_mut().expect("an operation was polled after it completed");
        let Reading { connection, ticket, recv, was_overdue } = reading;
        let (core, mut has_turn) = (connection.core(), false);
        let result = ready!(self.gate.poll(core, Some(&connection.cancels), cx, |cue| {
            *was_overdue |= cue == Cue::Abort(Abort::TimedOut);
            let passed = was_overdue.then(|| Watch::passed_deadline(core)).flatten();
            let passed = passed.map(|deadline| core.clock.instant(deadline));
            if let Cue::Abort(cause) = cue
                && (cause != Abort::TimedOut || passed.is_none())
            {
                return Poll::Ready(Err(cause.into()));
            }
            let ticket = *ticket.get_or_insert_with(|| connection.readers.enter());
            if cue == Cue::TakePlace {
                extend_grace(connection);
                return Poll::Pending;
            }
            has_turn = connection.readers.has_turn(ticket, cx.waker());
            let cx = &mut Context::from_waker(cx.waker());
            let deadline = passed.or_else(grace::passed_deadline);
            match has_turn.then(|| fill(connection, recv, need, deadline, cx)).flatten() {
                Some(poll) => poll,
                None if passed.is_some() => Poll::Ready(Err(Abort::TimedOut.into())),
                // It waits for its turn, or for a `time::timeout` to drop it.
                None => Poll::Pending,
            }
        }));
        let output = take(result, has_turn.then(|| connection.session()).as_deref_mut());
        self.reading = None;
        Poll::Ready(output)
    }
}

impl<S: Stream> Drop for Reading<S> {
    fn drop(&mut self) {
        // First, so that the next reader's receive is not behind it.
        self.recv = None;
        self.ticket.into_iter().for_each(|ticket| self.connection.readers.leave(ticket));
    }
}

/// The job's share has run out, and under a `time::timeout`, input that came in time may not have.
fn extend_grace<S: Stream>(connection: &Connection<S>) {
    if let Some(deadline) = grace::passed_deadline() {
        let taken = connection.session().taken();
        if connection.overdue.lock().after(&connection.core().clock, deadline).has_progressed(taken)
        {
            grace::extend();
        }
    }
}

/// Receives until the session has `need` bytes or an end. If a `deadline` has passed, it gives
/// `None` once there is no more that came before it.
fn fill<S: Stream>(
    connection: &Connection<S>,
    recv: &mut Option<S::Recv>,
    need: usize,
    deadline: Option<Instant>,
    cx: &mut Context<'_>,
) -> Option<Poll<io::Result<()>>> {
    loop {
        let mut session = connection.session();
        let result = (session.held() >= need).then_some(Ok(())).or_else(|| session.end());
        if let Some(result) = result.or_else(|| session.failure.take().map(Err)) {
            return Some(Poll::Ready(result));
        }
        drop(session);
        let receiving = recv.get_or_insert_with(|| connection.sender.transport.recv());
        let poll = || ambient::shielded(|| Pin::new(receiving).poll(cx));
        let received = match deadline {
            None => poll(),
            Some(deadline) => poll_overdue(connection, deadline, poll)?,
        };
        let Poll::Ready(received) = received else { return Some(Poll::Pending) };
        *recv = None;
        absorb(connection, received, deadline.is_none());
    }
}

/// Decrypts what a receive gave. The transport cuts a large message wherever its own buffers end, so
/// with `may_join` this also takes what else it has at hand. A reader then gets fewer chunks, and
/// answers with fewer calls.
fn absorb<S: Stream>(
    connection: &Connection<S>,
    mut received: io::Result<Option<Chunk>>,
    may_join: bool,
) {
    let (mut chunks, mut len) = (SmallVec::<[Chunk; 4]>::new(), 0);
    let end = loop {
        let Ok(Some(chunk)) = received else { break Some(received) };
        len += chunk.len();
        chunks.push(chunk);
        if !may_join || !(LEAST_POOLED..=BLOCK).contains(&len) {
            break None;
        }
        let cx = &mut Context::from_waker(Waker::noop());
        match ambient::shielded(|| Pin::new(&mut connection.sender.transport.recv()).poll(cx)) {
            Poll::Ready(next) => received = next,
            Poll::Pending => break None,
        }
    };
    connection.absorb(&chunks);
    match end {
        Some(Ok(_)) => connection.session().cut(),
        Some(Err(error)) => connection.session().failure = Some(error),
        None => {}
    }
}

#[cold]
fn poll_overdue<S: Stream, T>(
    connection: &Connection<S>,
    deadline: Instant,
    poll: impl FnOnce() -> Poll<T>,
) -> Option<Poll<T>> {
    if connection.overdue.lock().after(&connection.core().clock, deadline).is_exhausted {
        return None;
    }
    match overdue::ask(deadline, poll) {
        Answer::InTime(received) => Some(Poll::Ready(received)),
        Answer::Unchecked(received) => {
            connection.overdue.lock().is_exhausted = true;
            Some(Poll::Ready(received))
        }
        Answer::NotYet => Some(Poll::Pending),
        Answer::Nothing => None,
    }
}

/// The operation of [`TlsStream::recv`](super::TlsStream::recv).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Recv<S: Stream>(Read<S>);

impl<S: Stream> Recv<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>) -> Self {
        Self(Read::new(connection))
    }
}

tls_operation!(Recv<S> => io::Result<Option<Chunk>>, |this, cx| {
    this.0.poll(cx, 1, |result, session| {
        result.map(|()| session?.pop(usize::MAX).map(Chunk::from))
    })
});

struct Append<S: Stream, B> {
    read: Read<S>,
    buffer: B,
    most: usize,
}

impl<S: Stream, B: ReadBuf> Append<S, B> {
    fn poll(&mut self, cx: &mut Context<'_>, exactly: bool) -> Poll<BufResult<usize, B>> {
        let Self { read, buffer, most } = self;
        // Bytes that were put back may have an owner, whose drop must not run under the lock.
        let mut spent = SmallVec::<[_; 2]>::new();
        read.poll(cx, if exactly { *most } else { 1 }, |result, session| {
            let (mut buffer, mut taken) = (mem::take(buffer), 0);
            if let Some(session) = session.filter(|_| exactly || result.is_ok()) {
                while let Some(bytes) = session.pop(*most - taken) {
                    buffer.append_bytes(&bytes);
                    taken += bytes.len();
                    spent.push(bytes);
                }
            }
            match result {
                Err(error) => Err(BufError::new(error, taken, buffer)),
                Ok(()) if exactly && taken < *most => {
                    Err(BufError::new(io::ErrorKind::UnexpectedEof.into(), taken, buffer))
                }
                Ok(()) => Ok((taken, buffer)),
            }
        })
    }
}

/// The operation of [`TlsStream::read_some`](super::TlsStream::read_some).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadSome<S: Stream, B>(Append<S, B>);

impl<S: Stream, B: ReadBuf> ReadSome<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B) -> Self {
        let most = Some(buffer.spare()).filter(|&spare| spare > 0).unwrap_or(BLOCK);
        Self(Append { read: Read::new(connection), buffer, most })
    }
}

tls_operation!(ReadSome<S, B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx, false));

/// The operation of [`TlsStream::read_exact`](super::TlsStream::read_exact).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadExact<S: Stream, B>(Append<S, B>);

impl<S: Stream, B: ReadBuf> ReadExact<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B, count: usize) -> Self {
        Self(Append { read: Read::new(connection), buffer, most: count })
    }
}

tls_operation!(ReadExact<S, B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx, true));
