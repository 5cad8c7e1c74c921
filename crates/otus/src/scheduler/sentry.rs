//! Noticing that a runner is stuck, without waking a thread to look.
//!
//! The *sentry* is a runner that sleeps on the driver's *watchdog*, a timer that other threads can
//! move without waking it. Busy runners keep putting the timer off, which takes one cheap system
//! call in a few milliseconds. So the sentry wakes only when they have all stopped doing that.
//!
//! Where the system has no such timer, or the sentry is also the leader, it wakes at
//! intervals instead, for as long as there is traffic.

use std::mem;
use std::ops::RangeInclusive;

use super::NEVER;
use super::demand::STUCK_TIME;
use super::sleepers::Sleeper;

/// How far ahead the timer is kept, in nanoseconds. A scan may be a millisecond old, and may have
/// passed over a job that had run for another, which leaves some room within the promised ten.
const PATIENCE: RangeInclusive<u64> = 2_500_000..=6_500_000;
const WARY_PATIENCE: RangeInclusive<u64> = STUCK_TIME..=STUCK_TIME + 600_000;

/// The driver's timer, and what decides its setting at this moment.
pub(super) struct Watchdog<'a> {
    pub(super) now: u64,
    pub(super) is_wary: bool,
    /// Sets it to a real time, or `NEVER`. `None` if the driver has no watchdog.
    pub(super) set: Option<&'a dyn Fn(u64)>,
}

impl Watchdog<'_> {
    fn patience(&self) -> RangeInclusive<u64> {
        if self.is_wary { WARY_PATIENCE } else { PATIENCE }
    }
}

#[derive(Default)]
pub(super) struct Sentry {
    /// Its runner keeps the duty, awake or asleep, until it becomes busy, leaves or resigns.
    pub(super) lane: Option<usize>,
    /// Present while it is listed as waiting on the watchdog.
    timer: Option<Timer>,
    /// A runner has become busy since the sentry last fell asleep.
    saw_traffic: bool,
    /// When the last busy runner fell asleep.
    idle_since: u64,
    /// The last idle time was so long that a timer left running would have woken the sentry.
    is_traffic_sparse: bool,
}

/// The watchdog is set to the earlier of `scan` and `until`.
#[derive(Clone, Copy)]
struct Timer {
    /// When to look for stuck runners, or `NEVER`.
    scan: u64,
    /// When the sentry must wake for reasons of its own.
    until: u64,
    renewal: u64,
}

impl Sentry {
    /// When a busy runner should call [`put_off`](Self::put_off).
    pub(super) fn renewal(&self) -> u64 {
        self.timer.map_or(NEVER, |timer| timer.renewal)
    }

    pub(super) fn on_busy(&mut self, lane: usize, was_idle: bool, watchdog: &Watchdog<'_>) {
        self.lane.take_if(|sentry| *sentry == lane);
        self.saw_traffic = true;
        if was_idle {
            self.is_traffic_sparse = watchdog.now > self.idle_since + watchdog.patience().end();
        }
        self.put_off(watchdog);
    }

    /// Only for a runner that has just made its own scan, if one was due.
    pub(super) fn put_off(&mut self, watchdog: &Watchdog<'_>) {
        let (patience, now) = (watchdog.patience(), watchdog.now);
        if self.timer.is_some_and(|timer| !patience.contains(&timer.scan.saturating_sub(now))) {
            self.scan_at(now + patience.end(), watchdog);
        }
    }

    /// The timer is left running if more traffic is likely to come before it expires.
    pub(super) fn on_idle(&mut self, watchdog: &Watchdog<'_>) {
        self.idle_since = watchdog.now;
        if self.is_traffic_sparse {
            self.scan_at(NEVER, watchdog);
        }
    }

    pub(super) fn on_wake(&mut self) {
        self.timer = None;
    }

    /// Decides when the sentry's runner wakes. One that has no watchdog resigns once traffic ends.
    pub(super) fn fall_asleep(
        &mut self,
        sleeper: &mut Sleeper,
        is_anyone_busy: bool,
        watchdog: &Watchdog<'_>,
    ) {
        let next_scan = watchdog.now + watchdog.patience().end();
        let saw_traffic = mem::take(&mut self.saw_traffic);
        if sleeper.has_watchdog {
            self.timer = Some(Timer { scan: NEVER, until: sleeper.until, renewal: NEVER });
            self.scan_at(if is_anyone_busy { next_scan } else { NEVER }, watchdog);
        } else if is_anyone_busy || saw_traffic {
            sleeper.until = sleeper.until.min(next_scan);
        } else {
            self.lane = None;
        }
    }

    fn scan_at(&mut self, time: u64, watchdog: &Watchdog<'_>) {
        if let (Some(timer), Some(set)) = (&mut self.timer, watchdog.set) {
            timer.scan = time;
            timer.renewal = time - watchdog.patience().start();
            set(time.min(timer.until));
        }
    }
}
