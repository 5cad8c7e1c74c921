//! How a runner helps the other lanes.
//!
//! A runner that has no jobs *steals* the half of a longer queue that would run first. Every tick
//! also serves the I/O of the unclaimed lanes. And once per [`SCAN_PERIOD`], one runner's tick
//! *scans* for lanes that are stuck in a job. It takes all their jobs, and serves their I/O.

use std::{io, iter, mem};

use smallvec::SmallVec;

use super::lane::Lane;
use super::runner::Runner;
use super::{Count, Poller, Scheduler};
use crate::base::primitives::atomic::Ordering::Relaxed;

/// In nanoseconds of real time.
const SCAN_PERIOD: u64 = if cfg!(all(test, otus_loom)) { 0 } else { 900_000 };
/// The most jobs taken in one steal.
const STEAL_BATCH: usize = 128;

/// The other lanes, as this runner sees them.
pub(super) struct Peers<'a, P: Poller>(pub(super) &'a Runner<'a, P>);

impl<P: Poller> Peers<'_, P> {
    fn lanes(&self) -> impl Iterator<Item = &Lane<P>> {
        self.0.scheduler.lanes.open().filter(|lane| lane.index != self.0.lane.index)
    }

    /// Wakes a sleeper, if this runner has enough jobs to spare.
    pub(super) fn offer_jobs(&self) {
        let (Scheduler { idle, demand, .. }, jobs) = (&**self.0.scheduler, self.0.lane.len());
        if jobs > 1 && idle.has_sleepers() && demand.is_worth_a_thread(jobs, idle.awake()) {
            self.0.scheduler.wake(|idle| idle.sleepers.take_for_stealing());
        }
    }

    /// Whether another lane has so many jobs that it would have been right to wake this runner. They
    /// count twice, since that lane has been running them while this one woke.
    pub(super) fn need_help(&self) -> bool {
        let Scheduler { idle, demand, .. } = &**self.0.scheduler;
        let most = || self.lanes().map(Lane::len).max().filter(|&jobs| jobs > 0);
        idle.awake() > 1 && most().is_some_and(|jobs| demand.is_worth_a_thread(2 * jobs, 0))
    }

    /// Takes half the jobs of the lane that has the most.
    pub(super) fn steal(&self) -> bool {
        let victim = self.lanes().filter(|lane| lane.len() > 0).max_by_key(|lane| lane.len());
        let stole = victim.is_some_and(|lane| self.steal_half(lane));
        self.offer_jobs();
        stole
    }

    fn steal_half(&self, victim: &Lane<P>) -> bool {
        // The jobs stop here on their way, so that no thread holds two lanes' locks.
        let mut stolen = SmallVec::<[_; STEAL_BATCH]>::new();
        victim.with_jobs(|jobs| {
            let count = jobs.len().div_ceil(2).min(STEAL_BATCH);
            stolen.extend(iter::from_fn(|| jobs.pop_with_priority()).take(count));
        });
        self.0.lane.counts.add_alone(Count::Steals, (!stolen.is_empty()).into());
        self.0.with_jobs(|jobs| {
            stolen.drain(..).for_each(|(priority, job)| jobs.push(priority, job))
        });
        let has_jobs = self.0.backlog() > 0;
        if has_jobs {
            self.0.start_helping();
        }
        has_jobs
    }

    /// Serves the unclaimed lanes and, if a scan is due, the stuck ones. Returns whether that found
    /// anything to do.
    pub(super) fn serve(&self) -> io::Result<bool> {
        let (runner, scheduler) = (self.0, self.0.scheduler);
        if !scheduler.lanes.are_several() {
            return Ok(false);
        }
        let now = scheduler.clock.real_now();
        runner.start_timing(now);
        scheduler.demand.calm_down(now);
        let scans = scheduler.idle.awake() > 1 && self.claim_scan(now);
        let found = (scans || scheduler.lanes.has_unclaimed()) && self.serve_each(now, scans)?;
        if runner.is_busy.get() && now > scheduler.idle.renewal() {
            scheduler.with_watchdog(now, |idle, watchdog| idle.sleepers.sentry.put_off(watchdog));
        }
        Ok(found)
    }

    fn claim_scan(&self, now: u64) -> bool {
        let next_scan = &self.0.scheduler.lanes.next_scan;
        let due = next_scan.load(Relaxed);
        now >= due && next_scan.compare_exchange(due, now + SCAN_PERIOD, Relaxed, Relaxed).is_ok()
    }

    fn serve_each(&self, now: u64, scans: bool) -> io::Result<bool> {
        let (runner, scheduler) = (self.0, self.0.scheduler);
        let mut found = false;
        for lane in self.lanes() {
            let is_stuck = scans && lane.is_stuck(now);
            if is_stuck {
                scheduler.demand.note_stuck_runner(now);
                // The global queue's jobs may have been left for that runner.
                if !runner.takes_jobs.get() && scheduler.idle.has_jobs() {
                    scheduler.wake(|idle| idle.sleepers.take_for_jobs());
                }
            }
            if is_stuck && lane.len() > 0 && self.can_place_jobs() {
                let mut jobs = lane.with_jobs(mem::take);
                runner.with_jobs(|own| own.append(&mut jobs));
                runner.lane.counts.add_alone(Count::Steals, 1);
                found = true;
            }
            if (is_stuck || !lane.is_claimed())
                && let Some(io) = lane.io()
            {
                let backlog = runner.backlog();
                P::flush(scheduler, &io);
                found |= runner.backlog() > backlog;
                found |= scheduler.poller.lanes_are_separate() && P::turn(scheduler, &io)?;
            }
        }
        Ok(found)
    }

    /// A runner in a blocking call hands over the jobs that it takes. If only the stuck runner could
    /// pick them up again, it would run them out of order, so they had better stay where they are.
    fn can_place_jobs(&self) -> bool {
        let Runner { scheduler, takes_jobs, is_busy, .. } = self.0;
        takes_jobs.get()
            || scheduler.idle.update(|idle| idle.sleepers.has_other_taker(is_busy.get()))
    }
}
