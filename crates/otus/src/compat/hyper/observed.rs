//! The stream that the server gives to hyper, which notes what hyper does with it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use hyper::rt::{Read, ReadBufCursor, Write};
use tokio::io::AsyncBufRead;

use super::progress::Progress;
use crate::compat::Compat;
use crate::io::Stream;

pub(super) struct Observed<S: Stream> {
    pub(super) io: Compat<S>,
    pub(super) progress: Option<Progress>,
    /// Set when hyper begins to end its side in good order.
    pub(super) is_shut_down: Arc<AtomicBool>,
}

impl<S: Stream> Observed<S> {
    fn note_write<T>(&self, poll: Poll<T>) -> Poll<T> {
        if let Some(progress) = &self.progress {
            progress.lock().is_writing = poll.is_pending();
        }
        poll
    }
}

impl<S: Stream> Read for Observed<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, progress, .. } = self.get_mut();
        let Some(progress) = progress else { return Pin::new(io).poll_read(cx, buf) };
        let filled = Pin::new(&mut *io).poll_fill_buf(cx);
        let mut state = progress.lock();
        state.is_reading = filled.is_pending();
        let bytes = ready!(filled)?;
        let count = state.framing.receive(&bytes[..bytes.len().min(buf.remaining())]);
        drop(state);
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
        let poll = Pin::new(&mut self.io).poll_write_vectored(cx, pieces);
        let count = ready!(self.note_write(poll))?;
        if let Some(progress) = &self.progress {
            let (mut state, mut left) = (progress.lock(), count);
            for piece in pieces {
                let sent = &piece[..piece.len().min(left)];
                state.framing.send(sent);
                left -= sent.len();
            }
        }
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.io).poll_flush(cx);
        self.note_write(poll)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_shut_down.store(true, Relaxed);
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
