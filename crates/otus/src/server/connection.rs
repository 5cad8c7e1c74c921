//! What a server knows of one client.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::activity::{Activity, Busy};
use super::latch::Latch;
use super::unwind::first;
use crate::base::error::Abort;
use crate::io::{ReadStream, Reader, WriteStream};
use crate::time;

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
    /// A [`Reader`] can do that for you, with [`until_draining`](Reader::until_draining). Dropping
    /// this wait changes nothing, and that is how a cancel scope or a group ends it.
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

    /// Starts the idle timeout afresh.
    #[cfg(feature = "hyper")]
    pub(crate) fn note_use(&self) {
        self.0.activity.note_use();
    }

    /// Waits for a reason to end the connection against its task's will.
    pub(super) async fn interrupted(&self, stream: &impl WriteStream) -> io::Error {
        first(self.disconnected(), self.idle(stream)).await
    }

    /// Waits until the idle timeout has passed. `stream` is asked for its traffic.
    pub(crate) async fn idle(&self, stream: &impl WriteStream) -> io::Error {
        self.0.activity.timed_out(stream).await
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

impl<S: ReadStream> Reader<S> {
    /// Has the stream seem to end between two messages, once the server of `connection` has begun to
    /// [shut down](super::Control::shutdown). A message is what one call takes. Those that had
    /// arrived by then are given first, and one that had begun to arrive is finished.
    pub fn until_draining<P>(self, connection: &Connection<P>) -> Self {
        let (grace, activity) = (connection.0.grace.clone(), connection.0.activity.clone());
        self.ending_at(async move {
            grace.wait().await;
            time::now(&activity.handle)
        })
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
