//! Making a TCP connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::TcpStream;
use crate::base::named::operation;
use crate::driver::os::{Descriptor, Protocol};
use crate::driver::{Core, Gate, Message, Write};
use crate::executor::Handle;

impl TcpStream {
    /// Connects to `address`. A cancel or a drop abandons the attempt and closes its socket.
    ///
    /// If nothing listens on a local port, TCP may join the socket to itself. That is reported as
    /// [`ConnectionRefused`](io::ErrorKind::ConnectionRefused) too.
    pub fn connect(handle: &Handle, address: SocketAddr) -> Connect {
        Connect::new(handle, None, address)
    }
}

/// The operation of [`TcpStream::connect`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Connect(Stage);

enum Stage {
    New { core: Arc<Core>, socket: Option<Descriptor>, address: SocketAddr },
    Connecting { stream: Option<TcpStream>, end: Write },
}

impl Connect {
    pub(super) fn new(handle: &Handle, socket: Option<Descriptor>, address: SocketAddr) -> Self {
        Self(Stage::New { core: handle.core.clone(), socket, address })
    }

    fn advance(&mut self, cx: &Context<'_>) -> Poll<io::Result<TcpStream>> {
        if let Stage::New { core, socket, address } = &mut self.0 {
            let (socket, address) =
                (ready!(Gate::admit(core, cx)).map(|()| socket.take()), (*address).into());
            let socket =
                socket?.map_or_else(|| Descriptor::socket_for(&address, Protocol::Stream), Ok)?;
            socket.begin_connect(&address)?;
            let stream = TcpStream::new(core, socket)?;
            let end = Write::new(&stream.object, Message::Connect(Box::new(address)));
            self.0 = Stage::Connecting { stream: Some(stream), end };
        }
        let Stage::Connecting { stream, end } = &mut self.0 else { unreachable!("it has begun") };
        let (result, stream) =
            (ready!(end.poll(cx)).into_result(), stream.take().expect("it ends once"));
        Poll::Ready(
            result
                .and_then(|()| stream.object.with_descriptor(Descriptor::refuse_self_connection))
                .map(|()| stream),
        )
    }
}

operation!(Connect => io::Result<TcpStream>, |this, cx| this.advance(cx));
