//! Counts of what a scheduler has done. Each lane has its own, so a runner counts without an atomic
//! instruction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Poller, Scheduler};

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Jobs,
    WaitsStarted,
    WaitsFinished,
    Submissions,
    SystemCalls,
    Steals,
}

#[derive(Default)]
pub(super) struct Tally([AtomicU64; Count::Steals as usize + 1]);

impl Tally {
    /// For the one thread that writes to this tally.
    #[inline]
    pub(super) fn add_alone(&self, count: Count, amount: usize) {
        let total = &self.0[count as usize];
        total.store(total.load(Relaxed) + amount as u64, Relaxed);
    }

    pub(super) fn add(&self, count: Count, amount: usize) {
        self.0[count as usize].fetch_add(amount as u64, Relaxed);
    }
}

impl<P: Poller> Scheduler<P> {
    #[inline]
    pub(crate) fn count(&self, count: Count) {
        self.with_runner(|runner| match runner {
            Some(runner) => runner.lane.tally.add_alone(count, 1),
            None => self.tally.add(count, 1),
        });
    }

    pub(crate) fn total(&self, count: Count) -> u64 {
        let tallies = self.lanes.all().map(|lane| &lane.tally).chain([&self.tally]);
        tallies.map(|tally| tally.0[count as usize].load(Relaxed)).sum()
    }
}
