//! Runs jobs and timers on whichever threads enter, and puts those threads to sleep.
//!
//! The scheduler has no threads of its own. A thread that calls `run`, `poll` or `block_on` claims
//! a *lane*, which is a run queue and a share of the driver, and is that lane's *runner* until the
//! call returns. Jobs that a runner posts go to its lane, and jobs from other threads to the
//! *global queue*. A runner runs its jobs in *batches*. Between two batches it *ticks*: it collects
//! I/O, fires timers and takes the global queue's jobs. With nothing to do, it sleeps.
//!
//! Nobody holds a lock while a job runs. So when a job blocks its runner, the other runners can
//! take that lane's jobs and serve its I/O.
//!
//! | Module | Its type | Its job |
//! |---|---|---|
//! | `shared` | [`Scheduler`] | Owns the parts that threads share, and is what other layers call. |
//! | `runner` | `Runner` | The loop of one thread. |
//! | `entry` | `Frame` | Finds the calling thread's runner. |
//! | `batch` | `Batch` | Decides when a runner must tick. |
//! | `block_on` | `Blocked` | Polls a future that is not a task. |
//! | `queue` | `RunQueue` | Holds the jobs that are ready, by [`Priority`]. |
//! | `lane` | `Lane` | Keeps what other threads must reach of a runner. |
//! | `peers` | `Peers` | Steals jobs, and serves lanes that are stuck. |
//! | `idle`, `sleepers` | `Idle`, `Sleepers` | Decide who sleeps, and who is woken. |
//! | `demand` | `Demand` | Decides whether waiting jobs are worth a wake. |
//! | `sentry` | `Sentry` | Notices a runner that is stuck. |
//! | `wake_flag`, `parker` | [`WakeFlag`], `Parker` | End one sleep. |
//! | `host` | `Host` | Lets another event loop do the sleeping. |
//! | `credit`, `reference` | `Credit`, [`SchedulerRef`] | Count without atomic instructions. |
//! | `timers`, `wheel` | `Timers`, [`Alarm`] | Keep deadlines. |
//! | `trim` | `Trimmer` | Frees what a burst has left behind. |
//! | `counts` | `Counts` | Keeps statistics. |
//! | `inspect` | | Shows what the tasks and the runners are doing. |
//! | `task` | | Turns futures into jobs. |
//! | `gate`, `watch` | [`Gate`], [`Watch`] | Apply cancels, scopes and the fair share to operations. |
//!
//! The system is reached only through [`Poller`], and time only through [`Clock`].

mod batch;
mod block_on;
mod clock;
mod counts;
mod credit;
mod demand;
mod entry;
mod gate;
mod host;
mod idle;
mod inspect;
mod lane;
#[cfg(all(test, otus_loom))]
mod models;
mod parker;
mod peers;
mod queue;
mod reference;
mod runner;
mod sentry;
mod shared;
mod sleepers;
pub(crate) mod task;
mod timers;
mod trim;
mod wake_flag;
mod watch;
mod wheel;

use std::io;
use std::time::Duration;

pub(crate) use block_on::park_on;
pub(crate) use clock::{Clock, NEVER};
pub(crate) use counts::Count;
pub(crate) use entry::innermost_entry;
#[cfg(feature = "sim")]
pub(crate) use entry::set_aside;
pub(crate) use gate::{CancelCount, Cue, Gate, fair_step};
pub(crate) use inspect::{Activity, JobTimer, Place, TaskView};
pub use queue::Priority;
pub(crate) use reference::SchedulerRef;
pub(crate) use runner::Limits;
pub(crate) use shared::{Scheduler, Settings};
pub(crate) use timers::{Alarm, AlarmKey, wake_ended};
pub(crate) use wake_flag::WakeFlag;
pub(crate) use watch::Watch;

use crate::base::surplus::Surplus;

/// What ends a separate lane's wait, besides its own completions.
#[derive(Clone, Copy)]
#[cfg_attr(not(io_uring), allow(dead_code))]
pub(crate) struct AlsoWakeFor {
    pub(crate) unclaimed_lanes: bool,
    pub(crate) watchdog: bool,
}

/// What the scheduler needs of a driver. A *turn* is one pass that submits requests and delivers
/// completions, by waking whoever waits for them.
pub(crate) trait Poller: Sized + Send + Sync + 'static {
    /// The driver's part of a lane.
    type Lane: Send + Sync;

    fn open_lane(&self) -> io::Result<Self::Lane>;

    /// Whether each lane has completions of its own, which its runner must wait for. Otherwise one
    /// sleeper, the leader, waits for all, and the rest park.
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

    /// A turn that first blocks until there is something to deliver, `timeout` passes or the flag
    /// is notified. It arms the flag once no other thread can swallow the interrupt, and blocks only
    /// if that succeeds.
    fn wait(
        scheduler: &Scheduler<Self>,
        lane: &Self::Lane,
        wake_flag: &WakeFlag,
        also: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()>;

    /// Ends the `wait` that armed this lane's flag.
    fn interrupt(&self, lane: &Self::Lane);

    /// Whether a separate lane has nothing to submit or to wait for, so that its runner may sleep
    /// outside the driver, where it is cheaper to wake.
    fn may_park(&self, _lane: &Self::Lane) -> bool {
        false
    }

    /// Whether there is a timer that one thread can wait for while others set it without waking
    /// that thread.
    fn has_watchdog(&self) -> bool {
        false
    }

    /// Replaces the watchdog's setting, and forgets an expiry that no wait has seen.
    fn set_watchdog(&self, _timeout: Option<Duration>) {}

    /// Blocks until the watchdog has expired. May return early.
    fn wait_for_watchdog(&self) {}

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
