//! What the clones and operations of one stream share.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use super::sender::{Sender, lock};
use super::session::Session;
use super::turns::{StandIn, Turns};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::Driver;
use crate::executor::{Executor, Handle};
use crate::io::Stream;
use crate::scheduler::{CancelCount, Cue, Gate};
use crate::time;

pub(super) struct Connection<S: Stream> {
    pub(super) transport: S,
    pub(super) handle: Handle,
    /// Never held across a call to the transport.
    pub(super) session: Mutex<Session>,
    /// Locked only in the writing turn, so never waited for.
    pub(super) sender: Mutex<Sender<S>>,
    readers: Turns,
    writers: Turns,
    cancels: CancelCount,
    has_backlog: AtomicBool,
}

impl<S: Stream> Connection<S> {
    pub(super) fn new(handle: Handle, transport: S, session: Session) -> Arc<Self> {
        Arc::new(Self {
            transport,
            handle,
            session: Mutex::new(session),
            sender: Mutex::new(Sender::new()),
            readers: Turns::default(),
            writers: Turns::default(),
            cancels: CancelCount::default(),
            has_backlog: AtomicBool::new(false),
        })
    }

    pub(super) fn cancel(&self) {
        self.cancels.add_one();
        self.readers.wake_all();
        self.writers.wake_all();
    }

    fn turns(&self, side: Side) -> &Turns {
        match side {
            Side::Reading => &self.readers,
            Side::Writing => &self.writers,
        }
    }

    pub(super) fn unread(&self, bytes: bytes::Bytes) {
        lock(&self.session).unread(bytes);
        self.readers.wake_front();
    }

    /// Decrypts what a receive gave, and sees that any answer of the protocol's own is sent.
    pub(super) fn absorb(self: &Arc<Self>, records: Option<&[u8]>) {
        let mut session = lock(&self.session);
        session.absorb(records);
        if session.protocol.wants_write() {
            drop(session);
            self.has_backlog.store(true, SeqCst);
            self.ensure_backlog_is_sent();
        }
    }

    /// Sends the backlog, which no cancel scope may cut short. Call it in the writing turn.
    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.has_backlog.store(false, SeqCst);
        let flush = || lock(&self.sender).poll_flush(&self.transport, &self.session, cx);
        let poll = ambient::shielded(flush);
        self.has_backlog.fetch_or(poll.is_pending(), SeqCst);
        poll
    }

    /// Starts a task to send the backlog, unless a write is there to do it.
    fn ensure_backlog_is_sent(self: &Arc<Self>) {
        if self.has_backlog.load(SeqCst)
            && let Some(stand_in) = self.writers.stand_in()
        {
            self.handle.spawn(self.clone().send_backlog(stand_in));
        }
    }

    async fn send_backlog(self: Arc<Self>, stand_in: StandIn) {
        let mut linger = time::sleep(&self.handle, self.handle.core.poller.linger());
        poll_fn(|cx| {
            let waker = cx.waker().clone();
            let step = || {
                // A failure is kept for the next write.
                if self.poll_flush(cx).is_pending() {
                    std::task::ready!(Pin::new(&mut linger).poll(cx)).ok();
                    let cause = "the peer did not take the rest of it in time";
                    lock(&self.sender).give_up(&io::Error::new(io::ErrorKind::TimedOut, cause));
                    self.has_backlog.store(false, SeqCst);
                }
                Poll::Ready(())
            };
            self.writers.poll_stand_in(stand_in, &waker, step)
        })
        .await;
        self.ensure_backlog_is_sent();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Reading,
    Writing,
}

/// One operation's place in its queue, and what can cancel it.
pub(super) struct Place<S: Stream> {
    pub(super) connection: Arc<Connection<S>>,
    side: Side,
    ticket: Option<u32>,
    gate: Gate<Driver>,
}

/// Fails if the operation has been cancelled.
pub(super) type Recheck<'a> = &'a dyn Fn() -> Result<(), Abort>;

impl<S: Stream> Place<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>, side: Side) -> Self {
        let gate = Gate::new(Some(&connection.cancels));
        Self { connection: connection.clone(), side, ticket: None, gate }
    }

    /// Polls `work` once the turn has come, unless a cancel comes first. The turn is kept until
    /// the place is dropped.
    pub(super) fn poll(
        &mut self,
        cx: &Context<'_>,
        mut work: impl FnMut(&Arc<Connection<S>>, Recheck<'_>, &mut Context<'_>) -> Poll<io::Result<()>>,
    ) -> Poll<io::Result<()>> {
        let Self { connection, side, ticket, gate } = self;
        let (core, turns) = (&connection.handle.core, connection.turns(*side));
        let recheck = gate.recheck(core, &connection.cancels);
        gate.poll(core, Some(&connection.cancels), cx, |cue| {
            if let Cue::Abort(cause) = cue {
                return Poll::Ready(Err(cause.into()));
            }
            let ticket = *ticket.get_or_insert_with(|| turns.enter());
            if cue == Cue::Proceed && turns.has_turn(ticket, cx.waker()) {
                work(connection, &recheck, &mut Context::from_waker(cx.waker()))
            } else {
                Poll::Pending
            }
        })
    }
}

impl<S: Stream> Drop for Place<S> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.connection.turns(self.side).leave(ticket);
            if self.side == Side::Writing {
                self.connection.ensure_backlog_is_sent();
            }
        }
    }
}
