//! Sockets.

mod accept;
#[cfg(unix)]
pub mod datagram;
mod names;
mod options;
mod tcp;
#[cfg(unix)]
mod udp;
#[cfg(unix)]
pub mod unix;

#[allow(unused_imports, unreachable_pub)]
pub use names::*;
pub use tcp::{Accept, Connect, IntoStdListener, IntoStdStream, TcpListener, TcpSocket, TcpStream};
#[cfg(unix)]
pub use udp::UdpSocket;
#[cfg(unix)]
#[doc(inline)]
pub use unix::{UnixDatagram, UnixListener, UnixStream};
