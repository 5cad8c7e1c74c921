//! One direction of a copy: it reads a chunk, writes it, and reads the next.
//!
//! While the chunks are large, and the streams allow it, it splices instead. That takes more system
//! calls for each step, and so pays only for bulk. Between two files, the kernel copies whole ranges.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::traits::{Native, ReadStream, WriteStream};
use crate::base::error::is_cancelled;
use crate::buf::{BufError, Chunk};
use crate::driver::file::Transfer;
use crate::driver::stream::finishing_writes;
use crate::driver::target::Target;
use crate::driver::{Gate, SpliceIn, SpliceOut, Splicer};
use crate::scheduler::fair_step;

/// A step that moves this much is bulk.
const BULK: usize = 32 * 1024;
/// Splicing stops after this many smaller steps in a row. The end of each burst is one.
const SMALL_STEPS: u8 = 4;

pub(super) struct Pump<R: ReadStream, W: WriteStream> {
    pub(super) from: R,
    pub(super) to: W,
    stage: Stage<R, W>,
    /// With the small steps that it may still take.
    splicer: Option<(Box<Splicer>, u8)>,
    /// It has yet to learn that the kernel cannot copy between its streams.
    may_transfer: bool,
    pub(super) copied: u64,
    passes_on_end: bool,
}

enum Stage<R: ReadStream, W: WriteStream> {
    Reading(R::Recv),
    Writing(W::WriteAll<Chunk>),
    SplicingIn(SpliceIn),
    SplicingOut(SpliceOut),
    Transferring(Box<Transfer>),
    ShuttingDown(W::Shutdown),
    Over,
}

/// Why a pump has stopped.
pub(super) enum Failure {
    Read(io::Error),
    Write(io::Error),
    /// A scope has fired, or this program has cancelled or closed a stream.
    Cancel(io::Error),
}

impl Failure {
    pub(super) fn new(error: io::Error, otherwise: fn(io::Error) -> Self) -> Self {
        if is_cancelled(&error) { Self::Cancel(error) } else { otherwise(error) }
    }

    pub(super) fn into_error(self) -> io::Error {
        let (Self::Read(error) | Self::Write(error) | Self::Cancel(error)) = self;
        error
    }
}

impl<R: ReadStream, W: WriteStream> Pump<R, W> {
    pub(super) fn new(from: &R, to: &W, passes_on_end: bool) -> Self {
        let (stage, from, to) = (Stage::Reading(from.recv()), from.clone(), to.clone());
        Self { from, to, stage, splicer: None, may_transfer: true, copied: 0, passes_on_end }
    }

    pub(super) fn is_reading(&self) -> bool {
        matches!(self.stage, Stage::Reading(_) | Stage::SplicingIn(_))
    }

    pub(super) fn is_writing(&self) -> bool {
        !self.is_reading() && !self.is_over()
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// Ends it. The piece in hand has left its stream, so its write is finished in the background.
    pub(super) fn stop(&mut self) {
        finishing_writes(|| self.stage = Stage::Over);
        self.splicer = None;
    }

    /// Once it has given its result, it gives `Ok`.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        // A stream of the user's may not hear the scopes.
        let result = ready!(Gate::poll_part(cx, |cx| self.advance(cx).map(Ok)));
        let result = match result.unwrap_or_else(|error| Err(Failure::Cancel(error))) {
            // A stream can time out by itself too, and is then broken.
            Err(Failure::Read(error) | Failure::Write(error))
                if error.kind() == io::ErrorKind::TimedOut && Gate::poll_scopes(cx).is_ready() =>
            {
                Err(Failure::Cancel(error))
            }
            result => result,
        };
        self.stop();
        Poll::Ready(result)
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let read_failure = |error| Failure::new(error, Failure::Read);
        loop {
            self.stage = match &mut self.stage {
                Stage::Reading(recv) => {
                    match ready!(Pin::new(recv).poll(cx)).map_err(read_failure)? {
                        Some(chunk) => Stage::Writing(self.to.write_all(chunk)),
                        None if self.passes_on_end => Stage::ShuttingDown(self.to.shutdown()),
                        None => Stage::Over,
                    }
                }
                Stage::SplicingIn(read) => {
                    match ready!(read.poll(cx)).map_err(read_failure)?.zip(self.splicer.as_ref()) {
                        Some((spliced, (splicer, _))) => Stage::SplicingOut(splicer.write(spliced)),
                        None => Stage::Reading(self.from.recv()),
                    }
                }
                Stage::Writing(write) => {
                    let (count, _) = ready!(Pin::new(write).poll(cx)).map_err(|failure| {
                        let sent = failure.transferred();
                        let (error, mut unsent) = failure.into_parts();
                        unsent.split_to(sent);
                        self.fail(BufError::new(error, sent, unsent))
                    })?;
                    self.stage = self.next_read(count);
                    // Streams of the user's may always be ready.
                    ready!(fair_step(cx, |_| Poll::Ready(())));
                    continue;
                }
                Stage::SplicingOut(write) => {
                    let count = ready!(write.poll(cx)).map_err(|failure| self.fail(failure))?;
                    self.next_read(count)
                }
                Stage::Transferring(transfer) => {
                    let count = ready!(transfer.poll(cx)).map_err(read_failure)?;
                    if let Err(error) = transfer.check_cancels() {
                        self.copied += count.unwrap_or(0) as u64;
                        return Poll::Ready(Err(Failure::Cancel(error)));
                    }
                    self.may_transfer = count != Some(0);
                    self.next_read(count.unwrap_or(0))
                }
                Stage::ShuttingDown(shutdown) => {
                    return Pin::new(shutdown)
                        .poll(cx)
                        .map_err(|it| Failure::new(it, Failure::Write));
                }
                Stage::Over => return Poll::Ready(Ok(())),
            };
        }
    }

    /// Counts a step that has been written whole, and chooses how to make the next.
    #[inline]
    fn next_read(&mut self, count: usize) -> Stage<R, W> {
        self.copied += count as u64;
        if count >= BULK {
            if self.may_transfer
                && let Some(Native(Target::File(from))) = self.from.native_input()
                && let Some(Native(Target::File(to))) = self.to.native_output()
                && let Some(transfer) = Transfer::new(from, to)
            {
                return Stage::Transferring(Box::new(transfer));
            }
            let new = || match (self.from.native_input()?, self.to.native_output()?) {
                (Native(Target::Source(from)), Native(Target::Source(to))) => {
                    Splicer::new(from, to).map(Box::new)
                }
                _ => None,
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
            Some((splicer, _)) => Stage::SplicingIn(splicer.read()),
            None => Stage::Reading(self.from.recv()),
        }
    }

    /// Takes a write's failure, whose buffer is what was not sent.
    fn fail(&mut self, failure: BufError<impl Into<Chunk>>) -> Failure {
        self.copied += failure.transferred() as u64;
        let (error, unsent) = failure.into_parts();
        self.from.unread(unsent.into());
        Failure::new(error, Failure::Write)
    }
}

impl<R: ReadStream, W: WriteStream> Drop for Pump<R, W> {
    fn drop(&mut self) {
        self.stop();
    }
}
