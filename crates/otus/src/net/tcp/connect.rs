//! Making a TCP connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use socket2::{Domain, Socket, Type};

use super::TcpStream;
use crate::base::ambient;
use crate::base::named::operation;
use crate::driver::{Core, Message, Watch, Write, sys};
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
    New { core: Arc<Core>, socket: Option<Socket>, address: SocketAddr },
    Connecting { stream: TcpStream, end: Write },
    Finished,
}

impl Connect {
    pub(super) fn new(handle: &Handle, socket: Option<Socket>, address: SocketAddr) -> Self {
        Self(Stage::New { core: handle.core.clone(), socket, address })
    }

    fn advance(&mut self, cx: &Context<'_>) -> Poll<io::Result<TcpStream>> {
        if matches!(self.0, Stage::New { .. }) && !ambient::has_share() {
            return ambient::give_way(cx);
        }
        let (stream, mut end) = match mem::replace(&mut self.0, Stage::Finished) {
            Stage::New { core, socket, address } => {
                ambient::spend();
                Watch::check(&core)?;
                let socket = socket
                    .map_or_else(|| sys::socket(Domain::for_address(address), Type::STREAM), Ok)?;
                sys::begin_connect(&socket, &address.into())?;
                let stream = TcpStream::new(&core, socket)?;
                let end = Write::new(&stream.object, Message::Connect(Box::new(address.into())));
                (stream, end)
            }
            Stage::Connecting { stream, end } => (stream, end),
            Stage::Finished => panic!("an operation was polled after it completed"),
        };
        let outcome = end.poll(cx);
        if outcome.is_pending() {
            self.0 = Stage::Connecting { stream, end };
            return Poll::Pending;
        }
        Poll::Ready(ready!(outcome).into_result().and_then(|()| unless_joined_to_itself(stream)))
    }
}

/// A socket whose own port happens to be the one that it calls answers its own SYN.
fn unless_joined_to_itself(stream: TcpStream) -> io::Result<TcpStream> {
    // A connection that has broken already has no addresses. Its first read or write says why.
    match (stream.local_addr(), stream.peer_addr()) {
        (Ok(own), Ok(peer)) if (own.ip(), own.port()) == (peer.ip(), peer.port()) => {
            // A reset leaves the port free for the server that is expected there.
            _ = stream.set_linger(Some(Duration::ZERO));
            Err(io::Error::from_raw_os_error(cfg_select! {
                unix => libc::ECONNREFUSED,
                windows => windows_sys::Win32::Networking::WinSock::WSAECONNREFUSED,
            }))
        }
        _ => Ok(stream),
    }
}

operation!(Connect => io::Result<TcpStream>, |this, cx| this.advance(cx));
