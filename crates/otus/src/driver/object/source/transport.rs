//! What the two sides of a source share: the way to the system, and how near it is to closing.

use std::io;
use std::num::{NonZeroU16, NonZeroU64};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::base::error::{Abort, after_shutdown};
use crate::driver::backend::{Alarm, Core, Driver, Endpoint, Interest, Side};
use crate::driver::os::{Descriptor, Kind};
use crate::driver::stream::Progress;

/// Calls made on one descriptor in a row, before others get their turn.
pub(super) const CALLS_IN_A_ROW: usize = 16;

/// Between calls that would block, when no event will say that they no longer do.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// Where the system cannot tell what a peer has taken, it is trusted to take this much at once.
const TAKEN_AT_ONCE: u64 = 64 * 1024;

/// The bytes that were sent, and that the peer has yet to acknowledge and still can.
#[derive(PartialEq)]
pub(super) enum Unacknowledged {
    None,
    Some,
    /// So many were sent that there may be some, and the system cannot tell.
    Unknown,
}

/// A source goes through these in order, and may skip any but the first and the last.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// Like `Draining`, but a `Release` will take the descriptor and the inbox.
    Leaving,
    /// No operation may start, but accepted bytes are still being delivered.
    Draining,
    /// Every operation has been aborted, and the system has yet to let go.
    Closing,
    /// Out of the registry. Only a source that left still has its descriptor.
    Released,
}

#[derive(Default)]
pub(super) struct Status {
    pub(super) phase: Phase,
    /// The code of the connection's failure, if a write has taken it. The system reports a failure
    /// once, and shows later reads a clean end.
    failure: Option<NonZeroU16>,
    /// The bytes that the system has been given.
    pub(super) sent: u64,
    /// One more than the time of the last traffic, if anybody has asked for that.
    pub(super) last_traffic: Option<NonZeroU64>,
    pub(super) is_shut_down: bool,
    pub(super) ends_with_reset: bool,
    /// It is draining, and waits only for the peer to acknowledge what the system has.
    pub(super) is_parting: bool,
    pub(super) has_duplicate: bool,
    pub(super) is_standard_input: bool,
    /// The streams on top of it that have been dropped and are still sending.
    pub(super) writers_above: u8,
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

    /// Whether the system holds the outbox's active entry.
    #[inline]
    pub(super) fn is_sending(&self) -> bool {
        self.endpoint.output.in_flight.is_some()
    }

    pub(super) fn is_shut_down_pipe(&self) -> bool {
        self.status.is_shut_down && self.endpoint.kind == Kind::Pipe
    }

    /// Why no more bytes may be queued, if none may.
    #[inline]
    pub(super) fn refusal_of_bytes(&self) -> Option<io::Error> {
        if self.is_open() && !self.status.is_shut_down {
            None
        } else if self.core.origin.is_inherited() {
            Some(Abort::Inherited.into())
        } else if self.is_open() || self.is_shut_down_pipe() {
            Some(after_shutdown())
        } else {
            Some(Abort::Closed.into())
        }
    }

    #[inline]
    pub(super) fn note_traffic(&mut self) {
        if let Some(time) = &mut self.status.last_traffic {
            *time = NonZeroU64::MIN.saturating_add(self.core.clock.now());
        }
    }

    /// Like `note_traffic` for a read that others will soon follow, and without a look at the clock.
    /// The traffic counts as from the next call of `time_traffic`.
    #[inline]
    pub(super) fn note_untimed_traffic(&mut self) {
        if let Some(time) = &mut self.status.last_traffic {
            *time = NonZeroU64::MAX;
        }
    }

    pub(super) fn time_traffic(&mut self) {
        if self.status.last_traffic == Some(NonZeroU64::MAX) {
            self.note_traffic();
        }
    }

    #[inline]
    pub(super) fn note_sent(&mut self, count: usize) {
        if count > 0 {
            self.status.sent += count as u64;
            self.note_traffic();
        }
    }

    /// The bytes that the system still holds for the reader, if it can tell. It works in real time,
    /// which means nothing on a manual clock.
    pub(super) fn unsent(&self) -> Option<usize> {
        let descriptor =
            self.endpoint.descriptor.as_ref().filter(|_| !self.core.clock.is_manual())?;
        let count = descriptor.bytes_unsent(self.endpoint.kind)?;
        // TCP counts the end of the stream as one more byte.
        let has_end = self.status.is_shut_down && self.endpoint.kind == Kind::TcpStream;
        Some(count.saturating_sub(has_end.into()))
    }

    pub(super) fn unacknowledged(&self) -> Unacknowledged {
        let sent = self.status.sent;
        match (sent > 0).then(|| self.unsent()).flatten() {
            // The system goes on counting those of a connection that was reset, but no longer knows
            // its peer.
            Some(1..) if self.descriptor().peer_address().is_ok() => Unacknowledged::Some,
            // A stream that a cancel has torn cannot be shut down, so its peer would be left waiting.
            None if sent > TAKEN_AT_ONCE
                && !self.core.clock.is_manual()
                && self.descriptor().check_whole().is_ok() =>
            {
                Unacknowledged::Unknown
            }
            _ => Unacknowledged::None,
        }
    }

    pub(super) fn progress(&self) -> Progress {
        let (sent, unsent) = (self.status.sent, self.unsent());
        let is_open_tcp = self.endpoint.kind == Kind::TcpStream && self.is_open();
        let is_at_risk = is_open_tcp && unsent.map_or(sent > TAKEN_AT_ONCE, |count| count > 0);
        Progress { sent, unsent, is_at_risk }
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

    /// Keeps a write's failure for the reads if it is that of the whole connection, and says whether
    /// it is.
    pub(super) fn note_if_broken(&mut self, error: &io::Error) -> bool {
        let is_broken = self.endpoint.kind.is_connection() && self.descriptor().is_broken_by(error);
        let code = error.raw_os_error().filter(|_| is_broken);
        if let Some(code) = code {
            self.note_failure(code);
        }
        code.is_some()
    }

    /// A waker that has the source updated.
    pub(super) fn waker(&self) -> Waker {
        Driver::waker(self.core, self.endpoint.key)
    }

    /// An alarm for [`is_paused`](Self::is_paused).
    pub(super) fn alarm(&self, after: Duration) -> Alarm {
        Alarm::background(self.core, self.core.clock.after(after))
    }

    /// Whether `pause` is set and has not ended. If so, the source will be updated
    /// when it has.
    pub(super) fn is_paused(&self, pause: &mut Option<Alarm>) -> bool {
        pause.take_if(|pause| pause.poll(&self.waker()).is_ready());
        pause.is_some()
    }
}
