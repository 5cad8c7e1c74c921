//! A timer that can be waited on many times, cancelled and re-armed.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, iter};

use super::Sleep;
use crate::base::lock::Lock;
use crate::base::named::operation;
use crate::base::wait_list::{Key, WaitList};
use crate::driver::Core;
use crate::executor::Handle;
use crate::scheduler::{AlarmKey, wake_ended};

/// An expiry time that any number of operations can wait for. Clones are the same timer.
///
/// A wait can be cancelled until the context notices the expiry. After that it succeeds, and no
/// cancel counts it.
#[derive(Clone)]
pub struct Timer(Arc<Shared>);

struct Shared {
    core: Arc<Core>,
    state: Lock<State>,
}

struct State {
    expiry: u64,
    /// A wait leaves before its alarm's key becomes invalid.
    waits: WaitList<AlarmKey>,
}

impl Timer {
    /// A timer that expires `duration` from now.
    pub fn after(handle: &Handle, duration: Duration) -> Self {
        Self::new(handle, handle.core.clock.after(duration))
    }

    /// A timer that expires at `deadline`.
    pub fn at(handle: &Handle, deadline: Instant) -> Self {
        Self::new(handle, handle.core.clock.at(deadline))
    }

    fn new(handle: &Handle, expiry: u64) -> Self {
        Self(Arc::new(Shared {
            core: handle.core.clone(),
            state: Lock::new(State { expiry, waits: WaitList::default() }),
        }))
    }

    /// When the timer expires. A time before the context was made reads as that moment.
    pub fn expiry(&self) -> Instant {
        self.0.core.clock.instant(self.0.state.lock().expiry)
    }

    /// Waits for the expiry. A cancel ends the wait with an error; dropping it affects no other.
    pub fn wait(&self) -> Wait {
        let mut state = self.0.state.lock();
        let mut sleep = Sleep::new(&self.0.core, state.expiry);
        Wait { timer: self.clone(), key: state.waits.push(sleep.alarm.key()), sleep }
    }

    /// Cancels the waits made so far, polled yet or not, and returns how many there were. The
    /// expiry stays as it is.
    pub fn cancel(&self) -> usize {
        self.cancel_up_to(usize::MAX, None)
    }

    /// Cancels the oldest wait. Returns 1, or 0 if there was none.
    pub fn cancel_one(&self) -> usize {
        self.cancel_up_to(1, None)
    }

    /// Moves the expiry to `duration` from now, and does what [`cancel`](Self::cancel) does.
    pub fn expire_after(&self, duration: Duration) -> usize {
        self.cancel_up_to(usize::MAX, Some(self.0.core.clock.after(duration)))
    }

    /// Moves the expiry to `deadline`, and does what [`cancel`](Self::cancel) does.
    pub fn expire_at(&self, deadline: Instant) -> usize {
        self.cancel_up_to(usize::MAX, Some(self.0.core.clock.at(deadline)))
    }

    fn cancel_up_to(&self, most: usize, expiry: Option<u64>) -> usize {
        let core = &self.0.core;
        let mut state = self.0.state.lock();
        state.expiry = expiry.unwrap_or(state.expiry);
        let waits = iter::from_fn(|| state.waits.unlink_oldest().copied());
        let cancelled: Vec<_> =
            waits.filter_map(|key| core.timers.cancel(key)).take(most).collect();
        drop(state);
        let count = cancelled.len();
        wake_ended(core, cancelled);
        count
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").field("expiry", &self.expiry()).finish()
    }
}

/// The operation of [`Timer::wait`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Wait {
    timer: Timer,
    key: Key,
    sleep: Sleep,
}

operation!(Wait => io::Result<()>, |this, cx| this.sleep.wait(cx));

impl Drop for Wait {
    fn drop(&mut self) {
        self.timer.0.state.lock().waits.remove(self.key);
    }
}
