//! Which runners sleep, and which of them to wake.
//!
//! This is only bookkeeping, under the lock of `Idle`. To *take* a sleeper is to strike it off the
//! list, and whoever does so must then wake it, as `Scheduler::wake` does.
//!
//! A runner is in one of three states:
//! - *busy*: it has run user code since it last slept;
//! - *asleep*: it is listed here;
//! - *searching*: neither. It will soon become busy, fall asleep or leave.
//!
//! One sleeper is the *monitor*. It wakes for timers and for the unclaimed lanes' I/O. While any
//! runner is busy, it also wakes every [`SCAN_PERIOD`] to look for lanes that are stuck. If all lanes
//! share one wait in the driver, the monitor makes that wait, as the *leader*, and the rest park.
//!
//! The invariant is that, if anyone sleeps, there is a monitor or a searching runner that can become
//! one. So a runner that becomes busy or leaves wakes a sleeper if it has to.

use std::mem;

use super::Clock;
use super::peers::SCAN_PERIOD;

#[derive(Default)]
pub(super) struct Sleepers {
    /// All runners, in any state.
    runners: usize,
    busy: usize,
    /// Someone became busy since the monitor last fell asleep. It then scans once more, since to be
    /// woken for each short job would cost more.
    recently_busy: bool,
    monitor: Option<Sleeper>,
    /// The lane in the driver's one shared wait. A monitor that has been woken keeps this until it
    /// is out of that wait, since a successor could otherwise get in and swallow the interrupt.
    leader: Option<usize>,
    others: Vec<Sleeper>,
}

#[derive(Clone, Copy)]
pub(super) struct Sleeper {
    pub(super) lane: usize,
    pub(super) takes_jobs: bool,
    /// It waits in the driver, and not on its lane's parker.
    pub(super) in_driver: bool,
    pub(super) is_monitor: bool,
    /// It will wake for the next scan.
    scans: bool,
    /// The real time at which it wakes by itself.
    pub(super) until: u64,
}

impl Sleeper {
    pub(super) fn new(lane: usize, takes_jobs: bool, in_driver: bool, until: u64) -> Self {
        Self { lane, takes_jobs, in_driver, is_monitor: false, scans: false, until }
    }
}

impl Sleepers {
    pub(super) fn len(&self) -> usize {
        self.others.len() + usize::from(self.monitor.is_some())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Sleeper> {
        self.others.iter().chain(&self.monitor)
    }

    fn is_anyone_searching(&self) -> bool {
        self.runners > self.busy + self.len()
    }

    /// Whether jobs taken from a stuck runner could go to anyone but that runner and the caller.
    pub(super) fn has_other_taker(&self, caller_is_busy: bool) -> bool {
        self.busy > 1 + usize::from(caller_is_busy) || self.iter().any(|sleeper| sleeper.takes_jobs)
    }

    /// Takes a sleeper that is `wanted`, sparing the monitor if another will do.
    pub(super) fn take(&mut self, wanted: impl Fn(&Sleeper) -> bool) -> Option<Sleeper> {
        match self.others.iter().rposition(&wanted) {
            Some(position) => Some(self.others.remove(position)),
            None => self.monitor.take_if(|monitor| wanted(monitor)),
        }
    }

    /// Takes a sleeper to run jobs of the global queue.
    pub(super) fn take_for_jobs(&mut self) -> Option<Sleeper> {
        self.take(|sleeper| sleeper.takes_jobs)
    }

    /// Takes a sleeper to steal from a busy lane, unless some runner is about to look anyway.
    pub(super) fn take_for_stealing(&mut self) -> Option<Sleeper> {
        if self.is_anyone_searching() { None } else { self.take_for_jobs() }
    }

    /// Takes a sleeper, if that is needed for some runner to be awake by the real time `deadline`.
    pub(super) fn take_to_be_awake_by(&mut self, deadline: u64) -> Option<Sleeper> {
        self.take_for_monitor(|monitor| monitor.until <= deadline)
    }

    /// Takes a sleeper, if that is needed for there to be a monitor that is `suitable`.
    fn take_for_monitor(&mut self, suitable: impl Fn(&Sleeper) -> bool) -> Option<Sleeper> {
        match self.monitor {
            Some(_) => self.monitor.take_if(|monitor| !suitable(monitor)),
            None if self.is_anyone_searching() => None,
            None => self.others.pop(),
        }
    }

    pub(super) fn on_enter(&mut self) {
        self.runners += 1;
    }

    /// Takes a sleeper, if that is needed for someone to notice when this runner gets stuck.
    pub(super) fn on_busy(&mut self) -> Option<Sleeper> {
        self.busy += 1;
        self.recently_busy = true;
        self.take_for_monitor(|monitor| monitor.scans)
    }

    /// Takes the monitor, which must now also wait for the lane that is left, and for its timers.
    pub(super) fn on_leave(&mut self, was_busy: bool) -> Option<Sleeper> {
        self.busy -= usize::from(was_busy);
        self.runners -= 1;
        self.take_for_monitor(|_| false)
    }

    /// Lists a sleeper, and fills in its duties. `due` is the real time of the next timer or trim.
    pub(super) fn add(&mut self, sleeper: &mut Sleeper, was_busy: bool, due: u64, clock: &Clock) {
        self.busy -= usize::from(was_busy);
        if self.monitor.is_none_or(|monitor| due < monitor.until) {
            sleeper.until = sleeper.until.min(due);
        }
        if self.monitor.is_some() || self.leader.is_some() {
            return self.others.push(*sleeper);
        }
        let recently_busy = mem::take(&mut self.recently_busy);
        self.leader = (!sleeper.in_driver).then_some(sleeper.lane);
        (sleeper.in_driver, sleeper.is_monitor) = (true, true);
        sleeper.scans = self.busy > 0 || recently_busy && self.runners > 1;
        if sleeper.scans {
            sleeper.until = sleeper.until.min(clock.real_now() + SCAN_PERIOD);
        }
        self.monitor = Some(*sleeper);
    }

    /// Called by a runner whose sleep is over, whether or not someone took it.
    pub(super) fn remove(&mut self, lane: usize) {
        self.take(|sleeper| sleeper.lane == lane);
        self.leader.take_if(|leader| *leader == lane);
    }

    /// Lists a host loop as the first lane's sleeper, and the monitor.
    pub(super) fn add_host(&mut self, until: u64) {
        self.monitor = Some(Sleeper::new(0, true, true, until));
    }
}
