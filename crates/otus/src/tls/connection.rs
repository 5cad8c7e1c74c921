//! What the clones and operations of one stream share.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::sender::{Sender, lock};
use super::session::Session;
use super::turns::Turns;
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::Watch;
use crate::executor::{Executor, Handle};
use crate::io::Stream;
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
    /// The count of calls to `cancel`.
    epoch: AtomicU32,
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
            epoch: AtomicU32::new(0),
            has_backlog: AtomicBool::new(false),
        })
    }

    pub(super) fn cancel(&self) {
        self.epoch.fetch_add(1, SeqCst);
        self.readers.wake_all();
        self.writers.wake_all();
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
            self.mind_backlog();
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
    fn mind_backlog(self: &Arc<Self>) {
        if self.has_backlog.load(SeqCst)
            && let Some(ticket) = self.writers.stand_in()
        {
            self.handle.spawn(self.clone().send_backlog(ticket));
        }
    }

    async fn send_backlog(self: Arc<Self>, ticket: u64) {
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
            self.writers.as_stand_in(ticket, &waker, step).unwrap_or(Poll::Ready(()))
        })
        .await;
        self.writers.leave(ticket);
        self.mind_backlog();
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
    epoch: u32,
    ticket: Option<u64>,
    watch: Watch,
}

impl<S: Stream> Place<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>, side: Side) -> Self {
        let epoch = connection.epoch.load(SeqCst);
        Self { connection: connection.clone(), side, epoch, ticket: None, watch: Watch::new() }
    }

    fn turns(&self) -> &Turns {
        match self.side {
            Side::Reading => &self.connection.readers,
            Side::Writing => &self.connection.writers,
        }
    }

    /// Fails if the operation has been cancelled.
    pub(super) fn check(&self) -> Result<(), Abort> {
        if self.connection.epoch.load(SeqCst) != self.epoch {
            return Err(Abort::Cancelled);
        }
        Watch::check(&self.connection.handle.core)
    }

    fn has_turn(&mut self, waker: &Waker) -> Result<bool, Abort> {
        let ticket = match self.ticket {
            Some(ticket) => ticket,
            None => self.check().map(|()| self.turns().enter())?,
        };
        self.ticket = Some(ticket);
        Ok(self.turns().has_turn(ticket, waker))
    }

    /// Polls `work` once the turn has come, unless a cancel comes first. The turn is kept until
    /// the place is dropped.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&Self, &mut Context<'_>) -> Poll<io::Result<()>>,
    ) -> Poll<io::Result<()>> {
        let has_turn = self.has_turn(cx.waker());
        if !ambient::has_share() {
            return ambient::give_way(cx);
        }
        let poll = match has_turn {
            Ok(true) => work(self, cx),
            Ok(false) => Poll::Pending,
            Err(cause) => Poll::Ready(Err(cause.into())),
        };
        let result = match poll {
            Poll::Ready(result) => result,
            Poll::Pending => {
                let core = &self.connection.handle.core;
                match self.watch.poll(core, cx.waker()).and_then(|()| self.check()) {
                    Ok(()) => return Poll::Pending,
                    Err(cause) => Err(cause.into()),
                }
            }
        };
        ambient::spend();
        Poll::Ready(result)
    }
}

impl<S: Stream> Drop for Place<S> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.turns().leave(ticket);
            if self.side == Side::Writing {
                self.connection.mind_backlog();
            }
        }
    }
}
