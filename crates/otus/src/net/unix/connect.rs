//! Making a connection to a Unix socket.

use std::io;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use super::UnixStream;
use crate::base::named::operation;
use crate::driver::os::{self, Descriptor, Protocol, address};
use crate::executor::Handle;
use crate::net::retry::Retry;

impl UnixStream {
    /// Connects to the socket at `path`. While its backlog is full, this waits on Linux and is
    /// refused elsewhere. A cancel or a drop abandons the attempt.
    pub fn connect(handle: &Handle, path: impl AsRef<Path>) -> Connect {
        Connect::new(handle, address::of_path(path.as_ref()).and_then(|to| address::to_system(&to)))
    }

    /// Like [`connect`](Self::connect), for any address, such as an abstract one on Linux.
    pub fn connect_addr(handle: &Handle, address: &SocketAddr) -> Connect {
        Connect::new(handle, address::to_system(address))
    }
}

/// The operation of [`UnixStream::connect`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Connect {
    retry: Retry,
    address: io::Result<os::Address>,
}

impl Connect {
    fn new(handle: &Handle, address: io::Result<os::Address>) -> Self {
        Self { retry: Retry::new(handle), address }
    }
}

operation!(Connect => io::Result<UnixStream>, |this, cx| {
    this.retry.poll(cx, |handle| {
        let address = this.address.as_ref();
        let address = address.map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        let socket = Descriptor::local_socket(Protocol::Stream)?;
        socket.connect(address)?;
        UnixStream::new(&handle.core, socket)
    })
});
