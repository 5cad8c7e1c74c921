//! A TCP socket before it listens or connects.

use std::io;
use std::net::SocketAddr;

use super::{Connect, TcpListener};
use crate::driver::os::{Descriptor, Protocol};
use crate::executor::Handle;
use crate::io::lending::lending_method;
use crate::net::options::{options, tcp_options};

/// A TCP socket that is neither listening nor connected, for the settings that must come first.
///
/// ```
/// use otus::{IoContext, net::TcpSocket};
///
/// let ctx = IoContext::new()?;
/// let address = ([127, 0, 0, 1], 0).into();
/// let socket = TcpSocket::for_address(address)?;
/// socket.set_recv_buffer_size(64 * 1024)?;
/// socket.bind(address)?;
/// let listener = socket.listen(&ctx, 128)?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct TcpSocket(Descriptor);

impl TcpSocket {
    /// An unbound socket of the same family, IPv4 or IPv6, as `address`.
    pub fn for_address(address: SocketAddr) -> io::Result<Self> {
        Descriptor::socket_for(&address.into(), Protocol::Stream).map(Self)
    }

    /// Sets the socket's own address.
    pub fn bind(&self, address: SocketAddr) -> io::Result<()> {
        self.0.bind(&address.into())
    }

    /// Starts to listen, with room for `backlog` connections that have not been accepted.
    pub fn listen(self, handle: &Handle, backlog: u32) -> io::Result<TcpListener> {
        TcpListener::listen(handle, self.0, backlog)
    }

    /// Connects as [`TcpStream::connect`](super::TcpStream::connect) does.
    pub fn connect(self, handle: &Handle, address: SocketAddr) -> Connect {
        Connect::new(handle, Some(self.0), address)
    }

    fn with_socket<T>(&self, call: impl FnOnce(&Descriptor) -> io::Result<T>) -> io::Result<T> {
        self.0.calling(call)
    }
}

lending_method!(TcpSocket, BorrowedSocket, as_socket, |this| {
    this.0.try_clone_to_std::<std::net::TcpStream>()
});
tcp_options!(TcpSocket);
options! { TcpSocket;
    "`SO_REUSEADDR`" reuse_address, set_reuse_address: bool;
    "whether an IPv6 socket refuses IPv4 peers" only_v6, set_only_v6: bool;
}
#[cfg(all(unix, not(any(target_os = "solaris", target_os = "illumos"))))]
options! { TcpSocket;
    "whether several sockets may listen on one address (`SO_REUSEPORT`)" reuse_port, set_reuse_port: bool;
}
