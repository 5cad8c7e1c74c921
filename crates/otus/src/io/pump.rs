//! One direction of a copy: it reads a chunk, writes it, and reads the next.
//!
//! While the chunks are large, and the streams allow it, it splices instead. That takes more system
//! calls for each step, and so pays only for bulk.

use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::traits::Internal;
use super::{ReadStream, WriteStream};
use crate::base::error::is_cancelled;
use crate::buf::Chunk;
use crate::driver::{Gate, SpliceIn, SpliceOut, Splicer};
use crate::scheduler::fair_step;

/// A step that moves this much is bulk.
const BULK: usize = 32 * 1024;
/// Splicing stops after this many smaller steps in a row. The end of each burst is one.
const SMALL_STEPS: u8 = 4;

// Otus's own splicing is marked as safe to unwind, so that whether a copy is depends on its streams alone.
pub(super) struct Pump<R: ReadStream, W: WriteStream> {
    from: R,
    to: W,
    stage: Stage<R, W>,
    /// With the small steps that it may still take.
    splicer: Option<(AssertUnwindSafe<Box<Splicer>>, u8)>,
    pub(super) copied: u64,
    passes_on_end: bool,
    /// It must read no more.
    pub(super) is_stopped: bool,
}

enum Stage<R: ReadStream, W: WriteStream> {
    Reading(R::Recv),
    Writing(W::WriteAll<Chunk>),
    SplicingIn(AssertUnwindSafe<SpliceIn>),
    SplicingOut(AssertUnwindSafe<SpliceOut>),
    ShuttingDown(W::Shutdown),
    Over,
}

impl<R: ReadStream, W: WriteStream> Pump<R, W> {
    pub(super) fn new(from: &R, to: &W, passes_on_end: bool) -> Self {
        let (stage, from, to) = (Stage::Reading(from.recv()), from.clone(), to.clone());
        Self { from, to, stage, splicer: None, copied: 0, passes_on_end, is_stopped: false }
    }

    /// Once it has given its result, it gives `Ok`.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = ready!(Gate::poll_part(cx, |cx| self.advance(cx)));
        (self.stage, self.splicer) = (Stage::Over, None);
        Poll::Ready(result)
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Reading(_) | Stage::SplicingIn(_) if self.is_stopped => Stage::Over,
                Stage::Reading(recv) => {
                    match ready!(Pin::new(recv).poll(cx)).inspect_err(|_| self.is_stopped = true)? {
                        Some(chunk) => Stage::Writing(self.to.write_all(chunk)),
                        None if self.passes_on_end => Stage::ShuttingDown(self.to.shutdown()),
                        None => Stage::Over,
                    }
                }
                Stage::SplicingIn(read) => {
                    match ready!(read.0.poll(cx))
                        .inspect_err(|_| self.is_stopped = true)?
                        .zip(self.splicer.as_ref())
                    {
                        Some((spliced, (splicer, _))) => {
                            Stage::SplicingOut(AssertUnwindSafe(splicer.write(spliced)))
                        }
                        None => Stage::Reading(self.from.recv()),
                    }
                }
                Stage::Writing(write) => {
                    let count = match ready!(Pin::new(write).poll(cx)) {
                        Ok((count, _)) => count,
                        Err(failure) => {
                            let count = failure.transferred();
                            let (error, mut unsent) = failure.into_parts();
                            let count = unsent.split_to(count).len();
                            return self.fail(error, count, unsent);
                        }
                    };
                    self.stage = self.next_read(count);
                    // Streams of the user's may always be ready.
                    ready!(fair_step(cx, |_| Poll::Ready(())));
                    continue;
                }
                Stage::SplicingOut(write) => match ready!(write.0.poll(cx)) {
                    Ok(count) => self.next_read(count),
                    Err(failure) => {
                        let count = failure.transferred();
                        let (error, unsent) = failure.into_parts();
                        return self.fail(error, count, unsent.into());
                    }
                },
                Stage::ShuttingDown(shutdown) => return Pin::new(shutdown).poll(cx),
                Stage::Over => return Poll::Ready(Ok(())),
            };
        }
    }

    /// Counts a step that has been written whole, and chooses how to make the next.
    #[inline]
    fn next_read(&mut self, count: usize) -> Stage<R, W> {
        self.copied += count as u64;
        if count >= BULK {
            let new = || {
                let from = self.from.__splice_from(Internal)?;
                Some(AssertUnwindSafe(
                    Splicer::new(from.0, self.to.__splice_to(Internal)?.0)?.into(),
                ))
            };
            let splicer = self.splicer.take().map(|(splicer, _)| splicer).or_else(new);
            self.splicer = splicer.map(|splicer| (splicer, SMALL_STEPS));
        } else {
            self.splicer.take_if(|(_, steps_left)| {
                *steps_left -= 1;
                *steps_left == 0
            });
        }
        match &self.splicer {
            Some((splicer, _)) => Stage::SplicingIn(AssertUnwindSafe(splicer.read())),
            None => Stage::Reading(self.from.recv()),
        }
    }

    fn fail(&mut self, error: io::Error, sent: usize, unsent: Chunk) -> Poll<io::Result<()>> {
        self.copied += sent as u64;
        self.from.unread(unsent);
        self.is_stopped |= is_cancelled(&error);
        Poll::Ready(Err(error))
    }
}
