//! Waiting for a time.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use crate::base::error::Abort;
use crate::base::named::operation;
use crate::driver::{Alarm, Core, Driver};
use crate::executor::Handle;
use crate::scheduler::{CancelCount, Cue, Gate, SchedulerRef};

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
    gate: Gate<Driver>,
}

impl Sleep {
    #[inline]
    pub(super) fn new(core: &Arc<Core>, deadline: u64) -> Self {
        Self { alarm: Alarm::new(core, deadline), gate: Gate::default() }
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
        let outcome = if self.gate.is_clear(&CancelCount::default()) {
            self.gate.start();
            let outcome = ready!(self.alarm.poll(cx.waker()));
            self.gate.finish();
            outcome
        } else {
            ready!(self.poll_through_gate(cx))
        };
        self.gate = Gate::default();
        Poll::Ready(outcome.map_err(Abort::into))
    }

    #[inline(never)]
    fn poll_through_gate(&mut self, cx: &Context<'_>) -> Poll<Result<(), Abort>> {
        let core = SchedulerRef::new(self.alarm.scheduler());
        self.gate.poll(&core, None, cx, |cue| match cue {
            Cue::Proceed => self.alarm.poll(cx.waker()),
            // Equal deadlines fire in the order in which they were armed.
            Cue::TakePlace => {
                _ = self.alarm.poll(cx.waker());
                Poll::Pending
            }
            Cue::Abort(cause) => Poll::Ready(self.alarm.abort(cause)),
        })
    }
}

operation!(Sleep => io::Result<()>, |this, cx| this.wait(cx));
