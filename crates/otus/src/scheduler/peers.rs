//! How a runner helps the other lanes.
//!
//! A runner that has no jobs *steals* the half of a longer queue that would run first. Every tick also serves the
//! I/O of the unclaimed lanes. And once per [`SCAN_PERIOD`], one runner's tick *scans* for lanes that
//! are stuck in a job: it marks each lane as suspected, and a lane's own tick clears the mark. From a
//! lane that is still marked at the next scan, it takes all the jobs, and it serves that lane's I/O.

use std::{io, iter, mem};

use smallvec::SmallVec;

use super::lane::Lane;
use super::runner::Runner;
use super::{Count, Poller};
use crate::base::primitives::atomic::Ordering::Relaxed;

/// In nanoseconds of real time.
pub(super) const SCAN_PERIOD: u64 = 1_000_000;
/// The most jobs taken in one steal.
const STEAL_BATCH: usize = 128;

/// The other lanes, as this runner sees them.
pub(super) struct Peers<'a, P: Poller>(pub(super) &'a Runner<'a, P>);

impl<P: Poller> Peers<'_, P> {
    fn lanes(&self) -> impl Iterator<Item = &Lane<P>> {
        // Those after this one go first, so that not every runner picks the same victim.
        let (lanes, own) = (&self.0.scheduler.lanes, self.0.lane);
        lanes.open_after(own).chain(lanes.open().take_while(move |lane| lane.index < own.index))
    }

    /// Wakes a sleeper, if this runner has jobs to spare.
    pub(super) fn offer_jobs(&self) {
        if self.0.lane.len() > 1 && self.0.scheduler.idle.has_sleepers() {
            self.0.scheduler.wake(|idle| idle.sleepers.take_for_stealing());
        }
    }

    pub(super) fn have_jobs(&self, least: usize) -> bool {
        self.lanes().any(|lane| lane.len() >= least)
    }

    /// Takes half the jobs of a lane that has at least `least`.
    pub(super) fn steal(&self, least: usize) -> bool {
        let stole = self.lanes().any(|lane| lane.len() >= least && self.steal_half(lane));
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
        self.0.backlog() > 0
    }

    /// Serves the unclaimed lanes and, if a scan is due, the stuck ones. Returns whether that found
    /// anything to do.
    pub(super) fn serve(&self) -> io::Result<bool> {
        let (runner, scheduler) = (self.0, self.0.scheduler);
        if self.lanes().next().is_none() {
            return Ok(false);
        }
        runner.lane.suspected.store(false, Relaxed);
        let next_scan = &scheduler.lanes.next_scan;
        let (now, due) = (scheduler.clock.real_now(), next_scan.load(Relaxed));
        let next = if cfg!(all(test, otus_loom)) { 0 } else { now + SCAN_PERIOD * 9 / 10 };
        let scans = now >= due && next_scan.compare_exchange(due, next, Relaxed, Relaxed).is_ok();
        let mut found = false;
        for lane in self.lanes() {
            // A sleeper looks stuck too, but has nothing to take.
            let is_stuck = scans && lane.suspected.swap(true, Relaxed);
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
