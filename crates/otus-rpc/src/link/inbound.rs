//! Receiving frames, each within a time limit.

use crate::frame::{Decoder, Frame, FrameError};
use bytes::Bytes;
use futures_util::FutureExt;
use otus::io::ReadStream;
use otus::{Handle, time};
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

/// Why no more frames can be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InboundError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("a frame was still incomplete after {0:?}")]
    Slow(Duration),
    #[error("the connection ended in the middle of a frame")]
    Truncated,
    #[error("wrong flags: {0}")]
    Misdirected(&'static str),
}

impl From<InboundError> for io::Error {
    fn from(error: InboundError) -> Self {
        let kind = match error {
            InboundError::Io(error) => return error,
            InboundError::Frame(_) | InboundError::Misdirected(_) => io::ErrorKind::InvalidData,
            InboundError::Slow(_) => io::ErrorKind::TimedOut,
            InboundError::Truncated => io::ErrorKind::UnexpectedEof,
        };
        Self::new(kind, error)
    }
}

pub(crate) struct Inbound<S: ReadStream> {
    handle: Handle,
    stream: S,
    receiving: Option<S::Recv>,
    undecoded: Bytes,
    has_ended: bool,
    decoder: Decoder,
    timeout: Duration,
    /// Runs from the first wait within a frame, so a frame that comes whole costs no timer.
    deadline: Option<time::Sleep>,
}

impl<S: ReadStream> Inbound<S> {
    pub(crate) fn new(handle: &Handle, stream: S, timeout: Duration) -> Self {
        Self {
            handle: handle.clone(),
            stream,
            receiving: None,
            undecoded: Bytes::new(),
            has_ended: false,
            decoder: Decoder::default(),
            timeout,
            deadline: None,
        }
    }

    pub(crate) fn is_mid_frame(&self) -> bool {
        self.decoder.is_mid_frame()
    }

    /// Gives the frame that is arriving its whole time again, if that has run out.
    pub(crate) fn forgive_lateness(&mut self) {
        self.deadline.take_if(|sleep| sleep.deadline() <= time::now(&self.handle));
    }

    /// The next frame, with a body of at most `limit` bytes, or `None` at the end.
    #[inline]
    pub(crate) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        limit: u32,
    ) -> Poll<Result<Option<Frame>, InboundError>> {
        self.decoder.set_limit(limit);
        loop {
            match self.poll_has_more(cx)? {
                Poll::Ready(true) => {}
                Poll::Ready(false) if self.is_mid_frame() => Err(InboundError::Truncated)?,
                Poll::Ready(false) => return Poll::Ready(Ok(None)),
                Poll::Pending if self.is_mid_frame() => {
                    let start = || time::sleep(&self.handle, self.timeout);
                    ready!(self.deadline.get_or_insert_with(start).poll_unpin(cx))?;
                    Err(InboundError::Slow(self.timeout))?;
                }
                Poll::Pending => return Poll::Pending,
            }
            if let Some(frame) = self.decoder.decode(&mut self.undecoded)? {
                self.deadline = None;
                return Poll::Ready(Ok(Some(frame)));
            }
        }
    }

    /// Whether there are bytes to decode, as against the end of the stream.
    #[inline]
    pub(crate) fn poll_has_more(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        if self.undecoded.is_empty() && !self.has_ended {
            // Even an empty view would keep its block from the pool.
            self.undecoded = Bytes::new();
            let receiving = self.receiving.get_or_insert_with(|| self.stream.recv());
            let received = ready!(receiving.poll_unpin(cx));
            self.receiving = None;
            match received? {
                Some(chunk) => self.undecoded = chunk.into_bytes(),
                None => self.has_ended = true,
            }
        }
        Poll::Ready(Ok(!self.has_ended))
    }
}
