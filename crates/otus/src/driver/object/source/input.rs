//! The reading side: asks the system for input on behalf of the read that has the turn.
//!
//! The system is asked only while that read is waiting, though a request that is in flight may go on
//! delivering until the inbox is full.

use super::receiver::Receiver;
use super::transport::{CALLS_IN_A_ROW, Transport};
use crate::base::error::Abort;
use crate::driver::backend::{RequestKind, Side, Wakeups};
use crate::driver::os::Kind;
use crate::driver::stream::Readers;

#[derive(Default)]
pub(super) struct Input {
    pub(super) readers: Readers,
    pub(super) receiver: Receiver,
}

impl Input {
    #[inline(always)]
    pub(super) fn advance(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        let may_go_on = self.receiver.notice_end_of_request(transport);
        loop {
            if let Some(need) = self.readers.need()
                && (may_go_on
                    || need == 1 && self.leaves_call_to_reader(transport)
                    || self.receiver.fill(transport, need))
            {
                self.readers.wake_first(wakeups);
            }
            if !self.readers.watch_turn(transport.core, || transport.waker(), wakeups) {
                break;
            }
        }
        if let Some(spent) = self.receiver.inbox.take_spent(!self.readers.is_empty()) {
            wakeups.discard(spent);
        }
        let endpoint = &mut *transport.endpoint;
        if self.receiver.inbox.is_overfull()
            && endpoint.input.has_request(RequestKind::MultishotReceive)
        {
            // Plain calls take over, one for each read that needs it.
            endpoint.input.ready = true;
            endpoint.expect_bulk();
            transport.cancel(Side::Input);
        } else if endpoint.reads_only_on_demand && self.readers.is_empty() {
            transport.cancel(Side::Input);
        }
    }

    /// If so, the reader's own job makes the call, and then finds the bytes still in the cache.
    #[inline]
    fn leaves_call_to_reader(&self, transport: &Transport<'_>) -> bool {
        let endpoint = &*transport.endpoint;
        endpoint.input.ready
            && endpoint.input.in_flight.is_none()
            && endpoint.kind == Kind::TcpStream
            && !self.receiver.is_held_back()
    }

    /// Whether a read that is new, or else queued and woken, has the source to itself. Its leaving
    /// then wakes nobody, withdraws no request, and drops no user's buffer.
    #[inline(always)]
    pub(super) fn has_lone_reader(&mut self, transport: &Transport<'_>, is_queued: bool) -> bool {
        let is_alone = if is_queued {
            self.readers.only().is_some_and(|it| it.is_woken())
        } else {
            self.readers.is_empty()
        };
        is_alone
            && !self.receiver.inbox.may_have_owners()
            && transport.is_open()
            && !transport.endpoint.reads_only_on_demand
    }

    /// Makes the call that was left to the reader, unless the inbox has something already.
    #[inline(always)]
    pub(super) fn call_if_empty(&mut self, transport: &mut Transport<'_>) {
        if !self.receiver.inbox.satisfies(1) && self.leaves_call_to_reader(transport) {
            self.receiver.call(transport);
        }
    }

    pub(super) fn abort_all(
        &mut self,
        transport: &mut Transport<'_>,
        cause: Abort,
        wakeups: &mut Wakeups,
    ) {
        // It was woken for input that had come by then, so the abort is too late for it.
        if self.readers.first().is_some_and(|it| it.is_woken()) {
            self.call_if_empty(transport);
        }
        self.readers.abort_all(cause, self.receiver.inbox.satisfies(1), wakeups);
    }

    /// Throws away the bytes that have come.
    pub(super) fn discard_inbox(&mut self) {
        let inbox = &mut self.receiver.inbox;
        while let Some(bytes) = inbox.pop_chunk() {
            inbox.discard(bytes);
        }
    }

    /// Receives and throws away all that comes, and says whether anything had. Unless the input has
    /// ended, the source will be updated again.
    pub(super) fn discard_all(&mut self, transport: &mut Transport<'_>) -> bool {
        let mut has_discarded = false;
        for _ in 0..CALLS_IN_A_ROW {
            has_discarded |= self.receiver.inbox.len() > 0;
            self.discard_inbox();
            if self.receiver.inbox.satisfies(1) || !self.receiver.fill(transport, 1) {
                return has_discarded;
            }
        }
        transport.leave_to_runner();
        has_discarded
    }

    /// Moves unread input out of the pool, unless a reader is about to take it.
    pub(super) fn unpin(&mut self) {
        if !self.readers.first().is_some_and(|it| it.is_woken()) {
            self.receiver.inbox.unpin();
        }
    }
}
