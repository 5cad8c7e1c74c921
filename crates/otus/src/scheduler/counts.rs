//! Counts of what a scheduler has done. Each lane has its own, which only its runner writes, and so
//! without an atomic instruction. Threads that have no lane share one more set. A total is the sum.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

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
pub(super) struct Counts([AtomicU64; Count::Steals as usize + 1]);

impl Counts {
    /// For the one thread that writes to these counts.
    #[inline]
    pub(super) fn add_alone(&self, count: Count, amount: usize) {
        let total = &self.0[count as usize];
        total.store(total.load(Relaxed) + amount as u64, Relaxed);
    }

    pub(super) fn add(&self, count: Count, amount: usize) {
        self.0[count as usize].fetch_add(amount as u64, Relaxed);
    }

    pub(super) fn get(&self, count: Count) -> u64 {
        self.0[count as usize].load(Relaxed)
    }
}

/// How long a lane's runners have been busy, in one word, so that any thread can read it whole.
///
/// The lowest bit is set while the runner is busy. The rest is the nanoseconds so far, less the
/// time at which the present stretch began if there is one.
#[derive(Default)]
pub(super) struct BusyTime(AtomicU64);

impl BusyTime {
    pub(super) fn start(&self, now: u64) {
        self.0.store(self.0.load(Relaxed).wrapping_sub(now << 1) | 1, Relaxed);
    }

    /// Does nothing unless it was started.
    pub(super) fn stop(&self, now: u64) {
        self.0.store(self.nanos(|| now) << 1, Relaxed);
    }

    pub(super) fn nanos(&self, now: impl FnOnce() -> u64) -> u64 {
        let word = self.0.load(Relaxed);
        let now = if word & 1 == 1 { now() } else { 0 };
        word.wrapping_add(now << 1) >> 1
    }
}
