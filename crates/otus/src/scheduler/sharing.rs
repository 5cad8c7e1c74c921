//! How runners help each other: stealing from long queues, and serving lanes that are stuck or
//! unclaimed.

use std::io;

use smallvec::SmallVec;

use super::lane::Lane;
use super::runner::Runner;
use super::{Count, Poller};
use crate::base::job::Job;
use crate::base::primitives::atomic::Ordering::Relaxed;

/// Nanoseconds between two looks at the other lanes.
pub(super) const PATROL_PERIOD: u64 = 1_000_000;
/// Jobs taken in one steal.
const LOOT: usize = 128;

impl<'a, P: Poller> Runner<'a, P> {
    fn other_lanes(&self) -> impl Iterator<Item = &'a Lane<P>> + use<'a, P> {
        // Those after this one go first, so that not every runner picks the same victim.
        let (lanes, own) = (&self.scheduler.lanes, self.lane);
        lanes.open_after(own).chain(lanes.open().take_while(move |lane| lane.index < own.index))
    }

    pub(super) fn share_backlog(&self) {
        if self.lane.len() > 1 && self.scheduler.has_sleepers.load(Relaxed) {
            self.scheduler.wake_helper();
        }
    }

    pub(super) fn has_victim(&self, least: usize) -> bool {
        self.other_lanes().any(|lane| lane.len() >= least)
    }

    /// Takes half the jobs of a lane that has at least `least`.
    pub(super) fn steal(&self, least: usize) -> bool {
        let stole = self.other_lanes().any(|lane| lane.len() >= least && self.steal_half(lane));
        self.share_backlog();
        stole
    }

    fn steal_half(&self, victim: &Lane<P>) -> bool {
        let mut loot = SmallVec::<[Job; LOOT]>::new();
        victim.with_jobs(|jobs| loot.extend(jobs.drain(..jobs.len().div_ceil(2).min(LOOT))));
        self.lane.tally.add_alone(Count::Steals, (!loot.is_empty()).into());
        self.with_jobs(|jobs| jobs.extend(loot.drain(..)));
        self.backlog() > 0
    }

    /// Serves the unclaimed lanes and, once per period, the stuck ones.
    pub(super) fn patrol(&self) -> io::Result<bool> {
        let scheduler = self.scheduler;
        if self.other_lanes().next().is_none() {
            return Ok(false);
        }
        self.lane.suspected.store(false, Relaxed);
        let (now, due) = (scheduler.clock.real_now(), scheduler.next_patrol.load(Relaxed));
        let next = if cfg!(all(test, otus_loom)) { 0 } else { now + PATROL_PERIOD * 9 / 10 };
        let is_due = now >= due
            && scheduler.next_patrol.compare_exchange(due, next, Relaxed, Relaxed).is_ok();
        let mut found = false;
        for lane in self.other_lanes() {
            // A sleeper looks stuck too, but has nothing to take.
            let stuck = is_due && lane.suspected.swap(true, Relaxed);
            if stuck && lane.len() > 0 && self.can_place_jobs() {
                let mut jobs = lane.with_jobs(std::mem::take);
                self.with_jobs(|own| own.append(&mut jobs));
                self.lane.tally.add_alone(Count::Steals, 1);
                found = true;
            }
            if (stuck || !lane.is_claimed())
                && let Some(io) = lane.io()
            {
                let backlog = self.backlog();
                P::flush(scheduler, &io);
                found |= self.backlog() > backlog;
                found |= scheduler.poller.lanes_are_separate() && P::turn(scheduler, &io)?;
            }
        }
        Ok(found)
    }
}
