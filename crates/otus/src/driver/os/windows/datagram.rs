//! Receiving a datagram together with its control messages, at once or by an overlapped request.
#![allow(unsafe_code)]

use std::os::windows::io::AsRawSocket;
use std::sync::OnceLock;
use std::{io, ptr, slice};

use socket2::SockAddrStorage;
use windows_sys::Win32::Networking::WinSock::{
    LPFN_WSARECVMSG, MSG_BCAST, SOCKET, WSABUF, WSAID_WSARECVMSG, WSAMSG,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::Descriptor;
use crate::buf::Pool;
use crate::driver::os::datagram::{Arrival, LARGEST_UDP};
use crate::driver::os::{Address, Input, check_status, own_address};

/// More than the messages of all options together. It is unclear whether a receive that is cut
/// short queues a packet, so none may be.
const CONTROL_WORDS: usize = 128;

/// `WSARecvMsg`, which no library exports. It is asked for once.
fn receive_function(socket: SOCKET) -> LPFN_WSARECVMSG {
    static FOUND: OnceLock<LPFN_WSARECVMSG> = OnceLock::new();
    // SAFETY: that is the type of the function with this name.
    *FOUND.get_or_init(|| unsafe { super::extension(socket, WSAID_WSARECVMSG) }.ok().flatten())
}

/// All that the system writes about a datagram, besides its bytes.
struct Envelope {
    message: WSAMSG,
    room: WSABUF,
    sender: SockAddrStorage,
    control: [u64; CONTROL_WORDS],
}

impl Envelope {
    fn new() -> Self {
        let (message, room) = Default::default();
        Self { message, room, sender: SockAddrStorage::zeroed(), control: [0; _] }
    }

    /// Gives the datagram's length, if it has come at once.
    ///
    /// # Safety
    /// Unless `overlapped` is null, it, `self` and `bytes` stay in place until the request has ended.
    unsafe fn receive(
        &mut self,
        socket: &Descriptor,
        bytes: &mut [u8],
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        let socket = socket.socket().as_raw_socket() as SOCKET;
        let receive = receive_function(socket).ok_or(io::ErrorKind::Unsupported)?;
        self.room = WSABUF { len: bytes.len() as u32, buf: bytes.as_mut_ptr() };
        self.message = WSAMSG {
            name: (&raw mut self.sender).cast(),
            namelen: self.sender.size_of(),
            lpBuffers: &raw mut self.room,
            dwBufferCount: 1,
            Control: WSABUF {
                len: size_of_val(&self.control) as u32,
                buf: (&raw mut self.control).cast(),
            },
            dwFlags: 0,
        };
        let mut len = 0;
        // SAFETY: the message gives each room with its length, and the caller keeps them all.
        check_status(unsafe { receive(socket, &mut self.message, &mut len, overlapped, None) })?;
        Ok(len as usize)
    }

    /// Describes the datagram that a receive has brought.
    fn open(self, bytes: &[u8]) -> Arrival<'_> {
        let control_len = size_of_val(&self.control).min(self.message.Control.len as usize);
        // SAFETY: the array has that many bytes.
        let control = unsafe { slice::from_raw_parts(self.control.as_ptr().cast(), control_len) };
        let destination = own_address::destination(control, self.message.dwFlags & MSG_BCAST != 0);
        // SAFETY: the system has written an address of that length.
        let sender = unsafe { Address::new(self.sender, self.message.namelen) };
        Arrival { bytes, sender, destination, was_cut: false }
    }
}

/// An overlapped receive of one datagram. Windows has no documented way only to wait for one.
pub(in crate::driver) struct Reception {
    envelope: Envelope,
    bytes: Vec<u8>,
}

impl Reception {
    pub(in crate::driver) fn new() -> Box<Self> {
        Box::new(Self { envelope: Envelope::new(), bytes: vec![0; LARGEST_UDP] })
    }

    /// # Safety
    /// `self` and `overlapped` stay in place until the request has ended.
    pub(in crate::driver) unsafe fn begin(
        &mut self,
        socket: &Descriptor,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        // SAFETY: as the caller promises.
        unsafe { self.envelope.receive(socket, &mut self.bytes, overlapped) }
    }

    /// For a request that has brought `len` bytes.
    pub(in crate::driver) fn finish(self, len: usize, pool: &mut Pool) -> Input {
        self.envelope.open(&self.bytes[..len]).into_input(pool)
    }
}

impl Descriptor {
    /// Returns whether more may be waiting.
    pub(in crate::driver::os) fn receive_udp(
        &self,
        scratch: &mut [u8],
        mut deliver: impl FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        let mut envelope = Envelope::new();
        // SAFETY: the call is not overlapped.
        match unsafe { envelope.receive(self, scratch, ptr::null_mut()) } {
            Ok(len) => deliver(envelope.open(&scratch[..len])),
            Err(error) => return self.udp_failure(error).map_or(Ok(true), Err),
        }
        Ok(true)
    }
}
