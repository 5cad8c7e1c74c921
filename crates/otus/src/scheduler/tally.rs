//! Counts of what a scheduler has done. Each lane has its own, so a runner counts without an atomic
//! instruction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Clock, Poller, Scheduler};

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Jobs,
    JobsQueued,
    JobsDropped,
    TasksStarted,
    TasksFinished,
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

/// How long a lane's runners have been busy, in one word, so that any thread can read it whole.
///
/// The lowest bit is set while the runner is busy. The rest is the nanoseconds so far, less the
/// time at which the present stretch began if there is one.
#[derive(Default)]
pub(super) struct BusyTime(AtomicU64);

impl BusyTime {
    pub(super) fn start(&self, clock: &Clock) {
        self.0.store(self.0.load(Relaxed).wrapping_sub(clock.real_now() << 1) | 1, Relaxed);
    }

    /// Does nothing unless it was started.
    pub(super) fn stop(&self, clock: &Clock) {
        self.0.store(self.nanos(clock) << 1, Relaxed);
    }

    fn nanos(&self, clock: &Clock) -> u64 {
        let word = self.0.load(Relaxed);
        let now = if word & 1 == 1 { clock.real_now() } else { 0 };
        word.wrapping_add(now << 1) >> 1
    }
}

impl<P: Poller> Scheduler<P> {
    pub(crate) fn busy_time(&self) -> Duration {
        self.lanes.all().map(|lane| Duration::from_nanos(lane.busy_time.nanos(&self.clock))).sum()
    }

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
