//! The global queue and the list of sleepers, under one lock.
//!
//! A runner takes its last look for work and lists itself as asleep in one hold of this lock. Whoever
//! adds work takes a sleeper in one hold too. So no wake can fall between the look and the sleep.
//!
//! The global queue has two parts. Jobs that runners have *handed over*, because they left or began
//! a blocking call, go before the jobs that were *injected* by threads outside the scheduler.

use std::mem;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::demand::Demand;
use super::queue::{Priority, RunQueue};
use super::sleepers::{Sleeper, Sleepers};
use crate::base::job::Job;
use crate::base::primitives::Lock;
use crate::base::primitives::atomic::AtomicBool;
use crate::base::primitives::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
pub(super) struct Idle {
    state: Lock<State>,
    // Copies of facts in `state`, so that a busy runner need not lock it to learn there is no news.
    has_jobs: AtomicBool,
    has_sleepers: AtomicBool,
    // These only spare a runner a look that it will repeat, so the models need not explore them.
    awake: AtomicUsize,
    renewal: AtomicU64,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) sleepers: Sleepers,
    pub(super) handed_over: RunQueue,
    pub(super) injected: RunQueue,
    /// The scheduler has shut down. Whoever brings a job must drop it, after unlocking.
    pub(super) is_closed: bool,
}

impl Idle {
    /// Runs `change`, which must run no user code, under the lock.
    #[inline]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.has_jobs.store(state.has_jobs(), Release);
        self.publish(&state.sleepers);
        result
    }

    #[inline]
    fn publish(&self, sleepers: &Sleepers) {
        self.has_sleepers.store(sleepers.len() > 0, Relaxed);
        self.awake.store(sleepers.awake(), Relaxed);
        self.renewal.store(sleepers.sentry.renewal(), Relaxed);
    }

    /// Queues a job from outside, or drops it after a shutdown. Gives the sleeper to wake for it.
    #[inline]
    pub(super) fn inject(
        &self,
        priority: Priority,
        job: Job,
        demand: &Demand,
        count: impl Fn(),
    ) -> Option<Sleeper> {
        // A local is dropped before an argument, so a job that is refused outlasts the lock.
        let mut state = self.state.lock();
        if state.is_closed {
            return None;
        }
        count();
        state.injected.push(priority, job);
        self.has_jobs.store(true, Release);
        let sleeper = state.take_for_jobs(demand)?;
        self.publish(&state.sleepers);
        Some(sleeper)
    }

    #[inline]
    pub(super) fn has_jobs(&self) -> bool {
        self.has_jobs.load(Acquire)
    }

    pub(super) fn has_sleepers(&self) -> bool {
        self.has_sleepers.load(Relaxed)
    }

    /// The number of runners that are not asleep.
    pub(super) fn awake(&self) -> usize {
        self.awake.load(Relaxed)
    }

    /// The real time from which a busy runner should put the watchdog off.
    pub(super) fn renewal(&self) -> u64 {
        self.renewal.load(Relaxed)
    }
}

impl State {
    #[inline]
    pub(super) fn has_jobs(&self) -> bool {
        self.injected.len() > 0 || self.handed_over.len() > 0
    }

    /// Takes a sleeper for the global queue's jobs, unless they can wait for a runner that is awake.
    pub(super) fn take_for_jobs(&mut self, demand: &Demand) -> Option<Sleeper> {
        let (jobs, awake) =
            (self.injected.len() + self.handed_over.len(), self.sleepers.takers_awake());
        let can_wait = awake > 0 && !demand.is_wary() && !demand.is_worth_a_thread(jobs, awake);
        if jobs == 0 || can_wait { None } else { self.sleepers.take_for_jobs() }
    }

    /// Puts the injected jobs ahead of any that are handed over from now on.
    pub(super) fn merge_jobs(&mut self) {
        self.handed_over.append(&mut self.injected);
    }

    pub(super) fn take_jobs(&mut self, close: bool) -> RunQueue {
        self.is_closed |= close;
        self.merge_jobs();
        mem::take(&mut self.handed_over)
    }
}
