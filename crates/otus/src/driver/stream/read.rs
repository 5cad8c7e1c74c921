//! The future behind every read, receive and accept.

use std::task::{Context, Poll};

use super::consumer::Consumer;

/// Where a read gets its input. It holds the read's place among the stream's readers, from its first
/// poll until it gives its result or is dropped.
pub(crate) trait Feed {
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output>;

    /// The read is being dropped, whether or not it has ended.
    fn leave<C: Consumer>(&mut self, consumer: &mut C);
}

/// The consumer has the read's buffer. Were it inside an enum of feeds, the compiler would copy it
/// from place to place while making the read, which takes as long as all the rest of a short one.
pub(crate) struct ReadFrom<F: Feed, C: Consumer> {
    feed: F,
    consumer: C,
}

impl<F: Feed, C: Consumer> ReadFrom<F, C> {
    #[inline(always)]
    pub(crate) fn new<T>(stream: T, consumer: C) -> Self
    where
        F: From<T>,
    {
        Self { feed: F::from(stream), consumer }
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<C::Output> {
        self.feed.poll(&mut self.consumer, cx)
    }
}

impl<F: Feed, C: Consumer> Drop for ReadFrom<F, C> {
    #[inline(always)]
    fn drop(&mut self) {
        self.feed.leave(&mut self.consumer);
    }
}
