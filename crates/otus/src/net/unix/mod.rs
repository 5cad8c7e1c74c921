//! Unix domain sockets, and their operations.

mod address;
mod connect;
mod listener;
mod stream;

pub use connect::Connect;
pub use listener::{Accept, IntoStdListener, UnixListener};
pub use stream::{IntoStdStream, UnixStream};
