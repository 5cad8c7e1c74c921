//! Sending and receiving datagrams.
#![allow(unsafe_code)]

use std::io;
use std::net::IpAddr;

use super::{Address, Descriptor};
use crate::buf::Payload;

pub(super) const LARGEST_UDP: usize = 64 * 1024;
pub(super) const RECEIVED_AT_ONCE: usize = if cfg!(target_os = "linux") { 16 } else { 1 };

/// Whether an event follows a send that found no room. Windows has none, and the BSDs poll as
/// writable while they give `ENOBUFS` for a full receiver or interface.
pub(crate) const ROOM_IS_ANNOUNCED: bool = cfg!(target_os = "linux");

pub(super) struct Arrival<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) sender: Address,
    /// Only if the socket reports destinations.
    pub(super) destination: Option<IpAddr>,
    pub(super) was_cut: bool,
}

impl Descriptor {
    /// `control` is room for the datagram's control messages.
    #[cfg(unix)]
    fn receive_datagram<'a>(
        &self,
        scratch: &'a mut [u8],
        control: &mut [u8],
    ) -> io::Result<Arrival<'a>> {
        use std::os::fd::AsRawFd;

        let mut room =
            libc::iovec { iov_base: scratch.as_mut_ptr().cast(), iov_len: scratch.len() };
        // SAFETY: zeroes are a valid header. It points at the address's storage, the scratch and the
        // control room, each with its length, and the call says how long the address is.
        let ((len, header), sender) = unsafe {
            Address::try_init(|name, name_len| {
                let mut header: libc::msghdr = std::mem::zeroed();
                (header.msg_name, header.msg_namelen) = (name.cast(), *name_len);
                (header.msg_iov, header.msg_iovlen) = (&raw mut room, 1);
                if !control.is_empty() {
                    header.msg_control = control.as_mut_ptr().cast();
                    header.msg_controllen = control.len() as _;
                }
                let len = super::check_status(libc::recvmsg(self.as_raw_fd(), &mut header, 0))?;
                *name_len = header.msg_namelen;
                Ok((len, header))
            })
        }?;
        let control = control.get(..header.msg_controllen as _).unwrap_or_default();
        let destination = super::own_address::destination(control, false);
        let was_cut = header.msg_flags & libc::MSG_TRUNC != 0;
        Ok(Arrival { bytes: &scratch[..len], sender, destination, was_cut })
    }

    /// Returns whether more may be waiting.
    #[cfg(all(unix, not(target_os = "linux")))]
    pub(super) fn receive_udp(
        &self,
        scratch: &mut [u8],
        mut deliver: impl FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        deliver(self.receive_datagram(scratch, &mut [0; super::control::ROOM])?);
        Ok(true)
    }

    /// A Unix socket's datagram is limited only by its sender's buffer, so `scratch` grows to fit.
    #[cfg(unix)]
    pub(super) fn receive_message<'a>(&self, scratch: &'a mut Vec<u8>) -> io::Result<Arrival<'a>> {
        #[cfg(target_os = "linux")]
        let most = self.socket().recv_with_flags(&mut [], libc::MSG_PEEK | libc::MSG_TRUNC)?;
        #[cfg(not(target_os = "linux"))]
        let most = self.socket().recv_buffer_size()?;
        scratch.resize(most.max(scratch.len()), 0);
        // With room for control messages, it would be given the descriptors that a peer passes.
        self.receive_datagram(scratch, &mut [])
    }

    /// Sends to `to`, or else to the socket's peer.
    #[inline]
    pub(crate) fn send_datagram(
        &self,
        payload: &Payload,
        to: Option<&Address>,
    ) -> io::Result<usize> {
        if_simulated!(self, socket => socket.send_datagram(payload, None, to));
        let socket = self.socket();
        // Apple refuses an empty list of slices.
        let sent = match (payload.contiguous().or((payload.len() == 0).then_some(&[])), to) {
            (Some(bytes), Some(to)) => socket.send_to_with_flags(bytes, to, super::SEND_FLAGS),
            (Some(bytes), None) => socket.send_with_flags(bytes, super::SEND_FLAGS),
            (None, Some(to)) => socket.send_to_vectored_with_flags(
                &payload.slices(0, usize::MAX),
                to,
                super::SEND_FLAGS,
            ),
            (None, None) => {
                socket.send_vectored_with_flags(&payload.slices(0, usize::MAX), super::SEND_FLAGS)
            }
        };
        sent.map_err(wait_if_full)
    }

    /// Sends the first of `datagrams`, and gives how many that is.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn send_udp(&self, datagrams: &[(Payload, Address)]) -> io::Result<usize> {
        datagrams
            .first()
            .map_or(Ok(0), |(payload, to)| self.send_datagram(payload, Some(to)).map(|_| 1))
    }
}

/// Makes a send's failure a wait, if it is how this system says that there is no room.
#[inline]
pub(super) fn wait_if_full(error: io::Error) -> io::Error {
    if !ROOM_IS_ANNOUNCED && super::is_shortage(&error) {
        io::ErrorKind::WouldBlock.into()
    } else {
        error
    }
}
