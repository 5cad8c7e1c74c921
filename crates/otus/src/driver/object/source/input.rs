//! The reading side: a queue of readers, of which only the first may take from the inbox.
//!
//! The system is asked for input only while the first reader is waiting, though a request that is
//! in flight may go on delivering until the inbox is full. A reader is *waiting* while it has a
//! waker, which counts as work, and otherwise *woken*. It keeps its place until it leaves by itself.

use std::task::Waker;

use super::receiver::Receiver;
use super::transport::Transport;
use crate::base::error::Abort;
use crate::base::wait_queue::WaitQueue;
use crate::driver::backend::{RequestKind, Side, Wakeups};
use crate::driver::os::Kind;

#[derive(Default)]
pub(super) struct Input {
    pub(super) readers: WaitQueue<Reader>,
    pub(super) receiver: Receiver,
}

pub(super) struct Reader {
    pub(super) waker: Option<Waker>,
    /// Bytes that must be in the inbox before a wake is of use.
    pub(super) need: u32,
    pub(super) aborted: Option<Abort>,
    /// Something had arrived before the abort, so the reader may still take it.
    pub(super) was_served: bool,
}

impl Reader {
    #[inline]
    pub(super) fn new(waker: Option<Waker>) -> Self {
        Self { waker, need: 1, aborted: None, was_served: false }
    }

    /// Whether it is about to be polled, and still wants input.
    #[inline]
    fn is_woken(&self) -> bool {
        self.waker.is_none() && self.aborted.is_none()
    }
}

impl Input {
    #[inline(always)]
    pub(super) fn advance(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        let may_go_on = self.receiver.notice_end_of_request(transport);
        if let Some(&Reader { waker: Some(_), need, .. }) = self.readers.front()
            && (may_go_on
                || need == 1 && self.leaves_call_to_reader(transport)
                || self.receiver.fill(transport, need as usize))
        {
            wakeups.end_wait(self.readers.front_mut().and_then(|reader| reader.waker.take()));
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
        if self.readers.front().is_some_and(Reader::is_woken) {
            self.call_if_empty(transport);
        }
        for ticket in self.readers.all_tickets() {
            let is_served = self.readers.is_front(ticket) && self.receiver.inbox.satisfies(1);
            let reader = self.readers.member(ticket);
            if reader.aborted.is_none() {
                (reader.aborted, reader.was_served) = (Some(cause), is_served);
                wakeups.end_wait(reader.waker.take());
            }
        }
    }

    #[inline]
    pub(super) fn leave(&mut self, ticket: u32, wakeups: &mut Wakeups) {
        if let Some(waker) = self.readers.remove(ticket).waker {
            wakeups.discard(waker);
            wakeups.finish_work();
        }
    }

    /// Moves unread input out of the pool, unless a reader is about to take it.
    pub(super) fn unpin(&mut self) {
        if !self.readers.front().is_some_and(Reader::is_woken) {
            self.receiver.inbox.unpin();
        }
    }
}
