//! What only Unix domain sockets carry: descriptors and credentials.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::slice;

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{
    self, AncillaryDrain, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};

use super::{Descriptor, NO_SIGPIPE, send_failure};
use crate::driver::os::check_status;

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

    /// Appends to `block`, within its capacity. Gives the descriptors, and whether the system had to
    /// leave some out.
    pub(in crate::driver::os) fn receive_with_descriptors(
        &self,
        block: &mut BytesMut,
    ) -> io::Result<(Vec<Self>, bool)> {
        #[cfg(any(target_os = "linux", target_os = "freebsd"))]
        let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
        #[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
        let flags = libc::MSG_DONTWAIT;
        let spare = block.spare_capacity_mut();
        let mut room = libc::iovec { iov_base: spare.as_mut_ptr().cast(), iov_len: spare.len() };
        let mut control = [0_u64; CONTROL_SPACE.div_ceil(8)];
        // SAFETY: zeroes are a valid header, and it gives each room with its length. The call
        // initialises as many bytes as it counts, and leaves in the header how much of `control` it used.
        let (received, was_cut) = unsafe {
            let mut header: libc::msghdr = mem::zeroed();
            header.msg_iov = &raw mut room;
            header.msg_iovlen = 1;
            header.msg_control = control.as_mut_ptr().cast();
            header.msg_controllen = size_of_val(&control) as _;
            let count = check_status(libc::recvmsg(self.as_raw_fd(), &mut header, flags))?;
            block.set_len(block.len() + count);
            let received =
                slice::from_raw_parts_mut(control.as_mut_ptr().cast(), header.msg_controllen as _);
            (received, header.msg_flags & libc::MSG_CTRUNC != 0)
        };
        let mut descriptors = Vec::new();
        // SAFETY: the system has just written these messages, and nobody else owns their descriptors.
        for message in unsafe { AncillaryDrain::parse(received) } {
            let RecvAncillaryMessage::ScmRights(arrived) = message else { continue };
            for descriptor in arrived {
                // It cannot fail for a descriptor that is open.
                #[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
                let _ = rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC);
                descriptors.push(descriptor.into());
            }
        }
        Ok((descriptors, was_cut))
    }

    /// The peer's user, group and process.
    #[cfg(target_os = "linux")]
    pub(crate) fn peer_credentials(&self) -> io::Result<(u32, u32, Option<u32>)> {
        // SAFETY: the structure holds only integers.
        let peer: libc::ucred = unsafe { self.option((libc::SOL_SOCKET, libc::SO_PEERCRED)) }?;
        // A process in another namespace has no number here.
        Ok((peer.uid, peer.gid, Some(peer.pid as u32).filter(|&process| process != 0)))
    }

    /// The peer's user, group and process.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn peer_credentials(&self) -> io::Result<(u32, u32, Option<u32>)> {
        let (mut user, mut group) = (0, 0);
        // SAFETY: the descriptor is open, and both pointers are to live numbers.
        check_status(unsafe { libc::getpeereid(self.as_raw_fd(), &mut user, &mut group) })?;
        Ok((user, group, None))
    }
}
