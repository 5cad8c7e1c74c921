//! Which runners sleep, with what duties, and which of them to wake.
//!
//! This is only bookkeeping, under the lock of `Idle`. To *take* a sleeper is to strike it off the
//! list, and whoever does so must then wake it, as `Scheduler::wake` does.
//!
//! A runner is in one of three states:
//! - *busy*: it has run user code since it last slept;
//! - *asleep*: it is listed here;
//! - *searching*: neither. It will soon become busy, fall asleep or leave.
//!
//! Runners that are awake see to timers and I/O between their batches. The last to fall asleep is
//! the *monitor*, which wakes for timers and for the unclaimed lanes' I/O. If all lanes share one
//! wait in the driver, the monitor makes that wait, as the *leader*. Nobody is woken to replace it,
//! so a light load is served by one thread alone.
//!
//! That thread could get stuck in a job, so one other runner is the [`Sentry`].
//!
//! While anyone sleeps, there are two invariants: there is a monitor or a runner that is awake, and
//! there is a sentry if a runner is busy.

use super::NEVER;
use super::sentry::{Sentry, Watchdog};

#[derive(Default)]
pub(super) struct Sleepers {
    /// All runners, in any state.
    runners: usize,
    busy: usize,
    /// The runners that take jobs, and those of them that are asleep.
    takers: usize,
    takers_asleep: usize,
    /// By falling lane. The lowest lanes are woken first, so that a light load keeps to them.
    asleep: Vec<Sleeper>,
    monitor: Option<Sleeper>,
    /// The lane in the driver's one shared wait. A monitor that has been woken keeps this until it
    /// is out of that wait, since a successor could otherwise get in and swallow the interrupt.
    leader: Option<usize>,
    pub(super) sentry: Sentry,
}

#[derive(Clone, Copy)]
pub(super) struct Sleeper {
    pub(super) lane: usize,
    pub(super) takes_jobs: bool,
    pub(super) waits_on: WaitsOn,
    pub(super) is_monitor: bool,
    /// It is the sentry, and its wait also ends when the watchdog expires.
    pub(super) has_watchdog: bool,
    /// The real time at which it was last busy.
    pub(super) last_busy: u64,
    /// The real time at which it wakes by itself.
    pub(super) until: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaitsOn {
    Driver,
    Parker,
}

/// What decides a sleeper's duties, besides the other runners.
pub(super) struct Outlook {
    /// The real time of the next timer or trim.
    pub(super) due: u64,
    pub(super) lanes_are_separate: bool,
    pub(super) has_unclaimed_lanes: bool,
}

impl Sleeper {
    pub(super) fn new(lane: usize, takes_jobs: bool, waits_on: WaitsOn, until: u64) -> Self {
        Self {
            lane,
            takes_jobs,
            waits_on,
            is_monitor: false,
            has_watchdog: false,
            last_busy: 0,
            until,
        }
    }
}

impl Sleepers {
    pub(super) fn len(&self) -> usize {
        self.asleep.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Sleeper> {
        self.asleep.iter()
    }

    // A host loop is a sleeper but no runner, hence the saturation.
    pub(super) fn awake(&self) -> usize {
        self.runners.saturating_sub(self.len())
    }

    pub(super) fn takers_awake(&self) -> usize {
        self.takers.saturating_sub(self.takers_asleep)
    }

    /// Whether jobs taken from a stuck runner could go to anyone but that runner and the caller.
    pub(super) fn has_other_taker(&self, caller_is_busy: bool) -> bool {
        self.busy > 1 + usize::from(caller_is_busy) || self.takers_asleep > 0
    }

    /// Strikes the sleeper of `lane` off the list, if it is there.
    pub(super) fn take_lane(&mut self, lane: usize) -> Option<Sleeper> {
        let place = self.asleep.iter().rposition(|sleeper| sleeper.lane == lane)?;
        let sleeper = self.asleep.remove(place);
        self.takers_asleep -= usize::from(sleeper.takes_jobs);
        if sleeper.is_monitor {
            self.monitor = None;
        }
        if sleeper.has_watchdog {
            self.sentry.on_wake();
        }
        Some(sleeper)
    }

    /// Takes a sleeper that is `wanted`: the leader, which is the one that has been at work, or else
    /// the lowest, sparing the sentry if another will do.
    pub(super) fn take(&mut self, wanted: impl Fn(&Sleeper) -> bool) -> Option<Sleeper> {
        let leader = self.monitor.filter(|monitor| self.leader.is_some() && wanted(monitor));
        let candidates = || self.asleep.iter().rev().copied().filter(&wanted);
        let chosen = leader
            .or_else(|| candidates().find(|sleeper| self.sentry.lane != Some(sleeper.lane)))
            .or_else(|| candidates().next())?;
        self.take_lane(chosen.lane)
    }

    pub(super) fn take_for_jobs(&mut self) -> Option<Sleeper> {
        if self.takers_asleep == 0 { None } else { self.take(|sleeper| sleeper.takes_jobs) }
    }

    /// Takes a sleeper to steal from a busy lane, unless some runner is about to look anyway.
    pub(super) fn take_for_stealing(&mut self) -> Option<Sleeper> {
        // One of those that are not busy may be the caller, between a sleep and its first job.
        if self.awake() > self.busy.max(1) { None } else { self.take_for_jobs() }
    }

    /// Takes a sleeper, if that is needed for some runner to be awake by the real time `deadline`.
    pub(super) fn take_to_be_awake_by(&mut self, deadline: u64) -> Option<Sleeper> {
        self.take_for_monitor(|monitor| monitor.until <= deadline)
    }

    /// Takes a sleeper, if that is needed for there to be a monitor that is `suitable`.
    fn take_for_monitor(&mut self, suitable: impl Fn(&Sleeper) -> bool) -> Option<Sleeper> {
        match self.monitor {
            Some(monitor) if suitable(&monitor) => None,
            Some(monitor) => self.take_lane(monitor.lane),
            None if self.awake() > 0 => None,
            None => self.take(|_| true),
        }
    }

    /// Takes a sleeper to be the sentry, if one is needed. One that becomes busy must be replaced,
    /// which costs a wake, so the best is the one that has been idle for longest.
    pub(super) fn take_for_sentry(&mut self) -> Option<Sleeper> {
        if self.busy == 0 || self.sentry.lane.is_some() {
            return None;
        }
        let lane = self.iter().min_by_key(|sleeper| sleeper.last_busy)?.lane;
        self.sentry.lane = Some(lane);
        self.take_lane(lane)
    }

    pub(super) fn on_enter(&mut self) {
        self.runners += 1;
    }

    /// Called by a runner that starts or stops taking jobs.
    pub(super) fn on_change_of_role(&mut self, takes_jobs: bool) {
        self.takers = if takes_jobs { self.takers + 1 } else { self.takers - 1 };
    }

    /// Takes a sleeper, if that is needed for someone to notice when this runner gets stuck.
    pub(super) fn on_busy(&mut self, lane: usize, watchdog: &Watchdog<'_>) -> Option<Sleeper> {
        self.sentry.on_busy(lane, self.busy == 0, watchdog);
        self.busy += 1;
        self.take_for_sentry()
    }

    /// Takes the monitor, which must now also wait for the lane that is left, and for its timers.
    pub(super) fn on_leave(&mut self, lane: usize, was_busy: bool) -> Option<Sleeper> {
        self.busy -= usize::from(was_busy);
        self.runners -= 1;
        self.sentry.lane.take_if(|sentry| *sentry == lane);
        self.take_for_monitor(|_| false)
    }

    /// Lists a sleeper, and fills in its duties.
    pub(super) fn add(
        &mut self,
        sleeper: &mut Sleeper,
        was_busy: bool,
        outlook: &Outlook,
        watchdog: &Watchdog<'_>,
    ) {
        self.busy -= usize::from(was_busy);
        if was_busy && self.busy == 0 {
            self.sentry.on_idle(watchdog);
        }
        if self.busy > 0 {
            self.sentry.lane.get_or_insert(sleeper.lane);
        }
        let is_sentry = self.sentry.lane == Some(sleeper.lane);

        sleeper.is_monitor = self.monitor.is_none()
            && self.leader.is_none()
            && (watchdog.is_wary || self.is_last_awake(sleeper.lane));
        if sleeper.is_monitor || self.monitor.is_some_and(|monitor| outlook.due < monitor.until) {
            sleeper.until = sleeper.until.min(outlook.due);
        }
        if outlook.lanes_are_separate {
            // The driver ends a wait more punctually than a parker does.
            let is_timed = sleeper.until != NEVER && !is_sentry;
            if is_timed || sleeper.is_monitor && outlook.has_unclaimed_lanes {
                sleeper.waits_on = WaitsOn::Driver;
            }
        } else if sleeper.is_monitor {
            sleeper.waits_on = WaitsOn::Driver;
            self.leader = Some(sleeper.lane);
        }
        if is_sentry {
            sleeper.has_watchdog = watchdog.set.is_some() && self.leader != Some(sleeper.lane);
            self.sentry.fall_asleep(sleeper, self.busy > 0, watchdog);
        }
        self.list(*sleeper);
    }

    /// Leaves out a sentry that has woken only for a look.
    fn is_last_awake(&self, lane: usize) -> bool {
        let is_looking = |sentry| sentry != lane && self.iter().all(|it| it.lane != sentry);
        self.awake() == 1 || self.awake() == 2 && self.sentry.lane.is_some_and(is_looking)
    }

    fn list(&mut self, sleeper: Sleeper) {
        let higher = self.asleep.iter().rposition(|other| other.lane > sleeper.lane);
        self.asleep.insert(higher.map_or(0, |place| place + 1), sleeper);
        self.takers_asleep += usize::from(sleeper.takes_jobs);
        if sleeper.is_monitor {
            self.monitor = Some(sleeper);
        }
        debug_assert!(self.monitor.is_some() || self.awake() > 0);
        debug_assert!(self.sentry.lane.is_some() || self.busy == 0);
    }

    /// Called by a runner whose sleep is over, whether or not someone took it.
    pub(super) fn remove(&mut self, lane: usize) {
        self.take_lane(lane);
        self.leader.take_if(|leader| *leader == lane);
    }

    /// Lists a host loop as the first lane's sleeper, and the monitor.
    pub(super) fn add_host(&mut self, until: u64) {
        self.list(Sleeper { is_monitor: true, ..Sleeper::new(0, true, WaitsOn::Driver, until) });
    }
}
