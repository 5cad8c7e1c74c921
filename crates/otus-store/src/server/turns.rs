//! A queue for each key, which exists only while somebody is in it.

use otus::sync::{Permit, Semaphore};
use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::sync::{Arc, Mutex, Weak};

type Table<K, V> = Arc<Mutex<HashMap<K, Weak<Queue<K, V>>>>>;

/// Those who wait with equal keys take turns, and share a `V`.
pub(super) struct Turns<K: Hash + Eq, V = ()> {
    table: Table<K, V>,
    at_once: usize,
}

struct Queue<K: Hash + Eq, V> {
    table: Table<K, V>,
    key: K,
    places: Semaphore,
    shared: V,
}

/// Lasts until it is dropped.
pub(super) struct Turn<K: Hash + Eq, V> {
    _place: Permit,
    queue: Arc<Queue<K, V>>,
}

impl<K: Hash + Eq + Clone, V: Default> Turns<K, V> {
    /// Each key has up to `at_once` turns at a time.
    pub(super) fn new(at_once: usize) -> Self {
        Self { table: Table::default(), at_once }
    }

    /// It fails only if a scope cancels it.
    pub(super) async fn wait(&self, key: K) -> io::Result<Turn<K, V>> {
        let queue = self.join(key);
        Ok(Turn { _place: queue.places.acquire().await?, queue })
    }

    fn join(&self, key: K) -> Arc<Queue<K, V>> {
        let mut table = self.table.lock().unwrap();
        let entry = table.entry(key.clone()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let (table, places) = (self.table.clone(), Semaphore::new(self.at_once));
            let queue = Arc::new(Queue { table, key, places, shared: V::default() });
            *entry = Arc::downgrade(&queue);
            queue
        })
    }
}

impl<K: Hash + Eq, V> Turn<K, V> {
    pub(super) fn shared(&self) -> &V {
        &self.queue.shared
    }
}

impl<K: Hash + Eq, V> Drop for Queue<K, V> {
    fn drop(&mut self) {
        let mut table = self.table.lock().unwrap();
        // A newcomer may have put a new queue in its place already.
        if table.get(&self.key).is_some_and(|queue| queue.strong_count() == 0) {
            table.remove(&self.key);
        }
    }
}
