//! A thread inside the scheduler.
//!
//! A runner lives on its thread's stack, from the outermost entry until that returns. A nested entry
//! uses the same runner. It goes round this loop:
//!
//! 1. Run jobs until the batch ends or the queue is empty.
//! 2. At the end of a batch, *tick*: flush queued writes, take a turn of the driver, serve the other
//!    lanes, fire timers, and take the global queue's jobs.
//! 3. With an empty queue, steal jobs. If there are none, flush, give the work credit back, and sleep.
//!
//! In a *blocking call*, such as `wait_for`, it serves I/O and timers but takes no jobs, and hands
//! over those that it has. A runner never sleeps or leaves with jobs in its queue, or with credit
//! on the work count. Its drop sees to that after a panic too.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use scopeguard::defer;

use super::batch::{Batch, End, Pace};
use super::credit::Credit;
use super::lane::Lane;
use super::peers::Peers;
use super::queue::RunQueue;
use super::sentry::Watchdog;
use super::sleepers::{Outlook, Sleeper, WaitsOn};
use super::{
    AlsoWakeFor, Clock, Count, NEVER, Poller, Priority, Scheduler, entry, idle, reference,
};
use crate::base::error::Abort;
use crate::base::job::Job;
use crate::base::primitives::atomic::Ordering::{AcqRel, Relaxed};
use crate::base::spin::Spin;
use crate::base::{grace, thread};

/// What ends a run, besides a stop and the end of the work.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) deadline: Option<Instant>,
    pub(crate) may_sleep: bool,
}

impl Limits {
    pub(crate) const RUN: Self = Self { jobs: usize::MAX, deadline: None, may_sleep: true };
    pub(crate) const POLL: Self = Self { may_sleep: false, ..Self::RUN };
}

pub(super) struct Runner<'a, P: Poller> {
    pub(super) scheduler: &'a Arc<Scheduler<P>>,
    pub(super) lane: &'a Lane<P>,
    /// The lane's part of the driver.
    pub(super) io: Arc<P::Lane>,
    /// The queue of a local scheduler. No other runner can want it, so it needs no lock.
    private: Option<RefCell<RunQueue>>,
    /// False in a blocking call.
    pub(super) takes_jobs: Cell<bool>,
    /// It has run user code since it last slept.
    pub(super) is_busy: Cell<bool>,
    pub(super) work: Credit,
    pub(super) references: Credit,
    batch: Batch,
    /// The lane's count of jobs when it was last seen.
    jobs_when_seen: Cell<u64>,
    /// The real time at which it last fell asleep after running user code.
    last_busy: Cell<u64>,
    /// The real time and its CPU time when it first stole jobs, if it has since it last slept.
    helps_since: Cell<Option<(u64, u64)>>,
    /// Its jobs have handed a call to another thread since it last ran out of them.
    pub(super) awaits_call: Cell<bool>,
    spin: Spin,
}

impl<'a, P: Poller> Runner<'a, P> {
    /// Runs `body` with this thread's runner, and makes one if the thread has none yet.
    pub(super) fn enter<R>(
        scheduler: &Arc<Scheduler<P>>,
        takes_jobs: bool,
        body: impl FnOnce(&Runner<'_, P>) -> io::Result<R>,
    ) -> io::Result<R> {
        if scheduler.origin.is_inherited() {
            return Err(Abort::Inherited.into());
        }
        scheduler.with_runner(|outer| {
            let runner = match outer {
                Some(runner) => runner,
                None => &Runner::new(scheduler)?,
            };
            if outer.is_some() && !runner.is_busy.get() {
                // The caller is a waker, so the runner may still be listed as asleep.
                runner.end_sleep();
            }
            let took_jobs = runner.takes_jobs.get();
            runner.set_takes_jobs(takes_jobs);
            defer! { runner.set_takes_jobs(took_jobs); }
            entry::with_frame(runner, || {
                let result = grace::suspended(|| body(runner))?;
                runner.flush();
                if outer.is_some() {
                    runner.become_busy();
                } else if scheduler.poller.lanes_are_separate() {
                    // What the last jobs started must not wait for the next entry. That entry
                    // reports the error, if there is one.
                    _ = P::turn(scheduler, &runner.io);
                }
                Ok(result)
            })
        })
    }

    fn new(scheduler: &'a Arc<Scheduler<P>>) -> io::Result<Self> {
        assert!(scheduler.admits_this_thread(), "a local context runs only on its own thread");
        let lane = scheduler.claim_lane()?;
        Ok(Self {
            scheduler,
            lane,
            io: lane.io().expect("a claimed lane is open"),
            private: scheduler.owner.map(|_| RefCell::new(lane.with_jobs(mem::take))),
            takes_jobs: Cell::new(false),
            is_busy: Cell::new(false),
            work: Credit::default(),
            references: Credit::default(),
            batch: Batch::new(),
            jobs_when_seen: Cell::new(0),
            last_busy: Cell::new(0),
            helps_since: Cell::new(None),
            awaits_call: Cell::new(false),
            spin: Spin::default(),
        })
    }

    fn set_takes_jobs(&self, takes_jobs: bool) {
        if self.takes_jobs.replace(takes_jobs) != takes_jobs {
            self.lane.takes_jobs.store(takes_jobs, Relaxed);
            self.scheduler.wake(|idle| {
                idle.sleepers.on_change_of_role(takes_jobs);
                // The global queue's jobs may have been left for this runner.
                if takes_jobs { None } else { idle.take_for_jobs(&self.scheduler.demand) }
            });
        }
    }

    /// Whether no other thread ever runs this scheduler's jobs.
    #[inline]
    pub(super) fn is_sole(&self) -> bool {
        self.private.is_some()
    }

    #[inline(always)]
    pub(super) fn with_jobs<R>(&self, change: impl FnOnce(&mut RunQueue) -> R) -> R {
        match &self.private {
            Some(jobs) => change(&mut jobs.borrow_mut()),
            None => self.lane.with_jobs(change),
        }
    }

    /// The number of jobs in the queue.
    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.private.as_ref().map_or_else(|| self.lane.len(), |jobs| jobs.borrow().len())
    }

    #[inline(always)]
    pub(super) fn push(&self, priority: Priority, job: Job) {
        self.start_work();
        self.lane.counts.add_alone(Count::JobsQueued, 1);
        match &self.private {
            Some(jobs) => jobs.borrow_mut().push(priority, job),
            None => self.lane.push(priority, job),
        }
    }

    #[inline]
    pub(super) fn start_work(&self) {
        self.work.spend(|count| _ = self.scheduler.work.fetch_add(count, Relaxed));
    }

    pub(super) fn give_back_work(&self) {
        self.scheduler.subtract_work(self.work.take());
    }

    /// Returns whether the global queue had any.
    #[inline]
    pub(super) fn take_global_jobs(&self) -> bool {
        let any = self.takes_jobs.get() && self.scheduler.idle.has_jobs();
        if any {
            self.scheduler.idle.update(|idle| {
                self.with_jobs(|jobs| {
                    jobs.append(&mut idle.handed_over);
                    jobs.append(&mut idle.injected);
                });
            });
        }
        any
    }

    /// Leaves this lane's jobs to the other runners.
    pub(super) fn hand_over_jobs(&self) {
        if self.backlog() > 0 {
            let mut refused = RunQueue::default();
            self.scheduler.wake(|idle| {
                let queue = if idle.is_closed { &mut refused } else { &mut idle.handed_over };
                self.with_jobs(|jobs| queue.append(jobs));
                idle.take_for_jobs(&self.scheduler.demand)
            });
        }
    }

    /// Puts what was handed over, and is still there, back at the front of this lane.
    pub(super) fn take_back_jobs(&self) {
        let idle = &self.scheduler.idle;
        if self.takes_jobs.get() && idle.has_jobs() {
            idle.update(|idle| self.with_jobs(|jobs| jobs.prepend(&mut idle.handed_over)));
        }
    }

    /// Returns the number of jobs run.
    #[inline(never)]
    pub(super) fn run(&self, limits: Limits) -> io::Result<usize> {
        let scheduler = &**self.scheduler;
        let deadline = limits.deadline.map_or(NEVER, |deadline| scheduler.clock.at(deadline));
        // Entries too short for a batch must not starve I/O and timers.
        if limits.jobs != usize::MAX || deadline != NEVER {
            self.tick()?;
        }
        let mut ran = 0;
        while ran < limits.jobs
            && !scheduler.stopped()
            && (deadline == NEVER || scheduler.clock.real_now() < deadline)
        {
            if self.run_next()? {
                ran += 1;
            } else if self.stop_if_out_of_work() {
                break;
            } else if self.backlog() > 0 {
                // The flush has woken a job.
            } else if limits.may_sleep {
                self.find_work(deadline, || scheduler.stopped() || !scheduler.has_work())?;
            } else if !self.tick()? && !Peers(self).steal() {
                break;
            }
        }
        self.stop_if_out_of_work();
        Ok(ran)
    }

    fn stop_if_out_of_work(&self) -> bool {
        self.flush();
        self.give_back_work();
        self.scheduler.stop_if_out_of_work()
    }

    /// Runs the next queued job, if there is one.
    #[inline(always)]
    pub(super) fn run_next(&self) -> io::Result<bool> {
        let job = loop {
            let next = match &self.private {
                Some(jobs) => jobs.borrow_mut().pop(),
                None if self.lane.len() == 0 => None,
                None => self.lane.with_jobs(RunQueue::pop),
            };
            match next {
                Some(job) => break job,
                None if self.take_global_jobs() => Peers(self).offer_jobs(),
                None => {
                    self.end_timing();
                    return Ok(false);
                }
            }
        };
        self.become_busy();
        let finished = scopeguard::guard((), |()| _ = self.work.refund(1));
        self.lane.counts.add_alone(Count::Jobs, 1);
        let timing = self.begin_job();
        job.run();
        drop(timing);
        drop(finished);
        self.count_job().map(|()| true)
    }

    /// Called before user code runs.
    #[inline]
    pub(super) fn become_busy(&self) {
        #[cfg(feature = "sim")]
        if self.scheduler.clock.is_simulated() {
            crate::sim::current::work(self.takes_jobs.get());
        }
        if !self.is_busy.replace(true) {
            self.announce_busy();
        }
    }

    #[inline(never)]
    fn announce_busy(&self) {
        let (scheduler, now) = (&**self.scheduler, self.scheduler.clock.real_now());
        self.lane.busy_time.start(now);
        self.start_timing(now);
        let on_busy = |idle: &mut idle::State, watchdog: &Watchdog<'_>| {
            idle.sleepers.on_busy(self.lane.index, watchdog)
        };
        if let Some(sentry) = scheduler.with_watchdog(now, on_busy) {
            scheduler.notify(&sentry);
        }
    }

    /// Shows the other runners that this one is not stuck, and times its jobs from `now` on.
    pub(super) fn start_timing(&self, now: u64) {
        self.lane.last_seen.store(now, Relaxed);
        self.jobs_when_seen.set(self.lane.counts.get(Count::Jobs));
    }

    pub(super) fn start_helping(&self) {
        let clock = &self.scheduler.clock;
        if self.helps_since.get().is_none() && !clock.is_simulated() && !cfg!(all(test, otus_loom))
        {
            self.helps_since.set(thread::cpu_time().map(|cpu_time| (clock.real_now(), cpu_time)));
        }
    }

    fn end_helping(&self, now: u64) {
        if let Some((since, before)) = self.helps_since.take()
            && let Some(after) = thread::cpu_time()
        {
            let Scheduler { demand, idle, .. } = &**self.scheduler;
            demand.record_help(since, now, after - before, idle.awake());
        }
    }

    /// Reports how long the jobs since `start_timing` have taken, and starts again.
    fn record_timing(&self, now: u64) {
        // Simulated jobs take no time. They pass for slow ones, so that seeds try many orders.
        if self.scheduler.lanes.are_several() && !self.scheduler.clock.is_simulated() {
            let jobs = self.lane.counts.get(Count::Jobs) - self.jobs_when_seen.get();
            self.scheduler.demand.record(jobs, self.lane.last_seen.load(Relaxed), now);
        }
        self.start_timing(now);
    }

    /// Called when the queue is empty. The system calls that follow are where a thread is most likely
    /// to lose its core, so they are left out of the jobs' time.
    #[inline(never)]
    fn end_timing(&self) {
        let has_run_jobs = self.lane.counts.get(Count::Jobs) != self.jobs_when_seen.get();
        if has_run_jobs && self.scheduler.lanes.are_several() {
            self.record_timing(self.scheduler.clock.real_now());
        }
    }

    /// Counts a piece of user code towards the batch, and ticks if that ends it.
    #[inline]
    pub(super) fn count_job(&self) -> io::Result<()> {
        if self.batch.count_job() { self.tick_if_due() } else { Ok(()) }
    }

    #[inline(never)]
    fn tick_if_due(&self) -> io::Result<()> {
        let Scheduler { clock, poller, trimmer, high_executors, .. } = &**self.scheduler;
        let pace = Pace::new(poller.lanes_are_separate(), high_executors.load(Relaxed) > 0);
        let now = clock.real_now();
        self.record_timing(now);
        let Some(end) = self.batch.check(now, pace) else {
            Peers(self).offer_jobs();
            return Ok(());
        };
        trimmer.note_queue(self.backlog());
        trimmer.schedule(clock);
        self.tick()?;
        if end == End::Late {
            self.batch.start_timed(now, clock.real_now(), pace);
        }
        Ok(())
    }

    /// Collects whatever is ready, without blocking. Returns whether there was anything.
    fn tick(&self) -> io::Result<bool> {
        let attended = self.scheduler.attend_if_requested();
        self.flush();
        let delivered = P::turn(self.scheduler, &self.io)?;
        Ok(self.start_batch()? | attended | delivered)
    }

    /// Starts the writes that this lane's jobs have queued, which may wake more jobs.
    #[inline]
    pub(super) fn flush(&self) {
        P::flush(self.scheduler, &self.io);
    }

    /// The part of a tick that a sleep has not done already.
    fn start_batch(&self) -> io::Result<bool> {
        let scheduler = &**self.scheduler;
        self.batch.start();
        scheduler.trimmer.trim_if_due(self);
        let mut found = Peers(self).serve()?;
        if let Some(now) = scheduler.timers.time_if_due(&scheduler.clock) {
            // Whatever came before the timers were due goes first, so that no deadline overtakes it.
            // The last wait or turn may have been cut short, or this thread held up since.
            found |= P::catch_up(scheduler, &self.io)? | scheduler.timers.fire(scheduler, now);
        }
        found |= self.take_global_jobs();
        Peers(self).offer_jobs();
        Ok(found)
    }

    /// With no job of its own left: helps another lane, or else sleeps as [`Self::sleep`] does.
    pub(super) fn find_work(&self, deadline: u64, is_over: impl Fn() -> bool) -> io::Result<()> {
        let Scheduler { clock, busy_poll, trimmer, .. } = &**self.scheduler;
        if self.takes_jobs.get() && Peers(self).need_help() {
            self.tick()?;
            if self.backlog() > 0 || is_over() || Peers(self).steal() {
                return Ok(());
            }
        }
        entry::flush_all();
        if !self.takes_jobs.get() {
            self.hand_over_jobs();
        } else if self.backlog() > 0 {
            return Ok(());
        }
        self.give_back_work();
        if self.awaits_call.take() && self.spin.is_due() && self.spin_for_work(&is_over) {
            // One call may lead to the next with no job between, and I/O and timers must not starve.
            self.become_busy();
            return self.count_job();
        }
        if !busy_poll.is_zero() {
            let until = deadline.min(Clock::add(clock.real_now(), *busy_poll));
            while clock.real_now() < until {
                if self.tick()? || is_over() {
                    return Ok(());
                }
            }
        }
        if self.is_busy.get() {
            trimmer.schedule(clock);
        }
        self.sleep(deadline, is_over)?;
        self.scheduler.attend_if_requested();
        self.start_batch().map(drop)
    }

    /// Returns whether anything came.
    fn spin_for_work(&self, is_over: impl Fn() -> bool) -> bool {
        let (scheduler, is_spinning) = (&**self.scheduler, &self.lane.is_spinning);
        let has_jobs = || self.takes_jobs.get() && scheduler.idle.has_jobs();
        is_spinning.store(true, Relaxed);
        let has_news = scheduler.is_turn_requested()
            || self.spin.until(|| !is_spinning.load(Relaxed) || is_over() || has_jobs());
        // Whoever has cleared this has left its turn to this runner.
        is_spinning.swap(false, AcqRel);
        scheduler.attend_if_requested() | has_news
    }

    /// Sleeps until there may be something to do, or until the real time `deadline`. Whoever makes
    /// `is_over` true must wake this lane afterwards.
    fn sleep(&self, deadline: u64, is_over: impl Fn() -> bool) -> io::Result<()> {
        let (scheduler, lane, clock) = (&**self.scheduler, self.lane, &self.scheduler.clock);
        let (takes_jobs, now) = (self.takes_jobs.get(), clock.real_now());
        if self.is_busy.get() {
            self.last_busy.set(now);
            self.end_helping(now);
        }
        let lanes_are_separate = scheduler.poller.lanes_are_separate();
        let may_park =
            !lanes_are_separate || !self.is_sole() && scheduler.poller.may_park(&self.io);
        let waits_on = if may_park { WaitsOn::Parker } else { WaitsOn::Driver };
        let mut sleeper = Sleeper::new(lane.index, takes_jobs, waits_on, deadline);
        sleeper.last_busy = self.last_busy.get();
        let has_news = scheduler.with_watchdog(now, |idle, watchdog| {
            let news = is_over()
                || takes_jobs && idle.has_jobs()
                || scheduler.is_turn_requested()
                || lane.must_flush.load(Relaxed) && lane.must_flush.swap(false, Relaxed);
            if !news {
                let (due, has_unclaimed_lanes) =
                    (scheduler.next_due(), scheduler.lanes.has_unclaimed());
                let outlook = Outlook { due, lanes_are_separate, has_unclaimed_lanes };
                idle.sleepers.add(&mut sleeper, self.is_busy.take(), &outlook, watchdog);
            }
            news
        });
        if has_news {
            return Ok(());
        }
        lane.busy_time.stop(now);
        lane.last_seen.store(NEVER, Relaxed);
        let timeout = clock.timeout(sleeper.until);
        // A waker may panic inside the driver.
        defer! { self.end_sleep(); }
        match sleeper.waits_on {
            WaitsOn::Driver => {
                let also = AlsoWakeFor {
                    unclaimed_lanes: sleeper.is_monitor,
                    watchdog: sleeper.has_watchdog,
                };
                P::wait(scheduler, &self.io, &lane.wake_flag, also, timeout)?;
            }
            WaitsOn::Parker if sleeper.has_watchdog => scheduler.poller.wait_for_watchdog(),
            WaitsOn::Parker => lane.parker.park(timeout),
        }
        Ok(())
    }

    fn end_sleep(&self) {
        self.scheduler.idle.update(|idle| idle.sleepers.remove(self.lane.index));
    }
}

impl<P: Poller> Drop for Runner<'_, P> {
    fn drop(&mut self) {
        let (scheduler, lane) = (&**self.scheduler, self.lane);
        self.hand_over_jobs();
        if let Some(jobs) = self.private.take() {
            // The next entry reuses the memory.
            lane.with_jobs(|storage| *storage = jobs.into_inner());
        }
        self.give_back_work();
        reference::give_back_credit(self);
        lane.busy_time.stop(scheduler.clock.real_now());
        if lane.index > 0 {
            lane.was_used.store(true, Relaxed);
            scheduler.trimmer.surplus.note();
        }
        if self.is_busy.get() || lane.index > 0 {
            scheduler.trimmer.schedule(&scheduler.clock);
        }
        lane.last_seen.store(NEVER, Relaxed);
        let to_wake = scheduler.idle.update(|idle| {
            scheduler.lanes.set_claimed(lane, false);
            [
                idle.sleepers.on_leave(lane.index, self.is_busy.get()),
                idle.sleepers.take_for_sentry(),
            ]
        });
        for sleeper in to_wake.iter().flatten() {
            scheduler.notify(sleeper);
        }
        scheduler.host.start_waiting(scheduler);
    }
}
