//! Calls on Unix sockets.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub(super) mod batches;
pub(crate) mod device;
pub(crate) mod local;

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

/// An open descriptor.
pub(crate) type Raw = OwnedFd;

pub(in crate::driver) const CONNECTION_RESET: i32 = Errno::CONNRESET.raw_os_error();

/// Apple heeds the flag since macOS 11. For earlier ones, `adopt` sets an option.
#[cfg(target_vendor = "apple")]
pub(in crate::driver) const NO_SIGPIPE: SendFlags =
    SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as _);
#[cfg(not(target_vendor = "apple"))]
pub(in crate::driver) const NO_SIGPIPE: SendFlags = SendFlags::NOSIGNAL;

pub(crate) fn as_socket(raw: &Raw) -> SockRef<'_> {
    SockRef::from(raw)
}

/// A new socket that is non-blocking and that programs do not inherit.
pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    #[cfg(target_os = "linux")]
    return Socket::new(domain, kind.nonblocking(), None);
    #[cfg(not(target_os = "linux"))]
    return adopt(Socket::new(domain, kind, None)?);
}

/// Prepares a socket that was made elsewhere.
pub(crate) fn adopt(socket: Socket) -> io::Result<Socket> {
    #[cfg(target_vendor = "apple")]
    match socket.set_nosigpipe(true) {
        // The peer has gone, which leaves no option to set, but perhaps bytes to read.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
        result => result?,
    }
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub(crate) fn from_socket(socket: Socket) -> Raw {
    socket.into()
}

/// Undoes `adopt` and `from_socket`.
pub(crate) fn into_socket(raw: Raw) -> io::Result<Socket> {
    let socket = Socket::from(raw);
    socket.set_nonblocking(false)?;
    Ok(socket)
}

/// Starts a connection attempt, whose end `Message::Connect` awaits.
pub(crate) fn begin_connect(socket: &Socket, address: &SockAddr) -> io::Result<()> {
    match socket.connect(address) {
        Err(error)
            if matches!(Errno::from_io_error(&error), Some(Errno::INPROGRESS | Errno::INTR)) =>
        {
            Ok(())
        }
        result => result,
    }
}

pub(in crate::driver) fn connect_result(raw: &Raw) -> io::Result<()> {
    // Asked first: a connection that was made and then reset has its error kept for a read.
    match net::getpeername(raw) {
        Ok(_) => Ok(()),
        Err(_) => {
            Err(as_socket(raw).take_error()?.unwrap_or_else(|| io::ErrorKind::WouldBlock.into()))
        }
    }
}

pub(in crate::driver) fn accept(raw: &Raw) -> io::Result<(Socket, SockAddr)> {
    #[cfg(target_os = "linux")]
    let (socket, peer) = as_socket(raw)
        .accept4((net::SocketFlags::CLOEXEC | net::SocketFlags::NONBLOCK).bits() as i32)?;
    #[cfg(not(target_os = "linux"))]
    let (socket, peer) = as_socket(raw).accept()?;
    // Not `adopt`: `SO_NOSIGPIPE` is inherited, and Apple refuses it once the peer has gone.
    #[cfg(not(target_os = "linux"))]
    socket.set_nonblocking(true)?;
    // Linux hands over a connection that was reset in the backlog; it has no peer any more.
    if !peer.is_unix() && net::getpeername(&socket).is_err() {
        return Err(Errno::CONNABORTED.into());
    }
    Ok((socket, peer))
}

/// Whether a failed accept concerns one connection, not the listener.
pub(in crate::driver) fn died_in_backlog(error: &io::Error) -> bool {
    #[cfg(target_os = "linux")]
    if Errno::from_io_error(error) == Some(Errno::NONET) {
        return true;
    }
    matches!(
        Errno::from_io_error(error),
        Some(
            Errno::CONNABORTED
                | Errno::CONNRESET
                | Errno::INTR
                | Errno::PROTO
                | Errno::TIMEDOUT
                | Errno::NETDOWN
                | Errno::NETUNREACH
                | Errno::HOSTDOWN
                | Errno::HOSTUNREACH
                | Errno::NOPROTOOPT
        )
    )
}

/// Appends to `block`, within its capacity.
#[inline]
pub(in crate::driver) fn receive(raw: &Raw, block: &mut BytesMut) -> io::Result<usize> {
    let count = net::recv(raw, block.spare_capacity_mut(), RecvFlags::DONTWAIT)?.0.0.len();
    // SAFETY: `recv` has initialised that much of the spare capacity.
    unsafe { block.set_len(block.len() + count) };
    Ok(count)
}

#[inline]
pub(in crate::driver) fn send(raw: &Raw, bytes: &[u8]) -> io::Result<usize> {
    net::send(raw, bytes, NO_SIGPIPE | SendFlags::DONTWAIT).map_err(send_failure)
}

pub(in crate::driver) fn send_vectored(raw: &Raw, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    net::sendmsg(raw, slices, &mut Default::default(), NO_SIGPIPE | SendFlags::DONTWAIT)
        .map_err(send_failure)
}

/// Gives the failure of a send on a stream the kind that it has on Linux.
#[inline]
fn send_failure(error: Errno) -> io::Error {
    match error {
        // The connection ended during the call.
        Errno::PROTOTYPE if cfg!(target_vendor = "apple") => Errno::PIPE.into(),
        // It passes, and no event will say when.
        Errno::NOBUFS if cfg!(not(target_os = "linux")) => Errno::INTR.into(),
        _ => error.into(),
    }
}

pub(in crate::driver) fn shutdown(raw: &Raw) -> io::Result<()> {
    let socket = as_socket(raw);
    match socket.shutdown(Shutdown::Write) {
        // The connection is over already: report how, if it was not cleanly.
        Err(error) if error.kind() == io::ErrorKind::NotConnected => {
            socket.take_error()?.map_or(Ok(()), Err)
        }
        result => result,
    }
}

/// Makes the reads of a dead connection fail from now on, if the system has a way to.
pub(in crate::driver) fn fail_reads(raw: &Raw) -> bool {
    cfg!(target_os = "linux") && net::connect_unspec(raw).is_ok()
}

pub(in crate::driver) fn reset_on_close(raw: &Raw) {
    // What is not a socket has no reset to send.
    _ = as_socket(raw).set_linger(Some(Duration::ZERO));
}
