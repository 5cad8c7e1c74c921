//! Sockets.

mod names;
mod options;
mod tcp;

#[allow(unused_imports, unreachable_pub)]
pub use names::*;
pub use tcp::{Accept, Connect, IntoStdListener, IntoStdStream, TcpListener, TcpSocket, TcpStream};
