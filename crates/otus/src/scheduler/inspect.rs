//! What a scheduler's tasks and threads are doing, as any thread can see it at any moment.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::runner::Runner;
use super::{NEVER, Poller, Scheduler};
use crate::base::waits::{AtomicRef, Waiting, Waits};

/// Where a task was spawned.
pub(crate) type Place = &'static Location<'static>;

/// Is told of each job, when it has ended, how long it took and which task it belonged to.
pub(crate) type JobTimer = Arc<dyn Fn(Duration, Option<Place>) + Send + Sync>;

/// The job that a lane's runner is in, or was in last.
pub(super) struct PresentJob {
    /// `None` if it is no step of a task.
    place: AtomicRef<Location<'static>>,
    /// When it began, if the scheduler has a [`JobTimer`]. Between jobs it is `NEVER`.
    started: AtomicU64,
}

impl Default for PresentJob {
    fn default() -> Self {
        Self { place: AtomicRef::default(), started: NEVER.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    Running,
    Ready,
    Waiting,
}

/// A task that has waited at least once, or a future that a thread blocks on.
pub(crate) struct TaskView {
    /// That of its future's type.
    pub(crate) name: &'static str,
    /// `None` if it is not a task.
    pub(crate) place: Option<Place>,
    pub(crate) activity: Activity,
    pub(crate) waiting: Waiting,
}

/// A runner that is in a job.
pub(crate) struct JobView {
    pub(crate) lane: usize,
    pub(crate) place: Option<Place>,
    /// By the scheduler's real time.
    pub(crate) started: u64,
}

impl<P: Poller> Runner<'_, P> {
    /// Called before a job, or a poll of the future that the thread blocks on. If the scheduler has a
    /// [`JobTimer`], the result times that job.
    #[inline(always)]
    pub(super) fn begin_job(&self) -> Option<Timing<'_, P>> {
        self.lane.present_job.place.set(None);
        self.scheduler.job_timer.as_ref().map(|report| self.begin_timing(report))
    }

    /// When it last read the clock, which it does for each batch.
    #[inline]
    pub(super) fn recent_time(&self) -> u64 {
        match self.lane.last_seen.load(Relaxed) {
            NEVER => self.scheduler.clock.real_now(),
            time => time,
        }
    }

    #[inline(never)]
    fn begin_timing<'a>(&'a self, report: &'a JobTimer) -> Timing<'a, P> {
        let started = self.scheduler.clock.real_now();
        let outer = self.lane.present_job.started.swap(started, Relaxed);
        Timing { runner: self, report, outer }
    }
}

pub(super) struct Timing<'a, P: Poller> {
    runner: &'a Runner<'a, P>,
    report: &'a JobTimer,
    /// When the job began that this one is inside, or `NEVER`.
    outer: u64,
}

impl<P: Poller> Drop for Timing<'_, P> {
    #[inline(never)]
    fn drop(&mut self) {
        let Runner { lane, scheduler, .. } = self.runner;
        let started = lane.present_job.started.swap(self.outer, Relaxed);
        if !std::thread::panicking() {
            let elapsed = Duration::from_nanos(scheduler.clock.real_now() - started);
            (self.report)(elapsed, lane.present_job.place.get());
        }
    }
}

impl<P: Poller> Scheduler<P> {
    /// Polls a task and notes what it waits for. With a `place`, the poll is a job of its own.
    #[inline(always)]
    pub(super) fn poll_observed<T>(
        &self,
        place: Option<Place>,
        waits: &Waits,
        poll: impl FnOnce() -> Poll<T>,
    ) -> Poll<T> {
        super::entry::with_runner_of(
            self,
            #[inline(always)]
            |runner| {
                if let Some(runner) = runner.filter(|_| place.is_some()) {
                    runner.lane.present_job.place.set(place);
                }
                let now = || runner.map_or_else(|| self.clock.real_now(), Runner::recent_time);
                waits.record(poll, now)
            },
        )
    }

    /// In no particular order, with their times counted up to the real time `now`.
    pub(crate) fn view_tasks(&self, now: u64) -> Vec<TaskView> {
        let mut views = self.tasks.view(now);
        views.extend(self.blocked.lock().iter().map(|(_, future)| future.view(now)));
        views
    }

    /// The runners that are busy. Without a [`JobTimer`], a job's start is taken to be its batch's.
    pub(crate) fn view_jobs(&self) -> impl Iterator<Item = JobView> {
        self.lanes.open().filter_map(|lane| {
            let started = match self.job_timer {
                Some(_) => lane.present_job.started.load(Relaxed),
                None => lane.last_seen.load(Relaxed),
            };
            let place = lane.present_job.place.get();
            (started != NEVER).then_some(JobView { lane: lane.index, place, started })
        })
    }
}
