//! The group that has one winner, and drops the rest.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use super::joined::FEW;
use super::{Group, Members};
use crate::base::waits;
use crate::driver::Gate;
use crate::executor::Operation;

/// Waits for the first member to end, and drops the others. The leftmost wins a tie.
///
/// A tuple gives a [`Winner`]. An array or a `Vec` gives the winner's position and output, or `None`
/// if it is empty.
///
/// A dropped read loses no data, but its buffer is gone, and a dropped write may still be sent.
/// [`first`](super::first) gives every result back. To keep a loser, race `&mut` it.
///
/// ```
/// use otus::group::{self, Winner};
/// use otus::{IoContext, sync};
///
/// let ctx = IoContext::new()?;
/// let (stop, (sender, receiver)) = (sync::Event::new(), sync::channel(1));
/// sender.try_send("hoot")?;
/// match ctx.block_on(group::race((stop.wait(), receiver.recv())))? {
///     Winner::First(_) => unreachable!("nobody set the event"),
///     Winner::Second(message) => assert_eq!(message?, Some("hoot")),
/// }
/// # std::io::Result::Ok(())
/// ```
#[inline]
pub fn race<M: Members>(members: M) -> Race<M> {
    Race(match members.count() {
        count @ 1..=FEW => Field::Few { slots: Some(members.into_slots()), count, start: 0 },
        _ => Field::Many(Box::new(Group::ending_with_first(members))),
    })
}

/// The future of [`race`]. It is an [`Operation`] if its members are.
#[must_use = "futures do nothing unless polled"]
pub struct Race<M: Members>(Field<M>);

/// A loop often has a small race for each message, and making a whole group would double its cost.
enum Field<M: Members> {
    /// `start` is the member to poll first, which a group chooses in the same way.
    Few {
        slots: Option<M::Slots>,
        count: usize,
        start: usize,
    },
    Many(Box<Group<M>>),
}

impl<M: Members> Field<M> {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<M::Winner> {
        let (slots, count, start) = match self {
            Self::Few { slots, count, start } => (slots, *count, start),
            Self::Many(group) => {
                return group.poll_members(cx).map(|(slots, winner)| M::winner(slots, winner));
            }
        };
        let running = slots.as_mut().expect("a race was polled after it completed");
        let (first, mut has_share) = (mem::take(start), !Gate::is_share_spent());
        for index in (first..count).chain(0..first) {
            if M::poll(running, index, cx).is_ready() {
                let slots = slots.take().expect("they were just polled");
                return Poll::Ready(M::winner(slots, Some(index)));
            } else if has_share && Gate::is_share_spent() {
                (has_share, *start) = (false, index + 1);
            }
        }
        Poll::Pending
    }
}

impl<M: Members> Future for Race<M> {
    type Output = M::Winner;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<M::Winner> {
        waits::combinator::<Self, _>(|| self.0.poll(cx))
    }
}

impl<M: Members<Slots: Send, Winner: Send> + 'static> Operation for Race<M> where Group<M>: Operation
{}

impl<M: Members> fmt::Debug for Race<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Race").finish_non_exhaustive()
    }
}

/// Which member of a tuple won a [`race`], and its output. A `match` on the value needs no arms for
/// places that the tuple lacks. [`race`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the winner may have failed, or received something"]
#[allow(missing_docs, reason = "each variant is named for its place")]
pub enum Winner<
    A,
    B,
    C = Infallible,
    D = Infallible,
    E = Infallible,
    F = Infallible,
    G = Infallible,
    H = Infallible,
> {
    First(A),
    Second(B),
    Third(C),
    Fourth(D),
    Fifth(E),
    Sixth(F),
    Seventh(G),
    Eighth(H),
}
