//! A thread inside the scheduler: it runs jobs in bounded batches, with a tick between them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use super::lane::Lane;
use super::task::Nursery;
use super::{Clock, Count, JobTimer, NEVER, Poller, Scheduler, entry};
use crate::base::job::Job;
use crate::base::primitives::atomic::Ordering::{AcqRel, Relaxed};

/// A batch ends after this many jobs, or about this many nanoseconds.
const BATCH_JOBS: u32 = 1024;
const BATCH_TIME: u64 = 1_000_000;
/// The same where a lane's requests wait for the tick, and a tick with none costs no system call.
const SUBMITTING_BATCH_TIME: u64 = 30_000;
/// The most jobs between two readings of the clock.
const STRIDE: u32 = 64;
/// A queue that grew past this many jobs gives the memory back when it is idle.
const KEPT_JOBS: usize = 1 << 16;

pub(super) struct Runner<'a, P: Poller> {
    pub(super) scheduler: &'a Arc<Scheduler<P>>,
    pub(super) lane: &'a Lane<P>,
    /// The lane's part of the driver.
    pub(super) io: Arc<P::Lane>,
    /// The queue of a local scheduler, which has no other runner to share it with.
    private: Option<RefCell<VecDeque<Job>>>,
    /// False in a blocking call, which serves I/O and timers only.
    pub(super) takes_jobs: Cell<bool>,
    pub(super) busy: Cell<bool>,
    pub(super) credit: Cell<usize>,
    pub(super) leases: Cell<usize>,
    nursery: Nursery,
    /// Jobs left before the next reading of the clock, and in the batch as of that reading.
    countdown: Cell<u32>,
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
            io: lane.io().expect("a claimed lane is open"),
            private: scheduler.owner.map(|_| RefCell::new(lane.with_jobs(mem::take))),
            takes_jobs: Cell::new(false),
            busy: Cell::new(false),
            credit: Cell::new(0),
            leases: Cell::new(0),
            nursery: Nursery::new(),
            countdown: Cell::new(2),
            batch_jobs: Cell::new(2),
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

    /// Whether no other thread ever runs this scheduler's jobs.
    #[inline]
    pub(super) fn is_sole(&self) -> bool {
        self.private.is_some()
    }

    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.private.as_ref().map_or_else(|| self.lane.len(), |jobs| jobs.borrow().len())
    }

    /// Where to put a new task, if more than a batch of jobs is waiting.
    #[inline]
    pub(super) fn nursery_in_burst(&self) -> Option<&Nursery> {
        (self.backlog() > BATCH_JOBS as usize).then_some(&self.nursery)
    }

    #[inline(always)]
    pub(super) fn push(&self, job: Job) {
        self.work_started();
        self.lane.tally.add_alone(Count::JobsQueued, 1);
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

        let job = loop {
            let next = match &self.private {
                Some(jobs) => jobs.borrow_mut().pop_front(),
                None if self.lane.len() == 0 => None,
                None => self.lane.with_jobs(VecDeque::pop_front),
            };
            match next {
                Some(job) => break job,
                None if self.adopt_injected() => self.share_backlog(),
                None => return Ok(false),
            }
        };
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
        self.countdown.set(self.countdown.get() - 1);
        if self.countdown.get() == 0 { self.tick_if_due() } else { Ok(()) }
    }

    #[inline(never)]
    fn tick_if_due(&self) -> io::Result<()> {
        let (now, jobs) = (self.scheduler.clock.real_now(), self.batch_jobs.get());
        // The early readings are close together, to catch slow jobs.
        self.countdown.set(jobs.min(STRIDE));
        self.batch_jobs.set(jobs + self.countdown.get());
        let submits = self.scheduler.poller.lanes_are_separate();
        let ends = now + if submits { SUBMITTING_BATCH_TIME } else { BATCH_TIME };
        self.batch_ends.set(self.batch_ends.get().min(ends));
        let is_late = now >= self.batch_ends.get();
        if is_late || jobs >= BATCH_JOBS {
            self.scheduler.schedule_trim();
            self.tick()?;
        }
        if is_late {
            // Jobs are slow, so the next batch is timed from its start, and from its first job on.
            self.countdown.set(1);
            self.batch_jobs.set(1);
            self.batch_ends.set(ends - now + self.scheduler.clock.real_now());
        }
        Ok(())
    }

    /// Collects whatever is ready, without blocking. Returns whether there was anything.
    pub(super) fn tick(&self) -> io::Result<bool> {
        let attended = self.attend();
        self.flush();
        let delivered = P::turn(self.scheduler, &self.io)?;
        Ok(self.start_batch()? | attended | delivered)
    }

    /// Starts the writes that this lane's jobs have queued, which may wake more jobs.
    #[inline]
    pub(super) fn flush(&self) {
        P::flush(self.scheduler, &self.io);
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
        self.countdown.set(2);
        self.batch_jobs.set(2);
        self.batch_ends.set(NEVER);
        self.scheduler.trim_if_due();
        let found = self.patrol()? | self.fire_timers()? | self.adopt_injected();
        self.share_backlog();
        Ok(found)
    }

    /// Delivers first whatever came before the timers were due, so that no deadline overtakes it.
    /// The last wait or turn may have been cut short, or this thread held up since.
    #[inline]
    fn fire_timers(&self) -> io::Result<bool> {
        let Some(now) = self.scheduler.time_if_timers_are_due() else { return Ok(false) };
        Ok(P::catch_up(self.scheduler, &self.io)? | self.scheduler.fire_timers(now))
    }

    /// With no job of its own left: helps another lane, or else sleeps as [`Self::sleep`] does.
    pub(super) fn find_work(&self, deadline: u64, is_over: impl Fn() -> bool) -> io::Result<()> {
        if self.takes_jobs.get() && self.has_victim(2) {
            self.tick()?;
            if self.backlog() > 0 || is_over() || self.steal(2) {
                return Ok(());
            }
        }
        entry::flush_all();
        if !self.takes_jobs.get() {
            self.hand_over_jobs();
        } else if self.backlog() > 0 {
            return Ok(());
        }
        self.settle();
        if !self.scheduler.busy_poll.is_zero() && self.spin(deadline, &is_over)? {
            return Ok(());
        }
        if let Some(jobs) = &self.private {
            jobs.borrow_mut().shrink_to(KEPT_JOBS);
        }
        if self.busy.get() {
            self.scheduler.schedule_trim();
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
        self.flush();
        if nested {
            self.become_busy();
        } else if self.scheduler.poller.lanes_are_separate() {
            // What the last jobs started must not wait for the next entry. That entry reports
            // the error, if there is one.
            _ = P::turn(self.scheduler, &self.io);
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
        self.return_leases();
        self.release_lane();
        if self.scheduler.hosted.load(Relaxed) {
            self.scheduler.hand_to_host();
        }
    }
}
