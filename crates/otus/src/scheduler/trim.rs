//! Giving back what a burst left behind: lanes that nobody runs, and memory that nothing uses.
//!
//! While there is a [`Surplus`], a runner trims once per [`PERIOD`], and frees what went unused
//! through a whole period. Some of a surplus may be out of reach, such as blocks whose chunks the
//! program keeps. So trims stop soon after the last job, and an idle context sleeps for good.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::lane::Lane;
use super::queue::RunQueue;
use super::runner::Runner;
use super::{Clock, NEVER, Poller, Scheduler};
use crate::base::surplus::Surplus;
use crate::base::table::{KEPT_CAPACITY, Table};

/// In nanoseconds of real time.
const PERIOD: u64 = 250_000_000;
/// Trims after the last job: enough to see that something is unused, to empty it and to free it.
const ROUNDS: u8 = 5;

pub(super) struct Trimmer {
    pub(super) surplus: Surplus,
    /// The real time of the next trim, or `NEVER`. The runner that resets it makes the trim.
    due: AtomicU64,
    rounds_left: AtomicU8,
}

impl Trimmer {
    pub(super) fn new(surplus: Surplus) -> Self {
        Self { surplus, due: AtomicU64::new(NEVER), rounds_left: AtomicU8::new(0) }
    }

    #[inline]
    pub(super) fn due(&self) -> u64 {
        self.due.load(Relaxed)
    }

    /// Called as a member leaves a table that a trim can shrink.
    #[inline]
    pub(super) fn note_table<T>(&self, table: &Table<T>) {
        if table.is_mostly_empty() {
            self.surplus.note();
        }
    }

    /// Called between batches, with the length of the runner's queue.
    pub(super) fn note_queue(&self, jobs: usize) {
        if jobs > KEPT_CAPACITY {
            self.surplus.note();
        }
    }

    /// Called by a runner that has run user code, before it sleeps or leaves and between batches.
    #[inline]
    pub(super) fn schedule(&self, clock: &Clock) {
        // In a model, a sleep that ended by its timeout could hide a lost wake.
        if self.surplus.exists() && !cfg!(all(test, otus_loom)) {
            if self.rounds_left.load(Relaxed) != ROUNDS {
                self.rounds_left.store(ROUNDS, Relaxed);
            }
            if self.due() == NEVER {
                self.due.store(clock.real_now() + PERIOD, Relaxed);
            }
        }
    }

    #[inline]
    pub(super) fn trim_if_due<P: Poller>(&self, runner: &Runner<'_, P>) {
        let due = self.due();
        if due != NEVER
            && runner.scheduler.clock.real_now() >= due
            && self.due.compare_exchange(due, NEVER, Relaxed, Relaxed).is_ok()
        {
            // A local scheduler's queue is with its runner, and not in the lane.
            runner.with_jobs(shrink_queue);
            self.trim(runner.scheduler);
        }
    }

    #[cold]
    fn trim<P: Poller>(&self, scheduler: &Scheduler<P>) {
        self.surplus.clear();
        self.close_unused_lanes(scheduler);
        scheduler.timers.shrink();
        scheduler.tasks.shrink();
        scheduler.idle.update(|idle| {
            shrink_queue(&mut idle.injected);
            shrink_queue(&mut idle.handed_over);
        });
        for lane in scheduler.lanes.open() {
            lane.with_jobs(shrink_queue);
        }
        P::trim(scheduler);
        let rounds = self.rounds_left.load(Relaxed).saturating_sub(1);
        self.rounds_left.store(rounds, Relaxed);
        if self.surplus.exists() && rounds > 0 {
            self.due.store(scheduler.clock.real_now() + PERIOD, Relaxed);
        }
    }

    fn close_unused_lanes<P: Poller>(&self, scheduler: &Scheduler<P>) {
        let Scheduler { lanes, idle, poller, .. } = scheduler;
        let spare = || lanes.open().skip(1).filter(|lane| !lane.is_claimed());
        let is_unused = |lane: &Lane<P>| !lane.is_claimed() && !lane.was_used.load(Relaxed);
        let has_requests = |lane: &Lane<P>| lane.io().is_some_and(|io| poller.has_requests(&io));
        // Only a lane's runner gives it requests, and under this lock nobody can become that.
        drop(idle.update(|_| lanes.close(|lane| is_unused(lane) && !has_requests(lane))));

        let left = spare().filter(|lane| !lane.was_used.swap(false, Relaxed) && has_requests(lane));
        let left: Vec<_> = left.map(|lane| lane.index).collect();
        if !left.is_empty() {
            P::move_requests(scheduler, &left);
        }
        if spare().next().is_some() {
            self.surplus.note();
        }
    }
}

fn shrink_queue(jobs: &mut RunQueue) {
    if jobs.len() <= KEPT_CAPACITY {
        jobs.shrink_to(KEPT_CAPACITY);
    }
}
