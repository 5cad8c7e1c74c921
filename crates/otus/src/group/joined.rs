//! Groups of futures within one task, which wait for all their members.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use smallvec::SmallVec;

use super::members::sealed::Operations;
use super::wakers::Wakers;
use super::{InterruptibleMembers, Members, TryMembers};
use crate::base::ambient::{self, Patience, Trigger, Wait};
use crate::base::error::Abort;
use crate::base::waits;
use crate::driver::Gate;
use crate::executor::Operation;
use crate::scope::Cause;

/// Up to this many members, to poll them all at each wake is cheaper than to know which was woken.
pub(super) const FEW: usize = 8;

/// Waits for every member, whatever their results.
pub fn all<M: Members>(members: M) -> Group<M> {
    Group::new(members, None)
}

/// Waits for every member to succeed. The first failure decides the group.
pub fn all_ok<M: TryMembers>(members: M) -> Group<M> {
    Group::decided_by(members, |slots, index| !M::has_succeeded(slots, index))
}

/// The first member to end decides the group.
pub fn first<M: InterruptibleMembers>(members: M) -> Group<M> {
    Group::decided_by(members, |_, _| true)
}

/// The first member to succeed decides the group. Failures before it are passed over.
pub fn first_ok<M: TryMembers>(members: M) -> Group<M> {
    Group::decided_by(members, M::has_succeeded)
}

/// How a group is decided, and what becomes of its losers.
struct Rule<S> {
    /// Whether the member that has just ended decides its group.
    decides: fn(&S, usize) -> bool,
    interrupt: fn(&mut S, usize, Cause),
}

/// What a group knows of a member, besides its future.
#[derive(Default)]
struct Member {
    patience: Patience,
    has_ended: bool,
    /// Whether its last poll gave [`Wait::Protected`].
    is_protected: bool,
}

/// What a group of more than a [`FEW`] needs, to poll only the members that were woken.
struct Many {
    wakers: Wakers,
    each: Vec<Waker>,
    /// Whether a scope around the group had fired by its last poll.
    was_in_fired_scope: bool,
}

/// The future of [`all`], [`all_ok`], [`first`] and [`first_ok`]. It is an [`Operation`] if its
/// members are.
///
/// Members are polled from left to right, so the leftmost wins a tie. But a member that is so busy
/// that its task has to give way goes last at the next poll, and so starves no other.
///
/// The losers are cancelled as by [`with_cancel`](crate::FutureExt::with_cancel): one that had
/// succeeded already reports that, and one that cannot hear the cancel is dropped.
///
/// A scope around the group reaches every member. Dropping the group drops its members, and the
/// results of those that have ended.
#[must_use = "futures do nothing unless polled"]
pub struct Group<M: Members> {
    /// `None` once the group has ended.
    slots: Option<M::Slots>,
    members: SmallVec<[Member; 2]>,
    /// How many members must end for the group to end.
    needed: usize,
    /// How many members are protected.
    protected: usize,
    /// The member to poll first.
    start: usize,
    rule: Option<Rule<M::Slots>>,
    many: Option<Box<Many>>,
    order: SmallVec<[usize; 2]>,
    decided_by: Option<usize>,
}

impl<M: InterruptibleMembers> Group<M> {
    fn decided_by(members: M, decides: fn(&M::Slots, usize) -> bool) -> Self {
        Self::new(members, Some(Rule { decides, interrupt: M::interrupt }))
    }
}

impl<M: Members> Group<M> {
    fn new(members: M, rule: Option<Rule<M::Slots>>) -> Self {
        let count = members.count();
        let many = (count > FEW).then(|| {
            let wakers = Wakers::default();
            let each = (0..count).map(|index| wakers.add(index)).collect();
            Box::new(Many { wakers, each, was_in_fired_scope: false })
        });
        Self {
            slots: Some(members.into_slots()),
            members: (0..count).map(|_| Member::default()).collect(),
            needed: count,
            protected: 0,
            start: 0,
            rule,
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
        let was_decided = self.decided_by.is_some();
        let start = mem::take(&mut self.start);
        match self.woken_members(cx.waker()) {
            Some(woken) => {
                let (before, after) = woken.split_at(woken.partition_point(|&index| index < start));
                self.poll_each(after.iter().chain(before).copied(), cx.waker());
            }
            None => self.poll_all(start, cx.waker()),
        }
        if !was_decided && let Some(winner) = self.decided_by {
            self.poll_all(winner + 1, cx.waker());
        }
        if self.order.len() < self.needed {
            // In a large group, those members may not have been polled this time.
            if self.protected > 0 {
                ambient::note_wait(cx.waker(), Wait::Protected);
            }
            return Poll::Pending;
        }
        Poll::Ready((self.take_slots(), self.order.first().copied()))
    }

    /// The members to poll, in order, or `None` for all of them.
    fn woken_members(&mut self, group: &Waker) -> Option<Vec<usize>> {
        let many = self.many.as_mut()?;
        let mut woken = Vec::from(many.wakers.take_woken(group));
        let has_fired = ambient::fired_cause(group).is_some();
        // A member learns of a scope only by being polled in it.
        let had_fired = mem::replace(&mut many.was_in_fired_scope, has_fired);
        if has_fired && !had_fired {
            return None;
        }
        woken.sort_unstable();
        woken.dedup();
        Some(woken)
    }

    fn poll_all(&mut self, start: usize, group: &Waker) {
        self.poll_each((start..self.members.len()).chain(0..start), group);
    }

    /// Stops at the member that decides the group. If one uses up the job's share, the next poll
    /// starts after it.
    fn poll_each(&mut self, indices: impl Iterator<Item = usize>, group: &Waker) {
        let decided_by = self.decided_by;
        let mut has_share = !Gate::is_share_spent();
        for index in indices {
            if self.order.len() == self.needed || self.decided_by != decided_by {
                return;
            }
            self.poll_member(index, group);
            if has_share && Gate::is_share_spent() {
                has_share = false;
                self.start = index + 1;
            }
        }
    }

    fn poll_member(&mut self, index: usize, group: &Waker) {
        let member = &mut self.members[index];
        if member.has_ended {
            return;
        }
        let slots = self.slots.as_mut().expect("a group was polled after it completed");
        let waker = self.many.as_ref().map_or(group, |many| &many.each[index]);
        let is_decided = self.decided_by.is_some();
        let mut poll = || M::poll(slots, index, &mut Context::from_waker(waker));
        let (poll, wait) = if self.rule.is_some() || (self.many.is_some() && ambient::in_scope()) {
            ambient::scoped_as(
                Trigger::Group { is_decided },
                &mut member.patience,
                group,
                waker,
                poll,
            )
        } else {
            (poll(), Wait::Other)
        };
        let is_protected = poll.is_pending() && wait == Wait::Protected;
        self.protected -= usize::from(mem::replace(&mut member.is_protected, is_protected));
        self.protected += usize::from(is_protected);
        if poll.is_pending() {
            match &self.rule {
                Some(rule) if is_decided && member.patience.has_run_out(wait, waker) => {
                    (rule.interrupt)(slots, index, Cause(Abort::TokenCancelled));
                }
                _ => return,
            }
        }
        member.has_ended = true;
        self.order.push(index);
        if !is_decided && self.rule.as_ref().is_some_and(|rule| (rule.decides)(slots, index)) {
            self.decided_by = Some(index);
        }
    }

    /// Ends the group now, with `interrupt`'s output for each member that has not ended.
    pub(super) fn interrupt_members(
        &mut self,
        interrupt: fn(&mut M::Slots, usize, Cause),
        cause: Cause,
    ) -> Finished<M::Results> {
        let mut slots = self.take_slots();
        for (index, member) in self.members.iter().enumerate() {
            if !member.has_ended {
                interrupt(&mut slots, index, cause);
                self.order.push(index);
            }
        }
        self.finish(slots)
    }

    fn take_slots(&mut self) -> M::Slots {
        self.slots.take().expect("a group was polled after it completed")
    }

    fn finish(&mut self, slots: M::Slots) -> Finished<M::Results> {
        let order = mem::take(&mut self.order);
        Finished { results: M::results(slots), order, decided_by: self.decided_by }
    }
}

impl<M: Members> Future for Group<M> {
    type Output = Finished<M::Results>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let (slots, _) = ready!(waits::combinator::<Self, _>(|| this.poll_members(cx)));
        Poll::Ready(this.finish(slots))
    }
}

impl<M> Operation for Group<M> where M: Members<Slots: Send, Results: Send> + Operations + 'static {}

impl<M: Members> fmt::Debug for Group<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("members", &self.members.len())
            .field("ended", &self.order)
            .finish()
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
