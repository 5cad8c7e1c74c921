//! Segmentation offload, with which Linux carries many datagrams of one size through its network
//! stack as a single packet. The datagrams on the wire are the same without it.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};

use socket2::MsgHdr;

use super::datagram::wait_if_full;
use super::{Address, Descriptor};
use crate::buf::Payload;

/// A buffer on its way out as datagrams of one size, of which the last may be shorter.
pub(crate) struct Segments {
    pub(crate) payload: Payload,
    size: usize,
    to: Address,
    sent: usize,
    /// Whether the system may take several at once. That depends on the route and the size.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    may_offload: bool,
}

impl Segments {
    pub(crate) fn new(payload: Payload, size: usize, to: Address) -> Self {
        Self { payload, size, to, sent: 0, may_offload: true }
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.sent == self.payload.len()
    }

    /// Sends one or more whole datagrams, and gives their bytes.
    pub(crate) fn send(&mut self, socket: &Descriptor) -> io::Result<usize> {
        if self.size == 0 {
            let cause = "a segment must have at least one byte";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        } else if self.is_sent() {
            return Ok(0);
        }
        #[cfg(target_os = "linux")]
        if let Some(result) = self.send_several(socket) {
            return result.inspect(|count| self.sent += count);
        }
        let count =
            socket.send_slices(&self.payload.slices(self.sent, self.size), &self.to, &[])?;
        self.sent += count;
        Ok(count)
    }
}

impl Descriptor {
    pub(super) fn send_slices(
        &self,
        slices: &[IoSlice<'_>],
        to: &Address,
        control: &[u8],
    ) -> io::Result<usize> {
        if_simulated!(self, socket => {
            let bytes = slices.iter().flat_map(|slice| slice.iter().copied()).collect();
            socket.send_datagram(&Payload::Vec(bytes), None, Some(to))
        });
        let mut message = MsgHdr::new().with_addr(to).with_buffers(slices);
        if !control.is_empty() {
            message = message.with_control(control);
        }
        self.socket().sendmsg(&message, super::SEND_FLAGS).map_err(wait_if_full)
    }

    /// Sets whether a receive may bring several datagrams as one. Returns whether the system can.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn set_receive_offload(&self, _: bool) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
pub(super) use linux::size_of_received;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::sync::OnceLock;

    use super::{Descriptor, Segments};
    use crate::driver::os::control::{self, Control, Plain};

    /// `UDP_SEGMENT` and `UDP_GRO`, each of which names an option and a control message.
    const SEGMENT: (i32, i32) = (libc::SOL_UDP, 103);
    const GRO: (i32, i32) = (libc::SOL_UDP, 104);
    /// What every kernel with offload takes in one call. The bytes must fit one IPv4 packet.
    const MOST_SEGMENTS: usize = 64;
    const MOST_BYTES: usize = 65_507;

    // SAFETY: it is an integer.
    unsafe impl Plain for u16 {}
    // SAFETY: as above.
    unsafe impl Plain for i32 {}

    impl Segments {
        /// Gives `None` if the next datagram must be sent by itself.
        pub(super) fn send_several(&mut self, socket: &Descriptor) -> Option<io::Result<usize>> {
            let most = (MOST_BYTES / self.size).min(MOST_SEGMENTS) * self.size;
            let len = most.min(self.payload.len() - self.sent);
            if len <= self.size || !self.may_offload || !socket.can_segment() {
                return None;
            }
            let mut control = Control::new();
            control.push(SEGMENT, self.size as u16);
            let slices = self.payload.slices(self.sent, len);
            let result = socket.send_slices(&slices, &self.to, control.as_bytes());
            // The segments exceed the route's MTU, or the device or the socket makes no checksums.
            // If the cause is another, the next call meets it too.
            let code = result.as_ref().err().and_then(io::Error::raw_os_error);
            self.may_offload = !matches!(code, Some(libc::EINVAL | libc::EIO | libc::EMSGSIZE));
            self.may_offload.then_some(result)
        }
    }

    impl Descriptor {
        /// A kernel without offload ignores the control message, and would send one large datagram.
        fn can_segment(&self) -> bool {
            if_simulated!(self, _ => false);
            static HAS_OPTION: OnceLock<bool> = OnceLock::new();
            // SAFETY: the value is an integer.
            *HAS_OPTION.get_or_init(|| unsafe { self.option::<i32>(SEGMENT) }.is_ok())
        }

        /// Sets whether a receive may bring several datagrams as one. Returns whether the system can.
        pub(crate) fn set_receive_offload(&self, is_on: bool) -> bool {
            if_simulated!(self, _ => false);
            self.set_flag(GRO, is_on).is_ok()
        }
    }

    /// The size of each datagram but the last, if the control messages say that there are several.
    #[inline]
    pub(in crate::driver::os) fn size_of_received(control: &[u8]) -> Option<usize> {
        control::find::<i32>(control, GRO)?.try_into().ok().filter(|&size| size > 0)
    }
}
