//! When a runner must stop running jobs for a tick.
//!
//! A batch ends after a number of jobs, or a length of time. Reading the clock costs more than a
//! short job does, so it is read after 2, 4, 8 jobs and so on, up to the [`Pace`]'s stride. The
//! time is counted from the first reading, so that a batch of one job makes none.

use std::cell::Cell;

use super::NEVER;

/// A batch ends after this many jobs at the latest.
const JOBS: u32 = 1024;

/// How often to tick. The times are in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    time: u64,
    /// How long a batch may last if ticks are slow too.
    longest: u64,
    /// The most jobs between two readings of the clock.
    stride: u32,
}

impl Pace {
    /// Batches are short where a lane's requests wait for the tick to be `submitted`, and a tick with
    /// none costs no system call. They are also short while `urgent` work may be waiting for a tick.
    pub(super) fn new(submitted: bool, urgent: bool) -> Self {
        let longest = if submitted { 30_000 } else { 1_000_000 };
        let (time, stride) = if urgent { (longest.min(100_000), 8) } else { (longest, 64) };
        Self { time, longest, stride }
    }
}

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

    /// Starts a batch of jobs that are known to be slow, which is timed from its first job on. It
    /// is given as long as the tick before it took, since `poll` on many sockets is slow as well.
    pub(super) fn start_timed(&self, tick_began: u64, now: u64, pace: Pace) {
        self.set(1, 1, now + (now - tick_began).clamp(pace.time, pace.longest));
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

    /// Whether the batch has ended by `now`.
    pub(super) fn check(&self, now: u64, pace: Pace) -> Option<End> {
        let ends = if self.ends.get() == NEVER { now + pace.time } else { self.ends.get() };
        let (jobs, stride) = (self.jobs.get(), self.jobs.get().min(pace.stride));
        self.set(stride, jobs + stride, ends);
        if now >= ends { Some(End::Late) } else { (jobs >= JOBS).then_some(End::Full) }
    }
}
