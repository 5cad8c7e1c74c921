//! The state of a channel.
//!
//! A message is in one place at a time: with its send, parked here while the send waits, or in the
//! buffer. A receive takes one only in the poll that returns it, so a dropped receive holds none.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::{io, iter, mem};

use super::SendError;
use crate::base::lock::Lock;
use crate::base::unwind::for_all;
use crate::base::wait_list::{Key, WaitList};

pub(super) struct Queue<T> {
    pub(super) capacity: usize,
    state: Lock<State<T>>,
}

struct State<T> {
    buffer: VecDeque<T>,
    /// None is linked while the buffer has room. One that is unlinked with its message was refused.
    sends: WaitList<(Option<T>, Option<Waker>)>,
    /// Each makes room for one message beyond the capacity, and each message notifies one.
    receives: WaitList<Option<Waker>>,
    closed: bool,
}

impl<T> Queue<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let (buffer, sends, receives) = Default::default();
        Self { capacity, state: Lock::new(State { buffer, sends, receives, closed: false }) }
    }

    /// Buffers `message`. If there is no room and it `may_wait`, parks it and gives its key.
    #[inline(always)]
    pub(super) fn push(&self, message: T, may_wait: bool) -> Result<Option<Key>, SendError<T>> {
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            Err(SendError::closed(message))
        } else if state.buffer.len() < self.capacity.saturating_add(state.receives.len()) {
            state.buffer.push_back(message);
            let receiver = state.receives.unlink_oldest().and_then(Option::take);
            drop(state);
            receiver.into_iter().for_each(Waker::wake);
            Ok(None)
        } else if may_wait {
            Ok(Some(state.sends.push((Some(message), None))))
        } else {
            Err(SendError::new(io::ErrorKind::WouldBlock.into(), message))
        }
    }

    /// Whether a parked message is still waiting. If so, `waker` is woken when that changes.
    pub(super) fn is_parked(&self, key: Key, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut state = self.state.lock();
        let replaced = state.sends.get(key).1.replace(waker);
        let is_parked = state.sends.is_linked(key);
        drop((state, replaced));
        is_parked
    }

    /// Ends a send that was parked, and gives its message back unless that has been delivered.
    pub(super) fn end_send(&self, key: Key) -> Option<T> {
        let ((message, _waker), _) = self.state.lock().sends.remove(key);
        message
    }

    /// The next message, or `None` at the end. A receive that is to wait gives a `waker`, and has a
    /// `key` for as long as it does.
    ///
    /// A newcomer gives way once if older receives have been woken for all the messages. It does not
    /// wait for them, since one may have been put aside, and would then hold a message up for ever.
    #[inline(always)]
    pub(super) fn pop(
        &self,
        key: &mut Option<Key>,
        has_given_way: &mut bool,
        waker: Option<&Waker>,
    ) -> Poll<Option<T>> {
        let mut state = self.state.lock();
        if (1..=state.receives.len()).contains(&state.buffer.len())
            && key.is_none()
            && !mem::replace(has_given_way, true)
            && let Some(waker) = waker
        {
            drop(state);
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let other_receives = state.receives.len() - usize::from(key.is_some());
        let mut sender = None;
        // The room that this receive is about to make goes to the oldest send.
        if state.buffer.len() <= self.capacity.saturating_add(other_receives)
            && let Some((message, waker)) = state.sends.unlink_oldest().map(mem::take)
        {
            state.buffer.extend(message);
            sender = waker;
        }
        let message = state.buffer.pop_front();
        if message.is_none() && !state.closed {
            let replaced = waker.and_then(|waker| {
                let key = *key.get_or_insert_with(|| state.receives.push(None));
                state.receives.link(key);
                state.receives.get(key).replace(waker.clone())
            });
            drop((state, replaced));
            return Poll::Pending;
        }
        let entry = key.take().map(|key| state.receives.remove(key));
        drop((state, entry));
        sender.into_iter().for_each(Waker::wake);
        Poll::Ready(message)
    }

    /// Ends a receive that took no message. If it had been told of one, the next is told instead.
    pub(super) fn end_receive(&self, key: Key) {
        let mut state = self.state.lock();
        let (waker, was_linked) = state.receives.remove(key);
        let next = if was_linked { None } else { state.receives.unlink_oldest() };
        let next = next.and_then(Option::take);
        drop((state, waker));
        next.into_iter().for_each(Waker::wake);
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        let State { sends, receives, closed, .. } = &mut *state;
        *closed = true;
        let senders = iter::from_fn(|| sends.unlink_oldest().map(|(_, waker)| waker.take()));
        let receivers = iter::from_fn(|| receives.unlink_oldest().map(Option::take));
        let wakers: Vec<_> = senders.chain(receivers).flatten().collect();
        drop(state);
        for_all(wakers, Waker::wake);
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
