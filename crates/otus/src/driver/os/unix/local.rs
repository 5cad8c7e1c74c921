//! What only Unix domain sockets carry: descriptors and credentials.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::{Descriptor, NO_SIGPIPE, send_failure};

/// Linux's limit for one message, and the lowest among the systems.
const MOST_DESCRIPTORS: usize = 253;
/// Twice what is sent, since Apple leaks the descriptors that do not fit.
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(2 * MOST_DESCRIPTORS + 6));

impl Descriptor {
    pub(crate) fn send_with_descriptors(
        &self,
        slices: &[IoSlice<'_>],
        descriptors: &[OwnedFd],
    ) -> io::Result<usize> {
        let refuse = |cause: String| Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        if descriptors.len() > MOST_DESCRIPTORS {
            return refuse(format!("one write carries at most {MOST_DESCRIPTORS} descriptors"));
        } else if slices.is_empty() {
            return refuse("descriptors must be sent with at least one byte".to_owned());
        }
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        match net::sendmsg(self, slices, &mut control, NO_SIGPIPE | SendFlags::DONTWAIT) {
            // The buffer is too full for the descriptors, which go whole or not at all.
            Err(Errno::MSGSIZE) if cfg!(target_vendor = "apple") => Err(Errno::AGAIN.into()),
            result => result.map_err(send_failure),
        }
    }

    /// Gives the count of bytes, the descriptors, and whether the system had to leave some out.
    pub(super) fn receive_with_descriptors(
        &self,
        buffer: &mut [u8],
    ) -> io::Result<(usize, Vec<Self>, bool)> {
        let mut descriptors = Vec::new();
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
        let flags = RecvFlags::DONTWAIT;
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = net::recvmsg(self, &mut [IoSliceMut::new(buffer)], &mut control, flags)?;
        for message in control.drain() {
            let RecvAncillaryMessage::ScmRights(arrived) = message else { continue };
            for descriptor in arrived {
                #[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
                rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
                descriptors.push(descriptor.into());
            }
        }
        Ok((received.bytes, descriptors, received.flags.contains(ReturnFlags::CTRUNC)))
    }

    /// The peer's user, group and process.
    #[cfg(target_os = "linux")]
    pub(crate) fn peer_credentials(&self) -> io::Result<(u32, u32, Option<u32>)> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let (value, mut len) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
        // SAFETY: the descriptor is open, and `value` has room for `len` bytes.
        match unsafe {
            libc::getsockopt(self.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut len)
        } {
            // A process in another namespace has no number here.
            0 => Ok((peer.uid, peer.gid, Some(peer.pid as u32).filter(|&process| process != 0))),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The peer's user, group and process.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn peer_credentials(&self) -> io::Result<(u32, u32, Option<u32>)> {
        let (mut user, mut group) = (0, 0);
        // SAFETY: the descriptor is open, and both pointers are to live numbers.
        match unsafe { libc::getpeereid(self.as_raw_fd(), &mut user, &mut group) } {
            0 => Ok((user, group, None)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
