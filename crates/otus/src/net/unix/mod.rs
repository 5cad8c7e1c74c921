//! Unix domain sockets, and their operations.

mod connect;
mod datagram;
mod listener;
mod passing;
mod stream;

pub use connect::Connect;
pub use datagram::{IntoStdDatagram, UnixDatagram};
pub use listener::{Accept, IntoStdListener, UnixListener};
pub use passing::{Credentials, WriteWithDescriptors};
pub use stream::{IntoStdStream, UnixStream};
