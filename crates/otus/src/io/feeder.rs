//! The reads of Otus's own streams, for any other: the same consumers, fed by `recv`.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::Bytes;

use crate::buf::Chunk;
use crate::driver::{Consumer, Feed, Gate, Inbox};
use crate::scheduler::fair_step;

/// A stream of any type, with the `recv` that is under way on it.
pub(crate) trait Chunks: Send {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Chunk>>>;

    /// Drops the `recv`.
    fn stop(&mut self);

    /// Drops the `recv`, and has the next one give `bytes`.
    fn put_back(&mut self, bytes: Bytes);
}

pub(super) struct Feeder {
    chunks: Box<dyn Chunks>,
    inbox: Inbox,
    has_ended: bool,
}

impl Feed for Feeder {
    #[inline(never)]
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        assert!(!self.has_ended, "an operation was polled after it completed");
        let cx = &mut Context::from_waker(cx.waker());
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
        self.end();
        Poll::Ready(output)
    }

    fn leave<C: Consumer>(&mut self, consumer: &mut C) {
        if !self.has_ended {
            consumer.give_back(&mut self.inbox);
            self.end();
        }
    }
}

impl Feeder {
    pub(super) fn new(chunks: Box<dyn Chunks>) -> Self {
        Self { chunks, inbox: Inbox::default(), has_ended: false }
    }

    /// Gives the stream back what the read has not used.
    fn end(&mut self) {
        self.has_ended = true;
        self.chunks.stop();
        let unused = Vec::from_iter(std::iter::from_fn(|| self.inbox.pop_chunk()));
        for bytes in unused.into_iter().rev() {
            self.chunks.put_back(bytes);
        }
    }
}
