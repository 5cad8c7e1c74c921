//! Datagrams between Unix sockets.

use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use crate::base::named::operation;
use crate::buf::{Chunk, WriteBuf};
use crate::driver::os::{Descriptor, Protocol, address};
use crate::driver::{Kind, Object, Release};
use crate::executor::Handle;
use crate::net::datagram::{self, SendTo, datagram_methods, into_std, sealed};
use crate::net::options::{buffer_options, socket_methods};

/// A Unix socket for datagrams, which arrive whole and in order. Clones are the same socket.
#[derive(Clone, Debug)]
pub struct UnixDatagram {
    object: Object,
}

impl UnixDatagram {
    /// Creates a socket at `path`. The file stays until you remove it.
    pub fn bind(handle: &Handle, path: impl AsRef<Path>) -> io::Result<Self> {
        Self::bind_addr(handle, &address::of_path(path.as_ref())?)
    }

    /// Like [`bind`](Self::bind), for any address, such as an abstract one on Linux.
    pub fn bind_addr(handle: &Handle, address: &SocketAddr) -> io::Result<Self> {
        let this = Self::unbound(handle)?;
        this.with_socket(|socket| socket.bind(&address::to_system(address)?))?;
        Ok(this)
    }

    /// A socket with no name, which can send but cannot be answered.
    pub fn unbound(handle: &Handle) -> io::Result<Self> {
        Self::new(handle, Descriptor::local_socket(Protocol::Datagram)?)
    }

    /// Two unnamed sockets that are connected to each other.
    pub fn pair(handle: &Handle) -> io::Result<(Self, Self)> {
        let (one, other) = net::UnixDatagram::pair()?;
        Ok((Self::from_std(handle, one)?, Self::from_std(handle, other)?))
    }

    fn new(handle: &Handle, socket: Descriptor) -> io::Result<Self> {
        Ok(Self { object: Object::new(&handle.core, socket, Kind::LocalDatagram)? })
    }

    /// Takes over a socket, and makes it non-blocking.
    pub fn from_std(handle: &Handle, socket: net::UnixDatagram) -> io::Result<Self> {
        Self::new(handle, Descriptor::adopt_socket(socket)?)
    }

    /// Gives the socket back as [`UdpSocket::into_std`](crate::net::UdpSocket::into_std) does. A
    /// cancel or a drop closes it.
    pub fn into_std(self) -> IntoStdDatagram {
        IntoStdDatagram(Release::new(&self.object))
    }

    /// Makes the socket at `path` the destination of [`send`](Self::send), and the only sender
    /// that is heard.
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.connect_addr(&address::of_path(path.as_ref())?)
    }

    /// Like [`connect`](Self::connect), for any address.
    pub fn connect_addr(&self, address: &SocketAddr) -> io::Result<()> {
        self.with_socket(|socket| socket.connect(&address::to_system(address)?))
    }

    /// The address that this socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| Ok(address::from_system(&socket.local_address()?)))
    }

    /// The address that the socket is connected to.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| Ok(address::from_system(&socket.peer_address()?)))
    }

    /// Like [`send`](Self::send), to `address`. No event tells of room at that address, so while
    /// it is full the send is tried every 2 ms.
    pub fn send_to<B: WriteBuf>(&self, buffer: B, address: &SocketAddr) -> SendTo<B> {
        let to = address::to_system(address).unwrap_or_else(|_| address::unnamed());
        SendTo::new(&self.object, buffer, None, Some(to))
    }
}

impl datagram::Address for SocketAddr {}

impl sealed::Address for SocketAddr {
    fn from_system(address: sealed::System) -> io::Result<Self> {
        Ok(address::from_system(&address.0))
    }
}

datagram_methods!(UnixDatagram, SocketAddr);
socket_methods!(UnixDatagram);
buffer_options!(UnixDatagram);

/// The operation of [`UnixDatagram::into_std`].
#[must_use = "dropping this closes the socket"]
pub struct IntoStdDatagram(Release);

operation!(IntoStdDatagram => io::Result<(net::UnixDatagram, Vec<(Chunk, SocketAddr)>)>, |this, cx| {
    this.0.poll(cx).map(|released| into_std(released?))
});
