//! The reads of a TLS stream. Each takes plaintext only as it completes, so a drop loses none.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use super::connection::{Connection, Place, Side};
use super::named::tls_operation;
use super::sender::lock;
use super::session::Session;
use crate::base::ambient;
use crate::buf::{BLOCK, BufError, BufResult, Chunk, ReadBuf};
use crate::io::Stream;

/// `None` once finished.
struct Read<S: Stream>(Option<(Option<S::Recv>, Place<S>)>);

impl<S: Stream> Read<S> {
    fn new(connection: &Arc<Connection<S>>) -> Self {
        Self(Some((None, Place::new(connection, Side::Reading))))
    }

    /// Waits for `need` bytes or a clean end. `take` is given the session if the turn had come.
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        need: usize,
        take: impl FnOnce(io::Result<()>, Option<&mut Session>) -> T,
    ) -> Poll<T> {
        let (recv, place) = self.0.as_mut().expect("an operation was polled after it completed");
        let mut has_turn = false;
        let result = ready!(place.poll(cx, |connection, _, cx| {
            has_turn = true;
            fill(connection, recv, need, cx)
        }));
        let output = take(result, has_turn.then(|| lock(&place.connection.session)).as_deref_mut());
        self.0 = None;
        Poll::Ready(output)
    }
}

fn fill<S: Stream>(
    connection: &Arc<Connection<S>>,
    recv: &mut Option<S::Recv>,
    need: usize,
    cx: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    loop {
        let session = lock(&connection.session);
        if let Some(result) = (session.held() >= need).then_some(Ok(())).or_else(|| session.end()) {
            return Poll::Ready(result);
        }
        drop(session);
        let receiving = recv.get_or_insert_with(|| connection.transport.recv());
        let records = ready!(ambient::shielded(|| Pin::new(receiving).poll(cx)))?;
        *recv = None;
        connection.absorb(records.as_deref());
    }
}

/// The operation of [`TlsStream::recv`](super::TlsStream::recv).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Recv<S: Stream>(Read<S>);

impl<S: Stream> Recv<S> {
    pub(super) fn new(connection: &Arc<Connection<S>>) -> Self {
        Self(Read::new(connection))
    }
}

tls_operation!(Recv<S> => io::Result<Option<Chunk>>, |this, cx| {
    this.0.poll(cx, 1, |result, session| {
        result.map(|()| session?.pop(usize::MAX).map(Chunk::from))
    })
});

struct Append<S: Stream, B> {
    read: Read<S>,
    buffer: B,
    most: usize,
}

impl<S: Stream, B: ReadBuf> Append<S, B> {
    fn poll(&mut self, cx: &mut Context<'_>, exactly: bool) -> Poll<BufResult<usize, B>> {
        let Self { read, buffer, most } = self;
        read.poll(cx, if exactly { *most } else { 1 }, |result, session| {
            let (mut buffer, mut taken) = (mem::take(buffer), 0);
            if let Some(session) = session.filter(|_| exactly || result.is_ok()) {
                while let Some(bytes) = session.pop(*most - taken) {
                    buffer.append_bytes(&bytes);
                    taken += bytes.len();
                }
            }
            match result {
                Err(error) => Err(BufError::new(error, taken, buffer)),
                Ok(()) if exactly && taken < *most => {
                    Err(BufError::new(io::ErrorKind::UnexpectedEof.into(), taken, buffer))
                }
                Ok(()) => Ok((taken, buffer)),
            }
        })
    }
}

/// The operation of [`TlsStream::read_some`](super::TlsStream::read_some).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadSome<S: Stream, B>(Append<S, B>);

impl<S: Stream, B: ReadBuf> ReadSome<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B) -> Self {
        let most = Some(buffer.spare()).filter(|&spare| spare > 0).unwrap_or(BLOCK);
        Self(Append { read: Read::new(connection), buffer, most })
    }
}

tls_operation!(ReadSome<S, B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx, false));

/// The operation of [`TlsStream::read_exact`](super::TlsStream::read_exact).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadExact<S: Stream, B>(Append<S, B>);

impl<S: Stream, B: ReadBuf> ReadExact<S, B> {
    pub(super) fn new(connection: &Arc<Connection<S>>, buffer: B, count: usize) -> Self {
        Self(Append { read: Read::new(connection), buffer, most: count })
    }
}

tls_operation!(ReadExact<S, B: ReadBuf> => BufResult<usize, B>, |this, cx| this.0.poll(cx, true));
