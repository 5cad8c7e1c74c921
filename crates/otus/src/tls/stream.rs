//! The handle of a TLS connection.

use std::sync::Arc;
use std::{fmt, io};

use super::connection::Connection;
use super::read::{ReadExact, ReadSome, Recv};
use super::write::{self, Flush, Queue, QueueSlice, Shutdown, WriteAll};
use crate::buf::{BufError, Chunk, Contents, ReadBuf, WriteBuf};
use crate::driver::quota::offer_small;
use crate::executor::Handle;
use crate::io::traits::Small;
use crate::io::traits::forward_queue_methods;
use crate::io::{QueueStream, ReadStream, Stream, WriteStream};

/// A TLS connection over the transport `S`. Clones are the same connection, so one task can read
/// while another writes.
///
/// Call [`shutdown`](Self::shutdown) when you have written everything. A stream that is only
/// dropped looks cut to its peer.
#[derive(Clone)]
pub struct TlsStream<S: Stream>(pub(super) Arc<Connection<S>>);

impl<S: Stream> TlsStream<S> {
    /// Waits for plaintext, or gives `None` once the peer has sent its closing alert. If the
    /// transport ends without one, the error is
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
    ///
    /// A cancel or a drop loses nothing: the next read gets the bytes. Reads complete in the order
    /// of their first polls, and each keeps its turn until its result is taken or it is dropped.
    pub fn recv(&self) -> Recv<S> {
        Recv::new(&self.0)
    }

    /// Appends what has arrived to `buffer`, up to its capacity, or growing it if it is full. Gives
    /// the count, which is 0 only at a clean end.
    ///
    /// A cancel returns the buffer unchanged. A drop loses no byte.
    pub fn read_some<B: ReadBuf>(&self, buffer: B) -> ReadSome<S, B> {
        ReadSome::new(&self.0, buffer)
    }

    /// Appends exactly `count` bytes to `buffer`, or fails with
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
    ///
    /// On a cancel or any other error, the buffer has the bytes that came so far. After a drop,
    /// the next read gets them.
    pub fn read_exact<B: ReadBuf>(&self, buffer: B, count: usize) -> ReadExact<S, B> {
        ReadExact::new(&self.0, buffer, count)
    }

    /// Sends all of `buffer`, and gives its length once the transport has taken every record.
    /// Writes go out in the order of their first polls, and never interleave. Unlike a socket's,
    /// a write that is held unpolled may stop after its present piece, and stall later ones.
    ///
    /// The buffer is encrypted 64 KiB at a time, and what is encrypted must be sent. So a cancel
    /// reports the count that the peer will get, the last piece of which may still be going out. A
    /// dropped write is withdrawn if none of it was encrypted, and is otherwise finished. The next
    /// write or a task on the context does that; if the task outlasts the context's
    /// [`linger`](crate::Builder::linger), later writes fail.
    pub fn write_all<B: WriteBuf>(&self, buffer: B) -> WriteAll<S, B> {
        WriteAll::new(&self.0, buffer)
    }

    /// Adds `buffer` to the write queue, and is ready at once unless the queue is at its
    /// [limit](Self::set_queue_limit). An empty queue takes a message of any size.
    ///
    /// Queued bytes go out by themselves, at the latest when this thread's present batch of jobs
    /// ends, and in order among the other writes. Messages that wait together share records. If
    /// sending fails, what is queued is discarded, and every later queue, write, flush or shutdown
    /// gets the error.
    ///
    /// A message is taken whole or not at all. A cancel or a drop while it waits for room sends
    /// none of it; neither takes back what the queue has already.
    pub fn queue<B: WriteBuf>(&self, buffer: B) -> Queue<S, B> {
        Queue::new(&self.0, buffer)
    }

    /// Like [`queue`](Self::queue), with a copy of `bytes`.
    pub fn queue_slice<'a>(&'a self, bytes: &'a [u8]) -> QueueSlice<'a, S> {
        QueueSlice::new(&self.0, bytes)
    }

    /// Like [`queue`](Self::queue), but never waits. At the limit it fails with
    /// [`WouldBlock`](std::io::ErrorKind::WouldBlock), and gives the buffer back.
    pub fn try_queue<B: WriteBuf>(&self, buffer: B) -> Result<(), BufError<B>> {
        write::try_queue(&self.0, buffer)
    }

    /// Waits until the transport has all that was queued or written earlier, and reports the
    /// failure of a queued or dropped write. A cancel or a drop affects none of those.
    pub fn flush(&self) -> Flush<S> {
        Flush::new(&self.0)
    }

    /// How many queued bytes the transport has not finished sending, counted as plaintext.
    pub fn queued(&self) -> usize {
        self.0.sender.update(|outbox, _| outbox.queued())
    }

    /// Sets how many bytes may be queued before a further message must wait, for every clone. The
    /// default is 256 KiB.
    pub fn set_queue_limit(&self, bytes: usize) {
        self.0.sender.hand_over(|outbox, deferred| outbox.set_limit(bytes, deferred));
    }

    /// Sends the closing alert after the earlier writes, then ends the transport's writing side.
    /// It does not wait for the peer's alert, and reading goes on.
    ///
    /// A cancel or a drop leaves the stream open if earlier writes were still going out, and
    /// otherwise the shutdown is finished as a dropped write is.
    pub fn shutdown(&self) -> Shutdown<S> {
        Shutdown::new(&self.0)
    }

    /// Cancels every operation made before this call, polled yet or not. The stream stays usable.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// The stream underneath, for its addresses and options, or to close it. Reading it, writing
    /// it or cancelling its writes breaks the TLS connection.
    pub fn get_ref(&self) -> &S {
        &self.0.sender.transport
    }

    /// The context that was given to the handshake.
    pub fn handle(&self) -> Handle {
        self.0.sender.handle.clone()
    }

    /// The application protocol that both sides agreed on, if any.
    pub fn alpn_protocol(&self) -> Option<Vec<u8>> {
        self.0.session().protocol.alpn_protocol().map(<[u8]>::to_vec)
    }

    /// On a server, the name that the client asked for (SNI), if any.
    pub fn server_name(&self) -> Option<String> {
        match &self.0.session().protocol {
            rustls::Connection::Server(server) => server.server_name().map(str::to_owned),
            rustls::Connection::Client(_) => None,
        }
    }

    /// The certificates that the peer sent, in DER form. It is empty on a server that asked for none.
    ///
    /// Only the first, which is the peer's own, is verified. The peer may append any others, so
    /// never take them as proof of who it is, or of who signed its certificate.
    pub fn peer_certificates(&self) -> Vec<Vec<u8>> {
        let session = self.0.session();
        let chain = session.protocol.peer_certificates().unwrap_or_default();
        chain.iter().map(|certificate| certificate.to_vec()).collect()
    }
}

impl<S: Stream> ReadStream for TlsStream<S> {
    type Recv = Recv<S>;

    fn recv(&self) -> Recv<S> {
        self.recv()
    }

    fn unread(&self, chunk: Chunk) {
        self.0.unread(chunk.into());
    }
}

impl<S: Stream> WriteStream for TlsStream<S> {
    type WriteAll<B: Contents> = WriteAll<S, B>;
    type Shutdown = Shutdown<S>;

    fn write_all<B: WriteBuf>(&self, buffer: B) -> WriteAll<S, B> {
        self.write_all(buffer)
    }

    fn shutdown(&self) -> Shutdown<S> {
        self.shutdown()
    }

    fn __queue_small(&self, message: Small<'_>) -> io::Result<bool> {
        offer_small(message.0, self.queued(), |offer| self.0.sender.offer(offer, || true))
    }
}

impl<S: Stream> QueueStream for TlsStream<S> {
    type Queue<B: Contents> = Queue<S, B>;
    type QueueSlice<'a> = QueueSlice<'a, S>;
    type Flush = Flush<S>;

    forward_queue_methods!();
}

impl<S: Stream + fmt::Debug> fmt::Debug for TlsStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsStream").field("transport", self.get_ref()).finish_non_exhaustive()
    }
}
