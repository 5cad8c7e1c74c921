//! A context's open sockets and files, as a dump shows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Core;
use super::registry::Registered;

/// By the address of each, since a waiting operation notes no more than an address within it.
pub(crate) struct Objects(BTreeMap<usize, Arc<dyn Registered>>);

impl Objects {
    pub(crate) fn of(core: &Core) -> Self {
        let objects = core.poller.registry.all().into_iter();
        Self(objects.map(|object| (Arc::as_ptr(&object).addr(), object)).collect())
    }

    /// The peer or the path of the object that `address` is within.
    pub(crate) fn name(&self, address: usize) -> Option<String> {
        let (start, object) = self.0.range(..=address).next_back()?;
        if address - start < size_of_val(&**object) { object.name() } else { None }
    }

    /// The address of each object that has bytes to send, and their count.
    pub(crate) fn with_queued_bytes(&self) -> Vec<(usize, usize)> {
        let counts = self.0.iter().map(|(&address, object)| (address, object.queued_bytes()));
        counts.filter(|&(_, bytes)| bytes > 0).collect()
    }
}
