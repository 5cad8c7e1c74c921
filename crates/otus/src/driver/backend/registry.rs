//! A context's open objects, by key.
//!
//! An object stays here, and so stays alive, until it is closed and the system has let go of it.
//! That is what keeps the memory of its requests in place. A key is reused afterwards, so a
//! readiness event or a piece of mail may reach a later holder; both only make it look again.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard};

#[cfg(unix)]
use smallvec::SmallVec;

use super::endpoint::{Endpoint, Event};
use super::wakeups::Wakeups;
use crate::base::error::Abort;
use crate::base::mutex::unpoisoned;
#[cfg(unix)]
use crate::base::prefetch::prefetch;
use crate::base::surplus::Surplus;
use crate::base::table::Table;

/// Keys that are looked up under one hold of the lock.
#[cfg(unix)]
const LOOKED_UP_AT_ONCE: usize = 32;

/// The size of the two counts that come before the value in an `Arc`.
#[cfg(unix)]
const COUNTS: usize = 2 * size_of::<usize>();

/// What the driver and the back ends can ask of an object.
pub(in crate::driver) trait Registered: Send + Sync {
    /// Aborts its operations because the context is being dropped, and leaves the registry once the
    /// system has let go.
    fn close(self: Arc<Self>);

    /// For a layer above a user's stream: sends what it has within the linger, but stays open. Says
    /// whether it is such a layer.
    fn begin_settling(self: Arc<Self>) -> bool {
        false
    }

    /// Whether it has nothing to send at present, after `begin_settling`.
    fn is_settled(&self) -> bool {
        true
    }

    /// Ends its operations as if its last user had gone, but goes on delivering what it has accepted.
    fn let_go(self: Arc<Self>) {}

    /// Whether it has bytes left to deliver after `let_go`.
    fn is_delivering(&self) -> bool {
        false
    }

    /// More than that of any object that it writes to, which must therefore outlast it.
    fn height(&self) -> u8 {
        0
    }

    /// Takes the steps that were left to a runner, or that waited for a pause or a batch to end.
    fn resume(self: Arc<Self>, _: &mut Wakeups) {}

    /// Lets `change` see the endpoint under the object's lock, takes in the event that it gives,
    /// and takes the steps that follow. An object that has no endpoint does nothing.
    fn report(&self, _: &mut Wakeups, _change: &mut dyn FnMut(&mut Endpoint) -> Event) {}

    /// Moves unread input out of the pool.
    fn unpin_input(&self) {}

    /// What a dump calls it, such as its addresses or its path.
    fn name(&self) -> Option<String> {
        None
    }

    /// How many bytes it has been given and has not passed on.
    fn queued_bytes(&self) -> usize {
        0
    }
}

pub(in crate::driver) struct Registry {
    state: RwLock<State>,
    surplus: Surplus,
}

#[derive(Default)]
struct State {
    objects: Table<Arc<dyn Registered>>,
    is_closed: bool,
}

impl Registry {
    pub(super) fn new(surplus: Surplus) -> Self {
        Self { state: RwLock::default(), surplus }
    }

    fn read(&self) -> RwLockReadGuard<'_, State> {
        unpoisoned(self.state.read())
    }

    fn write(&self) -> RwLockWriteGuard<'_, State> {
        unpoisoned(self.state.write())
    }

    pub(super) fn insert(&self, object: Arc<dyn Registered>) -> Result<u32, Abort> {
        let mut table = self.write();
        if table.is_closed { Err(Abort::ContextDropped) } else { Ok(table.objects.insert(object)) }
    }

    /// Fails as `insert` would.
    pub(in crate::driver) fn check_open(&self) -> Result<(), Abort> {
        if self.read().is_closed { Err(Abort::ContextDropped) } else { Ok(()) }
    }

    /// The caller has a reference of its own, so this drops nothing.
    pub(in crate::driver) fn remove(&self, key: u32) {
        let mut state = self.write();
        state.objects.remove(key);
        if state.objects.is_mostly_empty() {
            self.surplus.note();
        }
    }

    pub(in crate::driver) fn get(&self, key: u32) -> Option<Arc<dyn Registered>> {
        self.read().objects.get(key).cloned()
    }

    /// Calls `deliver` for each of `events` in order, with the object that `key_of` names if there
    /// is one. The lock is not held meanwhile, and the objects are fetched ahead into the cache.
    #[cfg(unix)]
    #[inline]
    pub(super) fn route<E>(
        &self,
        mut events: impl Iterator<Item = E>,
        key_of: impl Fn(&E) -> Option<u32>,
        mut deliver: impl FnMut(E, Option<&dyn Registered>),
    ) {
        loop {
            let batch: SmallVec<[E; LOOKED_UP_AT_ONCE]> =
                events.by_ref().take(LOOKED_UP_AT_ONCE).collect();
            let is_last = batch.len() < LOOKED_UP_AT_ONCE;
            let table = self.read();
            let found = || batch.iter().map(|event| table.objects.get(key_of(event)?));
            for object in found().flatten() {
                prefetch(Arc::as_ptr(object).addr() - COUNTS, COUNTS + size_of_val(&**object));
            }
            let objects: SmallVec<[_; LOOKED_UP_AT_ONCE]> =
                found().map(Option::<&_>::cloned).collect();
            drop(table);
            for (event, object) in batch.into_iter().zip(&objects) {
                deliver(event, object.as_deref());
            }
            if is_last {
                return;
            }
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Registered>> {
        self.read().objects.iter().map(|(_, object)| object.clone()).collect()
    }

    /// The objects in groups of one height, the highest first.
    pub(super) fn in_closing_order(&self) -> impl Iterator<Item = Vec<Arc<dyn Registered>>> {
        let mut groups = BTreeMap::<u8, Vec<_>>::new();
        // Of two layers over users' streams, the upper most likely has the higher key.
        for object in self.all().into_iter().rev() {
            groups.entry(object.height()).or_default().push(object);
        }
        groups.into_values().rev()
    }

    pub(super) fn len(&self) -> usize {
        self.read().objects.len()
    }

    /// Refuses new objects from now on.
    pub(super) fn close(&self) {
        self.write().is_closed = true;
    }

    pub(super) fn shrink(&self) {
        self.write().objects.shrink();
    }
}
