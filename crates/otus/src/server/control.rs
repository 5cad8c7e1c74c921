//! The set of live clients, and the signal to stop.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::activity::Activity;
use super::connection::{Connection, Cut};
use super::latch::Latch;
use crate::base::broadcast::Broadcast;
use crate::base::mutex::Mutex;
use crate::sync::gate::Waiter;

/// Watches and stops an [`Acceptor`](super::Acceptor) from any thread. Clones are the same.
pub struct Control<P>(Arc<Shared<P>>);

struct Shared<P> {
    live: Mutex<BTreeMap<u64, Connection<P>>>,
    departure: Broadcast,
    /// Set when the shutdown begins.
    grace: Latch<Duration>,
}

impl<P> Control<P> {
    pub(super) fn new() -> Self {
        let (live, departure, grace) = Default::default();
        Self(Arc::new(Shared { live, departure, grace }))
    }

    /// The live connections, oldest first.
    pub fn connections(&self) -> Vec<Connection<P>> {
        self.0.live.lock().values().cloned().collect()
    }

    /// How many connections are live.
    pub fn connection_count(&self) -> usize {
        self.0.live.lock().len()
    }

    /// Closes the listener, and tells the connections that the server is
    /// [draining](Connection::draining). Those still open after `grace` are disconnected.
    ///
    /// This returns at once, and the acceptor's `serve` ends when the last connection has. Only the
    /// first call counts.
    pub fn shutdown(&self, grace: Duration) {
        self.0.grace.set(grace);
    }

    pub(super) async fn shutdown_begun(&self) -> Duration {
        self.0.grace.wait().await
    }

    /// Fails only if a cancel scope fires while there are too many.
    pub(super) async fn fewer_than(&self, count: usize) -> io::Result<()> {
        let has_fewer = || (self.connection_count() < count).then_some(());
        if has_fewer().is_some() {
            return Ok(());
        }
        let mut waiter = Waiter::default();
        poll_fn(|cx| waiter.poll(cx, &self.0.departure, has_fewer)).await
    }

    pub(super) fn cut_all(&self, cut: Cut) {
        self.connections().iter().for_each(|connection| connection.cut(cut));
    }

    pub(super) fn register(&self, id: u64, peer: P, activity: Arc<Activity>) -> Member<P> {
        let connection = Connection::new(id, peer, activity, self.0.grace.clone());
        self.0.live.lock().insert(id, connection.clone());
        Member { connection, control: self.clone() }
    }
}

impl<P> Clone for Control<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P> fmt::Debug for Control<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("connections", &self.connection_count()).finish()
    }
}

/// Keeps a connection in the live set.
pub(super) struct Member<P> {
    pub(super) connection: Connection<P>,
    control: Control<P>,
}

impl<P> Drop for Member<P> {
    fn drop(&mut self) {
        self.control.0.live.lock().remove(&self.connection.id());
        self.control.0.departure.notify_all();
    }
}
