//! Accepting connections on a Unix socket.

use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::task::{Poll, ready};

use super::UnixStream;
use crate::base::named::operation;
use crate::driver::os::{Descriptor, Protocol, address};
use crate::driver::{Core, Kind, Object, Read, Release};
use crate::executor::Handle;
use crate::net::accept::{BACKLOG, TakeConnection, into_std};
use crate::net::options::socket_methods;

/// A Unix socket that accepts connections.
#[derive(Clone, Debug)]
pub struct UnixListener {
    object: Object,
}

impl UnixListener {
    /// Creates a socket at `path` and listens on it. The file outlasts the listener, and binding
    /// fails with [`AddrInUse`](io::ErrorKind::AddrInUse) until you remove it.
    pub fn bind(handle: &Handle, path: impl AsRef<Path>) -> io::Result<Self> {
        Self::bind_addr(handle, &address::of_path(path.as_ref())?)
    }

    /// Like [`bind`](Self::bind), for any address, such as an abstract one on Linux.
    pub fn bind_addr(handle: &Handle, address: &SocketAddr) -> io::Result<Self> {
        let socket = Descriptor::local_socket(Protocol::Stream)?;
        socket.bind(&address::to_system(address)?)?;
        socket.listen(BACKLOG)?;
        Self::new(handle, socket)
    }

    fn new(handle: &Handle, socket: Descriptor) -> io::Result<Self> {
        Ok(Self { object: Object::new(&handle.core, socket, Kind::Listener)? })
    }

    /// Takes over a listener, and makes it non-blocking.
    pub fn from_std(handle: &Handle, listener: net::UnixListener) -> io::Result<Self> {
        Self::new(handle, Descriptor::adopt_socket(listener)?)
    }

    /// Gives the listener back as [`TcpListener::into_std`](crate::net::TcpListener::into_std)
    /// does. A cancel or a drop closes it.
    pub fn into_std(self) -> IntoStdListener {
        IntoStdListener(Release::new(&self.object))
    }

    /// The address that this socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| Ok(address::from_system(&socket.local_address()?)))
    }

    /// Waits for a connection as [`TcpListener::accept`](crate::net::TcpListener::accept) does.
    /// The peer's address is usually unnamed. A cancel or a drop loses nothing.
    pub fn accept(&self) -> Accept {
        self.accept_on(&self.handle())
    }

    /// Like [`accept`](Self::accept), but the connection belongs to `handle`'s context.
    pub fn accept_on(&self, handle: &Handle) -> Accept {
        Accept { read: Read::new(&self.object, TakeConnection), core: handle.core.clone() }
    }
}

socket_methods!(UnixListener);

/// The operation of [`UnixListener::accept`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Accept {
    read: Read<TakeConnection>,
    core: Arc<Core>,
}

operation!(Accept => io::Result<(UnixStream, SocketAddr)>, |this, cx| {
    let (socket, peer) = ready!(this.read.poll(cx))?;
    Poll::Ready(Ok((UnixStream::new(&this.core, socket)?, address::from_system(&peer))))
});

/// The operation of [`UnixListener::into_std`].
#[must_use = "dropping this closes the listener"]
pub struct IntoStdListener(Release);

operation!(IntoStdListener => io::Result<(net::UnixListener, Vec<net::UnixStream>)>, |this, cx| {
    this.0.poll(cx).map(|released| into_std(released?))
});
