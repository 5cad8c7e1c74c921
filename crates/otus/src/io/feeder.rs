//! The reads of Otus's own streams, for any other: the same consumers, fed by `recv`.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::Bytes;

use crate::buf::Chunk;
use crate::driver::{Consumer, Gate, Inbox};
use crate::scheduler::fair_step;

/// A stream of any type, with the `recv` that is under way on it.
pub(crate) trait Chunks: Send {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Chunk>>>;

    /// Drops the `recv`.
    fn stop(&mut self);

    /// Drops the `recv`, and has the next one give `bytes`.
    fn put_back(&mut self, bytes: Bytes);
}

pub(super) struct Feeder<C: Consumer> {
    chunks: Box<dyn Chunks>,
    /// `None` once finished.
    consumer: Option<C>,
    inbox: Inbox,
}

impl<C: Consumer> Feeder<C> {
    pub(super) fn new(chunks: Box<dyn Chunks>, consumer: C) -> Self {
        Self { chunks, consumer: Some(consumer), inbox: Inbox::default() }
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<C::Output> {
        let consumer = self.consumer.as_mut().expect("an operation was polled after it completed");
        let output = loop {
            if consumer.must_scan() {
                consumer.scan();
            } else if let Some(output) = consumer.take(&mut self.inbox) {
                break output;
            } else if !consumer.must_scan() {
                // A stream of the user's may not hear the scopes, and may always be ready.
                let received = ready!(Gate::poll_part(cx, |cx| self.chunks.poll_next(cx)));
                match received {
                    Ok(Some(chunk)) => self.inbox.unread(chunk.into_shared()),
                    Ok(None) => self.inbox.finish(None, true),
                    Err(error) => {
                        consumer.retract(&mut self.inbox);
                        break consumer.fail(error);
                    }
                }
                ready!(fair_step(cx, |_| Poll::Ready(())));
            }
        };
        self.consumer = None;
        self.put_back();
        Poll::Ready(output)
    }

    fn put_back(&mut self) {
        self.chunks.stop();
        let unused = Vec::from_iter(std::iter::from_fn(|| self.inbox.pop_chunk()));
        for bytes in unused.into_iter().rev() {
            self.chunks.put_back(bytes);
        }
    }
}

impl<C: Consumer> Drop for Feeder<C> {
    fn drop(&mut self) {
        if let Some(mut consumer) = self.consumer.take() {
            consumer.give_back(&mut self.inbox);
            self.put_back();
        }
    }
}
