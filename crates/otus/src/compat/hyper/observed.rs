//! The stream that the server gives to hyper, which notes what hyper does with it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::rt::{Read, ReadBufCursor, Write};
use tokio::io::AsyncBufRead;

use super::progress::Progress;
use super::streams::Streams;
use crate::compat::Compat;
use crate::io::Stream;
use crate::sync::OneshotSender;

pub(super) struct Observed<S: Stream> {
    pub(super) io: Compat<S>,
    pub(super) progress: Progress,
    /// Whether a client that has ended its side is still answered.
    pub(super) allows_half_close: bool,
    /// Its drop tells that hyper, or the task of an upgraded connection, has let the stream go.
    pub(super) _in_use: OneshotSender<()>,
}

impl<S: Stream> Observed<S> {
    /// Sends the server's own HTTP/2 frames, if hyper's output is between two frames. If it is not,
    /// gives the count of bytes that hyper may write before this must be called again.
    fn poll_interject(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<usize>>> {
        loop {
            let mut turns = self.progress.lock();
            let Some(streams) = turns.http2().filter(|it| !it.interjected.is_empty()) else {
                return Poll::Ready(Ok(None));
            };
            if streams.output_before_gap() > 0 {
                return Poll::Ready(Ok(Some(streams.output_before_gap())));
            }
            let frames = streams.interjected.clone();
            turns.is_writing = true;
            drop(turns);
            let count = ready!(Pin::new(&mut self.io).poll_write(cx, &frames))?;
            if let Some(streams) = self.progress.lock().http2() {
                streams.interjected.drain(..count);
            }
        }
    }

    /// Fails if the client has left, so that the handler of its request is dropped.
    fn check_client(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        match Pin::new(&mut self.io).poll_fill_buf(cx)? {
            Poll::Ready([]) => {
                let cause = "the client left before it was answered";
                Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause))
            }
            _ => Ok(()),
        }
    }
}

impl<S: Stream> Read for Observed<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, progress, .. } = self.get_mut();
        let filled = Pin::new(&mut *io).poll_fill_buf(cx)?;
        let mut turns = progress.lock();
        if turns.http2().is_some_and(Streams::refuses_read) {
            // hyper reads again once it has handed the request out, or else its task is woken.
            return Poll::Pending;
        }
        turns.is_reading = filled.is_pending();
        let bytes = ready!(filled);
        let count = turns.receive(&bytes[..bytes.len().min(buf.remaining())]);
        drop(turns);
        buf.put_slice(&bytes[..count]);
        Pin::new(io).consume(count);
        Poll::Ready(Ok(()))
    }
}

impl<S: Stream> Write for Observed<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = match ready!(self.poll_interject(cx))? {
            None => Pin::new(&mut self.io).poll_write_vectored(cx, pieces),
            Some(most) => {
                let piece = pieces.iter().find(|it| !it.is_empty()).map_or(&[][..], |it| it);
                Pin::new(&mut self.io).poll_write(cx, &piece[..piece.len().min(most)])
            }
        };
        let mut turns = self.progress.lock();
        turns.is_writing = poll.is_pending();
        let count = ready!(poll)?;
        if let Some(streams) = turns.http2() {
            let mut left = count;
            for piece in pieces {
                let sent = &piece[..piece.len().min(left)];
                streams.send(sent);
                left -= sent.len();
            }
        }
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes each time that it is polled, whether or not it has written anything.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_interject(cx))?;
        let poll = Pin::new(&mut self.io).poll_flush(cx);
        let mut turns = self.progress.lock();
        turns.is_writing = poll.is_pending();
        let is_input_unwatched = turns.is_input_unwatched();
        drop(turns);
        if is_input_unwatched && !self.allows_half_close {
            self.check_client(cx)?;
        }
        poll
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.progress.lock().is_shut_down = true;
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
