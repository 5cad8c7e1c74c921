//! When a runner must stop running jobs for a tick.
//!
//! A batch ends after a number of jobs, or a length of time. Reading the clock costs more than a
//! short job does, so it is read after 2, 4, 8 jobs and so on, and then every [`STRIDE`] jobs. The
//! time is counted from the first reading, so that a batch of one job makes none.

use std::cell::Cell;

use super::NEVER;

/// A batch ends after this many jobs, or about this many nanoseconds.
pub(super) const JOBS: u32 = 1024;
pub(super) const TIME: u64 = 1_000_000;
/// The time where a lane's requests wait for the tick, and a tick with none costs no system call.
pub(super) const TIME_WHILE_SUBMITTING: u64 = 30_000;
/// The most jobs between two readings of the clock.
const STRIDE: u32 = 64;

pub(super) struct Batch {
    /// Jobs left before the next reading of the clock.
    countdown: Cell<u32>,
    /// Jobs that the batch will have had at that reading.
    jobs: Cell<u32>,
    /// The real time at which it ends, or `NEVER` before the first reading.
    ends: Cell<u64>,
}

/// Why a batch has ended.
#[derive(PartialEq)]
pub(super) enum End {
    Full,
    Late,
}

impl Batch {
    pub(super) fn new() -> Self {
        Self { countdown: Cell::new(2), jobs: Cell::new(2), ends: Cell::new(NEVER) }
    }

    pub(super) fn start(&self) {
        self.set(2, 2, NEVER);
    }

    /// Starts a batch of jobs that are known to be slow, which is timed from its first job on.
    pub(super) fn start_timed(&self, ends: u64) {
        self.set(1, 1, ends);
    }

    fn set(&self, countdown: u32, jobs: u32, ends: u64) {
        self.countdown.set(countdown);
        self.jobs.set(jobs);
        self.ends.set(ends);
    }

    /// Counts one job. If it returns true, the caller must read the clock and call `check`.
    #[inline]
    pub(super) fn count_job(&self) -> bool {
        self.countdown.set(self.countdown.get() - 1);
        self.countdown.get() == 0
    }

    /// Whether a batch that may last for `time` has ended by `now`.
    pub(super) fn check(&self, now: u64, time: u64) -> Option<End> {
        let (jobs, ends) = (self.jobs.get(), self.ends.get().min(now + time));
        let stride = jobs.min(STRIDE);
        self.set(stride, jobs + stride, ends);
        if now >= ends { Some(End::Late) } else { (jobs >= JOBS).then_some(End::Full) }
    }
}
