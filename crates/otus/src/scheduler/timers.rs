//! A scheduler's timers. An [`Alarm`] owns its entry from the first poll until it is dropped.

use std::sync::Arc;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::wheel::Wheel;
use super::{Lease, NEVER, Poller, Scheduler};
use crate::base::error::Abort;
use crate::base::primitives::Lock;
use crate::base::primitives::atomic::AtomicU64;
use crate::base::primitives::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::unwind::for_all;

/// Timers fired per hold of the lock, and holds per tick.
const BURST: usize = 32;

pub(super) struct Timers {
    queue: Lock<Queue>,
    /// No timer is due before this. Changes only under the lock.
    next: AtomicU64,
}

struct Queue {
    wheel: Wheel<Waiter>,
    closed: bool,
}

struct Waiter {
    /// Present exactly while the entry is linked.
    waker: Option<Waker>,
    outcome: Option<Result<(), Abort>>,
    is_work: bool,
}

/// The wake that an ended wait is owed, to be made outside the lock.
#[must_use]
pub(crate) struct Owed {
    waker: Option<Waker>,
    is_work: bool,
}

impl Timers {
    pub(super) fn new() -> Self {
        Self {
            queue: Lock::new(Queue { wheel: Wheel::new(), closed: false }),
            next: AtomicU64::new(NEVER),
        }
    }

    pub(super) fn shrink(&self) {
        self.queue.lock().wheel.shrink();
    }

    pub(super) fn next(&self) -> u64 {
        self.next.load(Acquire)
    }
}

impl Queue {
    /// Returns `None` if the wait had ended already.
    fn end(&mut self, key: u32, outcome: Result<(), Abort>) -> Option<Owed> {
        self.wheel.unlink(key);
        let waiter = self.wheel.value(key);
        waiter.outcome.is_none().then(|| {
            waiter.outcome = Some(outcome);
            Owed { waker: waiter.waker.take(), is_work: waiter.is_work }
        })
    }
}

/// Lets another owner cancel an alarm. Valid until the alarm is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AlarmKey(u32);

impl<P: Poller> Scheduler<P> {
    #[inline]
    pub(super) fn time_if_timers_are_due(&self) -> Option<u64> {
        let next = self.timers.next();
        (next != NEVER).then(|| self.clock.now()).filter(|&now| next <= now)
    }

    /// Ends the waits whose deadlines are no later than `now`.
    pub(super) fn fire_timers(&self, now: u64) -> bool {
        let mut fired = false;
        for _ in 0..BURST {
            if self.timers.next() > now {
                break;
            }
            let mut due = SmallVec::<[Owed; BURST]>::new();
            let mut queue = self.timers.queue.lock();
            while due.len() < BURST
                && let Some(key) = queue.wheel.pop_due(now)
            {
                due.extend(queue.end(key, Ok(())));
            }
            self.timers.next.store(queue.wheel.next(), Release);
            drop(queue);
            fired |= !due.is_empty();
            self.pay(due);
        }
        fired
    }

    /// Ends a wait that has not ended yet.
    pub(crate) fn cancel_alarm(&self, key: AlarmKey) -> Option<Owed> {
        self.timers.queue.lock().end(key.0, Err(Abort::Cancelled))
    }

    pub(crate) fn pay(&self, debts: impl IntoIterator<Item = Owed>) {
        for_all(debts, |owed| {
            if let Some(waker) = owed.waker {
                let _finished = self.finishing(owed.is_work.into());
                waker.wake();
            }
        });
    }

    pub(super) fn close_timers(&self) {
        let mut queue = self.timers.queue.lock();
        queue.closed = true;
        let keys = queue.wheel.keys().into_iter();
        let ended: Vec<Owed> =
            keys.filter_map(|key| queue.end(key, Err(Abort::ContextDropped))).collect();
        drop(queue);
        self.pay(ended);
    }
}

/// One wait for one deadline.
pub(crate) struct Alarm<P: Poller> {
    scheduler: Lease<P>,
    deadline: u64,
    key: Option<u32>,
    is_work: bool,
}

impl<P: Poller> Alarm<P> {
    /// A wait that keeps `run` from returning.
    #[inline]
    pub(crate) fn new(scheduler: &Arc<Scheduler<P>>, deadline: u64) -> Self {
        Self { scheduler: Lease::new(scheduler), deadline, key: None, is_work: true }
    }

    /// A wait on behalf of an operation that counts as work itself.
    pub(crate) fn background(scheduler: &Arc<Scheduler<P>>, deadline: u64) -> Self {
        Self { scheduler: Lease::new(scheduler), deadline, key: None, is_work: false }
    }

    pub(crate) fn scheduler(&self) -> &Arc<Scheduler<P>> {
        &self.scheduler
    }

    pub(crate) fn deadline(&self) -> u64 {
        self.deadline
    }

    pub(crate) fn key(&mut self) -> AlarmKey {
        let waiter = Waiter { waker: None, outcome: None, is_work: self.is_work };
        AlarmKey(*self.key.get_or_insert_with(|| {
            self.scheduler.timers.queue.lock().wheel.insert(self.deadline, waiter)
        }))
    }

    /// Only a runner ends the wait, even if the deadline has passed by the first poll.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Abort>> {
        let scheduler = &**self.scheduler;
        let mut queue = scheduler.timers.queue.lock();
        let fresh = || Waiter { waker: None, outcome: None, is_work: self.is_work };
        let key = *self.key.get_or_insert_with(|| queue.wheel.insert(self.deadline, fresh()));
        let closed = queue.closed.then_some(Err(Abort::ContextDropped));
        let waiter = queue.wheel.value(key);
        if let Some(outcome) = waiter.outcome.or(closed) {
            return Poll::Ready(outcome);
        }
        if waiter.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            return Poll::Pending;
        }
        if let Some(replaced) = waiter.waker.replace(waker.clone()) {
            drop(queue);
            drop(replaced);
            return Poll::Pending;
        }
        queue.wheel.link(key);
        if self.is_work {
            scheduler.work_started();
        }
        if self.deadline < scheduler.timers.next.load(Relaxed) {
            scheduler.timers.next.store(self.deadline, Release);
            drop(queue);
            // A runner looks at the timers itself before it sleeps.
            if scheduler.with_runner(|runner| runner.is_none()) {
                scheduler.wake_by(scheduler.clock.wake_time(self.deadline));
            }
        }
        Poll::Pending
    }

    /// Ends the wait with `cause`, unless it has ended already, and returns how it ended.
    pub(crate) fn abort(&mut self, cause: Abort) -> Result<(), Abort> {
        let AlarmKey(key) = self.key();
        let mut queue = self.scheduler.timers.queue.lock();
        let owed = queue.end(key, Err(cause));
        let outcome = queue.wheel.value(key).outcome;
        drop(queue);
        if owed.is_some_and(|owed| owed.waker.is_some() && owed.is_work) {
            self.scheduler.work_finished(1);
        }
        outcome.unwrap_or(Err(cause))
    }

    /// Forgets the wait so far. The next poll starts a new one.
    #[inline]
    pub(crate) fn reset(&mut self, deadline: u64) {
        self.deadline = deadline;
        if let Some(key) = self.key.take() {
            let waiter = self.scheduler.timers.queue.lock().wheel.remove(key);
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
