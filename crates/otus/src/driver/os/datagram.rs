//! Sending and receiving datagrams.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::ptr;

use socket2::MaybeUninitSlice;

use super::{Address, Descriptor};
use crate::buf::Payload;

pub(in crate::driver) const LARGEST_UDP: usize = 64 * 1024;
pub(super) const RECEIVED_AT_ONCE: usize = if cfg!(target_os = "linux") { 16 } else { 1 };

/// Whether an event follows a send that found no room. Windows has none, and the BSDs poll as
/// writable while they give `ENOBUFS` for a full receiver or interface.
pub(crate) const ROOM_IS_ANNOUNCED: bool = cfg!(target_os = "linux");

pub(super) struct Arrival<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) sender: Address,
    pub(super) was_cut: bool,
}

impl Descriptor {
    pub(super) fn receive_datagram<'a>(&self, scratch: &'a mut [u8]) -> io::Result<Arrival<'a>> {
        // SAFETY: the system writes only initialised bytes.
        let room = unsafe { &mut *(ptr::from_mut(scratch) as *mut [MaybeUninit<u8>]) };
        let (len, flags, sender) =
            self.socket().recv_from_vectored(&mut [MaybeUninitSlice::new(room)])?;
        Ok(Arrival { bytes: &scratch[..len], sender, was_cut: flags.is_truncated() })
    }

    /// Returns whether more may be waiting.
    #[cfg(not(target_os = "linux"))]
    pub(super) fn receive_udp(
        &self,
        scratch: &mut [u8],
        mut deliver: impl FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        match self.receive_datagram(scratch) {
            Ok(arrival) => deliver(arrival),
            #[cfg(windows)]
            Err(error) => return self.udp_failure(error).map_or(Ok(true), Err),
            #[cfg(unix)]
            Err(error) => return Err(error),
        }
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
        self.receive_datagram(scratch)
    }

    /// Sends to `to`, or else to the socket's peer.
    #[inline]
    pub(crate) fn send_datagram(
        &self,
        payload: &Payload,
        to: Option<&Address>,
    ) -> io::Result<usize> {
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
        match sent {
            Err(error) if !ROOM_IS_ANNOUNCED && super::is_shortage(&error) => {
                Err(io::ErrorKind::WouldBlock.into())
            }
            sent => sent,
        }
    }

    /// Sends the first of `datagrams`, and gives how many that is.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn send_udp(&self, datagrams: &[(Payload, Address)]) -> io::Result<usize> {
        datagrams
            .first()
            .map_or(Ok(0), |(payload, to)| self.send_datagram(payload, Some(to)).map(|_| 1))
    }
}
