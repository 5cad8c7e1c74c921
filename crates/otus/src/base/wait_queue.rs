//! The ordered queue of waiters: its members find, and leave, their place by ticket in constant time.
//!
//! Memory follows the number of members, however long the first one stays.

use std::{iter, mem};

use slab::Slab;

/// The ticket of a first member that has no place in `Rest`.
const INLINE: u32 = u32::MAX;

pub(crate) struct WaitQueue<T> {
    /// Inline, since most queues never hold more. `None` only if the queue is empty.
    front: Option<T>,
    /// It passes to the next member that finds the queue empty.
    front_ticket: u32,
    /// Boxed, to keep an idle connection small.
    rest: Option<Box<Rest<T>>>,
}

/// The members behind the first, as a doubly linked list.
struct Rest<T> {
    /// By ticket. A member that moves to the front keeps its place, so that nobody gets its ticket.
    places: Slab<Place<T>>,
    first: Option<u32>,
    last: Option<u32>,
}

struct Place<T> {
    member: Option<T>,
    before: Option<u32>,
    behind: Option<u32>,
}

impl<T> Rest<T> {
    fn push(&mut self, member: T) -> u32 {
        let place = Place { member: Some(member), before: self.last, behind: None };
        let ticket = self.places.insert(place) as u32;
        match self.last.replace(ticket) {
            Some(before) => self.places[before as usize].behind = Some(ticket),
            None => self.first = Some(ticket),
        }
        ticket
    }

    /// Takes a member out of the list, and leaves its place taken.
    fn unlink(&mut self, ticket: u32) -> Option<T> {
        let Place { before, behind, .. } = self.places[ticket as usize];
        *before.map_or(&mut self.first, |it| &mut self.places[it as usize].behind) = behind;
        *behind.map_or(&mut self.last, |it| &mut self.places[it as usize].before) = before;
        self.places[ticket as usize].member.take()
    }
}

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self { front: None, front_ticket: INLINE, rest: None }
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
        self.front.as_mut().filter(|_| self.rest.as_ref().is_none_or(|rest| rest.first.is_none()))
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
        let new = || Box::new(Rest { places: Slab::new(), first: None, last: None });
        self.rest.get_or_insert_with(new).push(member)
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<u32> {
        self.front.as_ref().map(|_| self.front_ticket)
    }

    /// The ticket of the member that joined last.
    #[inline]
    pub(crate) fn back(&self) -> Option<u32> {
        self.rest.as_ref().and_then(|rest| rest.last).or(self.first())
    }

    /// Frees what an empty queue keeps, if that is room for more than `most` members.
    #[inline]
    pub(crate) fn shrink_if_empty(&mut self, most: usize) {
        if self.rest.as_ref().is_some_and(|rest| rest.places.capacity() > most) && self.is_empty() {
            self.reset();
        }
    }

    #[inline(never)]
    fn reset(&mut self) {
        *self = Self::default();
    }

    #[inline]
    fn is_front(&self, ticket: u32) -> bool {
        ticket == self.front_ticket
    }

    #[inline]
    pub(crate) fn get(&self, ticket: u32) -> Option<&T> {
        if self.is_front(ticket) {
            return self.front.as_ref();
        }
        self.rest.as_ref()?.places.get(ticket as usize)?.member.as_ref()
    }

    /// The ticket must be a member's, here and in the methods below.
    #[inline]
    pub(crate) fn member(&mut self, ticket: u32) -> &mut T {
        let place = match &mut self.rest {
            Some(rest) if ticket != self.front_ticket => &mut rest.places[ticket as usize].member,
            _ => &mut self.front,
        };
        place.as_mut().expect("the ticket is a member's")
    }

    pub(crate) fn all_tickets(&self) -> Vec<u32> {
        iter::successors(self.first(), |&ticket| self.next(ticket)).collect()
    }

    #[inline]
    pub(crate) fn before(&self, ticket: u32) -> Option<u32> {
        let rest = self.rest.as_ref().filter(|_| !self.is_front(ticket))?;
        rest.places[ticket as usize].before.or(self.first())
    }

    #[inline]
    pub(crate) fn next(&self, ticket: u32) -> Option<u32> {
        let rest = self.rest.as_ref()?;
        if self.is_front(ticket) { rest.first } else { rest.places[ticket as usize].behind }
    }

    /// The members behind `ticket`, nearest first.
    #[inline]
    pub(crate) fn behind(&self, ticket: u32) -> impl Iterator<Item = u32> {
        iter::successors(self.next(ticket), |&ticket| self.next(ticket))
    }

    /// The member with `ticket` and those behind it.
    #[inline]
    pub(crate) fn iter_from(&self, ticket: u32) -> impl Iterator<Item = &T> {
        iter::successors(Some(ticket), |&ticket| self.next(ticket)).filter_map(|it| self.get(it))
    }

    /// The ticket may be issued again.
    #[inline]
    pub(crate) fn remove(&mut self, ticket: u32) -> T {
        let member = match self.rest.as_deref_mut() {
            Some(rest) if let Some(second) = rest.first => {
                let member = if ticket == self.front_ticket {
                    self.front_ticket = second;
                    mem::replace(&mut self.front, rest.unlink(second))
                } else {
                    rest.unlink(ticket)
                };
                rest.places.try_remove(ticket as usize);
                member
            }
            _ => self.front.take(),
        };
        member.expect("the ticket is a member's")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_order_and_their_tickets_whoever_leaves() {
        let (mut queue, mut rng) = (WaitQueue::default(), fastrand::Rng::with_seed(1));
        let (mut tickets, mut values) = (Vec::new(), Vec::new());
        for value in 0..5000 {
            if rng.usize(..8) >= tickets.len() {
                tickets.push(queue.push(value));
                values.push(value);
            } else {
                for _ in 0..rng.usize(1..=tickets.len()) {
                    let index = rng.usize(..tickets.len());
                    assert_eq!(queue.remove(tickets.remove(index)), values.remove(index));
                }
                queue.shrink_if_empty(rng.usize(..16));
            }
            assert_eq!((&queue.all_tickets(), queue.back()), (&tickets, tickets.last().copied()));
            assert_eq!(queue.only().is_some(), tickets.len() == 1);
            for (index, &ticket) in tickets.iter().enumerate() {
                assert_eq!(queue.get(ticket), Some(&values[index]));
                assert_eq!(queue.before(ticket), tickets[..index].last().copied());
            }
        }
    }
}
