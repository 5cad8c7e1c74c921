//! A timer for other crates, which postpone theirs far more often than they let it ring.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use crate::driver::Alarm;
use crate::executor::Handle;

/// It ignores cancel scopes, and ends at once when the context is dropped. Its alarm follows a later
/// deadline only once it has rung too early.
pub(super) struct Wait {
    alarm: Alarm,
    deadline: u64,
}

impl Wait {
    pub(super) fn new(handle: &Handle, deadline: u64) -> Self {
        // These timers guard connections, which are work in their own right.
        Self { alarm: Alarm::background(&handle.core, deadline), deadline }
    }

    pub(super) fn reset(&mut self, deadline: Instant) {
        self.deadline = self.alarm.scheduler().clock.at(deadline);
        if self.deadline < self.alarm.deadline() {
            self.alarm.reset(self.deadline);
        }
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { alarm, deadline } = self.get_mut();
        while ready!(alarm.poll(cx.waker())).is_ok() && alarm.deadline() < *deadline {
            alarm.reset(*deadline);
        }
        Poll::Ready(())
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").finish_non_exhaustive()
    }
}
