//! A thread inside the scheduler: it runs jobs in bounded batches, with a tick between them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use super::lane::Lane;
use super::{Clock, Count, JobTimer, NEVER, Poller, Scheduler};
use crate::base::job::Job;
use crate::base::primitives::atomic::Ordering::{AcqRel, Relaxed};

/// A batch ends after this many jobs, or about this many nanoseconds.
const BATCH_JOBS: u32 = 1024;
const BATCH_TIME: u64 = 1_000_000;
/// Jobs between two readings of the clock.
const STRIDE: u32 = 32;
/// A queue that grew past this many jobs gives the memory back when it is idle.
const KEPT_CAPACITY: usize = 1 << 16;

pub(super) struct Runner<'a, P: Poller> {
    pub(super) scheduler: &'a Arc<Scheduler<P>>,
    pub(super) lane: &'a Lane<P>,
    /// The queue of a local scheduler, which has no other runner to share it with.
    private: Option<RefCell<VecDeque<Job>>>,
    /// False in a blocking call, which serves I/O and timers only.
    pub(super) takes_jobs: Cell<bool>,
    pub(super) busy: Cell<bool>,
    pub(super) credit: Cell<usize>,
    batch_jobs: Cell<u32>,
    batch_ends: Cell<u64>,
}

impl<'a, P: Poller> Runner<'a, P> {
    pub(super) fn claim(scheduler: &'a Arc<Scheduler<P>>) -> io::Result<Self> {
        assert!(scheduler.admits_this_thread(), "a local context runs only on its own thread");
        let lane = scheduler.claim_lane()?;
        Ok(Self {
            scheduler,
            lane,
            private: scheduler.owner.map(|_| RefCell::new(lane.with_jobs(mem::take))),
            takes_jobs: Cell::new(false),
            busy: Cell::new(false),
            credit: Cell::new(0),
            batch_jobs: Cell::new(0),
            batch_ends: Cell::new(NEVER),
        })
    }

    #[inline(always)]
    pub(super) fn with_jobs<R>(&self, change: impl FnOnce(&mut VecDeque<Job>) -> R) -> R {
        match &self.private {
            Some(jobs) => change(&mut jobs.borrow_mut()),
            None => self.lane.with_jobs(change),
        }
    }

    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.private.as_ref().map_or_else(|| self.lane.len(), |jobs| jobs.borrow().len())
    }

    #[inline(always)]
    pub(super) fn push(&self, job: Job) {
        self.work_started();
        match &self.private {
            Some(jobs) => jobs.borrow_mut().push_back(job),
            None => self.lane.with_jobs(|jobs| jobs.push_back(job)),
        }
    }

    /// Runs the next queued job, if there is one.
    #[inline(always)]
    pub(super) fn run_next(&self) -> io::Result<bool> {
        struct Finished<'a, 'b, P: Poller>(&'a Runner<'b, P>);
        impl<P: Poller> Drop for Finished<'_, '_, P> {
            #[inline]
            fn drop(&mut self) {
                self.0.work_finished(1);
            }
        }

        if self.backlog() == 0 {
            if !self.adopt_injected() {
                return Ok(false);
            }
            self.share_backlog();
        }
        let Some(job) = self.with_jobs(VecDeque::pop_front) else { return Ok(false) };
        self.become_busy();
        let finished = Finished(self);
        self.lane.tally.add_alone(Count::Jobs, 1);
        match &self.scheduler.job_timer {
            None => job.run(),
            Some(report) => run_timed(job, report),
        }
        drop(finished);
        self.count_step()?;
        Ok(true)
    }

    /// Counts a piece of user code towards the batch, and ticks if that ends it.
    #[inline]
    pub(super) fn count_step(&self) -> io::Result<()> {
        let jobs = self.batch_jobs.get() + 1;
        self.batch_jobs.set(jobs);
        // The early readings catch slow jobs.
        if jobs.is_multiple_of(STRIDE) || jobs.is_power_of_two() && jobs >= 4 {
            self.tick_if_due()
        } else {
            Ok(())
        }
    }

    fn tick_if_due(&self) -> io::Result<()> {
        let now = self.scheduler.clock.real_now();
        self.batch_ends.set(self.batch_ends.get().min(now + BATCH_TIME));
        if self.batch_jobs.get() >= BATCH_JOBS || now >= self.batch_ends.get() {
            self.tick()?;
        }
        Ok(())
    }

    /// Collects whatever is ready, without blocking. Returns whether there was anything.
    pub(super) fn tick(&self) -> io::Result<bool> {
        let attended = self.attend();
        let delivered = P::turn(self.scheduler, &self.lane.io)?;
        Ok(self.start_batch()? | attended | delivered)
    }

    fn attend(&self) -> bool {
        let requested = &self.scheduler.turn_requested;
        let attends = requested.load(Relaxed) && requested.swap(false, AcqRel);
        if attends {
            P::attend(self.scheduler);
        }
        attends
    }

    /// The part of a tick that a sleep has not done already.
    fn start_batch(&self) -> io::Result<bool> {
        self.batch_jobs.set(0);
        self.batch_ends.set(NEVER);
        let found = self.scheduler.fire_timers() | self.adopt_injected() | self.patrol()?;
        self.share_backlog();
        Ok(found)
    }

    /// With no job of its own left: helps another lane, or else sleeps as [`Self::sleep`] does.
    pub(super) fn find_work(&self, deadline: u64, is_over: impl Fn() -> bool) -> io::Result<()> {
        if !self.takes_jobs.get() {
            self.hand_over_jobs();
        } else if self.has_victim(2) {
            self.tick()?;
            if self.backlog() > 0 || is_over() || self.steal(2) {
                return Ok(());
            }
        }
        self.settle();
        if !self.scheduler.busy_poll.is_zero() && self.spin(deadline, &is_over)? {
            return Ok(());
        }
        if let Some(jobs) = &self.private {
            jobs.borrow_mut().shrink_to(KEPT_CAPACITY);
        }
        self.sleep(deadline, is_over)?;
        self.attend();
        self.start_batch().map(drop)
    }

    fn spin(&self, deadline: u64, is_over: impl Fn() -> bool) -> io::Result<bool> {
        let clock = &self.scheduler.clock;
        let until = deadline.min(Clock::add(clock.real_now(), self.scheduler.busy_poll));
        while clock.real_now() < until {
            if self.tick()? || is_over() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Called as an entry ends without an error or a panic.
    pub(super) fn before_returning(&self, nested: bool) {
        if nested {
            self.become_busy();
        } else if self.scheduler.poller.lanes_are_separate() {
            // What the last jobs started must not wait for the next entry. That entry reports
            // the error, if there is one.
            _ = P::turn(self.scheduler, &self.lane.io);
        }
    }
}

#[inline(always)]
fn run_timed(job: Job, report: &JobTimer) {
    let started = Instant::now();
    job.run();
    report(started.elapsed());
}

impl<P: Poller> Drop for Runner<'_, P> {
    fn drop(&mut self) {
        self.hand_over_jobs();
        if let Some(jobs) = self.private.take() {
            self.lane.with_jobs(|storage| *storage = jobs.into_inner());
        }
        self.settle();
        self.release_lane();
        if self.scheduler.hosted.load(Relaxed) {
            self.scheduler.hand_to_host();
        }
    }
}
