//! A timer that repeats without drift.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::Sleep;
use crate::base::named::operation;
use crate::executor::Handle;
use crate::scheduler::Clock;

/// Ticks at whole periods from its start. Clones are the same interval.
///
/// After a delay, one tick comes at once, and the others that were missed are skipped.
#[derive(Clone, Debug)]
pub struct Interval(Arc<Schedule>);

#[derive(Debug)]
struct Schedule {
    handle: Handle,
    period: Duration,
    next: AtomicU64,
    /// When the first tick after the last reset is due.
    first: AtomicU64,
}

impl Interval {
    /// An interval whose first tick is one `period` from now. With a period of zero, it ticks once
    /// per turn of the loop.
    pub fn every(handle: &Handle, period: Duration) -> Self {
        let next = AtomicU64::new(handle.core.clock.after(period));
        Self(Arc::new(Schedule { handle: handle.clone(), period, next, first: 0.into() }))
    }

    /// The time between ticks.
    pub fn period(&self) -> Duration {
        self.0.period
    }

    /// Starts afresh, so that the next tick is one period from now. Waits that are under way follow.
    pub fn reset(&self) {
        let first = self.0.handle.core.clock.after(self.0.period);
        self.0.first.fetch_max(first, Relaxed);
        self.0.next.fetch_max(first, Relaxed);
    }

    /// Waits for the next tick, and gives the time at which it was due. A wait that is cancelled or
    /// dropped leaves the tick to the next.
    pub fn tick(&self) -> Tick {
        Tick {
            sleep: Sleep::new(&self.0.handle.core, self.0.next.load(Relaxed)),
            interval: self.clone(),
        }
    }
}

/// The operation of [`Interval::tick`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Tick {
    interval: Interval,
    sleep: Sleep,
}

operation!(Tick => io::Result<Instant>, |this, cx| {
    let Schedule { handle, period, next, first } = &*this.interval.0;
    // A reset only ever puts a tick off, so it need not wake the waits.
    ready!(this.sleep.wait(cx))?;
    while this.sleep.alarm.deadline() < first.load(Relaxed) {
        this.sleep.alarm.reset(first.load(Relaxed));
        ready!(this.sleep.wait(cx))?;
    }
    let now = handle.core.clock.now();
    let late = now.saturating_sub(this.sleep.alarm.deadline());
    let into_period = late.checked_rem(Clock::add(0, *period)).unwrap_or(0);
    next.fetch_max(Clock::add(now - into_period, *period), Relaxed);
    Poll::Ready(Ok(this.sleep.deadline()))
});
