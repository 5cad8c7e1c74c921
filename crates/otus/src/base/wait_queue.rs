//! The ordered queue of waiters: its members find, and leave, their place by ticket in constant time.

use std::collections::VecDeque;
use std::mem;

pub(crate) struct WaitQueue<T> {
    /// Inline, since most queues never hold more. `None` only if the queue is empty.
    front: Option<T>,
    front_ticket: u32,
    /// A member that left from the middle leaves a gap. The last place is never one.
    #[expect(clippy::box_collection, reason = "keeps an idle connection small")]
    rest: Option<Box<VecDeque<Option<T>>>>,
}

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self { front: None, front_ticket: 0, rest: None }
    }
}

impl<T> WaitQueue<T> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.front.is_none()
    }

    /// The member, if there is just one.
    #[inline]
    pub(crate) fn only(&mut self) -> Option<&mut T> {
        self.front.as_mut().filter(|_| self.rest.as_ref().is_none_or(|rest| rest.is_empty()))
    }

    /// Removes what `only` gave.
    #[inline]
    pub(crate) fn take_only(&mut self) -> T {
        self.front.take().expect("there is one member")
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, member: T) -> u32 {
        if self.is_empty() { self.push_only(member) } else { self.push_behind(member) }
    }

    /// Like `push`, on an empty queue. The member is then built in place rather than copied.
    #[inline(always)]
    pub(crate) fn push_only(&mut self, member: T) -> u32 {
        debug_assert!(self.is_empty());
        mem::forget(self.front.replace(member));
        self.front_ticket
    }

    #[inline(never)]
    fn push_behind(&mut self, member: T) -> u32 {
        let rest = self.rest.get_or_insert_default();
        rest.push_back(Some(member));
        self.front_ticket.wrapping_add(rest.len() as u32)
    }

    #[inline]
    pub(crate) fn front_mut(&mut self) -> Option<&mut T> {
        self.front.as_mut()
    }

    pub(crate) fn front(&self) -> Option<&T> {
        self.front.as_ref()
    }

    /// The ticket of the member that joined last.
    #[inline]
    pub(crate) fn back(&self) -> Option<u32> {
        self.places().checked_sub(1).map(|position| self.front_ticket.wrapping_add(position as u32))
    }

    /// Frees what an empty queue keeps, if that is room for more than `most` members.
    #[inline]
    pub(crate) fn shrink_if_empty(&mut self, most: usize) {
        if self.is_empty() {
            self.rest.take_if(|rest| rest.capacity() > most);
        }
    }

    #[inline]
    pub(crate) fn is_front(&self, ticket: u32) -> bool {
        ticket == self.front_ticket
    }

    #[inline]
    fn position(&self, ticket: u32) -> usize {
        ticket.wrapping_sub(self.front_ticket) as usize
    }

    #[inline]
    pub(crate) fn get(&self, ticket: u32) -> Option<&T> {
        match self.position(ticket) {
            0 => self.front.as_ref(),
            position => self.rest.as_ref()?.get(position - 1)?.as_ref(),
        }
    }

    /// The ticket must be a member's.
    #[inline]
    pub(crate) fn member(&mut self, ticket: u32) -> &mut T {
        let place = match (self.position(ticket), &mut self.rest) {
            (position @ 1.., Some(rest)) => &mut rest[position - 1],
            _ => &mut self.front,
        };
        place.as_mut().expect("the ticket is a member's")
    }

    fn places(&self) -> usize {
        usize::from(self.front.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    fn tickets(&self, positions: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = u32> {
        let tickets = positions.map(|position| self.front_ticket.wrapping_add(position as u32));
        tickets.filter(|&ticket| self.get(ticket).is_some())
    }

    pub(crate) fn all_tickets(&self) -> Vec<u32> {
        self.tickets(0..self.places()).collect()
    }

    #[inline]
    pub(crate) fn before(&self, ticket: u32) -> Option<u32> {
        self.tickets(0..self.position(ticket)).next_back()
    }

    /// The members behind `ticket`, nearest first.
    #[inline]
    pub(crate) fn behind(&self, ticket: u32) -> impl Iterator<Item = u32> {
        self.tickets(self.position(ticket) + 1..self.places())
    }

    /// The member with `ticket` and those behind it.
    #[inline]
    pub(crate) fn iter_from(&self, ticket: u32) -> impl Iterator<Item = &T> {
        let position = self.position(ticket);
        let rest = self.rest.iter().flat_map(move |rest| rest.range(position.saturating_sub(1)..));
        self.front.iter().filter(move |_| position == 0).chain(rest.flatten())
    }

    /// The ticket must be a member's, and may be issued again.
    #[inline]
    pub(crate) fn remove(&mut self, ticket: u32) -> T {
        let member = match (self.position(ticket), &mut self.rest) {
            (_, None) => self.front.take(),
            (0, Some(rest)) => {
                let member = self.front.take();
                while self.front.is_none()
                    && let Some(next) = rest.pop_front()
                {
                    self.front = next;
                    self.front_ticket = self.front_ticket.wrapping_add(1);
                }
                member
            }
            (position, Some(rest)) => {
                let member = rest[position - 1].take();
                while rest.pop_back_if(|last| last.is_none()).is_some() {}
                member
            }
        };
        member.expect("the ticket is a member's")
    }
}
