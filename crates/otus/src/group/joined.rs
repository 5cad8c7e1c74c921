//! Groups of futures within one task, which wait for all their members.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use smallvec::SmallVec;

use super::known_scopes::KnownScopes;
use super::members::sealed::Operations;
use super::wakers::Wakers;
use super::{Members, TryMembers};
use crate::base::ambient::{self, Trigger};
use crate::base::token::CancelToken;
use crate::executor::Operation;

/// Up to this many members, to poll them all at each wake is cheaper than to know which was woken.
const FEW: usize = 8;

/// Waits for every member, whatever their results.
pub fn all<M: Members>(members: M) -> Group<M> {
    Group::new(members, None)
}

/// Waits for every member to succeed. The first failure decides the group.
pub fn all_ok<M: TryMembers>(members: M) -> Group<M> {
    Group::new(members, Some(|slots, index| !M::has_succeeded(slots, index)))
}

/// The first member to end decides the group.
pub fn first<M: Members>(members: M) -> Group<M> {
    Group::new(members, Some(|_, _| true))
}

/// The first member to succeed decides the group. Failures before it are passed over.
pub fn first_ok<M: TryMembers>(members: M) -> Group<M> {
    Group::new(members, Some(M::has_succeeded))
}

/// Whether the member that has just ended decides its group.
type Rule<S> = fn(&S, usize) -> bool;

/// The future of [`all`], [`all_ok`], [`first`] and [`first_ok`]. It is an [`Operation`] if its
/// members are.
///
/// Members are polled from left to right, so the leftmost wins a tie. The losers are cancelled as
/// by [`with_cancel`](crate::FutureExt::with_cancel): one that had succeeded already reports that,
/// and one that waits for something other than an Otus operation, such as a [`Task`](crate::Task),
/// holds the group up until it ends. Make such a member
/// [`cancellable`](crate::FutureExt::cancellable), or use [`race`](super::race).
///
/// A scope around the group reaches every member. Dropping the group drops its members, and the
/// results of those that have ended.
#[must_use = "futures do nothing unless polled"]
pub struct Group<M: Members> {
    /// `None` once the group has ended.
    slots: Option<M::Slots>,
    count: usize,
    /// How many members must end for the group to end.
    needed: usize,
    rule: Option<(Rule<M::Slots>, CancelToken)>,
    many: Option<(Wakers, Vec<Waker>, KnownScopes)>,
    order: SmallVec<[usize; 2]>,
    decided_by: Option<usize>,
}

impl<M: Members> Group<M> {
    fn new(members: M, rule: Option<Rule<M::Slots>>) -> Self {
        let count = members.count();
        let many = (count > FEW).then(|| {
            let wakers = Wakers::default();
            let each = (0..count).map(|index| wakers.add(index)).collect();
            (wakers, each, KnownScopes::default())
        });
        Self {
            slots: Some(members.into_slots()),
            count,
            needed: count,
            rule: rule.map(|rule| (rule, CancelToken::new())),
            many,
            order: SmallVec::new(),
            decided_by: None,
        }
    }

    pub(super) fn ending_with_first(members: M) -> Self {
        Self { needed: members.count().min(1), ..Self::new(members, None) }
    }

    /// Gives the members once enough have ended, and the position of the first that did.
    pub(super) fn poll_members(&mut self, cx: &Context<'_>) -> Poll<(M::Slots, Option<usize>)> {
        if let Some((wakers, _, scopes)) = &mut self.many {
            let mut woken = Vec::from(wakers.take_woken(cx.waker()));
            if scopes.refresh() {
                // A member learns of a scope only by being polled in it.
                woken = (0..self.count).collect();
            }
            woken.sort_unstable();
            woken.dedup();
            woken.into_iter().for_each(|index| self.poll_member(index, cx.waker()));
        } else {
            (0..self.count).for_each(|index| self.poll_member(index, cx.waker()));
        }
        if self.order.len() < self.needed {
            return Poll::Pending;
        }
        let slots = self.slots.take().expect("a group was polled after it completed");
        Poll::Ready((slots, self.order.first().copied()))
    }

    fn poll_member(&mut self, index: usize, group: &Waker) {
        if self.order.len() == self.needed {
            return;
        }
        let slots = self.slots.as_mut().expect("a group was polled after it completed");
        let waker = self.many.as_ref().map_or(group, |(_, each, _)| &each[index]);
        let mut poll = || M::poll(slots, index, &mut Context::from_waker(waker));
        let poll = match &self.rule {
            Some((_, losers)) => ambient::scoped(Trigger::Token(losers), poll),
            None => poll(),
        };
        if poll.is_pending() {
            return;
        }
        self.order.push(index);
        if let Some((decides, losers)) = &self.rule
            && self.decided_by.is_none()
            && decides(slots, index)
        {
            self.decided_by = Some(index);
            losers.cancel();
        }
    }
}

impl<M: Members> Future for Group<M> {
    type Output = Finished<M::Results>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let (slots, _) = ready!(this.poll_members(cx));
        let order = mem::take(&mut this.order);
        Poll::Ready(Finished { results: M::results(slots), order, decided_by: this.decided_by })
    }
}

impl<M> Operation for Group<M> where M: Members<Slots: Send, Results: Send> + Operations + 'static {}

impl<M: Members> fmt::Debug for Group<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("members", &self.count).field("ended", &self.order).finish()
    }
}

/// The results of a [`Group`], and how they came about.
#[derive(Clone, Debug)]
#[must_use = "a member may have failed, or received something"]
pub struct Finished<R> {
    results: R,
    order: SmallVec<[usize; 2]>,
    decided_by: Option<usize>,
}

impl<R> Finished<R> {
    /// The position of the member that had the others cancelled, if one did.
    pub fn decided_by(&self) -> Option<usize> {
        self.decided_by
    }

    /// The members' positions, in the order in which they ended.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// Each member's output, in that member's position.
    pub fn results(&self) -> &R {
        &self.results
    }

    /// Takes the [`results`](Self::results).
    pub fn into_results(self) -> R {
        self.results
    }
}
