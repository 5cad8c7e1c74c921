//! The queue in which the operations of one direction wait, in the order of their first polls.

use std::collections::VecDeque;
use std::task::Waker;

use crate::base::lock::Lock;

#[derive(Default)]
pub(super) struct Turns(Lock<Queue>);

#[derive(Default)]
struct Queue {
    /// By rising ticket.
    members: VecDeque<(u64, Option<Waker>)>,
    next_ticket: u64,
    /// The only member is a stand-in at rest, which the next to enter replaces.
    is_lent: bool,
}

impl Queue {
    fn push(&mut self) -> u64 {
        self.next_ticket += 1;
        self.members.push_back((self.next_ticket, None));
        self.next_ticket
    }

    fn position(&self, ticket: u64) -> Option<usize> {
        self.members.binary_search_by_key(&ticket, |member| member.0).ok()
    }
}

impl Turns {
    pub(super) fn enter(&self) -> u64 {
        let mut queue = self.0.lock();
        let is_lent = std::mem::take(&mut queue.is_lent);
        let replaced = queue.members.pop_front_if(|_| is_lent).and_then(|member| member.1);
        let ticket = queue.push();
        drop(queue);
        replaced.into_iter().for_each(Waker::wake);
        ticket
    }

    /// Whether it is the member's turn. `waker` is woken when that changes, and by `wake_all`.
    pub(super) fn has_turn(&self, ticket: u64, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut queue = self.0.lock();
        let Some(position) = queue.position(ticket) else { return false };
        let replaced = queue.members[position].1.replace(waker);
        drop((queue, replaced));
        position == 0
    }

    pub(super) fn leave(&self, ticket: u64) {
        let mut queue = self.0.lock();
        let Some(position) = queue.position(ticket) else { return };
        let member = queue.members.remove(position);
        queue.is_lent = false;
        let heir =
            queue.members.front_mut().filter(|_| position == 0).and_then(|next| next.1.take());
        drop((queue, member));
        heir.into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_front(&self) {
        let waker = self.0.lock().members.front_mut().and_then(|member| member.1.take());
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn wake_all(&self) {
        let wakers: Vec<_> =
            self.0.lock().members.iter_mut().filter_map(|member| member.1.take()).collect();
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Enters an empty queue as a stand-in, who never keeps an operation waiting.
    pub(super) fn stand_in(&self) -> Option<u64> {
        let mut queue = self.0.lock();
        queue.members.is_empty().then(|| {
            queue.is_lent = true;
            queue.push()
        })
    }

    /// Runs `step` in a stand-in's turn. Gives `None` if it is no longer needed.
    pub(super) fn as_stand_in<T>(
        &self,
        ticket: u64,
        waker: &Waker,
        step: impl FnOnce() -> T,
    ) -> Option<T> {
        self.has_turn(ticket, waker);
        let mut queue = self.0.lock();
        queue.position(ticket)?;
        queue.is_lent = false;
        drop(queue);
        let output = step();
        let mut queue = self.0.lock();
        queue.is_lent = queue.members.len() == 1;
        queue.is_lent.then_some(output)
    }
}
