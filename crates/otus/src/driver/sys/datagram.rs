//! Sending and receiving datagrams.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::ptr;

use socket2::{MaybeUninitSlice, SockAddr};

#[cfg(target_os = "linux")]
pub(crate) use super::unix::batches::send_udp;
#[cfg(target_os = "linux")]
pub(in crate::driver) use super::unix::batches::{RECEIVED_AT_ONCE, receive_udp};
use super::{Raw, as_socket};
use crate::buf::Payload;

pub(in crate::driver) const LARGEST_UDP: usize = 64 * 1024;
#[cfg(not(target_os = "linux"))]
pub(in crate::driver) const RECEIVED_AT_ONCE: usize = 1;

#[cfg(unix)]
const SEND_FLAGS: i32 = super::NO_SIGPIPE.bits() as i32;
#[cfg(windows)]
const SEND_FLAGS: i32 = 0;

/// Whether an event follows a send that found no room. Windows has none, and the BSDs poll as
/// writable while they give `ENOBUFS` for a full receiver or interface.
pub(crate) const ROOM_IS_ANNOUNCED: bool = cfg!(target_os = "linux");

pub(in crate::driver) struct Arrival<'a> {
    pub(in crate::driver) bytes: &'a [u8],
    pub(in crate::driver) sender: SockAddr,
    pub(in crate::driver) was_cut: bool,
}

fn receive<'a>(raw: &Raw, scratch: &'a mut [u8]) -> io::Result<Arrival<'a>> {
    // SAFETY: the system writes only initialised bytes.
    let room = unsafe { &mut *(ptr::from_mut(scratch) as *mut [MaybeUninit<u8>]) };
    let (len, flags, sender) =
        as_socket(raw).recv_from_vectored(&mut [MaybeUninitSlice::new(room)])?;
    Ok(Arrival { bytes: &scratch[..len], sender, was_cut: flags.is_truncated() })
}

/// Returns whether more may be waiting.
#[cfg(not(target_os = "linux"))]
pub(in crate::driver) fn receive_udp(
    raw: &Raw,
    scratch: &mut [u8],
    mut deliver: impl FnMut(Arrival<'_>),
) -> io::Result<bool> {
    match receive(raw, scratch) {
        Ok(arrival) => deliver(arrival),
        #[cfg(windows)]
        Err(error) => return super::udp_failure(raw, error).map_or(Ok(true), Err),
        #[cfg(unix)]
        Err(error) => return Err(error),
    }
    Ok(true)
}

/// A Unix socket's datagram is limited only by its sender's buffer, so `scratch` grows to fit.
#[cfg(unix)]
pub(in crate::driver) fn receive_local<'a>(
    raw: &Raw,
    scratch: &'a mut Vec<u8>,
) -> io::Result<Arrival<'a>> {
    #[cfg(target_os = "linux")]
    let most = as_socket(raw).recv_with_flags(&mut [], libc::MSG_PEEK | libc::MSG_TRUNC)?;
    #[cfg(not(target_os = "linux"))]
    let most = as_socket(raw).recv_buffer_size()?;
    scratch.resize(most.max(scratch.len()), 0);
    receive(raw, scratch)
}

/// Sends to `to`, or else to the socket's peer.
#[inline]
pub(crate) fn send(raw: &Raw, payload: &Payload, to: Option<&SockAddr>) -> io::Result<usize> {
    let socket = as_socket(raw);
    // Apple refuses an empty list of slices.
    let sent = match (payload.contiguous().or((payload.len() == 0).then_some(&[])), to) {
        (Some(bytes), Some(to)) => socket.send_to_with_flags(bytes, to, SEND_FLAGS),
        (Some(bytes), None) => socket.send_with_flags(bytes, SEND_FLAGS),
        (None, Some(to)) => {
            socket.send_to_vectored_with_flags(&payload.slices(0, usize::MAX), to, SEND_FLAGS)
        }
        (None, None) => socket.send_vectored_with_flags(&payload.slices(0, usize::MAX), SEND_FLAGS),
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
pub(crate) fn send_udp(raw: &Raw, datagrams: &[(Payload, SockAddr)]) -> io::Result<usize> {
    datagrams.first().map_or(Ok(0), |(payload, to)| send(raw, payload, Some(to)).map(|_| 1))
}
