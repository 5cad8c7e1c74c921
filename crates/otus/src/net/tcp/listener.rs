//! Accepting TCP connections.

use std::io;
use std::net::{self, SocketAddr};
use std::sync::Arc;
use std::task::{Poll, ready};

use super::TcpStream;
use crate::base::named::operation;
use crate::driver::os::{Descriptor, Protocol, ip_address};
use crate::driver::{Core, Kind, Object, Read, Release};
use crate::executor::Handle;
use crate::net::accept::{BACKLOG, TakeConnection, into_std};
use crate::net::options::{socket_methods, tcp_options};

/// A socket that accepts TCP connections. They inherit its options, except on some systems
/// `TCP_NODELAY`.
#[derive(Clone, Debug)]
pub struct TcpListener {
    object: Object,
}

impl TcpListener {
    /// Listens on `address`, with the longest backlog that the system allows. The address can be
    /// bound again as soon as the listener is closed. [`TcpSocket`](super::TcpSocket) has more settings.
    pub fn bind(handle: &Handle, address: SocketAddr) -> io::Result<Self> {
        let socket = Descriptor::socket_for(&address.into(), Protocol::Stream)?;
        // On Windows the option would let the port be stolen, and is not needed.
        socket.set_reuse_address(cfg!(unix))?;
        socket.bind(&address.into())?;
        Self::listen(handle, socket, BACKLOG)
    }

    pub(super) fn listen(handle: &Handle, socket: Descriptor, backlog: u32) -> io::Result<Self> {
        socket.listen(backlog)?;
        Self::new(handle, socket)
    }

    fn new(handle: &Handle, socket: Descriptor) -> io::Result<Self> {
        Ok(Self { object: Object::new(&handle.core, socket, Kind::Listener)? })
    }

    /// Takes over a listener, and makes it non-blocking.
    pub fn from_std(handle: &Handle, listener: net::TcpListener) -> io::Result<Self> {
        Self::new(handle, Descriptor::adopt_socket(listener)?)
    }

    /// Takes the listener out of the context, in blocking mode, with the connections that were
    /// accepted and not taken. The call closes it for every clone.
    ///
    /// A cancel or a drop closes the listener.
    pub fn into_std(self) -> IntoStdListener {
        IntoStdListener(Release::new(&self.object))
    }

    /// Waits for a connection, and gives it with its peer's address.
    ///
    /// A connection that was reset in the backlog fails no accept. On Linux its reads give the bytes
    /// that had arrived, and then the reset. After an error, such as a shortage of
    /// descriptors, the next try waits 50 ms, so a loop that carries on does not spin. A cancel or
    /// a drop loses nothing: the next accept gets the connection.
    pub fn accept(&self) -> Accept {
        self.accept_on(&self.handle())
    }

    /// Like [`accept`](Self::accept), but the connection belongs to `handle`'s context.
    pub fn accept_on(&self, handle: &Handle) -> Accept {
        Accept { read: Read::new(&self.object, TakeConnection), core: handle.core.clone() }
    }
}

socket_methods!(TcpListener);
tcp_options!(TcpListener);

/// The operation of [`TcpListener::accept`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Accept {
    read: Read<TakeConnection>,
    core: Arc<Core>,
}

operation!(Accept => io::Result<(TcpStream, SocketAddr)>, |this, cx| {
    let (socket, peer) = ready!(this.read.poll(cx))?;
    Poll::Ready(Ok((TcpStream::new(&this.core, socket)?, ip_address(peer)?)))
});

/// The operation of [`TcpListener::into_std`].
#[must_use = "dropping this closes the listener"]
pub struct IntoStdListener(Release);

operation!(IntoStdListener => io::Result<(net::TcpListener, Vec<net::TcpStream>)>, |this, cx| {
    this.0.poll(cx).map(|released| into_std(released?))
});
