//! Reads whose deadline has passed.
//!
//! Input that came in time must not be reported as late, however long the thread was held up. The
//! system does not say when input came, so the first read that finds a deadline passed measures how
//! much there is. That read, and later ones under the same deadline, may have that much and no
//! more. They wait for nothing new, so a peer that keeps sending cannot keep a deadline at bay.

use super::transport::Transport;
use crate::base::ambient;
use crate::driver::backend::{Driver, RequestKind, Side};

#[derive(Default)]
pub(super) struct Overdue {
    /// The input has been measured for every deadline before this time.
    measured_until: u64,
    /// The input request may hold some of it, and has been asked to end.
    pub(super) awaits_request: bool,
    /// How many bytes plain calls may still bring. A call that brings none counts as one.
    allowance: usize,
    /// What was left to read when `has_progressed` last said yes.
    least_left: Option<usize>,
    /// The least that any read has found left.
    least_found: Option<usize>,
}

impl Overdue {
    /// Called each time that a read is polled after its deadline.
    pub(super) fn measure(
        &mut self,
        transport: &mut Transport<'_>,
        in_inbox: usize,
        deadline: u64,
    ) {
        if !transport.is_open() || deadline < self.measured_until {
            let left = self.allowance + in_inbox;
            if self.least_found.is_none_or(|least| left < least) {
                self.least_found = Some(left);
                ambient::note_timely_input();
            }
            return;
        }
        *self = Self { measured_until: transport.core.clock.now() + 1, ..Self::default() };
        if allows_plain_calls(transport) {
            self.grant_allowance(transport);
        } else if transport.endpoint.input.has_request(RequestKind::MultishotReceive) {
            self.awaits_request = !Driver::has_no_input_pending(transport.core, transport.endpoint);
            // Left alone, it could refill the inbox as fast as the reads empty it.
            if self.awaits_request || in_inbox > 0 {
                transport.cancel(Side::Input);
            }
        }
    }

    /// Whether there is less left to read than at any earlier call, which can hold only so often.
    pub(super) fn has_progressed(&mut self, in_inbox: usize) -> bool {
        let left = self.allowance + in_inbox;
        let has_progressed = self.least_left.is_none_or(|least| left < least);
        if has_progressed {
            self.least_left = Some(left);
        }
        has_progressed
    }

    fn grant_allowance(&mut self, transport: &mut Transport<'_>) {
        // One more call finds an end, an error, or input that is not counted in bytes.
        self.allowance = transport.descriptor().bytes_waiting() + 1;
        self.least_left = None;
        self.least_found = None;
        transport.endpoint.input.ready = true;
    }

    /// Returns whether the request that was awaited has just ended.
    pub(super) fn notice_end_of_request(&mut self, transport: &mut Transport<'_>) -> bool {
        let has_ended = self.awaits_request && transport.endpoint.input.in_flight.is_none();
        if has_ended {
            self.awaits_request = false;
            if transport.is_open() {
                self.grant_allowance(transport);
            }
        }
        has_ended
    }

    pub(super) fn allows_call(&self, transport: &Transport<'_>) -> bool {
        self.allowance > 0 && allows_plain_calls(transport)
    }

    /// Counts a call that has brought so many bytes, or has found that there are none.
    pub(super) fn count_call(&mut self, brought: usize, is_drained: bool) {
        self.allowance = if is_drained { 0 } else { self.allowance.saturating_sub(brought.max(1)) };
    }
}

/// A request that moves input has a claim on the next bytes, so no call may be made beside it.
fn allows_plain_calls(transport: &Transport<'_>) -> bool {
    let only_polls = |kind| matches!(kind, RequestKind::Poll | RequestKind::MultishotPoll);
    transport.endpoint.input.in_flight.is_none_or(|request| only_polls(request.kind))
}
