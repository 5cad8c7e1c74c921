//! The reads of Otus's own streams, for any other: the same consumers, fed by `recv`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Bytes;

use super::append::{Amount, Append};
use super::traits::Internal;
use super::until::Until;
use super::{Delimiter, ReadStream};
use crate::buf::{BufResult, ReadBuf};
use crate::driver::{Consumer, Gate, Inbox, read_at_once};
use crate::executor::Operation;
use crate::scheduler::fair_step;

/// Gives every [`ReadStream`] the reads that Otus's own streams have as inherent methods.
///
/// Dropping one loses nothing: what it took goes back through [`unread`](ReadStream::unread). It
/// is cancelled when its `recv` is. The buffer then has the bytes that came so far, except after
/// [`read_until`](Self::read_until). These reads hold no place in a queue, so make one at a time.
pub trait ReadStreamExt: ReadStream {
    /// Appends what one `recv` gives, up to the buffer's capacity, or growing it if it is full.
    /// The count is 0 only at the end.
    #[inline]
    fn read_some<B: ReadBuf>(&self, buffer: B) -> ComposedRead<Self, B> {
        ComposedRead::new(self, buffer, Amount::Some)
    }

    /// Appends exactly `count` bytes, or fails with
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
    #[inline]
    fn read_exact<B: ReadBuf>(&self, buffer: B, count: usize) -> ComposedRead<Self, B> {
        ComposedRead::new(self, buffer, Amount::Exactly(count))
    }

    /// Like [`read_exact`](Self::read_exact), but also appends the rest of the last `recv`: up to
    /// the buffer's capacity, or up to 64 KiB more if it has no room for `count`.
    fn read_at_least<B: ReadBuf>(&self, buffer: B, count: usize) -> ComposedRead<Self, B> {
        ComposedRead::new(self, buffer, Amount::AtLeast(count))
    }

    /// Like [`read_exact`](Self::read_exact), but an end before `limit` is no error.
    fn read_up_to<B: ReadBuf>(&self, buffer: B, limit: usize) -> ComposedRead<Self, B> {
        ComposedRead::new(self, buffer, Amount::UpTo(limit))
    }

    /// Appends the rest of the stream. If that is more than `limit` bytes, it appends `limit` and
    /// fails with [`FileTooLarge`](std::io::ErrorKind::FileTooLarge).
    fn read_to_end<B: ReadBuf>(&self, buffer: B, limit: usize) -> ComposedRead<Self, B> {
        ComposedRead::new(self, buffer, Amount::ToEnd(limit))
    }

    /// Appends the bytes up to and including `delimiter`, as
    /// [`TcpStream::read_until`](crate::net::TcpStream::read_until) does.
    #[inline]
    fn read_until<B: ReadBuf>(
        &self,
        buffer: B,
        delimiter: impl Delimiter,
        limit: usize,
    ) -> ComposedReadUntil<Self, B> {
        ComposedReadUntil(Feeder::new(self, Until::new(buffer, delimiter, limit)))
    }
}

impl<S: ReadStream> ReadStreamExt for S {}

struct Feeder<S: ReadStream, C: Consumer> {
    stream: S,
    /// `None` once finished.
    consumer: Option<C>,
    /// Until the first poll, if the stream's own inbox may be able to serve the read.
    gate: Option<Gate>,
    recv: Option<S::Recv>,
    inbox: Inbox,
}

impl<S: ReadStream, C: Consumer> Feeder<S, C> {
    #[inline]
    fn new(stream: &S, consumer: C) -> Self {
        // One of them is made now, so that the stream's `cancel` reaches a read that is not polled yet.
        let gate = stream.__read_ahead(Internal).map(|own| own.0.gate());
        let recv = gate.is_none().then(|| stream.recv());
        Self {
            stream: stream.clone(),
            consumer: Some(consumer),
            gate,
            recv,
            inbox: Inbox::default(),
        }
    }

    #[inline(always)]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<C::Output> {
        if let (Some(mut gate), Some(consumer), Some(own)) =
            (self.gate.take(), &mut self.consumer, self.stream.__read_ahead(Internal))
            && let Some(output) = read_at_once(own.0, &mut gate, consumer)
        {
            self.stream.__note_read(own);
            self.consumer = None;
            return Poll::Ready(output);
        }
        self.poll_by_recv(cx)
    }

    #[inline(never)]
    fn poll_by_recv(&mut self, cx: &mut Context<'_>) -> Poll<C::Output> {
        let consumer = self.consumer.as_mut().expect("an operation was polled after it completed");
        let (output, retracted) = loop {
            if consumer.must_scan() {
                consumer.scan();
            } else if let Some(output) = consumer.take(&mut self.inbox) {
                break (output, Bytes::new());
            } else if !consumer.must_scan() {
                let recv = Pin::new(self.recv.get_or_insert_with(|| self.stream.recv()));
                let received = ready!(Gate::poll_part(cx, |cx| recv.poll(cx)));
                self.recv = None;
                match received {
                    Ok(Some(chunk)) => self.inbox.unread(chunk.into()),
                    Ok(None) => self.inbox.finish(None, true),
                    Err(error) => {
                        let retracted = consumer.retract();
                        break (consumer.fail(error), retracted);
                    }
                }
                // A stream of the user's may always be ready.
                ready!(fair_step(cx, |_| Poll::Ready(())));
            }
        };
        self.consumer = None;
        self.put_back(retracted);
        Poll::Ready(output)
    }

    /// Puts back `taken` and, behind it, what the consumer has not reached.
    fn put_back(&mut self, taken: Bytes) {
        // First, since its drop may put back bytes that come later still.
        self.recv = None;
        let mut inbox = mem::take(&mut self.inbox);
        let unreached: Vec<Bytes> = std::iter::from_fn(|| inbox.pop(usize::MAX)).collect();
        for bytes in unreached.into_iter().rev().chain([taken]).filter(|bytes| !bytes.is_empty()) {
            self.stream.unread(bytes.into());
        }
    }
}

impl<S: ReadStream, C: Consumer> Drop for Feeder<S, C> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut consumer) = self.consumer.take() {
            self.put_back(consumer.give_back());
        }
    }
}

macro_rules! composed {
    ($(#[$doc:meta])* $name:ident, $consumer:ident) => {
        $(#[$doc])*
        #[must_use = "operations do nothing unless polled or submitted"]
        pub struct $name<S: ReadStream, B: ReadBuf>(Feeder<S, $consumer<B>>);

        impl<S: ReadStream, B: ReadBuf> Unpin for $name<S, B> {}

        impl<S: ReadStream, B: ReadBuf> Future for $name<S, B> {
            type Output = BufResult<usize, B>;

            #[inline(always)]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                self.get_mut().0.poll(cx)
            }
        }

        impl<S: ReadStream<Recv: Operation>, B: ReadBuf> Operation for $name<S, B> {}

        impl<S: ReadStream, B: ReadBuf> fmt::Debug for $name<S, B> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

composed! {
    /// The future of the reads in [`ReadStreamExt`] that end by a count.
    ComposedRead, Append
}
composed! {
    /// The future of [`ReadStreamExt::read_until`].
    ComposedReadUntil, Until
}

impl<S: ReadStream, B: ReadBuf> ComposedRead<S, B> {
    #[inline]
    fn new(stream: &S, buffer: B, amount: Amount) -> Self {
        Self(Feeder::new(stream, Append::new(buffer, amount)))
    }
}
