//! Receiving a datagram together with its control messages.
#![allow(unsafe_code)]

use std::os::windows::io::AsRawSocket;
use std::sync::OnceLock;
use std::{io, ptr};

use windows_sys::Win32::Networking::WinSock::{
    LPFN_WSARECVMSG, MSG_BCAST, SIO_GET_EXTENSION_FUNCTION_POINTER, SOCKET, WSABUF, WSAEMSGSIZE,
    WSAID_WSARECVMSG, WSAIoctl, WSAMSG,
};

use super::Descriptor;
use crate::driver::os::datagram::Arrival;
use crate::driver::os::{Address, own_address};

/// `WSARecvMsg`, which no library exports. It is asked for once.
fn receive_function(socket: SOCKET) -> LPFN_WSARECVMSG {
    static FOUND: OnceLock<LPFN_WSARECVMSG> = OnceLock::new();
    *FOUND.get_or_init(|| {
        let (name, mut function): (_, LPFN_WSARECVMSG) = (WSAID_WSARECVMSG, None);
        // SAFETY: each buffer has the size given, and the answer is a function of this type.
        unsafe {
            WSAIoctl(
                socket,
                SIO_GET_EXTENSION_FUNCTION_POINTER,
                (&raw const name).cast(),
                size_of_val(&name) as u32,
                (&raw mut function).cast(),
                size_of_val(&function) as u32,
                &mut 0,
                ptr::null_mut(),
                None,
            )
        };
        function
    })
}

impl Descriptor {
    /// `control` is room for the datagram's control messages.
    pub(in crate::driver::os) fn receive_datagram<'a>(
        &self,
        scratch: &'a mut [u8],
        control: &mut [u8],
    ) -> io::Result<Arrival<'a>> {
        let socket = self.socket().as_raw_socket() as SOCKET;
        let receive = receive_function(socket).ok_or(io::ErrorKind::Unsupported)?;
        let (mut room, mut len) =
            (WSABUF { len: scratch.len() as u32, buf: scratch.as_mut_ptr() }, 0);
        // SAFETY: the message points at the address's storage, the scratch and the control room, each
        // with its length. The call is not overlapped, and says how long the address is.
        let (message, sender) = unsafe {
            Address::try_init(|name, name_len| {
                let mut message = WSAMSG {
                    name: name.cast(),
                    namelen: *name_len,
                    lpBuffers: &mut room,
                    dwBufferCount: 1,
                    Control: WSABUF { len: control.len() as u32, buf: control.as_mut_ptr() },
                    dwFlags: 0,
                };
                if receive(socket, &mut message, &mut len, ptr::null_mut(), None) != 0 {
                    // Every datagram fits the scratch, so only control messages can have been cut.
                    let error = io::Error::last_os_error();
                    if error.raw_os_error() != Some(WSAEMSGSIZE) {
                        return Err(error);
                    }
                }
                *name_len = message.namelen;
                Ok(message)
            })
        }?;
        let control = control.get(..message.Control.len as usize).unwrap_or_default();
        let destination = own_address::destination(control, message.dwFlags & MSG_BCAST != 0);
        Ok(Arrival { bytes: &scratch[..len as usize], sender, destination, was_cut: false })
    }
}
