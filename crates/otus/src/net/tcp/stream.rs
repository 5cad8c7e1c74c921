//! A TCP connection.

use std::io;
use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use crate::base::named::operation;
use crate::driver::os::{Descriptor, ip_address};
use crate::driver::{Core, Kind, Object, Release};
use crate::executor::Handle;
use crate::io::futures::Peek;
use crate::io::stream::{read_methods, write_methods};
use crate::net::options::{socket_methods, tcp_options};

/// A TCP connection. Clones are the same connection, so one task can read while another writes.
#[derive(Clone, Debug)]
pub struct TcpStream {
    pub(crate) object: Object,
}

impl TcpStream {
    pub(super) fn new(core: &Arc<Core>, socket: Descriptor) -> io::Result<Self> {
        Ok(Self { object: Object::new(core, socket, Kind::TcpStream)? })
    }

    /// Takes over a connection, and makes it non-blocking.
    pub fn from_std(handle: &Handle, stream: net::TcpStream) -> io::Result<Self> {
        let socket = Descriptor::adopt_socket(stream)?;
        let kind = socket.socket_kind(Kind::TcpStream)?;
        Ok(Self { object: Object::new(&handle.core, socket, kind)? })
    }

    /// Takes the connection out of the context, in blocking mode, with the bytes that were read
    /// ahead from it. The call closes it for every clone; a dropped write is finished first.
    /// Finish or drop its reads beforehand: bytes that a waiting read holds are not returned.
    ///
    /// The system reports a broken connection only once. If it has told Otus already, this fails
    /// with that error, so that the socket cannot pass for one that ended cleanly. On Linux, when
    /// there are bytes to return, it succeeds instead and the socket's reads fail.
    ///
    /// A cancel or a drop closes the connection.
    pub fn into_std(self) -> IntoStdStream {
        IntoStdStream(Release::new(&self.object))
    }

    /// A duplicate of the socket, for options that have no method here. Do not read from it, or
    /// make it blocking.
    pub fn try_clone_to_std(&self) -> io::Result<net::TcpStream> {
        self.object.note_duplicate();
        self.with_socket(Descriptor::try_clone_to_std)
    }

    /// Waits as [`recv`](Self::recv) does and gives the same result, but leaves the bytes for the
    /// next read. It takes its turn among the reads, and a cancel or a drop loses nothing.
    ///
    /// Another `peek` shows the same bytes, even if more have arrived. To look at a certain number,
    /// use a [`reader`](Self::reader).
    pub fn peek(&self) -> Peek {
        Peek::new((&self.object).into())
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| ip_address(socket.peer_address()?))
    }

    /// Probes the peer after `idle` of silence and then every `interval`, both in whole seconds.
    pub fn set_keepalive_times(&self, idle: Duration, interval: Duration) -> io::Result<()> {
        self.with_socket(|socket| socket.set_keepalive_times(idle, interval))
    }

    pub(crate) fn set_default_keepalive(&self) -> io::Result<()> {
        self.set_keepalive_times(Duration::from_secs(60), Duration::from_secs(10))
    }

    /// The options that an acceptor and a connector give their connections.
    pub(crate) fn set_service_defaults(&self) -> io::Result<()> {
        self.set_nodelay(true).and_then(|()| self.set_default_keepalive())
    }
}

read_methods!(TcpStream);
write_methods!(TcpStream);
socket_methods!(TcpStream);
tcp_options!(TcpStream);

/// The operation of [`TcpStream::into_std`].
#[must_use = "dropping this closes the connection"]
pub struct IntoStdStream(Release);

operation!(IntoStdStream => io::Result<(net::TcpStream, Vec<u8>)>, |this, cx| {
    let (socket, inbox) = ready!(this.0.poll(cx))?;
    Poll::Ready(Ok((socket.into_std()?, inbox.into_bytes())))
});
