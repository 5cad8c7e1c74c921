//! Addresses, names, ports, and the links between hosts.
//!
//! The host with the index `n` has the address `10.0.0.1` plus `n`, and the loopback addresses of
//! both families. What a host sends to itself arrives within the call, as on Linux.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use super::socket::Role;
use super::state::{Interface, State};
use super::table::Key;

const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 1).to_bits();
/// The ports that the system chooses from, as on Linux.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

pub(crate) fn address_of(host: usize) -> IpAddr {
    Ipv4Addr::from_bits(FIRST_ADDRESS + host as u32).into()
}

/// An IPv4 address as itself, even if it was given in IPv6's form.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

pub(crate) fn loopback(is_ipv6: bool) -> IpAddr {
    if is_ipv6 { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() }
}

/// Where a packet for `address` goes: the unspecified address means the sender's own host.
pub(crate) fn destination(address: SocketAddr) -> SocketAddr {
    match canonical(address) {
        any if any.ip().is_unspecified() => SocketAddr::new(loopback(any.is_ipv6()), any.port()),
        address => address,
    }
}

impl State {
    pub(crate) fn find_host(&self, name: &str) -> Option<usize> {
        self.names.get(&name_key(name)).copied()
    }

    /// The host that `address` names when `from` uses it.
    pub(crate) fn route(&self, from: usize, address: IpAddr) -> io::Result<usize> {
        let host = match address {
            _ if address.is_loopback() => Some(from),
            IpAddr::V4(address) => address.to_bits().checked_sub(FIRST_ADDRESS).map(|n| n as usize),
            IpAddr::V6(_) => None,
        };
        host.filter(|&host| host < self.hosts.len()).ok_or_else(|| {
            let cause = format!("no simulated host has the address {address}");
            io::Error::new(ErrorKind::NetworkUnreachable, cause)
        })
    }

    pub(crate) fn is_reachable(&self, from: usize, to: usize) -> bool {
        from == to || self.hosts[to].is_up && !self.cut_links.contains(&(from, to))
    }

    /// When `len` bytes that `from` sends now reach another host.
    #[inline]
    pub(crate) fn arrival(&mut self, from: usize, len: usize) -> u64 {
        let mut departure = self.events.now;
        if let Some(rate) = self.settings.bandwidth.filter(|_| len > 0) {
            let busy_until = &mut self.hosts[from].interface.busy_until;
            departure = departure.max(*busy_until) + len as u64 * 1_000_000_000 / rate;
            *busy_until = departure;
        }
        departure + self.random.time_within(&self.conditions.latency)
    }

    pub(crate) fn bind(&mut self, key: Key, address: SocketAddr) -> io::Result<()> {
        let (socket, mut address) = (&self.sockets[key], canonical(address));
        let (host, is_tcp, ip) = (socket.host, socket.is_tcp(), address.ip());
        if socket.local.is_some() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the socket is bound already"));
        } else if !(ip.is_unspecified() || ip.is_loopback() || ip == address_of(host)) {
            let cause = format!("{ip} is not an address of this simulated host");
            return Err(io::Error::new(ErrorKind::AddrNotAvailable, cause));
        } else if address.port() == 0 {
            address.set_port(self.choose_port(host, is_tcp)?);
        } else if self.bound_to(host, is_tcp, address.port()).any(|it| self.clash(key, ip, it))
            || is_tcp && self.is_held_by_connection(key, address.port())
        {
            return Err(io::Error::new(ErrorKind::AddrInUse, format!("{address} is in use")));
        }
        self.sockets[key].local = Some(address);
        self.hosts[host].interface.ports.entry((is_tcp, address.port())).or_default().push(key);
        Ok(())
    }

    /// Whether binding `key` to `ip` would take what is sent to `bound`, on the same port.
    fn clash(&self, key: Key, ip: IpAddr, bound: Key) -> bool {
        let (new, old) = (&self.sockets[key], &self.sockets[bound]);
        let old_ip = old.local.expect("it is bound").ip();
        let is_shared = new.options.reuse_port && old.options.reuse_port
            || !new.is_tcp() && new.options.reuse_address && old.options.reuse_address;
        !is_shared && (new.covers(ip, old_ip) || old.covers(old_ip, ip))
    }

    /// Whether a connection that is open, or has just closed, keeps `key` from binding `port`.
    fn is_held_by_connection(&self, key: Key, port: u16) -> bool {
        let socket = &self.sockets[key];
        // Windows needs no option for this, so a listener there sets none.
        if socket.options.reuse_address || socket.options.reuse_port || cfg!(windows) {
            return false;
        }
        let interface = &self.hosts[socket.host].interface;
        let holds_port = |&other: &Key| {
            let other = &self.sockets[other];
            matches!(&other.role, Role::Stream(stream) if stream.is_open())
                && other.local.is_some_and(|local| local.port() == port)
        };
        interface.time_wait.get(&port).is_some_and(|&until| until > self.events.now)
            || interface.sockets.iter().any(holds_port)
    }

    fn choose_port(&mut self, host: usize, is_tcp: bool) -> io::Result<u16> {
        let Interface { ports, ports_chosen, .. } = &mut self.hosts[host].interface;
        for _ in EPHEMERAL_PORTS {
            let port = EPHEMERAL_PORTS.start() + (*ports_chosen % EPHEMERAL_PORTS.len()) as u16;
            *ports_chosen += 1;
            if !ports.contains_key(&(is_tcp, port)) {
                return Ok(port);
            }
        }
        Err(io::Error::new(ErrorKind::AddrNotAvailable, "the simulated host has no port left"))
    }

    /// Binds a socket if it is not bound, and gives the address that `to` will see it at.
    pub(crate) fn source_for(&mut self, key: Key, to: SocketAddr) -> io::Result<SocketAddr> {
        if self.sockets[key].local.is_none() {
            self.bind(key, self.sockets[key].unspecified())?;
        }
        let socket = &self.sockets[key];
        let local = socket.local.expect("it is bound");
        let ip = match local.ip() {
            ip if ip.is_unspecified() && to.ip().is_loopback() => loopback(to.is_ipv6()),
            ip if ip.is_unspecified() => address_of(socket.host),
            ip if ip.is_loopback()
                && self.route(socket.host, to.ip()).ok() != Some(socket.host) =>
            {
                let cause = "a socket that is bound to a loopback address cannot reach other hosts";
                return Err(io::Error::new(ErrorKind::InvalidInput, cause));
            }
            ip => ip,
        };
        Ok(SocketAddr::new(ip, local.port()))
    }

    fn bound_to(&self, host: usize, is_tcp: bool, port: u16) -> impl Iterator<Item = Key> {
        self.hosts[host].interface.ports.get(&(is_tcp, port)).into_iter().flatten().copied()
    }

    /// The sockets of `host` that are bound so as to hear what is sent to `address`.
    pub(crate) fn bound_for(
        &self,
        host: usize,
        is_tcp: bool,
        address: SocketAddr,
    ) -> impl Iterator<Item = Key> {
        self.bound_to(host, is_tcp, address.port()).filter(move |&key| {
            let socket = &self.sockets[key];
            socket.local.is_some_and(|local| socket.covers(local.ip(), address.ip()))
        })
    }
}

/// What all the spellings of a host's name have in common.
pub(super) fn name_key(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}
