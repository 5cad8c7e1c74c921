//! The queue in which reads wait, in the order of their first polls.

use std::task::Waker;

use crate::base::lock::Lock;
use crate::base::wait_queue::WaitQueue;

#[derive(Default)]
pub(super) struct Turns(Lock<WaitQueue<Option<Waker>>>);

impl Turns {
    pub(super) fn enter(&self) -> u32 {
        self.0.lock().push(None)
    }

    /// Whether it is the member's turn. `waker` is woken when that changes, and by `wake_all`.
    pub(super) fn has_turn(&self, ticket: u32, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut members = self.0.lock();
        let replaced = members.member(ticket).replace(waker);
        let has_turn = members.is_front(ticket);
        drop((members, replaced));
        has_turn
    }

    pub(super) fn leave(&self, ticket: u32) {
        let mut members = self.0.lock();
        let had_turn = members.is_front(ticket);
        let waker = members.remove(ticket);
        let next = members.front_mut().filter(|_| had_turn).and_then(Option::take);
        drop((members, waker));
        next.into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_front(&self) {
        let waker = self.0.lock().front_mut().and_then(Option::take);
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_all(&self) {
        let mut members = self.0.lock();
        let tickets = members.all_tickets().into_iter();
        let wakers: Vec<_> = tickets.filter_map(|it| members.member(it).take()).collect();
        drop(members);
        wakers.into_iter().for_each(Waker::wake);
    }
}
