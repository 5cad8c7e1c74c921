//! A runner's private share of a count that all threads use.
//!
//! Two counts change with every job or task: the unfinished work, and the references to the
//! scheduler. To spare the atomic instructions, a runner adds [`BULK`] to such a count at once, and
//! keeps what it has not used as credit. What finishes on its thread goes back to the credit.
//!
//! So the shared count is always the true count plus the runners' credit. It can be too high but
//! never too low, and it is exact once every runner has given its credit back.

use std::cell::Cell;

pub(super) const BULK: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Credit(Cell<usize>);

impl Credit {
    /// Uses one up. If there is none, it first calls `draw` to add that many to the shared count.
    #[inline]
    pub(super) fn spend(&self, draw: impl FnOnce(usize)) {
        if self.0.get() == 0 {
            draw(BULK);
            self.0.set(BULK);
        }
        self.0.set(self.0.get() - 1);
    }

    /// Returns the credit that there is now.
    #[inline]
    pub(super) fn refund(&self, count: usize) -> usize {
        self.0.set(self.0.get() + count);
        self.0.get()
    }

    /// The caller must subtract the result from the shared count.
    pub(super) fn take(&self) -> usize {
        self.0.take()
    }
}
