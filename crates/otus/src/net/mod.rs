//! Sockets.

mod accept;
pub mod datagram;
mod names;
mod options;
pub(crate) mod retry;
mod tcp;
mod udp;
#[cfg(unix)]
pub mod unix;

pub use names::*;
pub use tcp::{Accept, Connect, IntoStdListener, IntoStdStream, TcpListener, TcpSocket, TcpStream};
pub use udp::UdpSocket;
#[cfg(unix)]
#[doc(inline)]
pub use unix::{UnixDatagram, UnixListener, UnixStream};
