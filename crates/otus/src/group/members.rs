//! The collections of futures that a group accepts.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Winner;
use super::interrupting::InGroup;
use crate::executor::Operation;
use crate::scope::{Cause, Outcome};

/// A tuple of two to eight futures, or an array or a `Vec` of futures. This trait is sealed.
pub trait Members: sealed::Members {
    /// The members' outputs, in a collection of the same shape.
    type Results;
    /// The output of a [`race`](super::race) among them.
    type Winner;

    #[doc(hidden)]
    fn results(slots: Self::Slots) -> Self::Results;

    #[doc(hidden)]
    fn winner(slots: Self::Slots, index: Option<usize>) -> Self::Winner;
}

/// [`Members`] that a group can end whatever they are waiting for: each is
/// [`Interruptible`](crate::scope::Interruptible), or gives `()`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a member's output cannot carry the error of its cancel: use `otus::group::race`",
    label = "each member must give `()`, or a `Result` whose error is `From<io::Error>`",
    note = "`race` and `otus::time::timeout` take any future, and so does `future.cancellable()`"
)]
pub trait InterruptibleMembers: Members + sealed::Interrupt<InGroup> {}

#[diagnostic::do_not_recommend]
impl<M: Members + sealed::Interrupt<InGroup>> InterruptibleMembers for M {}

/// [`InterruptibleMembers`] whose outputs are all [`Result`]s. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "each member must give a `Result` that can carry the error of its cancel",
    note = "its error must be `From<io::Error>`, or implement `otus::scope::ScopeError`",
    note = "`otus::group::all` and `otus::group::race` take any future"
)]
pub trait TryMembers: InterruptibleMembers + sealed::Fallible {}

impl<M: InterruptibleMembers + sealed::Fallible> TryMembers for M {}

pub(super) mod sealed {
    use super::{Cause, Context, Pin, Poll};

    pub trait Members {
        type Slots: Unpin;

        fn count(&self) -> usize;
        fn into_slots(self) -> Self::Slots;
        /// Ready once only: at the poll in which the member ends.
        fn poll(slots: &mut Self::Slots, index: usize, cx: &mut Context<'_>) -> Poll<()>;
    }

    pub trait Fallible: Members {
        fn has_succeeded(slots: &Self::Slots, index: usize) -> bool;
    }

    pub trait Interrupt<Role>: Members {
        /// Drops a member that has not ended, and gives it the output that says why.
        fn interrupt(slots: &mut Self::Slots, index: usize, cause: Cause);
    }

    pub trait Operations {}

    pub trait Verdict {
        fn is_success(&self) -> bool;
    }

    #[allow(missing_debug_implementations, reason = "it cannot be named outside")]
    pub enum Slot<F: Future> {
        Running(Pin<Box<F>>),
        Ended(F::Output),
    }
}

use sealed::{Slot, Verdict};

impl<T, E> Verdict for Result<T, E> {
    fn is_success(&self) -> bool {
        self.is_ok()
    }
}

impl<F: Future> Unpin for Slot<F> {}

impl<F: Future> Slot<F> {
    #[inline]
    fn new(future: F) -> Self {
        Self::Running(Box::pin(future))
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Self::Running(future) = self else { return Poll::Pending };
        *self = Self::Ended(ready!(future.as_mut().poll(cx)));
        Poll::Ready(())
    }

    fn interrupt<Role>(&mut self, cause: Cause)
    where
        F::Output: Outcome<F, Role>,
    {
        if let Self::Running(future) = self {
            *self = Self::Ended(Outcome::interrupted(future.as_mut(), cause));
        }
    }

    fn has_succeeded(&self) -> bool
    where
        F::Output: Verdict,
    {
        matches!(self, Self::Ended(output) if output.is_success())
    }

    fn into_output(self) -> F::Output {
        let Self::Ended(output) = self else { unreachable!("the member has ended") };
        output
    }
}

macro_rules! list {
    ([$($generics:tt)*] $members:ty, $slots:ty, $results:ty, |$list:ident, $change:ident| $map:expr) => {
        impl<F: Future, $($generics)*> Members for $members {
            type Results = $results;
            type Winner = Option<(usize, F::Output)>;

            fn winner(slots: Self::Slots, index: Option<usize>) -> Self::Winner {
                Some((index?, slots.into_iter().nth(index?)?.into_output()))
            }

            fn results($list: Self::Slots) -> $results {
                let $change = Slot::into_output;
                $map
            }
        }

        impl<F: Future, $($generics)*> sealed::Members for $members {
            type Slots = $slots;

            fn count(&self) -> usize {
                self.len()
            }

            fn into_slots(self) -> $slots {
                let ($list, $change) = (self, Slot::new);
                $map
            }

            fn poll(slots: &mut $slots, index: usize, cx: &mut Context<'_>) -> Poll<()> {
                slots[index].poll(cx)
            }
        }

        impl<F: Future<Output: Verdict>, $($generics)*> sealed::Fallible for $members {
            fn has_succeeded(slots: &$slots, index: usize) -> bool {
                slots[index].has_succeeded()
            }
        }

        impl<F: Future<Output: Outcome<F, Role>>, Role, $($generics)*> sealed::Interrupt<Role> for $members {
            fn interrupt(slots: &mut $slots, index: usize, cause: Cause) {
                slots[index].interrupt::<Role>(cause);
            }
        }

        impl<F: Operation, $($generics)*> sealed::Operations for $members {}
    };
}

list!([] Vec<F>, Vec<Slot<F>>, Vec<F::Output>, |list, f| list.into_iter().map(f).collect());
list!([const N: usize] [F; N], [Slot<F>; N], [F::Output; N], |list, f| list.map(f));

macro_rules! tuple {
    ($($member:ident $index:tt $place:ident)+) => {
        impl<$($member: Future),+> Members for ($($member,)+) {
            type Results = ($($member::Output,)+);
            type Winner = Winner<$($member::Output),+>;

            #[inline(always)]
            fn winner(slots: Self::Slots, index: Option<usize>) -> Self::Winner {
                match index {
                    $(Some($index) => Winner::$place(slots.$index.into_output()),)+
                    _ => unreachable!("a member wins"),
                }
            }

            fn results(slots: Self::Slots) -> Self::Results {
                ($(slots.$index.into_output(),)+)
            }
        }

        impl<$($member: Future),+> sealed::Members for ($($member,)+) {
            type Slots = ($(Slot<$member>,)+);

            fn count(&self) -> usize {
                [$($index),+].len()
            }

            #[inline(always)]
            fn into_slots(self) -> Self::Slots {
                ($(Slot::new(self.$index),)+)
            }

            fn poll(slots: &mut Self::Slots, index: usize, cx: &mut Context<'_>) -> Poll<()> {
                match index {
                    $($index => slots.$index.poll(cx),)+
                    _ => unreachable!("a group polls only its members"),
                }
            }
        }

        impl<$($member: Future<Output: Verdict>),+> sealed::Fallible for ($($member,)+) {
            fn has_succeeded(slots: &Self::Slots, index: usize) -> bool {
                [$(slots.$index.has_succeeded()),+][index]
            }
        }

        impl<Role, $($member: Future<Output: Outcome<$member, Role>>),+> sealed::Interrupt<Role> for ($($member,)+) {
            fn interrupt(slots: &mut Self::Slots, index: usize, cause: Cause) {
                match index {
                    $($index => slots.$index.interrupt::<Role>(cause),)+
                    _ => unreachable!("a group interrupts only its members"),
                }
            }
        }

        impl<$($member: Operation),+> sealed::Operations for ($($member,)+) {}
    };
}

tuple!(A 0 First B 1 Second);
tuple!(A 0 First B 1 Second C 2 Third);
tuple!(A 0 First B 1 Second C 2 Third D 3 Fourth);
tuple!(A 0 First B 1 Second C 2 Third D 3 Fourth E 4 Fifth);
tuple!(A 0 First B 1 Second C 2 Third D 3 Fourth E 4 Fifth F 5 Sixth);
tuple!(A 0 First B 1 Second C 2 Third D 3 Fourth E 4 Fifth F 5 Sixth G 6 Seventh);
tuple!(A 0 First B 1 Second C 2 Third D 3 Fourth E 4 Fifth F 5 Sixth G 6 Seventh H 7 Eighth);
