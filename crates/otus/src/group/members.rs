//! The collections of futures that a group accepts.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::executor::Operation;

/// A tuple of two to eight futures, or an array or a `Vec` of futures. This trait is sealed.
pub trait Members: sealed::Members {
    /// The members' outputs, in a collection of the same shape.
    type Results;

    #[doc(hidden)]
    fn results(slots: Self::Slots) -> Self::Results;
}

/// [`Members`] whose outputs are all [`Result`]s. This trait is sealed.
pub trait TryMembers: Members + sealed::Fallible {}

impl<M: Members + sealed::Fallible> TryMembers for M {}

pub(super) mod sealed {
    use super::{Context, Pin, Poll};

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

    pub trait Operations {}

    pub trait Outcome {
        fn is_success(&self) -> bool;
    }

    #[allow(missing_debug_implementations, reason = "it cannot be named outside")]
    pub enum Slot<F: Future> {
        Running(Pin<Box<F>>),
        Ended(F::Output),
    }
}

use sealed::{Outcome, Slot};

impl<T, E> Outcome for Result<T, E> {
    fn is_success(&self) -> bool {
        self.is_ok()
    }
}

impl<F: Future> Unpin for Slot<F> {}

impl<F: Future> Slot<F> {
    fn new(future: F) -> Self {
        Self::Running(Box::pin(future))
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Self::Running(future) = self else { return Poll::Pending };
        *self = Self::Ended(ready!(future.as_mut().poll(cx)));
        Poll::Ready(())
    }

    fn has_succeeded(&self) -> bool
    where
        F::Output: Outcome,
    {
        matches!(self, Self::Ended(output) if output.is_success())
    }

    fn into_output(self) -> F::Output {
        let Self::Ended(output) = self else { unreachable!("a group waits for every member") };
        output
    }
}

macro_rules! list {
    ([$($generics:tt)*] $members:ty, $slots:ty, $results:ty, |$list:ident, $change:ident| $map:expr) => {
        impl<F: Future, $($generics)*> Members for $members {
            type Results = $results;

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

        impl<F: Future<Output: Outcome>, $($generics)*> sealed::Fallible for $members {
            fn has_succeeded(slots: &$slots, index: usize) -> bool {
                slots[index].has_succeeded()
            }
        }

        impl<F: Operation, $($generics)*> sealed::Operations for $members {}
    };
}

list!([] Vec<F>, Vec<Slot<F>>, Vec<F::Output>, |list, f| list.into_iter().map(f).collect());
list!([const N: usize] [F; N], [Slot<F>; N], [F::Output; N], |list, f| list.map(f));

macro_rules! tuple {
    ($($member:ident $index:tt)+) => {
        impl<$($member: Future),+> Members for ($($member,)+) {
            type Results = ($($member::Output,)+);

            fn results(slots: Self::Slots) -> Self::Results {
                ($(slots.$index.into_output(),)+)
            }
        }

        impl<$($member: Future),+> sealed::Members for ($($member,)+) {
            type Slots = ($(Slot<$member>,)+);

            fn count(&self) -> usize {
                [$($index),+].len()
            }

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

        impl<$($member: Future<Output: Outcome>),+> sealed::Fallible for ($($member,)+) {
            fn has_succeeded(slots: &Self::Slots, index: usize) -> bool {
                [$(slots.$index.has_succeeded()),+][index]
            }
        }

        impl<$($member: Operation),+> sealed::Operations for ($($member,)+) {}
    };
}

tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
tuple!(A 0 B 1 C 2 D 3 E 4);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
