//! A connection between Unix sockets.

use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::sync::Arc;
use std::task::{Poll, ready};

use crate::base::named::operation;
use crate::driver::os::{Descriptor, address};
use crate::driver::{Core, Kind, Object, Release};
use crate::executor::Handle;
use crate::io::futures::Peek;
use crate::io::stream::{read_methods, write_methods};
use crate::net::options::{buffer_options, socket_methods};

/// A connection between Unix sockets. Clones are the same connection.
#[derive(Clone, Debug)]
pub struct UnixStream {
    pub(crate) object: Object,
}

impl UnixStream {
    pub(super) fn new(core: &Arc<Core>, socket: Descriptor) -> io::Result<Self> {
        let kind = socket.socket_kind(Kind::FdPassing)?;
        Ok(Self { object: Object::new(core, socket, kind)? })
    }

    /// Two unnamed sockets that are connected to each other.
    pub fn pair(handle: &Handle) -> io::Result<(Self, Self)> {
        let (one, other) = net::UnixStream::pair()?;
        Ok((Self::from_std(handle, one)?, Self::from_std(handle, other)?))
    }

    /// Takes over a connection, and makes it non-blocking.
    pub fn from_std(handle: &Handle, stream: net::UnixStream) -> io::Result<Self> {
        Self::new(&handle.core, Descriptor::adopt_socket(stream)?)
    }

    /// Gives the connection back as [`TcpStream::into_std`](crate::net::TcpStream::into_std) does.
    /// A cancel or a drop closes it.
    pub fn into_std(self) -> IntoStdStream {
        IntoStdStream(Release::new(&self.object))
    }

    /// Shows the next bytes and leaves them, as [`TcpStream::peek`](crate::net::TcpStream::peek)
    /// does. A cancel or a drop loses nothing.
    pub fn peek(&self) -> Peek {
        Peek::new((&self.object).into())
    }

    /// The address that this socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| Ok(address::from_system(&socket.local_address()?)))
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| Ok(address::from_system(&socket.peer_address()?)))
    }
}

read_methods!(UnixStream);
write_methods!(UnixStream);
socket_methods!(UnixStream);
buffer_options!(UnixStream);

/// The operation of [`UnixStream::into_std`].
#[must_use = "dropping this closes the connection"]
pub struct IntoStdStream(Release);

operation!(IntoStdStream => io::Result<(net::UnixStream, Vec<u8>)>, |this, cx| {
    let (socket, inbox) = ready!(this.0.poll(cx))?;
    Poll::Ready(Ok((socket.into_std()?, inbox.into_bytes())))
});
