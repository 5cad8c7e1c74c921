//! What the system keeps for a socket of any kind.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use socket2::SockAddr;

use super::connection::{Listener, Stream};
use super::events::Datagram;
use super::table::Key;

/// Smaller buffers count as this large.
const SMALLEST_BUFFER: usize = 2048;

/// Addresses are kept in their canonical form.
pub(crate) struct SocketState {
    pub(crate) host: usize,
    /// The program has it open.
    pub(crate) is_held: bool,
    pub(crate) is_ipv6: bool,
    pub(crate) local: Option<SocketAddr>,
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) options: Options,
    /// The poller, and the key under which that announces the socket.
    pub(crate) watcher: Option<(Key, u32)>,
    /// The code of a failure that no call has reported yet.
    pub(crate) error: Option<i32>,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    /// A TCP socket that has neither listened nor connected.
    Unused,
    Listener(Listener),
    Stream(Box<Stream>),
    Datagram(Mailbox),
}

#[derive(Default)]
pub(crate) struct Mailbox {
    pub(crate) waiting: VecDeque<Box<Datagram>>,
    /// The room that they take in the receive buffer.
    pub(crate) bytes: usize,
}

/// The fields have the names of the getters of `Descriptor`.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) send_buffer_size: usize,
    pub(crate) recv_buffer_size: usize,
    pub(crate) nodelay: bool,
    pub(crate) keepalive: bool,
    /// The silence before the first probe, and the time between two.
    pub(crate) keepalive_times: (Duration, Duration),
    pub(crate) linger: Option<Duration>,
    pub(crate) reuse_address: bool,
    pub(crate) reuse_port: bool,
    pub(crate) only_v6: bool,
    pub(crate) broadcast: bool,
    pub(crate) multicast_interface_v4: Ipv4Addr,
    pub(crate) multicast_interface_v6: u32,
    pub(crate) multicast_loop: bool,
    pub(crate) multicast_ttl: u32,
    pub(crate) ttl: u32,
}

impl Options {
    pub(crate) fn new(send_buffer_size: usize, recv_buffer_size: usize) -> Self {
        Self {
            send_buffer_size,
            recv_buffer_size,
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
    pub(crate) fn is_tcp(&self) -> bool {
        !matches!(self.role, Role::Datagram(_))
    }

    pub(crate) fn unspecified(&self) -> SocketAddr {
        if self.is_ipv6 { (Ipv6Addr::UNSPECIFIED, 0).into() } else { ([0; 4], 0).into() }
    }

    /// Whether this socket, if it is bound to `own`, hears what is sent to `target`.
    pub(crate) fn covers(&self, own: IpAddr, target: IpAddr) -> bool {
        let takes_family =
            if target.is_ipv6() { own.is_ipv6() } else { own.is_ipv4() || !self.options.only_v6 };
        own == target || own.is_unspecified() && takes_family
    }

    /// `address` in the form of the socket's family.
    pub(crate) fn present(&self, address: SocketAddr) -> SockAddr {
        match address {
            SocketAddr::V4(it) if self.is_ipv6 => (it.ip().to_ipv6_mapped(), it.port()).into(),
            _ => address,
        }
        .into()
    }

    pub(crate) fn take_error(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    pub(crate) fn stream(&mut self) -> Option<&mut Stream> {
        if let Role::Stream(stream) = &mut self.role { Some(stream) } else { None }
    }

    pub(crate) fn listener(&mut self) -> Option<&mut Listener> {
        if let Role::Listener(listener) = &mut self.role { Some(listener) } else { None }
    }

    pub(crate) fn mailbox(&mut self) -> io::Result<&mut Mailbox> {
        let Role::Datagram(mailbox) = &mut self.role else {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a UDP socket"));
        };
        Ok(mailbox)
    }

    pub(crate) fn send_buffer(&self) -> usize {
        self.options.send_buffer_size.max(SMALLEST_BUFFER)
    }

    pub(crate) fn receive_buffer(&self) -> usize {
        self.options.recv_buffer_size.max(SMALLEST_BUFFER)
    }
}
