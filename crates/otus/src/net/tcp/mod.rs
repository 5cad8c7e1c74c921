//! TCP over IPv4 and IPv6.

mod connect;
mod listener;
mod socket;
mod stream;

pub use connect::Connect;
pub use listener::{Accept, IntoStdListener, TcpListener};
pub use socket::TcpSocket;
pub use stream::{IntoStdStream, TcpStream};
