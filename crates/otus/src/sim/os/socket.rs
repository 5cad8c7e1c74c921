//! A simulated socket, and the calls that both protocols have.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::network::canonical;
use super::poller::News;
use super::process::Process;
use super::table::Key;
use super::tcp::{Listener, Stream};
use super::udp::Mailbox;
use super::world::State;
use crate::base::lock::Guard;
use crate::driver::os::{Address, Protocol, ip_address};
use crate::sim::current::unsupported;

/// A program's hold on a socket, which closes when this is dropped.
pub(crate) struct Socket {
    pub(super) process: Arc<Process>,
    pub(super) key: Key,
}

/// Addresses are kept in their canonical form.
pub(super) struct SocketState {
    pub(super) host: usize,
    pub(super) is_ipv6: bool,
    pub(super) local: Option<SocketAddr>,
    pub(super) peer: Option<SocketAddr>,
    pub(super) options: Options,
    /// The poller, and the key under which that announces the socket.
    pub(super) watcher: Option<(Key, u32)>,
    /// The code of a failure that no call has reported yet.
    pub(super) error: Option<i32>,
    pub(super) role: Role,
}

pub(super) enum Role {
    /// A TCP socket that has neither listened nor connected.
    Unused,
    Listener(Listener),
    Stream(Box<Stream>),
    Datagram(Mailbox),
}

/// The fields have the names of the getters of `Descriptor`.
#[derive(Clone)]
pub(in crate::driver::os) struct Options {
    pub(in crate::driver::os) send_buffer_size: usize,
    pub(in crate::driver::os) recv_buffer_size: usize,
    pub(in crate::driver::os) nodelay: bool,
    pub(in crate::driver::os) keepalive: bool,
    /// The silence before the first probe, and the time between two.
    pub(in crate::driver::os) keepalive_times: (Duration, Duration),
    pub(in crate::driver::os) linger: Option<Duration>,
    pub(in crate::driver::os) reuse_address: bool,
    pub(in crate::driver::os) reuse_port: bool,
    pub(in crate::driver::os) only_v6: bool,
    pub(in crate::driver::os) broadcast: bool,
    pub(in crate::driver::os) multicast_interface_v4: Ipv4Addr,
    pub(in crate::driver::os) multicast_interface_v6: u32,
    pub(in crate::driver::os) multicast_loop: bool,
    pub(in crate::driver::os) multicast_ttl: u32,
    pub(in crate::driver::os) ttl: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            send_buffer_size: 256 * 1024,
            recv_buffer_size: 256 * 1024,
            nodelay: false,
            keepalive: false,
            keepalive_times: (Duration::from_secs(7200), Duration::from_secs(75)),
            linger: None,
            reuse_address: false,
            reuse_port: false,
            only_v6: false,
            broadcast: false,
            multicast_interface_v4: Ipv4Addr::UNSPECIFIED,
            multicast_interface_v6: 0,
            multicast_loop: true,
            multicast_ttl: 1,
            ttl: 64,
        }
    }
}

impl SocketState {
    pub(super) fn is_tcp(&self) -> bool {
        !matches!(self.role, Role::Datagram(_))
    }

    pub(super) fn unspecified(&self) -> SocketAddr {
        if self.is_ipv6 { (Ipv6Addr::UNSPECIFIED, 0).into() } else { ([0; 4], 0).into() }
    }

    /// Whether this socket, if it is bound to `own`, hears what is sent to `target`.
    pub(super) fn covers(&self, own: IpAddr, target: IpAddr) -> bool {
        let takes_family =
            if target.is_ipv6() { own.is_ipv6() } else { own.is_ipv4() || !self.options.only_v6 };
        own == target || own.is_unspecified() && takes_family
    }

    /// `address` in the form of the socket's family.
    pub(super) fn present(&self, address: SocketAddr) -> Address {
        match address {
            SocketAddr::V4(it) if self.is_ipv6 => (it.ip().to_ipv6_mapped(), it.port()).into(),
            _ => address,
        }
        .into()
    }

    pub(super) fn take_error(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }
}

impl State {
    pub(super) fn add_socket(&mut self, host: usize, is_ipv6: bool, role: Role) -> Key {
        let (local, peer, options, watcher, error) = Default::default();
        let socket = SocketState { host, is_ipv6, local, peer, options, watcher, error, role };
        let key = self.sockets.insert(socket);
        self.hosts[host].interface.sockets.insert(key);
        key
    }

    pub(super) fn remove_socket(&mut self, key: Key) -> SocketState {
        self.release_port(key);
        let socket = self.sockets.remove(key).expect("a socket is removed once");
        self.hosts[socket.host].interface.sockets.remove(&key);
        socket
    }

    pub(super) fn notify(&mut self, key: Key, news: fn(u32) -> News) {
        if let Some((poller, key)) = self.sockets[key].watcher {
            self.announce(poller, news(key));
        }
    }

    pub(super) fn describe(&self, key: Key) -> String {
        let SocketState { local, peer, .. } = &self.sockets[key];
        match (local, peer) {
            (Some(local), Some(peer)) => format!("{local} to {peer}"),
            (Some(local), None) => local.to_string(),
            (None, _) => "an unbound socket".to_owned(),
        }
    }
}

impl Socket {
    pub(in crate::driver::os) fn open(
        process: Arc<Process>,
        domain: socket2::Domain,
        protocol: Protocol,
    ) -> io::Result<Self> {
        let is_ipv6 = domain == socket2::Domain::IPV6;
        if !is_ipv6 && domain != socket2::Domain::IPV4 {
            return Err(unsupported("sockets other than TCP and UDP"));
        }
        let role = match protocol {
            Protocol::Stream => Role::Unused,
            Protocol::Datagram => Role::Datagram(Mailbox { waiting: VecDeque::new(), bytes: 0 }),
        };
        let key = process.lock()?.add_socket(process.host, is_ipv6, role);
        Ok(Self { process, key })
    }

    pub(super) fn lock(&self) -> io::Result<Guard<'_, State>> {
        self.process.lock()
    }

    /// Refuses an address of the other family.
    pub(super) fn own_family(&self, state: &State, address: &Address) -> io::Result<SocketAddr> {
        let address = ip_address(address.clone())?;
        if address.is_ipv6() && !state.sockets[self.key].is_ipv6 {
            let cause = "an IPv4 socket cannot use an IPv6 address";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        Ok(canonical(address))
    }

    pub(in crate::driver::os) fn with_options<T>(
        &self,
        access: impl FnOnce(&mut Options) -> T,
    ) -> io::Result<T> {
        Ok(access(&mut self.lock()?.sockets[self.key].options))
    }

    pub(in crate::driver::os) fn bind(&self, address: &Address) -> io::Result<()> {
        let mut state = self.lock()?;
        let address = self.own_family(&state, address)?;
        state.bind(self.key, address)
    }

    pub(in crate::driver::os) fn local_address(&self) -> io::Result<Address> {
        let socket = &self.lock()?.sockets[self.key];
        Ok(socket.present(socket.local.unwrap_or(socket.unspecified())))
    }

    pub(in crate::driver::os) fn peer_address(&self) -> io::Result<Address> {
        let socket = &self.lock()?.sockets[self.key];
        let is_connected = !matches!(&socket.role, Role::Stream(stream) if !stream.is_open());
        Ok(socket.present(socket.peer.filter(|_| is_connected).ok_or(io::ErrorKind::NotConnected)?))
    }

    pub(in crate::driver::os) fn bytes_waiting(&self) -> usize {
        self.lock().map_or(0, |state| match &state.sockets[self.key].role {
            Role::Stream(stream) => stream.bytes_waiting(),
            Role::Datagram(mailbox) => mailbox.bytes,
            Role::Unused | Role::Listener(_) => 0,
        })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A crash has taken the socket away already, and told nobody.
        let Ok(mut state) = self.lock() else { return };
        let key = self.key;
        state.note(self.process.host, "close", key.serial(), |state| state.describe(key));
        state.close(key);
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let described = self.lock().map(|state| state.describe(self.key));
        write!(f, "Simulated({})", described.as_deref().unwrap_or("crashed"))
    }
}
