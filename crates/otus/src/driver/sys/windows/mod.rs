//! Calls on Windows sockets that finish at once. The overlapped ones belong to the back end.
#![allow(unsafe_code)]

pub(crate) mod handle;
mod raw;

use std::io::{self, IoSlice};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::os::windows::io::AsRawSocket;
use std::time::Duration;

use bytes::BytesMut;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use windows_sys::Win32::Foundation::ERROR_BROKEN_PIPE;
use windows_sys::Win32::Networking::WinSock::{
    AF_INET6, SO_PROTOCOL_INFOW, SOL_SOCKET, WSAECONNABORTED, WSAECONNREFUSED, WSAECONNRESET,
    WSAEHOSTUNREACH, WSAEINVAL, WSAENETRESET, WSAENETUNREACH, WSAENOTCONN, WSAENOTSOCK,
    WSAESHUTDOWN, WSAETIMEDOUT, WSAPROTOCOL_INFOW, getsockopt,
};

pub(crate) use raw::{Owned, Raw};

pub(in crate::driver) const CONNECTION_RESET: i32 = WSAECONNRESET;

/// Only for objects that are made from sockets.
pub(crate) fn as_socket(raw: &Raw) -> SockRef<'_> {
    SockRef::from(raw.socket().expect("the descriptor is a socket"))
}

/// A new socket that is non-blocking and that programs do not inherit.
pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    adopt(Socket::new(domain, kind, None)?)
}

/// Prepares a socket that was made elsewhere.
pub(crate) fn adopt(socket: Socket) -> io::Result<Socket> {
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub(crate) fn from_socket(socket: Socket) -> Raw {
    socket.into()
}

/// Undoes `adopt` and `from_socket`.
pub(crate) fn into_socket(raw: Raw) -> io::Result<Socket> {
    let Owned::Socket(socket) = raw.release() else {
        return Err(io::Error::from_raw_os_error(WSAENOTSOCK));
    };
    socket.set_nonblocking(false)?;
    Ok(socket)
}

pub(in crate::driver) fn protocol(socket: &Socket) -> io::Result<WSAPROTOCOL_INFOW> {
    let mut info = WSAPROTOCOL_INFOW::default();
    let (number, mut len) = (socket.as_raw_socket() as _, size_of_val(&info) as i32);
    // SAFETY: `info` has room for `len` bytes.
    match unsafe {
        getsockopt(number, SOL_SOCKET, SO_PROTOCOL_INFOW, (&raw mut info).cast(), &mut len)
    } {
        0 => Ok(info),
        _ => Err(io::Error::last_os_error()),
    }
}

fn unspecified(is_ipv6: bool) -> SockAddr {
    match is_ipv6 {
        true => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)).into(),
        false => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into(),
    }
}

/// As on Unix, a socket that is not bound has its family's unspecified address.
pub(crate) fn local_addr(socket: &Socket) -> io::Result<SockAddr> {
    match socket.local_addr() {
        Err(error) if error.raw_os_error() == Some(WSAEINVAL) => {
            Ok(unspecified(protocol(socket)?.iAddressFamily == i32::from(AF_INET6)))
        }
        result => result,
    }
}

/// Prepares for `Message::Connect`: `ConnectEx` takes only a socket that is bound.
pub(crate) fn begin_connect(socket: &Socket, address: &SockAddr) -> io::Result<()> {
    if socket.local_addr().is_ok() {
        return Ok(());
    }
    socket.bind(&unspecified(address.is_ipv6()))
}

/// The whole attempt is a flight, so there is never a result to pick up.
pub(in crate::driver) fn connect_result(_: &Raw) -> io::Result<()> {
    Err(io::ErrorKind::WouldBlock.into())
}

pub(in crate::driver) fn accept(raw: &Raw) -> io::Result<(Socket, SockAddr)> {
    let (socket, peer) = as_socket(raw).accept()?;
    Ok((adopt(socket)?, peer))
}

/// Whether a failed accept concerns one connection, not the listener.
pub(in crate::driver) fn died_in_backlog(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(
            WSAECONNABORTED
                | WSAECONNRESET
                | WSAENETRESET
                | WSAENOTCONN
                | WSAETIMEDOUT
                | WSAENETUNREACH
                | WSAEHOSTUNREACH
        )
    )
}

/// Gives the failure of a transfer on a connection the kind that it has on Unix.
pub(in crate::driver) fn as_on_unix(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        // The first is how a reset shows when it answers data; the second, a failed keep-alive.
        Some(WSAECONNABORTED) => io::Error::from_raw_os_error(WSAECONNRESET),
        Some(WSAENETRESET) => io::Error::from_raw_os_error(WSAETIMEDOUT),
        Some(WSAESHUTDOWN) => io::Error::from_raw_os_error(ERROR_BROKEN_PIPE as i32),
        _ => error,
    }
}

/// Windows tells every UDP socket of its datagrams' fate, where Unix tells only a connected one.
pub(in crate::driver) fn udp_failure(raw: &Raw, error: io::Error) -> Option<io::Error> {
    let code = match error.raw_os_error() {
        Some(WSAECONNRESET) => WSAECONNREFUSED,
        Some(WSAENETRESET) => WSAEHOSTUNREACH,
        _ => return Some(error),
    };
    as_socket(raw).peer_addr().is_ok().then(|| io::Error::from_raw_os_error(code))
}

/// Appends to `block`, within its capacity.
#[inline]
pub(in crate::driver) fn receive(raw: &Raw, block: &mut BytesMut) -> io::Result<usize> {
    let count = as_socket(raw).recv(block.spare_capacity_mut()).map_err(as_on_unix)?;
    // SAFETY: `recv` has initialised that much of the spare capacity.
    unsafe { block.set_len(block.len() + count) };
    Ok(count)
}

#[inline]
pub(in crate::driver) fn send(raw: &Raw, bytes: &[u8]) -> io::Result<usize> {
    for_writing(raw)?.send(bytes).map_err(as_on_unix)
}

pub(in crate::driver) fn send_vectored(raw: &Raw, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    for_writing(raw)?.send_vectored(slices).map_err(as_on_unix)
}

pub(in crate::driver) fn shutdown(raw: &Raw) -> io::Result<()> {
    let socket = for_writing(raw)?;
    match socket.shutdown(Shutdown::Write) {
        // The connection is over already: report how, if it was not cleanly.
        Err(error) if error.kind() == io::ErrorKind::NotConnected => {
            socket.take_error()?.map_or(Ok(()), Err)
        }
        result => result,
    }
    .map_err(as_on_unix)
}

#[inline]
fn for_writing(raw: &Raw) -> io::Result<SockRef<'_>> {
    check_whole(raw).map(|()| as_socket(raw))
}

#[inline]
pub(in crate::driver) fn check_whole(raw: &Raw) -> io::Result<()> {
    if raw.is_torn() {
        let cause = "an earlier write was cancelled, and Windows does not say how much it sent";
        return Err(io::Error::new(io::ErrorKind::BrokenPipe, cause));
    }
    Ok(())
}

pub(in crate::driver) fn reset_on_close(raw: &Raw) {
    if let Some(socket) = raw.socket() {
        // It fails only if there is no connection left to reset.
        _ = socket.set_linger(Some(Duration::ZERO));
    }
}

/// Windows refuses to close a non-blocking socket that would have to linger, and leaves it open.
pub(in crate::driver) fn prepare_to_close(raw: &Raw) {
    if let Some(socket) = raw.socket()
        && socket.linger().is_ok_and(|linger| linger.is_some_and(|time| !time.is_zero()))
    {
        // `WSAEventSelect` can hold a socket in non-blocking mode.
        _ = socket.set_nonblocking(false).or_else(|_| socket.set_linger(None));
    }
}
