//! The control messages that travel beside a datagram, as `sendmsg` and `recvmsg` lay them out.
#![allow(unsafe_code)]

use std::{iter, mem};

type Header = cfg_select! {
    unix => libc::cmsghdr,
    windows => windows_sys::Win32::Networking::WinSock::CMSGHDR,
};

/// Enough for those that Otus asks for, and for a few that a user's own options may add.
pub(super) const ROOM: usize = 192;

/// The value of a control message.
///
/// # Safety
/// The type has no padding, and any bytes are a valid value of it.
pub(super) unsafe trait Plain: Copy {}

/// A list of messages. Each has a level and a type, which together are its *name*.
#[repr(C, align(8))]
pub(super) struct Control {
    bytes: [u8; ROOM],
    len: usize,
}

/// The room for a header and a value of `len` bytes, up to where the next header starts.
fn space(len: usize) -> usize {
    cfg_select! {
        // SAFETY: it only does arithmetic.
        unix => unsafe { libc::CMSG_SPACE(len as _) as usize },
        windows => size_of::<Header>() + len.next_multiple_of(align_of::<Header>()),
    }
}

impl Control {
    pub(super) fn new() -> Self {
        Self { bytes: [0; ROOM], len: 0 }
    }

    pub(super) fn push<T: Plain>(&mut self, (level, kind): (i32, i32), value: T) {
        let message = &mut self.bytes[self.len..][..space(size_of::<T>())];
        // SAFETY: zeroes are a valid header, and the message has room for it and for the value.
        unsafe {
            let mut header: Header = mem::zeroed();
            (header.cmsg_level, header.cmsg_type) = (level, kind);
            header.cmsg_len = (space(0) + size_of::<T>()) as _;
            message.as_mut_ptr().cast::<Header>().write_unaligned(header);
            message[space(0)..].as_mut_ptr().cast::<T>().write_unaligned(value);
        }
        self.len += message.len();
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The value of the first message in `received` that has this name, and that is whole.
pub(super) fn find<T: Plain>(mut received: &[u8], name: (i32, i32)) -> Option<T> {
    let mut messages = iter::from_fn(|| {
        let start = received.get(..size_of::<Header>())?;
        // SAFETY: there are enough bytes, and a header holds only integers.
        let header = unsafe { start.as_ptr().cast::<Header>().read_unaligned() };
        let value = received.get(space(0)..header.cmsg_len as _)?;
        received = received.get(space(value.len())..).unwrap_or_default();
        Some(((header.cmsg_level, header.cmsg_type), value))
    });
    let (_, value) = messages.find(|(it, value)| *it == name && value.len() >= size_of::<T>())?;
    // SAFETY: there are enough bytes, and any are valid.
    Some(unsafe { value.as_ptr().cast::<T>().read_unaligned() })
}
