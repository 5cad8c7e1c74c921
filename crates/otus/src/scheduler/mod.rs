//! Runs jobs and timers on whichever threads enter, and puts those threads to sleep.
//!
//! A thread that enters claims a [`Lane`] and becomes its [`Runner`]. Jobs posted by that thread go
//! to its lane, and jobs from other threads to the shared queue in [`Idle`]. Nobody holds a lock
//! while a job runs, so other runners can always take a lane's jobs and serve its I/O.
//!
//! The system is reached only through [`Poller`] and [`Clock`].

mod bell;
mod clock;
mod entry;
#[allow(dead_code)]
mod gate;
mod host;
mod idle;
mod lane;
mod lease;
mod loops;
#[cfg(all(test, otus_loom))]
mod models;
mod runner;
mod sharing;
mod tally;
pub(crate) mod task;
mod timers;
mod trim;
mod watch;
mod wheel;
mod work;

use std::any::Any;
use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

pub(crate) use bell::Bell;
pub(crate) use clock::{Clock, NEVER};
#[allow(unused_imports)]
pub(crate) use gate::{CancelCount, Cue, Gate, TimerSource, fair_step};
pub(crate) use lease::Lease;
pub(crate) use loops::{Limits, park_on};
pub(crate) use tally::Count;
pub(crate) use timers::{Alarm, AlarmKey};
pub(crate) use trim::shrink_table;
pub(crate) use watch::Watch;

use crate::base::fork::Origin;
use crate::base::job::Job;
use crate::base::primitives::Lock;
use crate::base::primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::primitives::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use crate::base::surplus::Surplus;
use crate::base::unwind::{for_all, take_all};
use idle::Idle;
use lane::Lanes;
use tally::Tally;
use task::{PanicHook, Tasks};
use timers::Timers;

/// The scheduler's view of a driver.
pub(crate) trait Poller: Sized + Send + Sync + 'static {
    /// The driver's part of a lane.
    type Lane: Send + Sync;

    fn open_lane(&self) -> io::Result<Self::Lane>;

    /// Whether each lane has completions of its own, which its runner must wait for. Otherwise one
    /// sleeper waits for all, and the rest follow it.
    fn lanes_are_separate(&self) -> bool;

    /// Starts the writes that were queued on `lane`, which may be another runner's. It may wake jobs.
    ///
    /// It is called before each tick's turn, before a thread looks whether it is out of work,
    /// blocks or returns from an entry, and for lanes that are stuck or unclaimed. So it must be
    /// cheap when there is nothing to send.
    fn flush(_scheduler: &Scheduler<Self>, _lane: &Self::Lane) {}

    /// Submits and delivers what it can on `lane`, which may be another runner's, without
    /// blocking. Returns whether anything was delivered.
    fn turn(scheduler: &Scheduler<Self>, lane: &Self::Lane) -> io::Result<bool>;

    /// Takes turns on `lane` until all that the system had at the call has been delivered.
    fn catch_up(_scheduler: &Scheduler<Self>, _lane: &Self::Lane) -> io::Result<bool> {
        Ok(false)
    }

    /// A turn that first blocks until there is something to deliver, `timeout` passes or `bell`
    /// rings. It arms the bell once no other thread can swallow the interrupt, and blocks only if
    /// that succeeds. A `watcher` must also wake for the unclaimed lanes.
    fn wait(
        scheduler: &Scheduler<Self>,
        lane: &Self::Lane,
        bell: &Bell,
        watcher: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()>;

    /// Ends the `wait` that armed this lane's bell.
    fn interrupt(&self, lane: &Self::Lane);

    /// Makes the descriptor that a host loop watches readable after `timeout`.
    fn set_host_timer(&self, _lane: &Self::Lane, _timeout: Option<Duration>) -> io::Result<()> {
        Ok(())
    }

    /// Gives a lane to take the place of the first, if a host loop cannot watch that one. Called
    /// whenever a hosted scheduler's runner has left.
    fn lane_for_host(_scheduler: &Scheduler<Self>) -> Option<Self::Lane> {
        None
    }

    /// Whether the system holds requests that only this lane can report.
    fn has_requests(&self, _lane: &Self::Lane) -> bool {
        false
    }

    /// Has the requests of these lanes, whose indices rise, end and start again on other lanes.
    fn move_requests(_scheduler: &Scheduler<Self>, _lanes: &[usize]) {}

    /// Frees what has gone unused since the last call, and notes any surplus that is left.
    fn trim(_scheduler: &Scheduler<Self>) {}

    fn surplus(&self) -> Surplus {
        Surplus::default()
    }

    /// Does on a runner what [`Scheduler::request_turn`] was called for.
    fn attend(scheduler: &Scheduler<Self>);
}

#[derive(Default)]
pub(crate) struct Settings {
    /// Only the creating thread will enter.
    pub(crate) local: bool,
    pub(crate) manual_clock: bool,
    pub(crate) busy_poll: Duration,
    pub(crate) panic_hook: Option<PanicHook>,
    pub(crate) job_timer: Option<JobTimer>,
}

/// Is told how long each job took.
pub(crate) type JobTimer = Arc<dyn Fn(Duration) + Send + Sync>;

const RUNNING: u8 = 0;
const OUT_OF_WORK: u8 = 1;
const STOP_REQUESTED: u8 = 2;

pub(crate) struct Scheduler<P: Poller> {
    pub(crate) poller: P,
    pub(crate) clock: Clock,
    /// The context's services, whose type belongs to a higher layer.
    pub(crate) services: OnceLock<Box<dyn Any + Send + Sync>>,
    owner: Option<ThreadId>,
    busy_poll: Duration,
    job_timer: Option<JobTimer>,
    /// For threads that have no lane.
    tally: Tally,
    pub(crate) origin: Origin,
    lanes: Lanes<P>,
    trims: trim::Schedule,
    idle: Lock<Idle>,
    timers: Timers,
    tasks: Tasks,
    /// Unfinished work, plus the credit that runners hold.
    work: AtomicUsize,
    /// Live [`Lease`]s, plus those that runners hold ready.
    leases: AtomicUsize,
    stop: AtomicU8,
    turn_requested: AtomicBool,
    hosted: AtomicBool,
    // Copies of facts in `idle`, so that a busy runner need not lock it to learn there is no news.
    has_injected: AtomicBool,
    has_sleepers: AtomicBool,
    next_patrol: AtomicU64,
}

impl<P: Poller> Scheduler<P> {
    pub(crate) fn new(poller: P, settings: Settings) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            lanes: Lanes::new(poller.open_lane()?),
            trims: trim::Schedule::new(poller.surplus()),
            origin: Origin::this_process(),
            poller,
            clock: Clock::new(settings.manual_clock),
            services: OnceLock::new(),
            owner: settings.local.then(|| thread::current().id()),
            busy_poll: settings.busy_poll,
            job_timer: settings.job_timer,
            tally: Tally::default(),
            idle: Lock::new(Idle::default()),
            timers: Timers::new(),
            tasks: Tasks::new(settings.panic_hook),
            work: AtomicUsize::new(0),
            leases: AtomicUsize::new(0),
            stop: AtomicU8::new(RUNNING),
            hosted: AtomicBool::new(false),
            turn_requested: AtomicBool::new(false),
            has_injected: AtomicBool::new(false),
            has_sleepers: AtomicBool::new(false),
            next_patrol: AtomicU64::new(0),
        }))
    }

    #[inline(always)]
    pub(crate) fn post(&self, job: Job) {
        self.with_runner(|runner| match runner {
            Some(runner) => runner.push(job),
            None => self.inject(job),
        });
    }

    pub(crate) fn is_owned_by_this_thread(&self) -> bool {
        self.owner == Some(thread::current().id())
    }

    /// Whether this thread may enter.
    pub(crate) fn admits_this_thread(&self) -> bool {
        self.owner.is_none() || self.is_owned_by_this_thread()
    }

    pub(crate) fn lanes(&self) -> impl Iterator<Item = Arc<P::Lane>> {
        self.lanes.open().filter_map(|lane| lane.io())
    }

    pub(crate) fn stop(&self) {
        self.stop.store(STOP_REQUESTED, Release);
        self.wake_all();
    }

    #[inline]
    pub(crate) fn stopped(&self) -> bool {
        self.stop.load(Acquire) != RUNNING
    }

    pub(crate) fn restart(&self) {
        self.stop.store(RUNNING, Release);
    }

    fn change_stop(&self, from: u8, to: u8) -> bool {
        self.stop.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
    }

    /// `None` if the lane has been closed.
    #[cfg_attr(not(unix), allow(dead_code))]
    pub(crate) fn lane(&self, index: usize) -> Option<Arc<P::Lane>> {
        self.lanes.get(index).io()
    }

    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(crate) fn unclaimed_lanes(&self) -> impl Iterator<Item = Arc<P::Lane>> {
        self.lanes.open().filter(|lane| !lane.is_claimed()).filter_map(|lane| lane.io())
    }

    /// Fails the timers, drops the tasks and the queued jobs, and refuses new ones.
    pub(crate) fn shut_down(&self) {
        // Local work that a panic left behind could later be dropped by any thread.
        take_all([
            &|| self.close_timers(),
            // While the queue is open, a future's drop that wakes another task does not recurse.
            &|| self.tasks.close(),
            &|| for_all(self.take_injected(false), drop),
            &|| for_all(self.take_injected(true), drop),
        ]);
    }
}
