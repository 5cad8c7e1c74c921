//! Waiting for a time.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::named::operation;
use crate::driver::{Alarm, Core, Watch};
use crate::executor::Handle;

/// Waits until `duration` after this call. It fails only if a scope cancels it or the context is
/// dropped; dropping it removes the timer.
#[inline]
pub fn sleep(handle: &Handle, duration: Duration) -> Sleep {
    Sleep::new(&handle.core, handle.core.clock.after(duration))
}

/// Like [`sleep`], until `deadline`.
#[inline]
pub fn sleep_until(handle: &Handle, deadline: Instant) -> Sleep {
    Sleep::new(&handle.core, handle.core.clock.at(deadline))
}

/// The operation of [`sleep`] and [`sleep_until`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Sleep {
    pub(super) alarm: Alarm,
    watch: Watch,
}

impl Sleep {
    #[inline]
    pub(super) fn new(core: &Arc<Core>, deadline: u64) -> Self {
        Self { alarm: Alarm::new(core, deadline), watch: Watch::new() }
    }

    /// When the wait ends.
    pub fn deadline(&self) -> Instant {
        self.alarm.scheduler().clock.instant(self.alarm.deadline())
    }

    /// Waits for `deadline` instead, from the next poll on, even if the wait had ended.
    pub fn reset(&mut self, deadline: Instant) {
        self.alarm.reset(self.alarm.scheduler().clock.at(deadline));
    }

    #[inline]
    pub(super) fn wait(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let outcome = match self.alarm.poll(cx.waker()) {
            Poll::Pending => match self.watch.poll(self.alarm.scheduler(), cx.waker()) {
                Ok(()) => return Poll::Pending,
                Err(cause) => self.alarm.abort(cause),
            },
            Poll::Ready(outcome) => outcome,
        };
        self.watch.clear();
        // A wait can fail at once, and a loop that ignores that must not hold its thread.
        if outcome.is_err() && !ambient::has_share() {
            return ambient::give_way(cx);
        }
        ambient::spend();
        Poll::Ready(outcome.map_err(Abort::into))
    }
}

operation!(Sleep => io::Result<()>, |this, cx| this.wait(cx));
