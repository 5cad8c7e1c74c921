//! Moving one stream into another.

use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{error, fmt, io};

use super::pump::Pump;
use super::traits::{ReadStream, WriteStream};
use crate::buf::Chunk;
use crate::executor::Operation;

/// Writes each chunk of `from` to `to` until `from` ends, and gives the count. `to` stays open.
///
/// After a cancel or any other error, the next read of `from` gets what was not written. After a
/// drop, the chunk that was being written is still delivered.
///
/// On Linux, bulk from a TCP stream to another socket is spliced, and so never leaves the kernel.
pub fn copy<R: ReadStream, W: WriteStream>(from: &R, to: &W) -> CopyOneWay<R, W> {
    CopyOneWay(Pump::new(from, to, false))
}

/// An [`io::Error`], with the counts that a copy had reached. `?` turns it into the former.
#[derive(Debug)]
pub struct CopyError {
    pub(super) error: io::Error,
    pub(super) copied: u64,
    pub(super) copied_back: u64,
}

impl CopyError {
    /// The bytes written to the second stream.
    pub fn copied(&self) -> u64 {
        self.copied
    }

    /// The bytes that [`copy_both_ways`](super::copy_both_ways) had written to the first stream.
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
            Err(failure) => {
                Err(CopyError { error: failure.into_error(), copied: pump.copied, copied_back: 0 })
            }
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
