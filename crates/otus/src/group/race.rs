//! The group that has one winner, and drops the rest.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Group, Members};
use crate::base::waits;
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
pub fn race<M: Members>(members: M) -> Race<M> {
    Race(Group::ending_with_first(members))
}

/// The future of [`race`]. It is an [`Operation`] if its members are.
#[must_use = "futures do nothing unless polled"]
pub struct Race<M: Members>(Group<M>);

impl<M: Members> Future for Race<M> {
    type Output = M::Winner;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<M::Winner> {
        let (slots, winner) = ready!(waits::combinator::<Self, _>(|| self.0.poll_members(cx)));
        Poll::Ready(M::winner(slots, winner))
    }
}

impl<M: Members<Winner: Send> + 'static> Operation for Race<M> where Group<M>: Operation {}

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
