//! Writes that have not ended yet, in the order in which they began, for calls that must follow them.

use std::collections::BTreeSet;

use crate::base::broadcast::Broadcast;
use crate::base::lock::Lock;

#[derive(Default)]
pub(in crate::driver) struct Backlog {
    next_number: u64,
    unfinished: BTreeSet<u64>,
}

impl Backlog {
    /// Notes a write, and gives its number.
    pub(in crate::driver) fn begin(&mut self) -> u64 {
        self.unfinished.insert(self.next_number);
        self.next_number += 1;
        self.next_number - 1
    }

    pub(in crate::driver) fn end(&mut self, number: u64) {
        let was_unfinished = self.unfinished.remove(&number);
        debug_assert!(was_unfinished);
    }

    pub(in crate::driver) fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// Stands for all the writes that have begun so far.
    pub(in crate::driver) fn mark(&self) -> u64 {
        self.next_number
    }

    pub(in crate::driver) fn has_passed(&self, mark: u64) -> bool {
        self.unfinished.first().is_none_or(|&oldest| oldest >= mark)
    }
}

/// The writes to a context's files that no future waits for.
pub(in crate::driver) type SharedBacklog = Broadcast<Lock<Backlog>>;
