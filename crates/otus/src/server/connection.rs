//! What a server knows of one client.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::activity::{Activity, Busy};
use super::latch::Latch;
use super::unwind::first;
use crate::base::error::Abort;
use crate::net::TcpStream;

/// One client of an [`Acceptor`](super::Acceptor), whose address is a `P`. Clones are the same
/// connection, and do not keep it open.
pub struct Connection<P>(Arc<Record<P>>);

struct Record<P> {
    id: u64,
    peer: P,
    activity: Arc<Activity>,
    grace: Latch<Duration>,
    cut: Latch<Cut>,
}

/// Why a connection is ended from outside.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    Asked,
    Overdue,
}

impl<P> Connection<P> {
    pub(super) fn new(id: u64, peer: P, activity: Arc<Activity>, grace: Latch<Duration>) -> Self {
        Self(Arc::new(Record { id, peer, activity, grace, cut: Latch::default() }))
    }

    /// Counts its acceptor's connections from 1.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Who is at the other end.
    pub fn peer(&self) -> &P {
        &self.0.peer
    }

    /// When it was accepted, by its context's clock.
    pub fn opened(&self) -> Instant {
        self.0.activity.opened
    }

    /// Whether the server has begun to [shut down](super::Control::shutdown).
    pub fn is_draining(&self) -> bool {
        self.0.grace.get().is_some()
    }

    /// Waits until the server begins to shut down: the time to finish what was asked, and return.
    ///
    /// Cancel scopes do not end this wait, and dropping it changes nothing. So wait for it beside the
    /// next request with [`group::race`](crate::group::race), not with `group::first`.
    pub async fn draining(&self) {
        self.0.grace.wait().await;
    }

    /// Holds off the idle timeout, for as long as the silence is the server's doing.
    pub fn busy(&self) -> Busy {
        Busy::new(&self.0.activity)
    }

    /// Closes the connection and ends its task, without waiting for either.
    pub fn disconnect(&self) {
        self.cut(Cut::Asked);
    }

    pub(super) fn cut(&self, cut: Cut) {
        self.0.cut.set(cut);
    }

    pub(super) fn activity(&self) -> &Arc<Activity> {
        &self.0.activity
    }

    #[cfg(feature = "hyper")]
    pub(crate) fn has_idle_timeout(&self) -> bool {
        self.0.activity.timeout.is_some()
    }

    /// Waits for a reason to end the connection against its task's will.
    pub(super) async fn interrupted(&self, socket: Option<&TcpStream>) -> io::Error {
        first(self.disconnected(), self.idle(socket)).await
    }

    /// Waits until the idle timeout has passed. `socket` is asked whether a write is still moving.
    pub(crate) async fn idle(&self, socket: Option<&TcpStream>) -> io::Error {
        self.0.activity.timed_out(socket).await
    }

    /// Waits for a call of `disconnect`, or for the shutdown's deadline.
    pub(super) async fn disconnected(&self) -> io::Error {
        match self.0.cut.wait().await {
            Cut::Asked => Abort::Closed.into(),
            Cut::Overdue => io::Error::new(
                io::ErrorKind::TimedOut,
                "the connection was still open at the shutdown's deadline",
            ),
        }
    }
}

impl<P> Clone for Connection<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: fmt::Debug> fmt::Debug for Connection<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("id", &self.id()).field("peer", self.peer()).finish()
    }
}
