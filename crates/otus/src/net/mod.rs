//! Sockets.

mod accept;
mod names;
mod options;
mod tcp;
#[cfg(unix)]
pub mod unix;

#[allow(unused_imports, unreachable_pub)]
pub use names::*;
pub use tcp::{Accept, Connect, IntoStdListener, IntoStdStream, TcpListener, TcpSocket, TcpStream};
#[cfg(unix)]
#[doc(inline)]
pub use unix::{UnixListener, UnixStream};
