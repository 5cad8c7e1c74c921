//! The scheduler itself: the owner of the parts that threads share, and what other layers call.
//!
//! Most calls first look for the calling thread's runner. With one, they use its queue, credit and
//! counts, and need no atomic instruction. Without one, they use the shared ones.
//!
//! *Work* is whatever keeps `run` from returning: a queued or running job, a waiting operation, an
//! unfinished task, a guard, or a `block_on`. Work that leads to more work is finished only after
//! that has been started, so the count never dips to zero in between.
//!
//! A scheduler is `RUNNING` until it runs `OUT_OF_WORK`, or has a `STOP_REQUESTED`. A restart undoes
//! both, and a `block_on` undoes only the first.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, iter};

use scopeguard::{defer, guard};

use slab::Slab;

use super::block_on::{Blocked, drive, park_on};
use super::counts::Counts;
use super::demand::Demand;
use super::host::Host;
use super::idle::{self, Idle};
use super::inspect::JobTimer;
use super::lane::{Lane, Lanes};
use super::runner::Runner;
use super::sentry::Watchdog;
use super::sleepers::{Sleeper, WaitsOn};
use super::task::{PanicHook, Tasks};
use super::timers::Timers;
use super::trim::Trimmer;
use super::{Clock, Count, Limits, Poller, Priority, entry};
use crate::base::fork::Origin;
use crate::base::job::Job;
use crate::base::primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::primitives::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use crate::base::thread::{self, ThreadId};
use crate::base::unwind::{for_all, take_all};

#[derive(Default)]
pub(crate) struct Settings {
    /// Only the creating thread will enter.
    pub(crate) local: bool,
    pub(crate) manual_clock: bool,
    pub(crate) busy_poll: Duration,
    pub(crate) panic_hook: Option<PanicHook>,
    pub(crate) job_timer: Option<JobTimer>,
}

const RUNNING: u8 = 0;
const OUT_OF_WORK: u8 = 1;
const STOP_REQUESTED: u8 = 2;

pub(crate) struct Scheduler<P: Poller> {
    pub(crate) poller: P,
    pub(crate) clock: Clock,
    pub(crate) timers: Timers,
    pub(crate) origin: Origin,
    /// The context's services, whose type belongs to a higher layer.
    pub(crate) services: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Live executors of high priority. While there are any, batches are short.
    pub(crate) high_executors: std::sync::atomic::AtomicUsize,
    /// The only thread that may enter, if the scheduler is local.
    pub(super) owner: Option<ThreadId>,
    pub(super) busy_poll: Duration,
    pub(super) job_timer: Option<JobTimer>,
    pub(super) lanes: Lanes<P>,
    pub(super) idle: Idle,
    pub(super) demand: Demand,
    pub(super) tasks: Tasks,
    /// The futures that threads block on, once they have had to wait.
    pub(super) blocked: crate::base::lock::Lock<Slab<Arc<Blocked<P>>>>,
    pub(super) trimmer: Trimmer,
    pub(super) host: Host,
    /// Unfinished work, plus the runners' credit.
    pub(super) work: AtomicUsize,
    /// Live [`SchedulerRef`](super::SchedulerRef)s, plus the runners' credit.
    pub(super) references: AtomicUsize,
    /// For threads that have no lane.
    counts: Counts,
    state: AtomicU8,
    turn_requested: AtomicBool,
}

impl<P: Poller> Scheduler<P> {
    pub(crate) fn new(poller: P, settings: Settings) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            lanes: Lanes::new(poller.open_lane()?),
            trimmer: Trimmer::new(poller.surplus()),
            poller,
            clock: Clock::new(settings.manual_clock),
            timers: Timers::new(),
            origin: Origin::this_process(),
            services: OnceLock::new(),
            high_executors: 0.into(),
            owner: settings.local.then(thread::current_id),
            busy_poll: settings.busy_poll,
            job_timer: settings.job_timer,
            idle: Idle::default(),
            demand: Demand::new(if settings.local { 1 } else { thread::cores() }),
            tasks: Tasks::new(settings.panic_hook),
            blocked: Default::default(),
            host: Host::default(),
            work: AtomicUsize::new(0),
            references: AtomicUsize::new(0),
            counts: Counts::default(),
            state: AtomicU8::new(RUNNING),
            turn_requested: AtomicBool::new(false),
        }))
    }

    /// Fails the timers, drops the tasks and the queued jobs, and refuses new ones.
    pub(crate) fn shut_down(&self) {
        take_all([&|| self.timers.close(self), &|| self.drop_work()]);
    }

    /// Like `shut_down`, but the timers go on.
    pub(crate) fn drop_work(&self) {
        let drop_jobs = |close| {
            let mut jobs = self.idle.update(|idle| idle.take_jobs(close));
            self.counts.add(Count::JobsDropped, jobs.len());
            for_all(iter::from_fn(|| jobs.pop()), drop);
        };
        // Local work that a panic left behind could later be dropped by any thread.
        take_all([
            // While the queue is open, a future's drop that wakes another task does not recurse.
            &|| self.tasks.close(),
            &|| drop_jobs(false),
            &|| drop_jobs(true),
        ]);
    }

    // Entering.

    /// Returns the number of jobs run.
    pub(crate) fn run(self: &Arc<Self>, limits: Limits) -> io::Result<usize> {
        Runner::enter(self, true, |runner| runner.run(limits))
    }

    /// Runs jobs until `future` ends, whether or not the scheduler is stopped.
    pub(crate) fn block_on<F: Future>(self: &Arc<Self>, future: F) -> io::Result<F::Output> {
        self.hold();
        defer! { self.release(); }
        _ = self.state.compare_exchange(OUT_OF_WORK, RUNNING, AcqRel, Relaxed);
        Runner::enter(self, true, |runner| drive(runner, future))
    }

    /// Blocks on `future`, serving I/O and timers meanwhile but running no job. A thread that a
    /// local scheduler does not admit leaves that to the owner.
    pub(crate) fn wait_for<F: Future>(self: &Arc<Self>, future: F) -> io::Result<F::Output> {
        if !self.admits_this_thread() {
            return Ok(park_on(future));
        }
        let output = Runner::enter(self, false, |runner| drive(runner, future));
        // Or what the calling handler posts next would overtake what it has posted already.
        self.with_runner(|outer| outer.map(Runner::take_back_jobs));
        output
    }

    /// Serves I/O until `is_done`, which nobody need announce, or until the real time `end`.
    pub(crate) fn drain(self: &Arc<Self>, end: u64, is_done: impl Fn() -> bool) -> io::Result<()> {
        Runner::enter(self, false, |runner| {
            while !is_done() && self.clock.real_now() < end {
                runner.find_work(self.clock.real_now() + 1_000_000, || false)?;
            }
            Ok(())
        })
    }

    /// From now on, a host loop waits whenever no runner is inside.
    #[cfg(unix)]
    pub(crate) fn start_hosting(self: &Arc<Self>) -> io::Result<()> {
        let had_host = self.host.exists.swap(true, Relaxed);
        if had_host { Ok(()) } else { Runner::enter(self, false, |_| Ok(())) }
    }

    /// Claims the first lane that is free, and opens one if none is.
    pub(super) fn claim_lane(&self) -> io::Result<&Lane<P>> {
        let claim = |idle: &mut idle::State| {
            let lane = self.lanes.open().find(|lane| !lane.is_claimed())?;
            self.lanes.set_claimed(lane, true);
            idle.sleepers.on_enter();
            idle.merge_jobs();
            self.host.stop_waiting(self, &mut idle.sleepers);
            Some(lane)
        };
        loop {
            if let Some(lane) = self.idle.update(claim) {
                return Ok(lane);
            }
            let io = self.poller.open_lane()?;
            self.idle.update(|_| self.lanes.add(io));
        }
    }

    // The calling thread, and the lanes.

    /// The scheduler that this thread entered last.
    pub(crate) fn current() -> Option<Arc<Self>> {
        entry::innermost_scheduler()
    }

    #[inline(always)]
    pub(super) fn with_runner<R>(&self, body: impl FnOnce(Option<&Runner<'_, P>>) -> R) -> R {
        entry::with_runner_of(self, body)
    }

    pub(crate) fn is_owned_by_this_thread(&self) -> bool {
        self.owner == Some(thread::current_id())
    }

    /// Whether this thread may enter.
    pub(crate) fn admits_this_thread(&self) -> bool {
        self.owner.is_none() || self.is_owned_by_this_thread()
    }

    #[inline]
    pub(crate) fn running_in_this_thread(&self) -> bool {
        self.with_runner(|runner| runner.is_some_and(|runner| runner.takes_jobs.get()))
    }

    /// Whether more jobs are waiting on this thread's lane.
    #[inline]
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn has_backlog_here(&self) -> bool {
        self.with_runner(|runner| runner.is_some_and(|runner| runner.backlog() > 0))
    }

    /// Says that this thread has handed over a call, whose result may come sooner than a sleep could end.
    pub(crate) fn await_call(&self) {
        // A simulated thread must sleep for any other to run.
        let is_real = !self.clock.is_simulated();
        self.with_runner(|runner| runner.into_iter().for_each(|it| it.awaits_call.set(is_real)));
    }

    /// The index, and the driver's part, of the lane that this thread has claimed.
    #[inline]
    pub(crate) fn with_own_lane<R>(&self, body: impl FnOnce(Option<(usize, &P::Lane)>) -> R) -> R {
        self.with_runner(|runner| body(runner.map(|runner| (runner.lane.index, &*runner.io))))
    }

    /// `None` if the lane has been closed.
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn lane(&self, index: usize) -> Option<Arc<P::Lane>> {
        self.lanes.get(index).io()
    }

    pub(crate) fn lanes(&self) -> impl Iterator<Item = Arc<P::Lane>> {
        self.lanes.open().filter_map(Lane::io)
    }

    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn unclaimed_lanes(&self) -> impl Iterator<Item = Arc<P::Lane>> {
        let has_any = self.lanes.has_unclaimed();
        let lanes = self.lanes.open().take_while(move |_| has_any);
        lanes.filter(|lane| !lane.is_claimed()).filter_map(Lane::io)
    }

    /// The lanes whose runners take jobs and are not stuck, by rising index.
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn working_lanes(&self, now: u64) -> impl Iterator<Item = (usize, Arc<P::Lane>)> {
        let works = move |lane: &&Lane<P>| lane.takes_jobs.load(Relaxed) && !lane.is_stuck(now);
        self.lanes.open().filter(works).filter_map(|lane| Some((lane.index, lane.io()?)))
    }

    /// How many runners can be at work at once.
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn free_cores(&self) -> usize {
        self.demand.free_cores()
    }

    /// Has the runner of another lane flush what `leave` gives that lane. Returns false, without
    /// calling `leave`, if there is no such runner.
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn request_flush(&self, index: usize, leave: impl FnOnce(&P::Lane)) -> bool {
        let lane = self.lanes.get(index);
        // Should the runner leave now, the lane is flushed as an unclaimed one before it is closed.
        let Some(io) = lane.io().filter(|_| lane.is_claimed()) else { return false };
        leave(&io);
        self.wake(|idle| {
            lane.must_flush.store(true, Relaxed);
            idle.sleepers.take_lane(index)
        });
        true
    }

    // Posting and waking.

    #[inline(always)]
    pub(crate) fn post(&self, job: Job) {
        self.post_at(Priority::Normal, job);
    }

    /// It is inlined whole, so that the job stays in registers and a constant priority costs nothing.
    #[inline(always)]
    pub(crate) fn post_at(&self, priority: Priority, job: Job) {
        self.with_runner(
            #[inline(always)]
            |runner| match runner {
                Some(runner) => runner.push(priority, job),
                None => self.inject(priority, job),
            },
        );
    }

    #[inline(never)]
    fn inject(&self, priority: Priority, job: Job) {
        let count = || {
            self.work.fetch_add(1, Relaxed);
            // The lock makes this the only writer of that count.
            self.counts.add_alone(Count::JobsQueued, 1);
        };
        self.idle
            .inject(priority, job, &self.demand, count)
            .inspect(|sleeper| self.notify(sleeper));
    }

    /// Runs `change` under the lock of [`Idle`], and then wakes the sleeper that it took.
    pub(super) fn wake(&self, change: impl FnOnce(&mut idle::State) -> Option<Sleeper>) {
        self.idle.update(change).inspect(|sleeper| self.notify(sleeper));
    }

    /// Runs `change` under the lock of [`Idle`], which also orders the settings of the watchdog.
    #[inline]
    pub(super) fn with_watchdog<R>(
        &self,
        now: u64,
        change: impl FnOnce(&mut idle::State, &Watchdog<'_>) -> R,
    ) -> R {
        let set: &dyn Fn(u64) = &|time| self.poller.set_watchdog(self.clock.timeout(time));
        let set = self.poller.has_watchdog().then_some(set);
        self.idle
            .update(|idle| change(idle, &Watchdog { now, is_wary: self.demand.is_wary(), set }))
    }

    #[inline(never)]
    pub(super) fn notify(&self, sleeper: &Sleeper) {
        let lane = self.lanes.get(sleeper.lane);
        match sleeper.waits_on {
            WaitsOn::Parker if sleeper.has_watchdog => {
                // Nobody else sets the watchdog until the sentry is listed again.
                self.poller.set_watchdog(Some(Duration::ZERO));
            }
            WaitsOn::Parker => lane.parker.unpark(),
            WaitsOn::Driver => {
                if lane.wake_flag.notify()
                    && let Some(io) = lane.io()
                {
                    self.poller.interrupt(&io);
                }
            }
        }
    }

    pub(super) fn wake_lane(&self, lane: usize) {
        self.wake(|idle| idle.sleepers.take_lane(lane));
    }

    fn wake_all(&self) {
        // A forked child has none of the sleepers, and one of them may have held the lock.
        if !self.origin.is_inherited() {
            // They are listed first, since one that is woken may fall asleep again.
            let asleep: Vec<_> = self.idle.update(|idle| idle.sleepers.iter().copied().collect());
            asleep.iter().for_each(|sleeper| self.wake_lane(sleeper.lane));
        }
    }

    /// Has some runner call [`Poller::attend`] and look at the timers.
    pub(crate) fn request_turn(&self) {
        self.request_turn_near(None);
    }

    /// Like `request_turn`, but wakes the runner of `lane` if that one sleeps. What comes of the turn
    /// is most likely for it, so any other would only have to wake it in turn.
    pub(crate) fn request_turn_near(&self, lane: Option<usize>) {
        self.turn_requested.store(true, Release);
        if lane.is_some_and(|lane| self.lanes.get(lane).is_spinning.swap(false, AcqRel)) {
            return;
        }
        self.wake(|idle| {
            lane.and_then(|lane| idle.sleepers.take_lane(lane))
                .or_else(|| idle.sleepers.take(|_| true))
        });
    }

    pub(super) fn is_turn_requested(&self) -> bool {
        self.turn_requested.load(Acquire)
    }

    pub(super) fn attend_if_requested(&self) -> bool {
        let is_requested = self.is_turn_requested() && self.turn_requested.swap(false, AcqRel);
        is_requested.then(|| P::attend(self)).is_some()
    }

    /// The real time at which the next timer or trim is due.
    pub(super) fn next_due(&self) -> u64 {
        self.clock.wake_time(self.timers.next()).min(self.trimmer.due())
    }

    // Work, and stopping.

    /// Counts an operation that has begun to wait.
    #[inline]
    pub(crate) fn work_started(&self) {
        self.count(Count::WaitsStarted);
        self.hold();
    }

    /// Call this after waking whoever waited for these operations.
    #[inline]
    pub(crate) fn work_finished(&self, count: usize) {
        self.count_many(Count::WaitsFinished, count);
        self.release_many(count);
    }

    /// Calls [`Self::work_finished`] when the result is dropped, even by a waker's panic.
    #[inline]
    pub(crate) fn finishing(&self, count: usize) -> impl Sized {
        (count > 0).then(|| guard(count, |count| self.work_finished(count)))
    }

    /// Counts work that is not an operation: a task, a guard or a `block_on`.
    #[inline]
    pub(crate) fn hold(&self) {
        self.with_runner(|runner| match runner {
            Some(runner) => runner.start_work(),
            None => drop(self.work.fetch_add(1, Relaxed)),
        });
    }

    #[inline]
    pub(crate) fn release(&self) {
        self.release_many(1);
    }

    #[inline]
    fn release_many(&self, count: usize) {
        self.with_runner(|runner| match runner {
            Some(runner) => _ = runner.work.refund(count),
            None => self.subtract_work(count),
        });
    }

    #[inline(never)]
    pub(super) fn subtract_work(&self, count: usize) {
        if count > 0 && self.work.fetch_sub(count, AcqRel) == count {
            self.wake_all();
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.work.load(Acquire) > 0
    }

    pub(super) fn stop_if_out_of_work(&self) -> bool {
        let is_out = !self.has_work();
        if is_out && self.state.compare_exchange(RUNNING, OUT_OF_WORK, AcqRel, Relaxed).is_ok() {
            self.wake_all();
        }
        is_out
    }

    pub(crate) fn stop(&self) {
        self.state.store(STOP_REQUESTED, Release);
        self.wake_all();
    }

    #[inline]
    pub(crate) fn stopped(&self) -> bool {
        self.state.load(Acquire) != RUNNING
    }

    pub(crate) fn restart(&self) {
        self.state.store(RUNNING, Release);
    }

    // Statistics.

    #[inline]
    pub(crate) fn count(&self, count: Count) {
        self.count_many(count, 1);
    }

    #[inline]
    fn count_many(&self, count: Count, amount: usize) {
        self.with_runner(|runner| match runner {
            Some(runner) => runner.lane.counts.add_alone(count, amount),
            None => self.counts.add(count, amount),
        });
    }

    pub(crate) fn total(&self, count: Count) -> u64 {
        self.counts.get(count) + self.lanes.all().map(|lane| lane.counts.get(count)).sum::<u64>()
    }

    pub(crate) fn busy_time(&self) -> Duration {
        let nanos = |lane: &Lane<P>| lane.busy_time.nanos(|| self.clock.real_now());
        Duration::from_nanos(self.lanes.all().map(nanos).sum())
    }
}
