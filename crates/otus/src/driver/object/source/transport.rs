//! What the two sides of a source share: the way to the system, and how near it is to closing.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use crate::driver::backend::{Alarm, Core, Driver, Endpoint, Interest, Side};
use crate::driver::os::Descriptor;

/// Calls made on one descriptor in a row, before others get their turn.
pub(super) const CALLS_IN_A_ROW: usize = 16;

/// Between calls that would block, when no event will say that they no longer do.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// A source goes through these in order, and may skip any but the first and the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// Like `Draining`, but a `Release` will take the descriptor and the inbox.
    Leaving,
    /// No operation may start, but an abandoned write is still being finished.
    Draining,
    /// Every operation has been aborted, and the system has yet to let go.
    Closing,
    /// Out of the registry. Only a source that left still has its descriptor.
    Released,
}

pub(super) struct Status {
    pub(super) phase: Phase,
    /// The code of the connection's failure, if a write has taken it. The system reports a failure
    /// once, and shows later reads a clean end.
    pub(super) failure: Option<NonZeroU16>,
}

/// Lent to a side while the source's lock is held.
pub(super) struct Transport<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) endpoint: &'a mut Endpoint,
    pub(super) status: &'a mut Status,
}

impl Transport<'_> {
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.status.phase == Phase::Open
    }

    #[inline]
    pub(super) fn descriptor(&self) -> &Descriptor {
        self.endpoint.descriptor()
    }

    #[inline]
    pub(super) fn start(&mut self, interest: Interest<'_>) {
        Driver::start(self.core, self.endpoint, interest);
    }

    pub(super) fn cancel(&mut self, side: Side) {
        Driver::cancel(self.core, self.endpoint, side);
    }

    /// Holds the output back until the present batch of jobs ends.
    pub(super) fn cork(&mut self) {
        self.endpoint.is_corked = true;
        Driver::resume_after_batch(self.core, self.endpoint.key);
    }

    pub(super) fn leave_to_runner(&mut self) {
        Driver::leave_to_runner(self.core, self.endpoint);
    }

    pub(super) fn failure(&self) -> Option<i32> {
        self.status.failure.map(|code| code.get().into())
    }

    pub(super) fn note_failure(&mut self, code: i32) {
        self.status.failure =
            self.status.failure.or(code.try_into().ok().and_then(NonZeroU16::new));
    }

    /// An alarm for [`is_due`](Self::is_due).
    pub(super) fn alarm(&self, after: Duration) -> Alarm {
        Alarm::background(self.core, self.core.clock.after(after))
    }

    /// If `alarm` is not due yet, it will have the source updated when it is.
    pub(super) fn is_due(&self, alarm: &mut Alarm) -> bool {
        alarm.poll(&Driver::waker(self.core, self.endpoint.key)).is_ready()
    }

    /// Whether `pause` is set and has not ended. One that has ended is cleared.
    pub(super) fn is_paused(&self, pause: &mut Option<Alarm>) -> bool {
        pause.take_if(|pause| self.is_due(pause));
        pause.is_some()
    }
}
