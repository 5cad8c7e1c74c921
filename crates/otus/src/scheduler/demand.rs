//! Whether waiting jobs are worth the waking of another thread.
//!
//! To wake a thread takes far longer than a typical job, and two half-idle threads sleep and wake
//! much more often than one that is busy. So runners time their jobs, and ask for help only when
//! the jobs that wait would take long.
//!
//! A mean says nothing of the rare job that blocks. For a while after one, the scheduler is *wary*:
//! it expects another, and pays for noticing that one sooner.
//!
//! Other programs may be using the cores. A helper then has to wait for one, for milliseconds, with
//! the jobs that it has taken. So for a while after that has happened, one core fewer is counted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

// All times are in nanoseconds.
/// A runner that has spent so long on one job is *stuck*. A model's clock stands still.
pub(super) const STUCK_TIME: u64 = if cfg!(all(test, otus_loom)) { 0 } else { 1_000_000 };
/// The scheduler is wary for so many times as long as a slow job took, up to a limit.
const WARY_FACTOR: u64 = 32;
const LONGEST_WARINESS: u64 = 250_000_000;
/// The work that is worth a wake.
const WORTH_A_THREAD: u64 = 250_000;
/// The same when the helper would share its core with another program.
const WORTH_SHARING: u64 = 2 * WORTH_A_THREAD;
/// The same when every core has a runner already, so that another helps only if jobs block.
const WORTH_CROWDING: u64 = 8 * WORTH_A_THREAD;
/// A job that takes so long may well be blocking, and is worth a wake by itself.
const SLOW_JOB: u64 = 100_000;
/// How long a core that was found to be taken is not counted.
const CROWDED_TIME: u64 = 1_000_000_000;

pub(super) struct Demand {
    cores: usize,
    /// How many of those seem to be free for the runners, and until when that holds, or zero.
    free_cores: AtomicUsize,
    crowded_until: AtomicU64,
    /// A moving mean. Runners may overwrite each other's updates, which does no harm.
    job_time: AtomicU64,
    /// Zero if the scheduler is not wary.
    wary_until: AtomicU64,
}

impl Demand {
    /// Jobs are taken to be slow until some have been timed.
    pub(super) fn new(cores: usize) -> Self {
        let (free_cores, job_time) = (cores.into(), WORTH_CROWDING.into());
        Self { cores, free_cores, crowded_until: 0.into(), job_time, wary_until: 0.into() }
    }

    pub(super) fn free_cores(&self) -> usize {
        self.free_cores.load(Relaxed)
    }

    /// Notes that a runner has helped another from `since` to `now`, and had a core for `cpu_time`
    /// of that. It is one of the `awake` ones.
    pub(super) fn record_help(&self, since: u64, now: u64, cpu_time: u64, awake: usize) {
        let lost = (now - since).saturating_sub(cpu_time);
        if lost > 2 * WORTH_A_THREAD && lost > cpu_time / 2 {
            self.free_cores.fetch_min(awake.saturating_sub(1).max(1), Relaxed);
            self.crowded_until.store(now + CROWDED_TIME, Relaxed);
        }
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
        if (1..now).contains(&self.crowded_until.load(Relaxed)) {
            self.crowded_until.store(0, Relaxed);
            self.free_cores.store(self.cores, Relaxed);
        }
    }

    pub(super) fn is_wary(&self) -> bool {
        self.wary_until.load(Relaxed) != 0
    }

    /// Whether `jobs` are worth another runner, beside the `awake` ones.
    pub(super) fn is_worth_a_thread(&self, jobs: usize, awake: usize) -> bool {
        let each = self.job_time.load(Relaxed);
        let worth = match awake {
            _ if awake < self.free_cores() => WORTH_A_THREAD,
            _ if awake < self.cores => WORTH_SHARING,
            _ => WORTH_CROWDING,
        };
        each >= SLOW_JOB || jobs as u64 * each >= worth
    }
}

#[cfg(all(test, not(otus_loom)))]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn a_helper_that_had_to_wait_for_a_core_is_spared_short_queues_for_a_while() {
        let demand = Demand::new(2);
        (0..40).for_each(|_| demand.record(100, 0, 400_000));
        let is_helped = |jobs| demand.is_worth_a_thread(jobs, 1);
        demand.record_help(0, 4 * MS, 4 * MS - 100_000, 2);
        assert!(is_helped(70));
        demand.record_help(0, 4 * MS, MS, 2);
        demand.calm_down(5 * MS);
        assert!(!is_helped(70) && is_helped(200));
        demand.calm_down(5 * MS + CROWDED_TIME);
        assert!(is_helped(70));
    }
}
