//! Whether waiting jobs are worth the waking of another thread.
//!
//! To wake a thread takes far longer than a typical job, and two half-idle threads sleep and wake
//! much more often than one that is busy. So runners time their jobs, and ask for help only when
//! the jobs that wait would take long.
//!
//! A mean says nothing of the rare job that blocks. For a while after one, the scheduler is *wary*:
//! it expects another, and pays for noticing that one sooner.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

// All times are in nanoseconds.
/// A runner that has spent so long on one job is *stuck*. A model's clock stands still.
pub(super) const STUCK_TIME: u64 = if cfg!(all(test, otus_loom)) { 0 } else { 1_000_000 };
/// The scheduler is wary for so many times as long as a slow job took, up to a limit.
const WARY_FACTOR: u64 = 32;
const LONGEST_WARINESS: u64 = 250_000_000;
/// The work that is worth a wake.
const WORTH_A_THREAD: u64 = 250_000;
/// The same when every core has a runner already, so that another helps only if jobs block.
const WORTH_CROWDING: u64 = 8 * WORTH_A_THREAD;
/// A job that takes so long may well be blocking, and is worth a wake by itself.
const SLOW_JOB: u64 = 100_000;

pub(super) struct Demand {
    pub(super) cores: usize,
    /// A moving mean. Runners may overwrite each other's updates, which does no harm.
    job_time: AtomicU64,
    /// Zero if the scheduler is not wary.
    wary_until: AtomicU64,
}

impl Demand {
    /// Jobs are taken to be slow until some have been timed.
    pub(super) fn new(cores: usize) -> Self {
        Self { cores, job_time: WORTH_CROWDING.into(), wary_until: 0.into() }
    }

    /// Notes that a runner has spent the time from `since` to `now` on this many jobs.
    pub(super) fn record(&self, jobs: u64, since: u64, now: u64) {
        let each = now.saturating_sub(since) / jobs.max(1);
        if each > STUCK_TIME {
            self.stay_wary_until(now + (each * WARY_FACTOR).min(LONGEST_WARINESS));
        }
        let mean = self.job_time.load(Relaxed);
        // A steady load leaves the cache line alone.
        if jobs > 0 && each.abs_diff(mean) > mean / 4 {
            self.job_time.store((3 * mean + each.min(WORTH_CROWDING)) / 4, Relaxed);
        }
    }

    /// A runner that seems stuck may only have lost its core, so this lasts until the next scan.
    pub(super) fn note_stuck_runner(&self, now: u64) {
        self.stay_wary_until(now + 1_000_000);
    }

    fn stay_wary_until(&self, time: u64) {
        self.wary_until.fetch_max(time, Relaxed);
    }

    pub(super) fn calm_down(&self, now: u64) {
        if (1..now).contains(&self.wary_until.load(Relaxed)) {
            self.wary_until.store(0, Relaxed);
        }
    }

    pub(super) fn is_wary(&self) -> bool {
        self.wary_until.load(Relaxed) != 0
    }

    /// Whether `jobs` are worth another runner, beside the `awake` ones.
    pub(super) fn is_worth_a_thread(&self, jobs: usize, awake: usize) -> bool {
        let each = self.job_time.load(Relaxed);
        let worth = if awake < self.cores { WORTH_A_THREAD } else { WORTH_CROWDING };
        each >= SLOW_JOB || jobs as u64 * each >= worth
    }
}
