//! Which of this machine's addresses a datagram was sent to, and which one is sent from.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use super::control::{self, Control, Plain};
use super::{Address, Descriptor};
use crate::buf::Payload;
use names::*;

#[cfg(unix)]
mod names {
    use libc::{IPPROTO_IP, IPPROTO_IPV6};

    pub(super) const REPORT_V6: (i32, i32) = (IPPROTO_IPV6, libc::IPV6_RECVPKTINFO);
    pub(super) const INFO_V6: (i32, i32) = (IPPROTO_IPV6, libc::IPV6_PKTINFO);

    cfg_select! {
        any(target_os = "freebsd", target_os = "netbsd", target_os = "openbsd", target_os = "dragonfly") => {
            /// It names the option and the message, and has the same number as `IP_SENDSRCADDR`.
            pub(super) const INFO_V4: (i32, i32) = (IPPROTO_IP, libc::IP_RECVDSTADDR);

            #[derive(Clone, Copy)]
            #[repr(C)]
            pub(super) struct InfoV4 {
                pub(super) address: [u8; 4],
            }

            impl InfoV4 {
                pub(super) fn sending_from(address: [u8; 4]) -> Self {
                    Self { address }
                }
            }
        }
        _ => {
            /// It names both the option and the message.
            pub(super) const INFO_V4: (i32, i32) = (IPPROTO_IP, libc::IP_PKTINFO);

            /// An `in_pktinfo`.
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub(super) struct InfoV4 {
                pub(super) interface: u32,
                /// The address to send from, or that an answer would be sent from.
                pub(super) source: [u8; 4],
                pub(super) address: [u8; 4],
            }

            impl InfoV4 {
                pub(super) fn sending_from(source: [u8; 4]) -> Self {
                    Self { interface: 0, source, address: [0; 4] }
                }
            }
        }
    }
}

#[cfg(windows)]
mod names {
    use windows_sys::Win32::Networking::WinSock::{
        IP_PKTINFO, IPPROTO_IP, IPPROTO_IPV6, IPV6_PKTINFO,
    };

    pub(super) const INFO_V4: (i32, i32) = (IPPROTO_IP, IP_PKTINFO);
    pub(super) const INFO_V6: (i32, i32) = (IPPROTO_IPV6, IPV6_PKTINFO);
    pub(super) const REPORT_V6: (i32, i32) = INFO_V6;

    /// An `IN_PKTINFO`.
    #[derive(Clone, Copy)]
    #[repr(C)]
    pub(super) struct InfoV4 {
        pub(super) address: [u8; 4],
        pub(super) interface: u32,
    }

    impl InfoV4 {
        pub(super) fn sending_from(address: [u8; 4]) -> Self {
            Self { address, interface: 0 }
        }
    }
}

/// An `in6_pktinfo`.
#[derive(Clone, Copy)]
#[repr(C)]
struct InfoV6 {
    address: [u8; 16],
    interface: u32,
}

// SAFETY: it holds only integers, in whole words of four bytes.
unsafe impl Plain for InfoV4 {}
// SAFETY: as above.
unsafe impl Plain for InfoV6 {}

impl InfoV4 {
    /// Linux tells a subnet's broadcast by naming another address to answer from.
    fn is_broadcast(self) -> bool {
        cfg_select! {
            target_os = "linux" => ![self.address, [0; 4]].contains(&self.source),
            _ => false,
        }
    }
}

/// Where a datagram was sent to, if its control messages say. `is_flagged_broadcast` is what the
/// receive's own flags say.
#[inline]
pub(super) fn destination(received: &[u8], is_flagged_broadcast: bool) -> Option<IpAddr> {
    if received.is_empty() {
        return None;
    }
    let (address, is_broadcast) = match control::find::<InfoV4>(received, INFO_V4) {
        Some(info) => (IpAddr::from(info.address), info.is_broadcast()),
        None => (IpAddr::from(control::find::<InfoV6>(received, INFO_V6)?.address), false),
    };
    let address = address.to_canonical();
    let is_broadcast = (is_broadcast || is_flagged_broadcast) && !address.is_multicast();
    Some(if is_broadcast { Ipv4Addr::BROADCAST.into() } else { address })
}

/// Has a datagram sent from `source`, unless that is no single host's address. An `interface` of
/// zero leaves that to the route.
fn push_source(control: &mut Control, source: IpAddr, interface: u32) {
    match source.to_canonical() {
        source if source.is_unspecified() || source.is_multicast() => {}
        IpAddr::V4(Ipv4Addr::BROADCAST) => {}
        // An IPv6 socket hands a datagram for an IPv4 peer to IPv4, with its control messages.
        IpAddr::V4(source) => control.push(INFO_V4, InfoV4::sending_from(source.octets())),
        IpAddr::V6(source) => control.push(INFO_V6, InfoV6 { address: source.octets(), interface }),
    }
}

impl Descriptor {
    /// Has each datagram from now on say where it was sent to.
    pub(crate) fn report_destinations(&self, is_ipv6: bool) -> io::Result<()> {
        if_simulated!(self, _ => Ok(()));
        let ipv4 = self.set_flag(INFO_V4, true);
        // An IPv6 socket takes IPv4's option only on some systems, and only if it hears IPv4 peers.
        // The others give an IPv4 address in IPv6's message.
        if is_ipv6 { self.set_flag(REPORT_V6, true) } else { ipv4 }
    }

    pub(super) fn set_flag(&self, (level, option): (i32, i32), is_on: bool) -> io::Result<()> {
        let (on, socket) = (i32::from(is_on), self.socket());
        let value = (&raw const on).cast();
        // SAFETY: the socket is open, and the value has the length given.
        let status = unsafe {
            cfg_select! {
                unix => {
                    let number = std::os::fd::AsRawFd::as_raw_fd(&*socket);
                    libc::setsockopt(number, level, option, value, 4)
                }
                windows => {
                    use windows_sys::Win32::Networking::WinSock::setsockopt;
                    let number = std::os::windows::io::AsRawSocket::as_raw_socket(&*socket);
                    setsockopt(number as _, level, option, value, 4)
                }
            }
        };
        super::check_status(status).map(drop)
    }

    /// Like `send_datagram`, from one of this machine's addresses.
    pub(crate) fn send_datagram_from(
        &self,
        payload: &Payload,
        from: IpAddr,
        to: &Address,
    ) -> io::Result<usize> {
        let is_ipv4 = |address: IpAddr| address.to_canonical().is_ipv4();
        let is_mixed = to.as_socket().is_some_and(|to| is_ipv4(to.ip()) != is_ipv4(from));
        if is_mixed && !from.is_unspecified() {
            // The system would ignore the source.
            let cause = "one address is IPv4 and the other IPv6";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        if_simulated!(self, socket => socket.send_datagram(payload, Some(from), Some(to)));
        let sent = self.send_through(payload, from, 0, to);
        #[cfg(unix)]
        if let Err(error) = &sent
            && error.kind() != io::ErrorKind::WouldBlock
            && let Some(retried) = self.send_with_help_of_interfaces(payload, from, to)
        {
            return retried;
        }
        sent
    }

    /// Sends from either of two kinds of address that a datagram may have been sent to, but that the
    /// system refuses as a source. Gives `None` if `from` is of neither kind.
    #[cfg(unix)]
    #[cold]
    fn send_with_help_of_interfaces(
        &self,
        payload: &Payload,
        from: IpAddr,
        to: &Address,
    ) -> Option<io::Result<usize>> {
        let mut outcome = None;
        for interface in if_addrs::get_if_addrs().ok()? {
            match interface.addr {
                // A subnet's broadcast address, for which the system is to choose another.
                if_addrs::IfAddr::V4(own)
                    if own.prefixlen < 31 && from.to_canonical() == own.ip | !own.netmask =>
                {
                    return Some(self.send_datagram(payload, Some(to)));
                }
                // A link-local address needs its interface, and several may have the same address.
                if_addrs::IfAddr::V6(own) if from == own.ip && own.ip.is_unicast_link_local() => {
                    match self.send_through(payload, from, interface.index?, to) {
                        Ok(count) => return Some(Ok(count)),
                        failure => outcome = Some(failure),
                    }
                }
                _ => {}
            }
        }
        outcome
    }

    fn send_through(
        &self,
        payload: &Payload,
        from: IpAddr,
        interface: u32,
        to: &Address,
    ) -> io::Result<usize> {
        let mut control = Control::new();
        push_source(&mut control, from, interface);
        if control.as_bytes().is_empty() {
            return self.send_datagram(payload, Some(to));
        }
        let mut slices = payload.slices(0, usize::MAX);
        if slices.is_empty() {
            // Apple refuses an empty list of slices.
            slices.push(io::IoSlice::new(&[]));
        }
        self.send_slices(&slices, to, control.as_bytes())
    }
}
