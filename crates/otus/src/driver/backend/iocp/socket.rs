//! Winsock's overlapped calls.
//!
//! Each `unsafe` function here needs `overlapped`, and the memory that it names, to stay where it is
//! until the request has ended. It gives the count if the request succeeded at once, and
//! `ERROR_IO_PENDING` if it goes on.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::os::windows::io::{AsRawHandle, AsRawSocket};
use std::ptr;

use socket2::{SockAddr, Socket, Type};
use windows_sys::Win32::Networking::WinSock::{
    AcceptEx, LPFN_CONNECTEX, SO_UPDATE_ACCEPT_CONTEXT, SO_UPDATE_CONNECT_CONTEXT,
    SOCKADDR_STORAGE, SOCKET, SOL_SOCKET, TF_WRITE_BEHIND, TransmitFile, WSABUF,
    WSAGetOverlappedResult, WSAID_CONNECTEX, WSARecv, WSASend, XP1_IFS_HANDLES, setsockopt,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use crate::driver::os;

/// `AcceptEx` wants 16 bytes more than an address takes.
const ADDRESS_ROOM: usize = size_of::<SOCKADDR_STORAGE>() + 16;

fn number(socket: &Socket) -> SOCKET {
    socket.as_raw_socket() as SOCKET
}

fn outcome(succeeded: bool, count: u32) -> io::Result<usize> {
    if succeeded { Ok(count as usize) } else { Err(io::Error::last_os_error()) }
}

/// Whether the socket is the kernel's own, with no layered provider in between.
pub(super) fn is_kernel_handle(socket: &Socket) -> bool {
    os::protocol(socket).is_ok_and(|info| info.dwServiceFlags1 & XP1_IFS_HANDLES != 0)
}

/// The result of a request that has ended. Only this call tells a reset from a local abort.
pub(super) fn result(socket: &Socket, overlapped: &OVERLAPPED) -> io::Result<usize> {
    let mut count = 0;
    // SAFETY: every pointer is to a live value, and none is kept.
    let status =
        unsafe { WSAGetOverlappedResult(number(socket), overlapped, &mut count, 0, &mut 0) };
    outcome(status != 0, count)
}

/// Ends when a stream has bytes, an end or an error to give.
pub(super) unsafe fn await_input(
    socket: &Socket,
    overlapped: *mut OVERLAPPED,
) -> io::Result<usize> {
    let nothing = WSABUF::default();
    // SAFETY: the caller keeps `overlapped`; the other pointers are used only during the call.
    let status = unsafe { WSARecv(number(socket), &nothing, 1, &mut 0, &mut 0, overlapped, None) };
    outcome(status == 0, 0)
}

/// The bytes must stay too, but not the list of them.
pub(super) unsafe fn send(
    socket: &Socket,
    slices: &[IoSlice<'_>],
    overlapped: *mut OVERLAPPED,
) -> io::Result<usize> {
    let (buffers, len, mut count) = (slices.as_ptr().cast(), slices.len() as u32, 0);
    // SAFETY: an `IoSlice` is a `WSABUF`, and the caller keeps the bytes and `overlapped`.
    let status = unsafe { WSASend(number(socket), buffers, len, &mut count, 0, overlapped, None) };
    outcome(status == 0, count)
}

/// Sends `len` bytes of `file`, which must stay open too.
pub(super) unsafe fn transmit(
    socket: &Socket,
    file: &std::fs::File,
    offset: u64,
    len: usize,
    overlapped: *mut OVERLAPPED,
) -> io::Result<usize> {
    let (socket, file) = (number(socket), file.as_raw_handle());
    // SAFETY: both handles stay open, and `overlapped` is this request's alone.
    unsafe {
        (*overlapped).Anonymous.Anonymous.Offset = offset as u32;
        (*overlapped).Anonymous.Anonymous.OffsetHigh = (offset >> 32) as u32;
        // Without the flag, each part would wait for the peer's acknowledgement before the next began.
        match TransmitFile(socket, file, len as u32, 0, overlapped, ptr::null(), TF_WRITE_BEHIND) {
            0 => Err(io::Error::last_os_error()),
            _ => Ok((*overlapped).InternalHigh),
        }
    }
}

pub(super) unsafe fn connect(
    socket: &Socket,
    address: &SockAddr,
    overlapped: *mut OVERLAPPED,
) -> io::Result<usize> {
    // SAFETY: that is the type of the function with this name.
    let function: LPFN_CONNECTEX = unsafe { os::extension(number(socket), WSAID_CONNECTEX) }?;
    let connect = function.ok_or(io::ErrorKind::Unsupported)?;
    let (name, len) = (address.as_ptr().cast(), address.len());
    // SAFETY: the address has that length, and the caller keeps it and `overlapped`.
    let status = unsafe { connect(number(socket), name, len, ptr::null(), 0, &mut 0, overlapped) };
    outcome(status != 0, 0)
}

/// Without this, `shutdown` and `getpeername` take the socket to be unconnected.
pub(super) fn finish_connect(socket: &Socket) -> io::Result<()> {
    // SAFETY: the option has no value.
    let status = unsafe {
        setsockopt(number(socket), SOL_SOCKET, SO_UPDATE_CONNECT_CONTEXT, ptr::null(), 0)
    };
    outcome(status == 0, 0).map(drop)
}

/// The socket that `AcceptEx` connects, and the room that it needs for the two addresses.
pub(super) struct Acceptance {
    socket: Socket,
    addresses: [u8; 2 * ADDRESS_ROOM],
}

impl Acceptance {
    pub(super) fn new(listener: &Socket) -> io::Result<Box<Self>> {
        let socket = Socket::new(listener.local_addr()?.domain(), Type::STREAM, None)?;
        Ok(Box::new(Self { socket, addresses: [0; _] }))
    }

    /// `self` must stay too.
    pub(super) unsafe fn begin(
        &mut self,
        listener: &Socket,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        let (listener, socket) = (number(listener), number(&self.socket));
        let (buffer, room) = (self.addresses.as_mut_ptr().cast(), ADDRESS_ROOM as u32);
        // SAFETY: the buffer has room for two addresses, and the caller keeps it and `overlapped`.
        let status =
            unsafe { AcceptEx(listener, socket, buffer, 0, room, room, &mut 0, overlapped) };
        outcome(status != 0, 0)
    }

    /// Gives the connection the listener's options, as a plain accept does.
    pub(super) fn finish(self, listener: &Socket) -> io::Result<(os::Descriptor, SockAddr)> {
        let listener = number(listener);
        let (value, len) = ((&raw const listener).cast(), size_of_val(&listener) as i32);
        // SAFETY: the value has that length.
        let status = unsafe {
            setsockopt(number(&self.socket), SOL_SOCKET, SO_UPDATE_ACCEPT_CONTEXT, value, len)
        };
        outcome(status == 0, 0)?;
        let peer = self.socket.peer_addr()?;
        Ok((os::Descriptor::adopt_socket(self.socket)?, peer))
    }
}
