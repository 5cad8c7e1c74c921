//! Who sleeps, who is woken, and the queue of jobs from outside. One lock covers it all, so no
//! wake-up can fall between a runner's last look and its sleep.
//!
//! A claimed lane's runner is *busy* (it has run user code since it last slept), *asleep*, or
//! *searching* (neither; it will soon become one of them or leave). One sleeper is the *watcher*:
//! it wakes for timers and unclaimed lanes, waits in the driver for the followers, and *ticks* while
//! anyone is busy, to patrol the lanes. Whoever becomes busy or leaves sees to it that there is one.

use std::collections::VecDeque;
use std::time::Duration;
use std::{io, mem};

use super::lane::Lane;
use super::runner::Runner;
use super::sharing::PATROL_PERIOD;
use super::{Count, NEVER, Poller, Scheduler};
use crate::base::job::Job;
use crate::base::primitives::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
pub(super) struct Idle {
    /// Jobs that runners have left behind, which go before the `injected` ones.
    handed_over: VecDeque<Job>,
    injected: VecDeque<Job>,
    closed: bool,
    claimed: usize,
    busy: usize,
    /// Someone became busy since the watcher last lay down. It then ticks once more, since to be
    /// woken for each short job would cost more.
    recently_busy: bool,
    watcher: Option<Sleeper>,
    /// The lane in the driver's one shared wait. A watcher that has been woken keeps it until it is
    /// up, since a successor could otherwise get in first and swallow the interrupt.
    leader: Option<usize>,
    others: Vec<Sleeper>,
}

#[derive(Clone, Copy)]
pub(super) struct Sleeper {
    lane: usize,
    takes_jobs: bool,
    in_driver: bool,
    ticks: bool,
    until: u64,
}

impl Idle {
    fn has_jobs(&self) -> bool {
        !self.handed_over.is_empty() || !self.injected.is_empty()
    }

    /// Puts the jobs from outside ahead of any that are handed over from now on.
    fn merge_jobs(&mut self) -> &mut VecDeque<Job> {
        append(&mut self.handed_over, &mut self.injected);
        &mut self.handed_over
    }

    fn sleepers(&self) -> usize {
        self.others.len() + usize::from(self.watcher.is_some())
    }

    fn is_anyone_searching(&self) -> bool {
        self.claimed > self.busy + self.sleepers()
    }

    /// Removes a sleeper that is `wanted`, sparing the watcher if another will do.
    fn take(&mut self, wanted: impl Fn(&Sleeper) -> bool) -> Option<Sleeper> {
        match self.others.iter().rposition(&wanted) {
            Some(position) => Some(self.others.remove(position)),
            None => self.watcher.take_if(|watcher| wanted(watcher)),
        }
    }

    /// Removes the sleeper to wake so that there will be a watcher that is `suitable`.
    fn take_for_watching(&mut self, suitable: impl Fn(&Sleeper) -> bool) -> Option<Sleeper> {
        match self.watcher {
            Some(_) => self.watcher.take_if(|watcher| !suitable(watcher)),
            None if self.is_anyone_searching() => None,
            None => self.others.pop(),
        }
    }
}

impl<P: Poller> Scheduler<P> {
    /// Changes `idle`, then wakes the sleeper that the change took out.
    fn rouse(&self, change: impl FnOnce(&mut Idle) -> Option<Sleeper>) -> bool {
        let mut idle = self.idle.lock();
        let Some(sleeper) = change(&mut idle) else { return false };
        self.has_sleepers.store(idle.sleepers() > 0, Relaxed);
        drop(idle);
        let lane = self.lanes.get(sleeper.lane);
        if !sleeper.in_driver {
            lane.parker.unpark();
        } else if lane.bell.ring()
            && let Some(io) = lane.io()
        {
            self.poller.interrupt(&io);
        }
        true
    }

    pub(super) fn wake_all(&self) {
        // Counted first, since a woken runner may lie down again.
        let sleeping: Vec<usize> = {
            let idle = self.idle.lock();
            idle.others.iter().chain(&idle.watcher).map(|sleeper| sleeper.lane).collect()
        };
        sleeping.into_iter().for_each(|lane| self.wake_lane(lane));
    }

    pub(super) fn wake_lane(&self, lane: usize) {
        self.rouse(|idle| idle.take(|sleeper| sleeper.lane == lane));
    }

    /// Wakes a sleeper to take some of a busy lane's jobs.
    pub(super) fn wake_helper(&self) {
        self.rouse(|idle| {
            if idle.is_anyone_searching() { None } else { idle.take(|sleeper| sleeper.takes_jobs) }
        });
    }

    /// Makes sure that some runner is awake by the real time `deadline`.
    pub(super) fn wake_by(&self, deadline: u64) {
        self.rouse(|idle| idle.take_for_watching(|watcher| watcher.until <= deadline));
    }

    /// Has some runner call [`Poller::attend`] and look at the timers.
    pub(crate) fn request_turn(&self) {
        self.turn_requested.store(true, Release);
        self.rouse(|idle| idle.take(|_| true));
    }

    pub(super) fn inject(&self, job: Job) {
        let mut refused = None;
        self.rouse(|idle| {
            if idle.closed {
                refused = Some(job);
                return None;
            }
            self.work.fetch_add(1, Relaxed);
            // The lock makes this the only writer of that count.
            self.tally.add_alone(Count::JobsQueued, 1);
            idle.injected.push_back(job);
            self.has_injected.store(true, Release);
            idle.take(|sleeper| sleeper.takes_jobs)
        });
    }

    pub(super) fn take_injected(&self, close: bool) -> VecDeque<Job> {
        let mut idle = self.idle.lock();
        idle.closed |= close;
        let jobs = mem::take(idle.merge_jobs());
        self.tally.add(Count::JobsDropped, jobs.len());
        jobs
    }

    /// The real time at which the next timer or trim is due.
    fn next_wake(&self) -> u64 {
        self.clock.wake_time(self.timers.next()).min(self.trims.due())
    }

    /// Makes the host the watcher, and returns the real time by which it must poll.
    pub(super) fn seat_host(&self) -> u64 {
        let mut idle = self.idle.lock();
        let has_news = idle.has_jobs() || self.turn_requested.load(Acquire);
        let until = if has_news { 0 } else { self.next_wake() };
        idle.watcher =
            Some(Sleeper { lane: 0, takes_jobs: true, in_driver: true, ticks: false, until });
        if self.stopped() { NEVER } else { until }
    }

    pub(super) fn claim_lane(&self) -> io::Result<&Lane<P>> {
        loop {
            let mut idle = self.idle.lock();
            if let Some(lane) = self.lanes.open().find(|lane| !lane.is_claimed()) {
                lane.claimed.store(true, Release);
                idle.claimed += 1;
                idle.merge_jobs();
                if self.hosted.load(Relaxed) {
                    idle.watcher = None;
                    lane.bell.disarm();
                }
                return Ok(lane);
            }
            drop(idle);
            let io = self.poller.open_lane()?;
            let _idle = self.idle.lock();
            self.lanes.add(io);
        }
    }
}

/// Moves all of `from` to the end of `to`.
fn append(to: &mut VecDeque<Job>, from: &mut VecDeque<Job>) {
    if to.is_empty() && !from.is_empty() { mem::swap(to, from) } else { to.append(from) }
}

impl<P: Poller> Runner<'_, P> {
    /// Moves the jobs from outside to this lane.
    #[inline]
    pub(super) fn adopt_injected(&self) -> bool {
        let scheduler = self.scheduler;
        let any = self.takes_jobs.get() && scheduler.has_injected.load(Acquire);
        if any {
            let mut idle = scheduler.idle.lock();
            self.with_jobs(|jobs| {
                append(jobs, &mut idle.handed_over);
                append(jobs, &mut idle.injected);
            });
            scheduler.has_injected.store(false, Relaxed);
        }
        any
    }

    /// Leaves this lane's jobs to the other runners, still ahead of those from outside.
    pub(super) fn hand_over_jobs(&self) {
        if self.backlog() == 0 {
            return;
        }
        let mut refused = VecDeque::new();
        self.scheduler.rouse(|idle| {
            let heir = if idle.closed { &mut refused } else { &mut idle.handed_over };
            self.with_jobs(|jobs| append(heir, jobs));
            self.scheduler.has_injected.store(true, Release);
            idle.take(|sleeper| sleeper.takes_jobs)
        });
    }

    /// Puts what was handed over, and is still there, back at the front of this lane.
    pub(super) fn take_back_jobs(&self) {
        if self.takes_jobs.get() && self.scheduler.has_injected.load(Acquire) {
            let handed_over = &mut self.scheduler.idle.lock().handed_over;
            self.with_jobs(|jobs| {
                append(handed_over, jobs);
                mem::swap(jobs, handed_over);
            });
        }
    }

    /// Whether jobs taken from a stuck runner could go to anyone but that runner, which would then
    /// run them out of order.
    pub(super) fn can_place_jobs(&self) -> bool {
        self.takes_jobs.get() || {
            let idle = self.scheduler.idle.lock();
            idle.busy > 1 + usize::from(self.busy.get())
                || idle.others.iter().chain(&idle.watcher).any(|sleeper| sleeper.takes_jobs)
        }
    }

    /// Called as a nested entry starts. If a waker makes it, this runner may still be listed as
    /// asleep.
    pub(super) fn get_up_early(&self) {
        if !self.busy.get() {
            drop(GetUp(self));
        }
    }

    /// Called before user code runs.
    #[inline]
    pub(super) fn become_busy(&self) {
        if !self.busy.replace(true) {
            self.announce_busy();
        }
    }

    fn announce_busy(&self) {
        self.lane.busy_time.start(&self.scheduler.clock);
        self.scheduler.rouse(|idle| {
            idle.busy += 1;
            idle.recently_busy = true;
            idle.take_for_watching(|watcher| watcher.ticks)
        });
    }

    pub(super) fn release_lane(&self) {
        let scheduler = self.scheduler;
        self.lane.busy_time.stop(&scheduler.clock);
        if self.lane.index > 0 {
            self.lane.was_used.store(true, Relaxed);
            scheduler.trims.surplus.note();
        }
        if self.busy.get() || self.lane.index > 0 {
            scheduler.schedule_trim();
        }
        scheduler.rouse(|idle| {
            idle.busy -= usize::from(self.busy.get());
            idle.claimed -= 1;
            self.lane.claimed.store(false, Release);
            // The watcher has this lane, and any timer that it set, to add to its watch.
            idle.take_for_watching(|_| false)
        });
        // This runner may have been the one woken for these.
        if scheduler.has_injected.load(Acquire) {
            scheduler.rouse(|idle| idle.take(|sleeper| sleeper.takes_jobs));
        }
    }

    /// Sleeps until there may be something to do, or until the real time `deadline`. Whoever makes
    /// `is_over` true must wake this lane afterwards.
    pub(super) fn sleep(&self, deadline: u64, is_over: impl Fn() -> bool) -> io::Result<()> {
        let (scheduler, lane) = (self.scheduler, self.lane);
        let Some((sleeper, watches)) = self.lie_down(deadline, is_over) else { return Ok(()) };
        lane.busy_time.stop(&scheduler.clock);
        let timeout = (sleeper.until != NEVER).then(|| {
            Duration::from_nanos(sleeper.until.saturating_sub(scheduler.clock.real_now()))
        });
        let _get_up = GetUp(self);
        if sleeper.in_driver {
            P::wait(scheduler, &self.io, &lane.bell, watches, timeout)
        } else {
            lane.parker.park(timeout);
            Ok(())
        }
    }

    fn lie_down(&self, deadline: u64, is_over: impl Fn() -> bool) -> Option<(Sleeper, bool)> {
        let scheduler = self.scheduler;
        let takes_jobs = self.takes_jobs.get();
        let mut idle = scheduler.idle.lock();
        if is_over() || takes_jobs && idle.has_jobs() || scheduler.turn_requested.load(Acquire) {
            return None;
        }
        idle.busy -= usize::from(self.busy.replace(false));
        let timer = scheduler.next_wake();
        let mut sleeper = Sleeper {
            lane: self.lane.index,
            takes_jobs,
            in_driver: scheduler.poller.lanes_are_separate(),
            ticks: false,
            until: deadline,
        };
        if idle.watcher.is_none_or(|watcher| timer < watcher.until) {
            sleeper.until = deadline.min(timer);
        }
        let watches = idle.watcher.is_none() && idle.leader.is_none();
        if watches {
            let recently_busy = mem::take(&mut idle.recently_busy);
            idle.leader = (!sleeper.in_driver).then_some(sleeper.lane);
            sleeper.in_driver = true;
            sleeper.ticks = idle.busy > 0 || recently_busy && idle.claimed > 1;
            if sleeper.ticks {
                sleeper.until = sleeper.until.min(scheduler.clock.real_now() + PATROL_PERIOD);
            }
            idle.watcher = Some(sleeper);
        } else {
            idle.others.push(sleeper);
        }
        scheduler.has_sleepers.store(true, Relaxed);
        Some((sleeper, watches))
    }
}

/// Takes a runner off the list of sleepers, even if a waker panics inside the driver.
struct GetUp<'a, 'b, P: Poller>(&'a Runner<'b, P>);

impl<P: Poller> Drop for GetUp<'_, '_, P> {
    fn drop(&mut self) {
        let Runner { scheduler, lane, .. } = self.0;
        let mut idle = scheduler.idle.lock();
        idle.take(|sleeper| sleeper.lane == lane.index);
        idle.leader.take_if(|leader| *leader == lane.index);
        scheduler.has_sleepers.store(idle.sleepers() > 0, Relaxed);
    }
}
