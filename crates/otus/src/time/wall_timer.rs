//! A timer for a time of day.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::SystemTime;
use std::{fmt, io, iter};

use super::WallClock;
use super::wall_clock::Monitor;
use crate::base::broadcast::Listener;
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::named::operation;
use crate::base::wait_list::{Key, WaitList};
use crate::driver::{Alarm, Driver};
use crate::scheduler::{AlarmKey, Cue, Gate, wake_ended};

/// A [`Timer`](super::Timer) whose expiry is a time on a [`WallClock`]. Clones are the same timer.
///
/// It never fires before the clock reads its expiry, even if the clock is set back. If the clock
/// is set forward, or the machine wakes from sleep, the timer follows within a second.
///
/// ```
/// use otus::time::{WallClock, WallTimer};
/// use std::time::Duration;
///
/// let ctx = otus::IoContext::new()?;
/// let clock = WallClock::new(&ctx);
/// let expiry = clock.now() + Duration::from_millis(1);
/// ctx.block_on(WallTimer::at(&clock, expiry).wait())??;
/// assert!(clock.now() >= expiry);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct WallTimer {
    clock: WallClock,
    state: Arc<Lock<State>>,
}

struct State {
    expiry: SystemTime,
    /// The unfinished waits are linked, each with the alarm that it sleeps on.
    waits: WaitList<Option<AlarmKey>>,
}

impl WallTimer {
    /// A timer that expires when `clock` reads `expiry`.
    pub fn at(clock: &WallClock, expiry: SystemTime) -> Self {
        let state = State { expiry, waits: WaitList::default() };
        Self { clock: clock.clone(), state: Arc::new(Lock::new(state)) }
    }

    /// When the timer expires.
    pub fn expiry(&self) -> SystemTime {
        self.state.lock().expiry
    }

    /// Waits for the expiry. A cancel ends the wait with an error; dropping it affects no other.
    pub fn wait(&self) -> WallWait {
        let mut state = self.state.lock();
        let (expiry, key) = (state.expiry, state.waits.push(None));
        let progress = Progress { expiry, key, estimate: None, outcome: None };
        WallWait { timer: self.clone(), gate: Gate::default(), progress }
    }

    /// Cancels the unfinished waits, polled yet or not, and returns how many there were.
    pub fn cancel(&self) -> usize {
        self.cancel_up_to(usize::MAX, None)
    }

    /// Cancels the oldest wait. Returns 1, or 0 if there was none.
    pub fn cancel_one(&self) -> usize {
        self.cancel_up_to(1, None)
    }

    /// Moves the expiry, and does what [`cancel`](Self::cancel) does.
    pub fn expire_at(&self, expiry: SystemTime) -> usize {
        self.cancel_up_to(usize::MAX, Some(expiry))
    }

    fn cancel_up_to(&self, most: usize, expiry: Option<SystemTime>) -> usize {
        let core = &self.clock.handle().core;
        let mut state = self.state.lock();
        state.expiry = expiry.unwrap_or(state.expiry);
        let waits = iter::from_fn(|| state.waits.unlink_oldest().copied()).take(most);
        // A wait with no alarm to end is awake already, and will find that it is unlinked.
        let cancelled: Vec<_> = waits.map(|alarm| core.timers.cancel(alarm?)).collect();
        drop(state);
        let count = cancelled.len();
        wake_ended(core, cancelled.into_iter().flatten());
        count
    }
}

impl fmt::Debug for WallTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WallTimer").field("expiry", &self.expiry()).finish()
    }
}

/// The operation of [`WallTimer::wait`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WallWait {
    timer: WallTimer,
    gate: Gate<Driver>,
    progress: Progress,
}

struct Progress {
    expiry: SystemTime,
    key: Key,
    estimate: Option<Estimate>,
    outcome: Option<Result<(), Abort>>,
}

/// An alarm for the steady time at which the wall clock is expected to read the expiry.
struct Estimate {
    monitor: Arc<Monitor>,
    alarm: Alarm,
    set_forward: Listener,
}

impl Progress {
    fn poll(&mut self, timer: &WallTimer, waker: &Waker) -> Poll<Result<(), Abort>> {
        let clock = &timer.clock;
        while self.outcome.is_none() {
            if let Some(Estimate { alarm, set_forward, .. }) = &mut self.estimate {
                match alarm.poll(waker) {
                    Poll::Ready(Ok(())) if clock.now() < self.expiry => {}
                    Poll::Ready(outcome) => return Poll::Ready(outcome),
                    Poll::Pending if set_forward.register(waker) => {}
                    Poll::Pending => return Poll::Pending,
                }
            }
            let monitor =
                self.estimate.as_ref().map_or_else(|| clock.monitor(), |old| old.monitor.clone());
            let (deadline, set_forward) = monitor.estimate(self.expiry);
            let mut alarm = Alarm::new(&clock.handle().core, deadline);
            let mut state = timer.state.lock();
            if !state.waits.is_linked(self.key) {
                break;
            }
            *state.waits.get(self.key) = Some(alarm.key());
            drop(state);
            self.estimate = Some(Estimate { monitor, alarm, set_forward });
        }
        Poll::Ready(Err(Abort::Cancelled))
    }

    /// Whoever unlinks the wait decides how it ends, so one that a cancel has counted fails.
    fn finish(&mut self, timer: &WallTimer, outcome: Result<(), Abort>) -> Result<(), Abort> {
        let is_uncancelled = timer.state.lock().waits.unlink(self.key);
        self.estimate = None;
        *self.outcome.get_or_insert(if is_uncancelled { outcome } else { Err(Abort::Cancelled) })
    }
}

operation!(WallWait => io::Result<()>, |this, cx| {
    let Self { timer, gate, progress } = this;
    let outcome = ready!(gate.poll(&timer.clock.handle().core, None, cx, |cue| match cue {
        Cue::Proceed => progress.poll(timer, cx.waker()),
        Cue::TakePlace => Poll::Pending,
        Cue::Abort(cause) => Poll::Ready(Err(cause)),
    }));
    *gate = Gate::default();
    Poll::Ready(progress.finish(timer, outcome).map_err(Abort::into))
});

impl Drop for WallWait {
    fn drop(&mut self) {
        self.timer.state.lock().waits.remove(self.progress.key);
    }
}
