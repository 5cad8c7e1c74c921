//! The future behind every read, receive and accept.

use std::hint;
use std::mem::{self, ManuallyDrop};
use std::task::{Context, Poll};

use super::consumer::Consumer;

/// Where a read gets its input. It holds the read's place among the stream's readers, from its first
/// poll until it gives its result or is dropped.
pub(crate) trait Feed {
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output>;

    /// The read is being dropped, whether or not it has ended.
    fn leave<C: Consumer>(&mut self, consumer: &mut C);

    /// Whether it has anything to drop once it has given its result. Most let go of their stream then.
    #[inline(always)]
    fn needs_drop_when_done(&self) -> bool {
        false
    }
}

/// The consumer has the read's buffer. Were it inside an enum of feeds, the compiler would copy it
/// from place to place while making the read, which takes as long as all the rest of a short one.
///
/// Most reads end with nothing left to drop, and yet the calls that find that out take a quarter of a
/// short one's time. So such a read forgets its parts, and its drop is one test.
pub(crate) struct ReadFrom<F: Feed, C: Consumer>(ManuallyDrop<Option<(F, C)>>);

impl<F: Feed, C: Consumer> ReadFrom<F, C> {
    #[inline(always)]
    pub(crate) fn new<T>(stream: T, consumer: C) -> Self
    where
        F: From<T>,
    {
        Self(ManuallyDrop::new(Some((F::from(stream), consumer))))
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<C::Output> {
        let (feed, consumer) = self.0.as_mut().expect("an operation was polled after it completed");
        let poll = feed.poll(consumer, cx);
        if poll.is_ready() && !feed.needs_drop_when_done() && !consumer.needs_drop_when_done() {
            mem::forget(self.0.take());
        }
        poll
    }

    #[inline(never)]
    fn leave(&mut self) {
        if let Some((mut feed, mut consumer)) = self.0.take() {
            feed.leave(&mut consumer);
        }
    }
}

impl<F: Feed, C: Consumer> Drop for ReadFrom<F, C> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.is_some() {
            hint::cold_path();
            self.leave();
        }
    }
}
