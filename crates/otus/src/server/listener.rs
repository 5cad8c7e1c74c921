//! Where an acceptor's connections come from.

use std::net::SocketAddr;
use std::{fmt, io};

use crate::executor::Handle;
use crate::io::Stream;
use crate::net::{TcpListener, TcpStream};

/// A source of connections for an [`Acceptor`](super::Acceptor).
///
/// A handshake, such as that of TLS, belongs in each connection's own task, where a slow peer holds
/// nobody else up. So a TLS server listens with plain TCP.
pub trait Listener: Send + Sync + 'static {
    /// One connection.
    type Stream: Stream;
    /// Who is at its other end.
    type Peer: fmt::Debug + Send + Sync + 'static;

    /// The context that runs the connections.
    fn handle(&self) -> Handle;

    /// Waits for a connection. An error that [`is_cancelled`](crate::is_cancelled) recognises means
    /// that no more will come; after any other, the acceptor tries again.
    fn accept(&self) -> impl Future<Output = io::Result<(Self::Stream, Self::Peer)>> + Send;

    /// Stops listening, for every clone.
    fn close(&self);

    /// Ends a connection, for every clone.
    fn disconnect(stream: &Self::Stream);
}

/// Its connections have `TCP_NODELAY` set, so that no reply waits for the one before it to be
/// acknowledged. They have keep-alive too, so that a peer which has vanished is noticed within about
/// three minutes of silence.
impl Listener for TcpListener {
    type Stream = TcpStream;
    type Peer = SocketAddr;

    fn handle(&self) -> Handle {
        self.handle()
    }

    async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = self.accept().await?;
        // This fails only on a dead connection, whose first read says more.
        _ = stream.set_service_defaults();
        Ok((stream, peer))
    }

    fn close(&self) {
        self.close();
    }

    fn disconnect(stream: &TcpStream) {
        stream.close();
    }
}

#[cfg(unix)]
impl Listener for crate::net::UnixListener {
    type Stream = crate::net::UnixStream;
    type Peer = std::os::unix::net::SocketAddr;

    fn handle(&self) -> Handle {
        self.handle()
    }

    async fn accept(&self) -> io::Result<(Self::Stream, Self::Peer)> {
        self.accept().await
    }

    fn close(&self) {
        self.close();
    }

    fn disconnect(stream: &Self::Stream) {
        stream.close();
    }
}
