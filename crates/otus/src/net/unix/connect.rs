//! Making a connection to a Unix socket.

use std::io;
use std::os::unix::net::SocketAddr;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{Domain, SockAddr, Type};

use super::{UnixStream, address};
use crate::base::ambient;
use crate::base::named::operation;
use crate::driver::{Watch, sys};
use crate::executor::Handle;
use crate::time::{Sleep, sleep};

/// No event tells of room in a listener's backlog, so the attempt is repeated, ever less often.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);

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
    handle: Handle,
    /// `None` once finished.
    address: Option<io::Result<SockAddr>>,
    pause: Option<Sleep>,
    next_pause: Duration,
}

impl Connect {
    fn new(handle: &Handle, address: io::Result<SockAddr>) -> Self {
        Self {
            handle: handle.clone(),
            address: Some(address),
            pause: None,
            next_pause: FIRST_PAUSE,
        }
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<UnixStream>> {
        loop {
            match &mut self.pause {
                Some(pause) => ready!(Pin::new(pause).poll(cx))?,
                None if !ambient::has_share() => return ambient::give_way(cx),
                None => ambient::spend(),
            }
            Watch::check(&self.handle.core)?;
            let address =
                self.address.take().expect("an operation was polled after it completed")?;
            let socket = sys::socket(Domain::UNIX, Type::STREAM)?;
            match socket.connect(&address) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => {
                    return Poll::Ready(
                        result.and_then(|()| UnixStream::new(&self.handle.core, socket)),
                    );
                }
            }
            self.address = Some(Ok(address));
            self.pause = Some(sleep(&self.handle, self.next_pause));
            self.next_pause = LONGEST_PAUSE.min(self.next_pause * 2);
        }
    }
}

operation!(Connect => io::Result<UnixStream>, |this, cx| this.advance(cx));
