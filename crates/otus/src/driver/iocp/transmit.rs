//! The overlapped calls of a message that sends a file.

use std::any::Any;
use std::os::windows::io::{AsRawHandle, AsRawSocket};
use std::sync::Arc;
use std::{io, ptr};

use socket2::Socket;
use windows_sys::Win32::Networking::WinSock::{SOCKET, TF_WRITE_BEHIND, TransmitFile};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::socket;
use crate::driver::descriptor::{Message, State};
use crate::driver::file::{Part, Raw, Sending};

/// The active message, if it sends a file.
pub(super) fn sending(state: &State) -> Option<&Sending> {
    match state.active_message().0 {
        Message::Custom(transfer) => (&**transfer as &dyn Any).downcast_ref(),
        _ => None,
    }
}

/// Sends the next part, of at most `most` bytes. `file` keeps the handle open meanwhile.
///
/// # Safety
///
/// `overlapped`, `sending` and `file` stay where they are until the request has ended.
pub(super) unsafe fn issue(
    socket: &Socket,
    sending: &Sending,
    most: usize,
    file: &mut Option<Arc<Raw>>,
    overlapped: *mut OVERLAPPED,
) -> io::Result<usize> {
    let (offset, len) = match sending.next_part() {
        Part::Body { offset, len } => (offset, len.min(most)),
        Part::Header(bytes) | Part::Trailer(bytes) => {
            let slice = io::IoSlice::new(&bytes[..bytes.len().min(most)]);
            // SAFETY: the caller keeps the message, whose bytes these are.
            return unsafe { socket::send(socket, &[slice], overlapped) };
        }
    };
    let handle = file.insert(sending.excerpt.file.raw()?).file.as_raw_handle();
    // SAFETY: both handles stay open, and `overlapped` is this request's alone.
    unsafe {
        (*overlapped).Anonymous.Anonymous.Offset = offset as u32;
        (*overlapped).Anonymous.Anonymous.OffsetHigh = (offset >> 32) as u32;
        let socket = socket.as_raw_socket() as SOCKET;
        // Without the flag, each part would wait for the peer's acknowledgement before the next began.
        match TransmitFile(socket, handle, len as u32, 0, overlapped, ptr::null(), TF_WRITE_BEHIND)
        {
            0 => Err(io::Error::last_os_error()),
            _ => Ok((*overlapped).InternalHigh),
        }
    }
}
