//! Staying awake for a moment, where that has lately been cheaper than a sleep.
//!
//! A write to the page cache takes a few microseconds, and the two sleeps that hand it to a thread and
//! back take several times as long. So each side first looks for the other's answer. That is wasted on a
//! slow call, or while both share a core, so each failure doubles the number of waits that then sleep at once.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// About what a sleep and its wake cost.
const LONGEST_SPIN: Duration = Duration::from_micros(12);
const LONGEST_REST: u16 = 255;

/// One thread's record of how its spins have gone.
#[derive(Default)]
pub(crate) struct Spin {
    /// The waits to skip after the next failure, and those that are left from the last.
    next_rest: Cell<u16>,
    rest: Cell<u16>,
}

impl Spin {
    /// Whether this wait should begin with a call of `until`.
    pub(crate) fn is_due(&self) -> bool {
        self.rest.replace(self.rest.get().saturating_sub(1)) == 0
    }

    /// Returns whether `is_ready` became true in time.
    pub(crate) fn until(&self, mut is_ready: impl FnMut() -> bool) -> bool {
        let end = Instant::now() + LONGEST_SPIN;
        while !is_ready() {
            if Instant::now() >= end {
                let longer = (self.next_rest.get() * 2 + 1).min(LONGEST_REST);
                self.rest.set(self.next_rest.replace(longer));
                return false;
            }
            std::hint::spin_loop();
        }
        self.next_rest.set(self.next_rest.get() / 2);
        true
    }
}

#[cfg(all(test, not(otus_loom)))]
mod tests {
    use super::*;

    /// How many of `waits` begin with a spin, if none of those finds anything.
    fn failed_spins(spin: &Spin, waits: usize) -> usize {
        (0..waits).filter(|_| spin.is_due() && !spin.until(|| false)).count()
    }

    #[test]
    fn spins_that_keep_failing_become_rare_and_never_stop() {
        let spin = Spin::default();
        assert_eq!(failed_spins(&spin, 511), 9);
        assert_eq!(failed_spins(&spin, 10 * 256), 10);
    }

    #[test]
    fn a_spin_that_succeeds_is_followed_by_another() {
        let spin = Spin::default();
        failed_spins(&spin, 511);
        assert!((0..1000).all(|_| spin.is_due() && spin.until(|| true)));
    }
}
