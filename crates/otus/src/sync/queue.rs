//! The state of a channel.
//!
//! A message is in one place at a time: with its send, parked here while the send waits, or in the
//! buffer. A receive takes one only in the poll that returns it, so a dropped receive holds none.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;
use std::{io, mem};

use super::SendError;
use super::waitlist::Waitlist;
use crate::base::lock::Lock;
use crate::base::unwind::{for_all, take_all};

pub(super) struct Queue<T> {
    pub(super) capacity: usize,
    /// Notified once for each message, and for everyone at the close.
    pub(super) arrivals: Waitlist,
    state: Lock<State<T>>,
}

struct State<T> {
    buffer: VecDeque<T>,
    /// The waiting sends, oldest first. There are none while the buffer has room.
    parked: BTreeMap<Ticket, (T, Option<Waker>)>,
    tickets: u64,
    /// Each makes room for one message beyond the capacity.
    waiting_receives: usize,
    closed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

/// What has become of a parked message.
pub(super) enum Fate<T> {
    Waiting,
    Delivered,
    Refused(T),
}

impl<T> Queue<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State {
            buffer: VecDeque::new(),
            parked: BTreeMap::new(),
            tickets: 0,
            waiting_receives: 0,
            closed: false,
        };
        Self { capacity, arrivals: Waitlist::default(), state: Lock::new(state) }
    }

    /// Buffers `message`. If there is no room and it `may_wait`, parks it and gives its ticket.
    pub(super) fn push(&self, message: T, may_wait: bool) -> Result<Option<Ticket>, SendError<T>> {
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            Err(SendError::closed(message))
        } else if state.buffer.len() < self.capacity.saturating_add(state.waiting_receives) {
            state.buffer.push_back(message);
            let is_awaited = state.waiting_receives > 0;
            drop(state);
            if is_awaited {
                self.arrivals.notify(1);
            }
            Ok(None)
        } else if may_wait {
            state.tickets += 1;
            let ticket = Ticket(state.tickets);
            state.parked.insert(ticket, (message, None));
            Ok(Some(ticket))
        } else {
            Err(SendError { error: io::ErrorKind::WouldBlock.into(), message })
        }
    }

    /// If the message is still waiting, has `waker` woken when that changes.
    pub(super) fn fate(&self, ticket: Ticket, waker: &Waker) -> Fate<T> {
        let mut waker = Some(waker.clone());
        let mut state = self.state.lock();
        let closed = state.closed;
        let Some((_, known)) = state.parked.get_mut(&ticket) else { return Fate::Delivered };
        mem::swap(known, &mut waker);
        drop(state);
        if closed {
            self.withdraw(ticket).map_or(Fate::Delivered, Fate::Refused)
        } else {
            Fate::Waiting
        }
    }

    /// Takes a parked message back, unless it has been delivered.
    pub(super) fn withdraw(&self, ticket: Ticket) -> Option<T> {
        let parked = self.state.lock().parked.remove(&ticket);
        parked.map(|(message, _)| message)
    }

    /// The next message, `Some(None)` at the end, or `None` if the caller must wait. A caller that
    /// can wait passes a flag, which is set while it is counted as waiting.
    pub(super) fn pop(&self, mut is_waiting: Option<&mut bool>) -> Option<Option<T>> {
        let mut state = self.state.lock();
        if is_waiting.as_deref_mut().is_some_and(mem::take) {
            state.waiting_receives -= 1;
        }
        let mut sender = None;
        // The room that this receive is about to make goes to the oldest send.
        if !state.closed
            && state.buffer.len() <= self.capacity.saturating_add(state.waiting_receives)
            && let Some((_, (message, waker))) = state.parked.pop_first()
        {
            state.buffer.push_back(message);
            sender = waker;
        }
        let message = state.buffer.pop_front();
        if message.is_none() && !state.closed {
            if let Some(is_waiting) = is_waiting {
                state.waiting_receives += 1;
                *is_waiting = true;
            }
            return None;
        }
        drop(state);
        sender.into_iter().for_each(Waker::wake);
        Some(message)
    }

    /// Stops counting a receive that ended without a message.
    pub(super) fn stop_waiting(&self, is_waiting: &mut bool) {
        if mem::take(is_waiting) {
            self.state.lock().waiting_receives -= 1;
        }
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let senders: Vec<_> =
            state.parked.values_mut().filter_map(|(_, waker)| waker.take()).collect();
        let is_awaited = state.waiting_receives > 0;
        drop(state);
        let wake_senders = || for_all(&senders, Waker::wake_by_ref);
        let wake_receivers = || {
            if is_awaited {
                self.arrivals.notify(usize::MAX);
            }
        };
        take_all([&wake_senders, &wake_receivers]);
    }

    /// Drops the buffered messages, which may hold what somebody is waiting for.
    pub(super) fn clear(&self) {
        let buffer = mem::take(&mut self.state.lock().buffer);
        drop(buffer);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().buffer.len()
    }
}
