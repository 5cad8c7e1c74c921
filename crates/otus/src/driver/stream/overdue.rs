//! Reads whose deadline has passed.
//!
//! Only the supplier knows what came in time. Otus's own streams give that much and no more when
//! they are polled under [`grace`](crate::base::grace), so a read asks its supplier in that way. One that takes no
//! notice of it could go on for ever, and is asked only until it has given one chunk.

use std::time::Instant;

use crate::scheduler::Clock;

#[derive(Default)]
pub(super) struct Overdue {
    /// The rest is about every deadline before this time.
    measured_until: u64,
    /// What had been taken when `has_progressed` last said yes.
    most_taken: Option<i64>,
    /// The supplier has given input without regard to the deadline.
    pub(super) is_exhausted: bool,
}

impl Overdue {
    /// Starts afresh if no read has been overdue since `deadline`.
    pub(super) fn after(&mut self, clock: &Clock, deadline: Instant) -> &mut Self {
        if clock.at(deadline) >= self.measured_until {
            *self = Self { measured_until: clock.now() + 1, ..Self::default() };
        }
        self
    }

    /// Whether reads have `taken` more than at any earlier call, which can hold only so often.
    pub(super) fn has_progressed(&mut self, taken: i64) -> bool {
        let has_progressed = self.most_taken.is_none_or(|most| taken > most);
        self.most_taken = self.most_taken.max(Some(taken));
        has_progressed
    }
}
