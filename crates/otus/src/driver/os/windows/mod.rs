//! Calls on Windows sockets that finish at once. The overlapped ones belong to the back end.
#![allow(unsafe_code)]

mod datagram;
mod descriptor;
pub(crate) mod handle;
pub(crate) mod pipes;
#[cfg(feature = "stackful")]
pub(crate) mod thread_exit;

use std::io::{self, IoSlice};
use std::mem::ManuallyDrop;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::windows::io::AsRawSocket;

use bytes::BytesMut;
use socket2::{SockAddr, Socket};
use windows_sys::Win32::Foundation::ERROR_BROKEN_PIPE;
use windows_sys::Win32::Networking::WinSock::{
    AF_INET6, FIONREAD, POLLERR, POLLRDNORM, SIO_GET_EXTENSION_FUNCTION_POINTER, SO_PROTOCOL_INFOW,
    SOCKET, SOL_SOCKET, WSAECONNABORTED, WSAECONNREFUSED, WSAECONNRESET, WSAEHOSTUNREACH,
    WSAEINVAL, WSAENETRESET, WSAENETUNREACH, WSAENOBUFS, WSAENOTCONN, WSAENOTSOCK, WSAESHUTDOWN,
    WSAETIMEDOUT, WSAIoctl, WSAPOLLFD, WSAPROTOCOL_INFOW, WSAPoll, getsockopt, ioctlsocket,
};
use windows_sys::core::GUID;

pub(in crate::driver) use datagram::Reception;
pub(crate) use descriptor::Descriptor;

use super::file::Part;
use super::{Address, Input, Kind, check_status};
use crate::buf::{Payload, Pool};
use descriptor::Owned;

pub(in crate::driver) const CONNECTION_RESET: i32 = WSAECONNRESET;
pub(super) const CONNECTION_REFUSED: i32 = WSAECONNREFUSED;
pub(super) const NO_BUFFERS: i32 = WSAENOBUFS;
pub(super) const SEND_FLAGS: i32 = 0;

impl Descriptor {
    pub(super) fn into_socket(self) -> io::Result<Socket> {
        match self.release() {
            Owned::Socket(socket) => Ok(socket),
            _ => Err(io::Error::from_raw_os_error(WSAENOTSOCK)),
        }
    }

    /// As on Unix, a socket that is not bound has its family's unspecified address.
    pub(crate) fn local_address(&self) -> io::Result<Address> {
        if_simulated!(self, socket => socket.local_address());
        match self.socket().local_addr() {
            Err(error) if error.raw_os_error() == Some(WSAEINVAL) => {
                Ok(unspecified(protocol(&self.socket())?.iAddressFamily == i32::from(AF_INET6)))
            }
            result => result,
        }
    }

    /// Prepares for `ConnectEx`, which takes only a socket that is bound.
    pub(crate) fn begin_connect(&self, address: &Address) -> io::Result<()> {
        if_simulated!(self, socket => socket.begin_connect(address));
        self.socket().local_addr().map(drop).or_else(|_| self.bind(&unspecified(address.is_ipv6())))
    }

    pub(super) fn accept(&self) -> io::Result<(Self, Address)> {
        if_simulated!(self, socket => socket.accept().map(|(it, peer)| (Self::simulating(it), peer)));
        let (socket, peer) = self.socket().accept()?;
        Ok((Self::adopt_socket(socket)?, peer))
    }

    /// Windows tells every UDP socket of its datagrams' fate, where Unix tells only a connected one.
    pub(in crate::driver) fn udp_failure(&self, error: io::Error) -> Option<io::Error> {
        let code = match error.raw_os_error() {
            Some(WSAECONNRESET) => WSAECONNREFUSED,
            Some(WSAENETRESET) => WSAEHOSTUNREACH,
            _ => return Some(error),
        };
        self.peer_address().is_ok().then(|| io::Error::from_raw_os_error(code))
    }

    /// Appends to `block`, within its capacity.
    #[inline]
    pub(in crate::driver) fn receive(&self, block: &mut BytesMut) -> io::Result<usize> {
        if_simulated!(self, socket => socket.receive(block));
        let count = self.socket().recv(block.spare_capacity_mut()).map_err(as_on_linux)?;
        // SAFETY: `recv` has initialised that much of the spare capacity.
        unsafe { block.set_len(block.len() + count) };
        Ok(count)
    }

    /// How many bytes a read would find, as far as the system says.
    pub(in crate::driver) fn bytes_waiting(&self) -> usize {
        if_simulated!(self, socket => socket.bytes_waiting());
        let mut count = 0;
        if let Some(socket) = self.as_socket() {
            // SAFETY: the socket is open, and the call writes one number or fails.
            unsafe { ioctlsocket(socket.as_raw_socket() as _, FIONREAD, &mut count) };
        }
        count as usize
    }

    #[inline]
    pub(in crate::driver) fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        if_simulated!(self, socket => socket.send(&[IoSlice::new(bytes)]));
        self.check_whole()?;
        self.socket().send(bytes).map_err(as_on_linux)
    }

    pub(in crate::driver) fn send_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if_simulated!(self, socket => socket.send(slices));
        self.check_whole()?;
        self.socket().send_vectored(slices).map_err(as_on_linux)
    }
}

/// What Windows has no plain call for, and leaves to an overlapped request.
impl Descriptor {
    pub(in crate::driver) fn connect_result(&self) -> io::Result<()> {
        if_simulated!(self, socket => socket.connect_result());
        Err(io::ErrorKind::WouldBlock.into())
    }

    pub(super) fn read_other_input(
        &self,
        _: Kind,
        _: &mut Pool,
        _: &mut dyn FnMut(Input),
    ) -> io::Result<()> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    pub(in crate::driver) fn write(&self, _: Kind, _: &Payload, _: usize) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    pub(super) fn send_part(&self, _: &std::fs::File, _: Part<'_>) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    /// # Safety
    /// `self` must stay open for as long as the result is used. Only a simulated socket gives one,
    /// since the back end sends files on the others.
    pub(in crate::driver) unsafe fn alias(&self) -> Option<ManuallyDrop<Self>> {
        // SAFETY: the original outlives the copy, which is never dropped.
        if_simulated!(self, _ => Some(ManuallyDrop::new(unsafe { std::ptr::read(self) })));
        None
    }
}

/// What only Unix needs care for. Windows has events for everything that a port takes, and reports
/// a connection's failure to every call.
impl Descriptor {
    pub(in crate::driver) fn check_for_events(&self, _: Kind) -> io::Result<()> {
        Ok(())
    }

    pub(in crate::driver) fn kind_without_events(
        &self,
        _: Kind,
        refusal: io::Error,
    ) -> io::Result<Kind> {
        Err(refusal)
    }

    pub(in crate::driver) fn is_hung_up(&self) -> bool {
        if_simulated!(self, socket => socket.is_hung_up());
        let Some(socket) = self.as_socket() else { return false };
        let fd = socket.as_raw_socket() as _;
        let mut polled = WSAPOLLFD { fd, events: POLLRDNORM, revents: 0 };
        // SAFETY: the call is given one entry, and keeps no pointer to it.
        let count = unsafe { WSAPoll(&mut polled, 1, 0) };
        // Here `POLLHUP` means only that the peer has finished sending.
        count == 1 && polled.revents & POLLERR != 0
    }

    pub(in crate::driver) fn is_stopped_at_urgent_data(&self) -> bool {
        false
    }

    pub(in crate::driver) fn fail_reads(&self) -> bool {
        true
    }
}

pub(in crate::driver) fn protocol(socket: &Socket) -> io::Result<WSAPROTOCOL_INFOW> {
    let mut info = WSAPROTOCOL_INFOW::default();
    let (number, mut len) = (socket.as_raw_socket() as _, size_of_val(&info) as i32);
    // SAFETY: `info` has room for `len` bytes.
    check_status(unsafe {
        getsockopt(number, SOL_SOCKET, SO_PROTOCOL_INFOW, (&raw mut info).cast(), &mut len)
    })?;
    Ok(info)
}

/// Looks up one of Winsock's functions that no library exports.
///
/// # Safety
/// `F` must be the type of the function that has this `name`.
pub(in crate::driver) unsafe fn extension<F>(socket: SOCKET, name: GUID) -> io::Result<Option<F>> {
    let mut function = None;
    // SAFETY: each buffer has the size given, and the answer is a function of this type.
    check_status(unsafe {
        WSAIoctl(
            socket,
            SIO_GET_EXTENSION_FUNCTION_POINTER,
            (&raw const name).cast(),
            size_of_val(&name) as u32,
            (&raw mut function).cast(),
            size_of_val(&function) as u32,
            &mut 0,
            std::ptr::null_mut(),
            None,
        )
    })?;
    Ok(function)
}

fn unspecified(is_ipv6: bool) -> SockAddr {
    match is_ipv6 {
        true => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)).into(),
        false => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into(),
    }
}

/// Makes an accept's failure an interruption if it concerns one connection, and not the listener.
pub(in crate::driver) fn skip_if_dead(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(
            WSAECONNABORTED | WSAECONNRESET | WSAENETRESET | WSAENOTCONN | WSAETIMEDOUT
            | WSAENETUNREACH | WSAEHOSTUNREACH,
        ) => io::ErrorKind::Interrupted.into(),
        _ => error,
    }
}

/// Gives the failure of a transfer on a connection the kind that it has on Linux.
pub(in crate::driver) fn as_on_linux(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        // The first is how a reset shows when it answers data; the second, a failed keep-alive.
        Some(WSAECONNABORTED) => io::Error::from_raw_os_error(WSAECONNRESET),
        Some(WSAENETRESET) => io::Error::from_raw_os_error(WSAETIMEDOUT),
        Some(WSAESHUTDOWN) => io::Error::from_raw_os_error(ERROR_BROKEN_PIPE as i32),
        _ => error,
    }
}
