//! How many bytes a file may have queued.

use crate::driver::stream::DEFAULT_QUEUE_LIMIT;
pub(crate) use crate::driver::stream::{FULL_BATCH, Offer, Refusal};

/// Counts an object's queued bytes against its limit.
pub(crate) struct Quota {
    /// Those that the system does not have yet.
    pub(crate) queued: usize,
    pub(crate) limit: usize,
    /// The ticket of the first message that waits for room. Later ones wait behind it.
    pub(crate) first_waiter: Option<u32>,
}

impl Default for Quota {
    fn default() -> Self {
        Self { queued: 0, limit: DEFAULT_QUEUE_LIMIT, first_waiter: None }
    }
}

impl Quota {
    #[inline]
    pub(crate) fn has_room_for(&self, len: usize) -> bool {
        self.queued == 0 || self.queued.saturating_add(len) <= self.limit
    }

    /// Counts a new message, if it fits and would overtake none that waits.
    #[inline]
    pub(crate) fn reserve(&mut self, len: usize) -> Result<(), Refusal> {
        if self.first_waiter.is_some() || !self.has_room_for(len) {
            return Err(Refusal::NotNow);
        }
        self.queued += len;
        Ok(())
    }

    /// Called before all of them are aborted, so that none is let in as the one ahead of it leaves.
    pub(crate) fn forget_waiters(&mut self) {
        self.first_waiter = None;
    }
}
