//! UDP. Each datagram has a latency of its own, so they overtake each other.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use smallvec::SmallVec;

use super::history::preview;
use super::network::{address_of, destination};
use super::poller::News;
use super::socket::{Role, Socket, SocketState};
use super::table::Key;
use super::world::{Event, State};
use crate::buf::Payload;
use crate::driver::os::datagram::Arrival;
use crate::driver::os::{Address, CONNECTION_REFUSED};
use crate::sim::current::unsupported;

const LARGEST_DATAGRAM: usize = 65_507;
const LOOPBACK_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);
/// As many as Linux gives at once.
const RECEIVED_AT_ONCE: usize = 16;

pub(super) struct Mailbox {
    pub(super) waiting: VecDeque<Box<Datagram>>,
    /// Each datagram counts for one more than its length, so that empty ones fill it too.
    pub(super) bytes: usize,
}

#[derive(Clone)]
pub(super) struct Datagram {
    sender: Key,
    from_host: usize,
    to_host: usize,
    from: SocketAddr,
    to: SocketAddr,
    /// A short one needs no allocation besides the datagram's box.
    bytes: SmallVec<[u8; 128]>,
}

impl SocketState {
    fn mailbox(&mut self) -> io::Result<&mut Mailbox> {
        let Role::Datagram(mailbox) = &mut self.role else {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a UDP socket"));
        };
        Ok(mailbox)
    }
}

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
        let to = to.or(socket.peer).ok_or(ErrorKind::NotConnected)?;
        let hosts = match to.ip() {
            _ if payload.len() > LARGEST_DATAGRAM => {
                let cause = format!("a datagram may have at most {LARGEST_DATAGRAM} bytes");
                return Err(io::Error::new(ErrorKind::InvalidInput, cause));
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
            mailbox.bytes -= bytes.len() + 1;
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

impl State {
    fn launch(&mut self, datagram: Box<Datagram>) {
        if datagram.from_host == datagram.to_host {
            return self.deliver_datagram(datagram);
        } else if self.random.chance(self.settings.datagram_loss) {
            return self.lose(&datagram, "on the way");
        }
        if self.random.chance(self.settings.datagram_duplication) {
            self.schedule_arrival(datagram.clone());
        }
        self.schedule_arrival(datagram);
    }

    fn schedule_arrival(&mut self, datagram: Box<Datagram>) {
        let arrival = self.arrival(datagram.from_host, datagram.bytes.len());
        self.schedule(arrival, Event::Datagram(datagram));
    }

    fn lose(&mut self, Datagram { to_host, from, to, .. }: &Datagram, why: &str) {
        self.note(*to_host, "lost", 0, |_| format!("{from} to {to}: {why}"));
    }

    pub(super) fn deliver_datagram(&mut self, datagram: Box<Datagram>) {
        let Datagram { sender, from_host, to_host, from, mut to, .. } = *datagram;
        if !self.is_reachable(from_host, to_host) {
            return self.lose(&datagram, "the host is out of reach");
        }
        let is_broadcast = to.ip() == Ipv4Addr::BROADCAST;
        if is_broadcast {
            to.set_ip(address_of(to_host));
        }
        let hears = |key: &Key| self.sockets[*key].peer.is_none_or(|peer| peer == from);
        let found = || self.bound_for(to_host, false, to).filter(hears);
        if is_broadcast {
            let all: Vec<_> = found().collect();
            all.into_iter().for_each(|key| self.put_in_mailbox(key, datagram.clone()));
        } else if let Some(key) = found().last() {
            self.put_in_mailbox(key, datagram);
        } else if self.is_reachable(to_host, from_host)
            && let Some(socket) = self.sockets.get_mut(sender).filter(|it| it.peer == Some(to))
        {
            socket.error = Some(CONNECTION_REFUSED);
            self.notify(sender, News::Readable);
        }
    }

    fn put_in_mailbox(&mut self, key: Key, datagram: Box<Datagram>) {
        let socket = &mut self.sockets[key];
        let room = socket.options.recv_buffer_size;
        let mailbox = socket.mailbox().expect("it is bound to a port of UDP");
        if mailbox.bytes > room {
            return self.lose(&datagram, "the receive buffer is full");
        }
        mailbox.bytes += datagram.bytes.len() + 1;
        mailbox.waiting.push_back(datagram);
        self.notify(key, News::Readable);
    }
}
