//! What a group gives when a scope around it has to drop it, and what its own losers give.

use std::pin::Pin;

use super::members::sealed::Interrupt;
use super::{Finished, Group, Members, Winner};
use crate::scheduler::task::TaskError;
use crate::scope::{CancelAfter, Carrier, Cause, Interruptible, Outcome, WithCancel};

/// The role of a member that has lost.
#[derive(Debug)]
pub enum InGroup {}

/// The group says which member won, so a loser with nothing to give needs no error.
impl<F> Outcome<F, InGroup> for () {
    fn interrupted(_: Pin<&mut F>, _: Cause) {}
}

impl<A: Carrier, B, C, D, E, F, G, H> Carrier for Winner<A, B, C, D, E, F, G, H> {
    fn carrying(cause: Cause) -> Self {
        Self::First(A::carrying(cause))
    }
}

/// The usual race has a signal to stop first, which must not seem to have come.
impl<B: Carrier, C, D, E, F, G, H> Carrier for Winner<(), B, C, D, E, F, G, H> {
    fn carrying(cause: Cause) -> Self {
        Self::Second(B::carrying(cause))
    }
}

/// The output of a race of a list.
impl<O: Carrier> Carrier for Option<(usize, O)> {
    fn carrying(cause: Cause) -> Self {
        Some((0, O::carrying(cause)))
    }
}

/// The output of `TaskGroup::join`. Only some other future with that output is ever dropped.
impl<T> Carrier for Vec<Result<T, TaskError>> {
    fn carrying(cause: Cause) -> Self {
        vec![Result::carrying(cause)]
    }
}

impl<G: HoldsGroup<Role, Output = Self>, Role, R> Outcome<G, Role> for Finished<R> {
    fn interrupted(group: Pin<&mut G>, cause: Cause) -> Self {
        group.end(cause)
    }
}

/// A group or a wrapper around one, from which the results of the members that ended can be saved.
pub trait HoldsGroup<Role>: Future {
    fn end(self: Pin<&mut Self>, cause: Cause) -> Self::Output;
}

impl<M: Members + Interrupt<Role>, Role> HoldsGroup<Role> for Group<M> {
    fn end(self: Pin<&mut Self>, cause: Cause) -> Self::Output {
        self.get_mut().interrupt_members(M::interrupt, cause)
    }
}

impl<G: HoldsGroup<Role> + Unpin, Role> HoldsGroup<Role> for &mut G {
    fn end(self: Pin<&mut Self>, cause: Cause) -> Self::Output {
        Pin::new(&mut **self.get_mut()).end(cause)
    }
}

impl<G: HoldsGroup<Role> + Interruptible, Role> HoldsGroup<Role> for CancelAfter<G> {
    fn end(self: Pin<&mut Self>, cause: Cause) -> Self::Output {
        self.inner().end(cause)
    }
}

impl<G: HoldsGroup<Role> + Interruptible, Role> HoldsGroup<Role> for WithCancel<G> {
    fn end(self: Pin<&mut Self>, cause: Cause) -> Self::Output {
        self.inner().end(cause)
    }
}
