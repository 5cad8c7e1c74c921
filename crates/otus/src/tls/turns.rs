//! The queue in which the operations of one direction wait, in the order of their first polls.
//!
//! A stand-in is a task that holds the turn while no operation wants it. Between its steps, the next
//! operation to enter replaces it, so it never keeps one waiting.

use std::mem;
use std::task::{Poll, Waker};

use crate::base::lock::Lock;
use crate::base::wait_queue::WaitQueue;

#[derive(Default)]
pub(super) struct Turns(Lock<Queue>);

#[derive(Default)]
struct Queue {
    members: WaitQueue<Option<Waker>>,
    /// The only member is a stand-in, between two steps.
    is_replaceable: bool,
    replacements: u32,
}

#[derive(Clone, Copy)]
pub(super) struct StandIn {
    ticket: u32,
    /// Once the queue's count differs, the ticket is somebody else's.
    replacements: u32,
}

impl Turns {
    pub(super) fn enter(&self) -> u32 {
        let mut queue = self.0.lock();
        let mut replaced = None;
        if mem::take(&mut queue.is_replaceable) {
            queue.replacements = queue.replacements.wrapping_add(1);
            replaced = queue.members.take_only();
        }
        let ticket = queue.members.push(None);
        drop(queue);
        replaced.into_iter().for_each(Waker::wake);
        ticket
    }

    /// Whether it is the member's turn. `waker` is woken when that changes, and by `wake_all`.
    pub(super) fn has_turn(&self, ticket: u32, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut queue = self.0.lock();
        let replaced = queue.members.member(ticket).replace(waker);
        let has_turn = queue.members.is_front(ticket);
        drop((queue, replaced));
        has_turn
    }

    pub(super) fn leave(&self, ticket: u32) {
        let mut queue = self.0.lock();
        let had_turn = queue.members.is_front(ticket);
        let waker = queue.members.remove(ticket);
        let next = queue.members.front_mut().filter(|_| had_turn).and_then(Option::take);
        drop((queue, waker));
        next.into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_front(&self) {
        let waker = self.0.lock().members.front_mut().and_then(Option::take);
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_all(&self) {
        let mut queue = self.0.lock();
        let tickets = queue.members.all_tickets().into_iter();
        let wakers: Vec<_> = tickets.filter_map(|it| queue.members.member(it).take()).collect();
        drop(queue);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Enters the queue if it is empty.
    pub(super) fn stand_in(&self) -> Option<StandIn> {
        let mut queue = self.0.lock();
        queue.members.is_empty().then(|| {
            queue.is_replaceable = true;
            StandIn { ticket: queue.members.push(None), replacements: queue.replacements }
        })
    }

    /// Runs `step` in a stand-in's turn. Ready once it has left: it is done, or no longer needed.
    pub(super) fn poll_stand_in(
        &self,
        stand_in: StandIn,
        waker: &Waker,
        step: impl FnOnce() -> Poll<()>,
    ) -> Poll<()> {
        let mut queue = self.0.lock();
        if queue.replacements != stand_in.replacements {
            return Poll::Ready(());
        }
        queue.is_replaceable = false;
        drop(queue);
        self.has_turn(stand_in.ticket, waker);
        if step().is_pending() {
            let mut queue = self.0.lock();
            if queue.members.only().is_some() {
                queue.is_replaceable = true;
                return Poll::Pending;
            }
        }
        self.leave(stand_in.ticket);
        Poll::Ready(())
    }
}
