//! The set of live clients, and the signal to stop.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::activity::Activity;
use super::connection::{Connection, Cut};
use super::latch::Latch;
use crate::sync::waitlist::Waitlist;

/// Watches and stops an [`Acceptor`](super::Acceptor) from any thread. Clones are the same.
pub struct Control<P>(Arc<Shared<P>>);

struct Shared<P> {
    live: Mutex<BTreeMap<u64, Connection<P>>>,
    departure: Waitlist,
    /// Set when the shutdown begins.
    grace: Arc<Latch<Duration>>,
}

impl<P> Control<P> {
    pub(super) fn new() -> Self {
        let (live, departure, grace) = Default::default();
        Self(Arc::new(Shared { live, departure, grace }))
    }

    /// The live connections, oldest first.
    pub fn connections(&self) -> Vec<Connection<P>> {
        self.live().values().cloned().collect()
    }

    /// How many connections are live.
    pub fn connection_count(&self) -> usize {
        self.live().len()
    }

    /// Closes the listener, and tells the connections that the server is
    /// [draining](Connection::draining). Those still open after `grace` are disconnected.
    ///
    /// This returns at once, and the acceptor's `serve` ends when the last connection has. Only the
    /// first call counts.
    pub fn shutdown(&self, grace: Duration) {
        self.0.grace.set(grace);
    }

    fn live(&self) -> MutexGuard<'_, BTreeMap<u64, Connection<P>>> {
        self.0.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn shutdown_begun(&self) -> Duration {
        self.0.grace.wait().await
    }

    pub(super) async fn fewer_than(&self, count: usize) {
        while self.connection_count() >= count {
            let departure = self.0.departure.listen();
            if self.connection_count() >= count {
                departure.await;
            }
        }
    }

    pub(super) fn cut_all(&self, cut: Cut) {
        self.connections().iter().for_each(|connection| connection.cut(cut));
    }

    pub(super) fn enrol(&self, id: u64, peer: P, activity: Arc<Activity>) -> Member<P> {
        let connection = Connection::new(id, peer, activity, self.0.grace.clone());
        self.live().insert(id, connection.clone());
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
        self.control.live().remove(&self.connection.id());
        self.control.0.departure.notify(usize::MAX);
    }
}
