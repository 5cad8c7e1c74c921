//! Moving one stream into another.

use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{error, fmt, io};

use super::pump::Pump;
use super::{ReadStream, Stream, WriteStream};
use crate::buf::Chunk;
use crate::executor::Operation;

/// Writes each chunk of `from` to `to` until `from` ends, and gives the count. `to` stays open.
///
/// After a cancel or any other error, the next read of `from` gets what was not written. A drop
/// may lose the one chunk that is being written.
///
/// On Linux, bulk from a TCP stream to another socket is spliced, and so never leaves the kernel.
pub fn copy<R: ReadStream, W: WriteStream>(from: &R, to: &W) -> CopyOneWay<R, W> {
    CopyOneWay(Pump::new(from, to, false))
}

/// Copies each stream to the other, and gives the counts from `near` to `far` and back. When one
/// ends, the other's writing side is shut down, and the opposite direction carries on.
///
/// When a read fails, both directions stop. When a write fails, what its peer has sent is still
/// delivered before the error is reported. A cancel and a drop do what they do to [`copy`].
pub fn copy_both_ways<A: Stream, B: Stream>(near: &A, far: &B) -> CopyBothWays<A, B> {
    CopyBothWays {
        forth: Pump::new(near, far, true),
        back: Pump::new(far, near, true),
        error: None,
        back_goes_first: false,
    }
}

/// An [`io::Error`], with the counts that a copy had reached. `?` turns it into the former.
#[derive(Debug)]
pub struct CopyError {
    error: io::Error,
    copied: u64,
    copied_back: u64,
}

impl CopyError {
    /// The bytes written to the second stream.
    pub fn copied(&self) -> u64 {
        self.copied
    }

    /// The bytes that [`copy_both_ways`] had written to the first stream.
    pub fn copied_back(&self) -> u64 {
        self.copied_back
    }
}

impl crate::scope::ScopeError for CopyError {
    fn from_scope(error: io::Error) -> Self {
        Self { error, copied: 0, copied_back: 0 }
    }
}

impl Deref for CopyError {
    type Target = io::Error;

    fn deref(&self) -> &io::Error {
        &self.error
    }
}

impl From<CopyError> for io::Error {
    fn from(failure: CopyError) -> Self {
        failure.error
    }
}

impl fmt::Display for CopyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (after {} bytes)", self.error, self.copied + self.copied_back)
    }
}

impl error::Error for CopyError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.error.source()
    }
}

/// The future of [`copy`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct CopyOneWay<R: ReadStream, W: WriteStream>(Pump<R, W>);

impl<R: ReadStream, W: WriteStream> Unpin for CopyOneWay<R, W> {}

impl<R: ReadStream, W: WriteStream> Future for CopyOneWay<R, W> {
    type Output = Result<u64, CopyError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let pump = &mut self.get_mut().0;
        Poll::Ready(match ready!(pump.poll(cx)) {
            Ok(()) => Ok(pump.copied),
            Err(error) => Err(CopyError { error, copied: pump.copied, copied_back: 0 }),
        })
    }
}

impl<R, W> Operation for CopyOneWay<R, W>
where
    R: ReadStream<Recv: Operation>,
    W: WriteStream<WriteAll<Chunk>: Operation>,
{
}

impl<R: ReadStream, W: WriteStream> fmt::Debug for CopyOneWay<R, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CopyOneWay").field("copied", &self.0.copied).finish_non_exhaustive()
    }
}

/// The future of [`copy_both_ways`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct CopyBothWays<A: Stream, B: Stream> {
    forth: Pump<A, B>,
    back: Pump<B, A>,
    error: Option<io::Error>,
    /// They take turns, or a busy direction would use up every share of the job.
    back_goes_first: bool,
}

impl<A: Stream, B: Stream> Unpin for CopyBothWays<A, B> {}

impl<A: Stream, B: Stream> Future for CopyBothWays<A, B> {
    type Output = Result<(u64, u64), CopyError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { forth, back, error, back_goes_first } = self.get_mut();
        let mut is_over = |poll: Poll<io::Result<()>>| {
            poll.map_err(|failure| _ = error.get_or_insert(failure)).is_ready()
        };
        let both_over = loop {
            let early = back_goes_first.then(|| back.poll(cx));
            let both_over =
                is_over(forth.poll(cx)) & is_over(early.unwrap_or_else(|| back.poll(cx)));
            if forth.is_stopped == back.is_stopped {
                break both_over;
            }
            (forth.is_stopped, back.is_stopped) = (true, true);
        };
        if !both_over {
            *back_goes_first ^= true;
            return Poll::Pending;
        }
        let (copied, copied_back) = (forth.copied, back.copied);
        Poll::Ready(match error.take() {
            None => Ok((copied, copied_back)),
            Some(error) => Err(CopyError { error, copied, copied_back }),
        })
    }
}

impl<A, B> Operation for CopyBothWays<A, B>
where
    A: Stream<Recv: Operation, WriteAll<Chunk>: Operation, Shutdown: Operation>,
    B: Stream<Recv: Operation, WriteAll<Chunk>: Operation, Shutdown: Operation>,
{
}

impl<A: Stream, B: Stream> fmt::Debug for CopyBothWays<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CopyBothWays").finish_non_exhaustive()
    }
}
