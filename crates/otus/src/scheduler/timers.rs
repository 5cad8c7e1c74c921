//! A scheduler's timers: one wheel under one lock, and the waits that are in it.
//!
//! An [`Alarm`] owns its entry in the wheel from its first use until it is reset or dropped. The
//! entry is *waiting* once a poll has given it a waker, and *ended* once it has an outcome: its
//! deadline came, it was cancelled, or the scheduler shut down. The first outcome stands. Whoever
//! ends a waiting entry takes its waker, wakes it outside the lock, and finishes its work.

use std::sync::Arc;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::wheel::Wheel;
use super::{Clock, NEVER, Poller, Scheduler, SchedulerRef};
use crate::base::error::Abort;
use crate::base::primitives::Lock;
use crate::base::primitives::atomic::AtomicU64;
use crate::base::primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::unwind::for_all;

/// Timers fired per hold of the lock, and holds per tick.
const FIRE_BATCH: usize = 32;
/// 2^64 over the golden ratio, the usual multiplier of a quick hash.
const ODD_BITS: u64 = 0x9e37_79b9_7f4a_7c15;
/// The stamp of an alarm that is not known to be waiting.
const NO_STAMP: u64 = 0;

pub(crate) struct Timers {
    table: Lock<Table>,
    /// No timer is due before this. Changes only under the lock.
    next: AtomicU64,
    /// Moves on, under the lock, whenever a wait may have been ended by another than its alarm.
    endings: AtomicU64,
}

struct Table {
    wheel: Wheel<Waiter>,
    closed: bool,
}

struct Waiter {
    /// Present exactly while the entry is linked.
    waker: Option<Waker>,
    outcome: Option<Result<(), Abort>>,
    is_work: bool,
}

/// A wait whose waker must still be woken, by [`wake_ended`].
#[must_use]
pub(crate) struct EndedWait {
    waker: Option<Waker>,
    is_work: bool,
}

impl Timers {
    pub(super) fn new() -> Self {
        Self {
            table: Lock::new(Table { wheel: Wheel::new(), closed: false }),
            next: AtomicU64::new(NEVER),
            endings: AtomicU64::new(0),
        }
    }

    pub(super) fn shrink(&self) {
        self.table.lock().wheel.shrink();
    }

    pub(super) fn next(&self) -> u64 {
        self.next.load(Acquire)
    }

    #[inline]
    pub(super) fn time_if_due(&self, clock: &Clock) -> Option<u64> {
        let next = self.next();
        (next != NEVER).then(|| clock.now()).filter(|&now| next <= now)
    }

    /// Ends the waits whose deadlines are no later than `now`.
    pub(super) fn fire<P: Poller>(&self, scheduler: &Scheduler<P>, now: u64) -> bool {
        let mut fired = false;
        for _ in 0..FIRE_BATCH {
            if self.next() > now {
                break;
            }
            let mut due = SmallVec::<[EndedWait; FIRE_BATCH]>::new();
            let mut table = self.table.lock();
            while due.len() < FIRE_BATCH
                && let Some(key) = table.wheel.pop_due(now)
            {
                due.extend(table.end(key, Ok(())));
            }
            self.next.store(table.wheel.next(), Release);
            self.note_endings(&table);
            drop(table);
            fired |= !due.is_empty();
            wake_ended(scheduler, due);
        }
        fired
    }

    /// Ends a wait that has not ended yet.
    pub(crate) fn cancel(&self, key: AlarmKey) -> Option<EndedWait> {
        let mut table = self.table.lock();
        self.note_endings(&table);
        table.end(key.0, Err(Abort::Cancelled))
    }

    fn note_endings(&self, _locked: &Table) {
        self.endings.store(self.endings.load(Relaxed) + 1, Release);
    }

    /// A hash that differs if any wait has ended since it was last made, or if `waker` is another.
    #[inline]
    fn stamp(&self, waker: &Waker) -> u64 {
        let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(ODD_BITS).rotate_left(32);
        let waker = [waker.data().addr() as u64, std::ptr::from_ref(waker.vtable()).addr() as u64];
        waker.into_iter().fold(0, mix) ^ self.endings.load(Acquire)
    }

    pub(super) fn close<P: Poller>(&self, scheduler: &Scheduler<P>) {
        let mut table = self.table.lock();
        table.closed = true;
        self.note_endings(&table);
        let keys = table.wheel.keys().into_iter();
        let ended: Vec<EndedWait> =
            keys.filter_map(|key| table.end(key, Err(Abort::ContextDropped))).collect();
        drop(table);
        wake_ended(scheduler, ended);
    }
}

impl Table {
    /// Returns `None` if the wait had ended already.
    fn end(&mut self, key: u32, outcome: Result<(), Abort>) -> Option<EndedWait> {
        self.wheel.unlink(key);
        let waiter = self.wheel.value(key);
        waiter.outcome.is_none().then(|| {
            waiter.outcome = Some(outcome);
            EndedWait { waker: waiter.waker.take(), is_work: waiter.is_work }
        })
    }
}

/// Lets another owner cancel an alarm. Valid until the alarm is dropped.
#[derive(Clone, Copy, Debug)]
// Packed, an optional key shares one word of its alarm with `is_work`.
#[repr(C, packed)]
pub(crate) struct AlarmKey(u32);

pub(crate) fn wake_ended<P: Poller>(
    scheduler: &Scheduler<P>,
    waits: impl IntoIterator<Item = EndedWait>,
) {
    for_all(waits, |ended| {
        if let Some(waker) = ended.waker {
            let _finished = scheduler.finishing(ended.is_work.into());
            waker.wake();
        }
    });
}

/// One wait for one deadline.
pub(crate) struct Alarm<P: Poller> {
    scheduler: SchedulerRef<P>,
    deadline: u64,
    /// As of the last poll that left it waiting. A task polls its timeout at each of its steps,
    /// and while this stays the same those polls need not take the lock that all threads share.
    stamp: u64,
    key: Option<AlarmKey>,
    is_work: bool,
}

impl<P: Poller> Alarm<P> {
    /// A wait that keeps `run` from returning.
    #[inline]
    pub(crate) fn new(scheduler: &Arc<Scheduler<P>>, deadline: u64) -> Self {
        let scheduler = SchedulerRef::new(scheduler);
        Self { scheduler, deadline, stamp: NO_STAMP, key: None, is_work: true }
    }

    /// A wait on behalf of an operation that counts as work itself.
    pub(crate) fn background(scheduler: &Arc<Scheduler<P>>, deadline: u64) -> Self {
        let mut alarm = Self::new(scheduler, deadline);
        alarm.is_work = false;
        alarm
    }

    pub(crate) fn scheduler(&self) -> &Arc<Scheduler<P>> {
        &self.scheduler
    }

    pub(crate) fn deadline(&self) -> u64 {
        self.deadline
    }

    pub(crate) fn key(&mut self) -> AlarmKey {
        let waiter = Waiter { waker: None, outcome: None, is_work: self.is_work };
        let insert = || self.scheduler.timers.table.lock().wheel.insert(self.deadline, waiter);
        *self.key.get_or_insert_with(|| AlarmKey(insert()))
    }

    /// Only a runner ends the wait, even if the deadline has passed by the first poll.
    #[inline]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Abort>> {
        let stamp = self.scheduler.timers.stamp(waker);
        if stamp == self.stamp {
            return Poll::Pending;
        }
        let poll = self.poll_table(waker);
        self.stamp = if poll.is_pending() { stamp } else { NO_STAMP };
        poll
    }

    fn poll_table(&mut self, waker: &Waker) -> Poll<Result<(), Abort>> {
        let scheduler = &**self.scheduler;
        let mut table = scheduler.timers.table.lock();
        let key = if let Some(AlarmKey(key)) = self.key {
            let closed = table.closed.then_some(Err(Abort::ContextDropped));
            let waiter = table.wheel.value(key);
            if let Some(outcome) = waiter.outcome.or(closed) {
                return Poll::Ready(outcome);
            } else if waiter.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
                return Poll::Pending;
            } else if let Some(replaced) = waiter.waker.replace(waker.clone()) {
                drop((table, replaced));
                return Poll::Pending;
            }
            key
        } else if table.closed {
            return Poll::Ready(Err(Abort::ContextDropped));
        } else {
            let waiter =
                Waiter { waker: Some(waker.clone()), outcome: None, is_work: self.is_work };
            self.key.insert(AlarmKey(table.wheel.insert(self.deadline, waiter))).0
        };
        table.wheel.link(key);
        if self.is_work {
            scheduler.work_started();
        }
        if self.deadline < scheduler.timers.next.load(Relaxed) {
            scheduler.timers.next.store(self.deadline, Release);
            drop(table);
            // A runner looks at the timers itself before it sleeps.
            if scheduler.with_runner(|runner| runner.is_none()) {
                let due = scheduler.clock.wake_time(self.deadline);
                scheduler.wake(|idle| idle.sleepers.take_to_be_awake_by(due));
            }
        }
        Poll::Pending
    }

    /// Ends the wait with `cause`, unless it has ended already, and returns how it ended.
    pub(crate) fn abort(&mut self, cause: Abort) -> Result<(), Abort> {
        let AlarmKey(key) = self.key();
        self.stamp = NO_STAMP;
        let mut table = self.scheduler.timers.table.lock();
        let ended = table.end(key, Err(cause));
        let outcome = table.wheel.value(key).outcome;
        drop(table);
        if ended.is_some_and(|ended| ended.waker.is_some() && ended.is_work) {
            self.scheduler.work_finished(1);
        }
        outcome.unwrap_or(Err(cause))
    }

    /// Forgets the wait so far. The next poll starts a new one.
    #[inline]
    pub(crate) fn reset(&mut self, deadline: u64) {
        (self.deadline, self.stamp) = (deadline, NO_STAMP);
        if let Some(AlarmKey(key)) = self.key.take() {
            let Scheduler { timers, trimmer, .. } = &**self.scheduler;
            let waiter = timers.table.lock().wheel.remove(key, trimmer);
            if waiter.waker.is_some() && waiter.is_work {
                self.scheduler.work_finished(1);
            }
        }
    }
}

impl<P: Poller> Drop for Alarm<P> {
    #[inline]
    fn drop(&mut self) {
        self.reset(NEVER);
    }
}
