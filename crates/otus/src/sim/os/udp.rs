//! The calls that a program makes on a UDP socket.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};

use smallvec::SmallVec;

use super::socket::Socket;
use crate::buf::Payload;
use crate::driver::os::Address;
use crate::driver::os::datagram::Arrival;
use crate::sim::current::unsupported;
use crate::sim::kernel::codes::{MESSAGE_TOO_LONG, NO_DESTINATION};
use crate::sim::kernel::events::Datagram;
use crate::sim::kernel::history::preview;
use crate::sim::kernel::network::{address_of, destination};

const LARGEST_IPV4_DATAGRAM: usize = 65_507;
const LARGEST_IPV6_DATAGRAM: usize = 65_527;
const LOOPBACK_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);
/// As many as Linux gives at once.
const RECEIVED_AT_ONCE: usize = 16;

impl Socket {
    pub(in crate::driver::os) fn connect(&self, address: &Address) -> io::Result<()> {
        let mut state = self.lock()?;
        state.sockets[self.key].mailbox()?;
        let to = destination(self.own_family(&state, address)?);
        let from = state.source_for(self.key, to)?;
        let socket = &mut state.sockets[self.key];
        (socket.local, socket.peer) = (Some(from), Some(to));
        Ok(())
    }

    pub(in crate::driver::os) fn send_datagram(
        &self,
        payload: &Payload,
        source: Option<IpAddr>,
        to: Option<&Address>,
    ) -> io::Result<usize> {
        let (mut state, sender, from_host) = (self.lock()?, self.key, self.process.host);
        let to = to.map(|to| self.own_family(&state, to).map(destination)).transpose()?;
        let socket = &mut state.sockets[sender];
        socket.take_error()?;
        let to = to.or(socket.peer).ok_or_else(|| io::Error::from_raw_os_error(NO_DESTINATION))?;
        let largest = if to.is_ipv6() { LARGEST_IPV6_DATAGRAM } else { LARGEST_IPV4_DATAGRAM };
        let hosts = match to.ip() {
            _ if payload.len() > largest => {
                return Err(io::Error::from_raw_os_error(MESSAGE_TOO_LONG));
            }
            ip if ip.is_multicast() => return Err(unsupported("multicast")),
            IpAddr::V4(Ipv4Addr::BROADCAST | LOOPBACK_BROADCAST) if !socket.options.broadcast => {
                return Err(ErrorKind::PermissionDenied.into());
            }
            IpAddr::V4(Ipv4Addr::BROADCAST) => 0..state.hosts.len(),
            ip => state.route(from_host, ip).map(|host| host..host + 1)?,
        };
        let mut from = state.source_for(sender, to)?;
        match source.map(|source| source.to_canonical()) {
            Some(ip) if ip.is_loopback() || ip == address_of(from_host) => from.set_ip(ip),
            // No single host has these, so the system chooses.
            Some(ip) if ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST => {}
            Some(_) => return Err(ErrorKind::AddrNotAvailable.into()),
            None => {}
        }
        let (to_host, bytes) = (hosts.start, SmallVec::with_capacity(payload.len()));
        let mut datagram = Box::new(Datagram { sender, from_host, to_host, from, to, bytes });
        let bytes = &mut datagram.bytes;
        payload.slices(0, usize::MAX).iter().for_each(|slice| bytes.extend_from_slice(slice));
        let value = state.digest_of_contents(bytes) ^ u64::from(to.port()) ^ to_host as u64;
        state.note(from_host, "send", value, |_| format!("{from} to {to}: {}", preview(bytes)));
        for next_host in hosts.skip(1) {
            state.launch(datagram.clone());
            datagram.to_host = next_host;
        }
        state.launch(datagram);
        Ok(payload.len())
    }

    /// Returns whether more may be waiting.
    pub(in crate::driver::os) fn receive_udp(
        &self,
        mut deliver: impl FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        let socket = &mut self.lock()?.sockets[self.key];
        socket.take_error()?;
        for count in 0..RECEIVED_AT_ONCE {
            let mailbox = socket.mailbox()?;
            let Some(datagram) = mailbox.waiting.pop_front() else {
                return if count == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(false) };
            };
            let Datagram { from, to, ref bytes, .. } = *datagram;
            mailbox.bytes -= datagram.room();
            deliver(Arrival {
                bytes,
                sender: socket.present(from),
                destination: Some(to.ip()),
                was_cut: false,
            });
        }
        Ok(true)
    }
}
