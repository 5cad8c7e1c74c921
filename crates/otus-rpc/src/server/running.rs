//! The handlers of one connection that are still at work, each until its deadline or its cancel.

use super::answer::{Addressee, Answer};
use super::request::Deferred;
use crate::fault::FaultCode;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use otus::time;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

#[derive(Default)]
pub(super) struct Running {
    /// The first to start while this was free, which is polled whenever the connection is. For a
    /// client that makes one call at a time, that is much cheaper than a place in the set.
    first: Option<Handler>,
    others: FuturesUnordered<Handler>,
    streams: usize,
    body_bytes: usize,
}

/// What the connection knows of a call whose handler is at work.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub(super) to: Addressee,
    pub(super) body_len: usize,
    pub(super) is_stream: bool,
}

struct Handler {
    ticket: Ticket,
    /// `None` once it is cancelled.
    work: Option<Deferred>,
    deadline: Option<time::Sleep>,
    waker: Option<Waker>,
}

impl Running {
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none() && self.others.is_empty()
    }

    /// Streams last long, so they have a limit of their own and do not count here.
    pub(super) fn calls(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len() - self.streams
    }

    pub(super) fn has_streams(&self) -> bool {
        self.streams > 0
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    pub(super) fn push(&mut self, ticket: Ticket, work: Deferred, deadline: Option<time::Sleep>) {
        self.streams += usize::from(ticket.is_stream);
        self.body_bytes += ticket.body_len;
        let handler = Handler { ticket, work: Some(work), deadline, waker: None };
        // A stream would be polled for the whole of its life.
        if self.first.is_none() && !ticket.is_stream {
            // It is polled after every cancel, so it need keep no real waker.
            self.first = Some(Handler { waker: Some(Waker::noop().clone()), ..handler });
        } else {
            self.others.push(handler);
        }
    }

    /// Drops the call's handler, if it is here. Its error reply comes from `next_reply`.
    pub(super) fn cancel(&mut self, call_id: u32) {
        let mut handlers = self.first.iter_mut().chain(&mut self.others);
        if let Some(handler) = handlers.find(|handler| handler.ticket.to.call.call_id == call_id) {
            handler.work = None;
            if let Some(waker) = handler.waker.take() {
                waker.wake();
            }
        }
    }

    /// Runs the handlers that can go on, until one ends.
    pub(super) fn next_reply(&mut self, cx: &mut Context<'_>) -> Option<(Ticket, Vec<u8>)> {
        let (ticket, reply) = match self.first.as_mut().map(|first| first.poll_unpin(cx)) {
            Some(Poll::Ready(ended)) => self.first.take().map(|_| ended)?,
            _ if self.others.is_empty() => return None,
            _ => match self.others.poll_next_unpin(cx) {
                Poll::Ready(ended) => ended?,
                Poll::Pending => return None,
            },
        };
        self.streams -= usize::from(ticket.is_stream);
        self.body_bytes -= ticket.body_len;
        Some((ticket, reply))
    }
}

impl Future for Handler {
    type Output = (Ticket, Vec<u8>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { ticket, work, deadline, waker } = &mut *self;
        let code = match work.as_mut().map(|work| work.poll_unpin(cx)) {
            Some(Poll::Ready(reply)) => return Poll::Ready((*ticket, reply)),
            Some(Poll::Pending) => match deadline.as_mut().map(|sleep| sleep.poll_unpin(cx)) {
                Some(Poll::Ready(Ok(()))) => FaultCode::TIMED_OUT,
                Some(Poll::Ready(Err(_))) => FaultCode::CANCELLED,
                Some(Poll::Pending) | None => {
                    // The set gives each of its futures one waker for life.
                    waker.get_or_insert_with(|| cx.waker().clone());
                    return Poll::Pending;
                }
            },
            None => FaultCode::CANCELLED,
        };
        let mut reply = Vec::new();
        Answer { out: &mut reply, to: ticket.to }.fault(code, "the handler was stopped");
        Poll::Ready((*ticket, reply))
    }
}
