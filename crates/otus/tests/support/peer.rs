//! The other end of a connection, with blocking calls.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{self, Shutdown, SocketAddr};
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use otus::blocking::Blocking;
use otus::net::{TcpListener, TcpStream};
use otus::{FutureExt, Handle, IoContext};

use super::needs_real;

/// A socket of `std`, to which it derefs. On a simulated host, where there can be none, it is a stream
/// on a context of its own, and has only the methods below.
pub(crate) enum BlockingPeer {
    Real(net::TcpStream),
    Simulated(Arc<Simulated>),
}

pub(crate) struct Simulated {
    stream: TcpStream,
    is_nonblocking: Mutex<bool>,
    ctx: IoContext,
}

impl Simulated {
    /// A call that does not block is one whose deadline has passed.
    fn read<T>(&self, read: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        if !*self.is_nonblocking.lock().unwrap() {
            return self.ctx.wait_for(read)?;
        }
        self.ctx.wait_for(read.cancel_after(Duration::ZERO))?.map_err(|error| match error.kind() {
            ErrorKind::TimedOut => ErrorKind::WouldBlock.into(),
            _ => error,
        })
    }
}

impl BlockingPeer {
    pub(crate) fn connect(address: SocketAddr) -> io::Result<Self> {
        if !super::is_simulated() {
            return net::TcpStream::connect(address).map(Self::Real);
        }
        let ctx = IoContext::new()?;
        let stream = ctx.wait_for(TcpStream::connect(&ctx, address))??;
        Ok(Self::Simulated(Simulated { stream, is_nonblocking: false.into(), ctx }.into()))
    }

    /// A stream on `handle`'s context, and its peer.
    pub(super) fn simulate(handle: &Handle) -> io::Result<(TcpStream, Self)> {
        let ctx = IoContext::new()?;
        let (near, stream) = simulated_pair(handle, &ctx)?;
        Ok((near, Self::Simulated(Simulated { stream, is_nonblocking: false.into(), ctx }.into())))
    }

    pub(crate) fn simulated(&self) -> Option<&TcpStream> {
        if let Self::Simulated(peer) = self { Some(&peer.stream) } else { None }
    }

    pub(crate) fn into_std(self) -> net::TcpStream {
        needs_real("sockets of `std`");
        let Self::Real(peer) = self else { unreachable!("the test has been skipped") };
        peer
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        match self {
            Self::Real(peer) => peer.try_clone().map(Self::Real),
            Self::Simulated(peer) => Ok(Self::Simulated(peer.clone())),
        }
    }

    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        match self {
            Self::Simulated(peer) if how == Shutdown::Write => {
                peer.ctx.wait_for(peer.stream.shutdown())?
            }
            _ => net::TcpStream::shutdown(self, how),
        }
    }

    pub(crate) fn set_nonblocking(&self, is_nonblocking: bool) -> io::Result<()> {
        match self {
            Self::Real(peer) => peer.set_nonblocking(is_nonblocking)?,
            Self::Simulated(peer) => *peer.is_nonblocking.lock().unwrap() = is_nonblocking,
        }
        Ok(())
    }

    pub(crate) fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self::Simulated(peer) = self else { return net::TcpStream::peek(self, buffer) };
        let Some(chunk) = peer.read(peer.stream.recv())? else { return Ok(0) };
        let count = (&chunk[..]).read(buffer);
        otus::io::ReadStream::unread(&peer.stream, chunk);
        count
    }

    pub(crate) fn local_addr(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Real(peer) => peer.local_addr(),
            Self::Simulated(peer) => peer.stream.local_addr(),
        }
    }
}

/// Connects two streams on a simulated host, and runs neither of their contexts.
pub(super) fn simulated_pair(one: &Handle, other: &Handle) -> io::Result<(TcpStream, TcpStream)> {
    fn at_once<T>(mut operation: impl Future<Output = io::Result<T>> + Unpin) -> io::Result<T> {
        // A host's own connections are made within the call. Only a spent fair share delays one.
        std::iter::repeat_with(|| super::poll_once(&mut operation))
            .find_map(|poll| if let std::task::Poll::Ready(it) = poll { Some(it) } else { None })
            .unwrap()
    }
    let listener = TcpListener::bind(other, ([127, 0, 0, 1], 0).into())?;
    let near = at_once(TcpStream::connect(one, listener.local_addr()?))?;
    let far = at_once(listener.accept())?.0;
    near.set_nodelay(true)?;
    far.set_nodelay(true).map(|()| (near, far))
}

impl Deref for BlockingPeer {
    type Target = net::TcpStream;

    fn deref(&self) -> &net::TcpStream {
        needs_real("sockets of `std`");
        let Self::Real(peer) = self else { unreachable!("the test has been skipped") };
        peer
    }
}

impl Read for &BlockingPeer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let BlockingPeer::Simulated(peer) = self else { return (&***self).read(buffer) };
        let read = peer.stream.read_some(Vec::with_capacity(buffer.len()));
        let (_, bytes) = peer.read(async { Ok(read.await?) })?;
        (&bytes[..]).read(buffer)
    }
}

impl Write for &BlockingPeer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let BlockingPeer::Simulated(peer) = self else { return (&***self).write(bytes) };
        let mut blocking = Blocking::new(&peer.ctx, peer.stream.clone());
        if *peer.is_nonblocking.lock().unwrap() {
            blocking.set_write_timeout(Some(Duration::from_nanos(1)));
        }
        blocking.write(bytes).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => ErrorKind::WouldBlock.into(),
            _ => error,
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for BlockingPeer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for BlockingPeer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<net::TcpStream> for BlockingPeer {
    fn from(stream: net::TcpStream) -> Self {
        Self::Real(stream)
    }
}

#[cfg(unix)]
impl std::os::fd::AsFd for BlockingPeer {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        (**self).as_fd()
    }
}

#[cfg(windows)]
impl std::os::windows::io::AsSocket for BlockingPeer {
    fn as_socket(&self) -> std::os::windows::io::BorrowedSocket<'_> {
        (**self).as_socket()
    }
}
