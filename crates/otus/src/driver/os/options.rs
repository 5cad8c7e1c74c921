//! Socket options.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};

use super::Descriptor;

type Getter<T> = fn(&Socket) -> io::Result<T>;
type Setter<T> = fn(&Socket, T) -> io::Result<()>;

macro_rules! options {
    ($($(#[$only:meta])* $get:ident, $set:ident: $value:ty = $read:expr, $write:expr;)*) => {
        impl Descriptor {$(
            $(#[$only])*
            pub(crate) fn $get(&self) -> io::Result<$value> {
                if_simulated!(self, socket => socket.with_options(|options| options.$get));
                ($read as Getter<$value>)(&self.socket())
            }

            $(#[$only])*
            pub(crate) fn $set(&self, value: $value) -> io::Result<()> {
                if_simulated!(self, socket => socket.with_options(|options| options.$get = value));
                ($write as Setter<$value>)(&self.socket(), value)
            }
        )*}
    };
}

options! {
    send_buffer_size, set_send_buffer_size: usize = |socket| socket.send_buffer_size().map(as_set),
        |socket, size| socket.set_send_buffer_size(size.min(i32::MAX as usize));
    recv_buffer_size, set_recv_buffer_size: usize = |socket| socket.recv_buffer_size().map(as_set),
        |socket, size| socket.set_recv_buffer_size(size.min(i32::MAX as usize));
    nodelay, set_nodelay: bool = Socket::tcp_nodelay, Socket::set_tcp_nodelay;
    keepalive, set_keepalive: bool = Socket::keepalive, Socket::set_keepalive;
    linger, set_linger: Option<Duration> = Socket::linger, super::linger::set;
    reuse_address, set_reuse_address: bool = Socket::reuse_address, Socket::set_reuse_address;
    #[cfg(all(unix, not(any(target_os = "solaris", target_os = "illumos"))))]
    reuse_port, set_reuse_port: bool = Socket::reuse_port, Socket::set_reuse_port;
    only_v6, set_only_v6: bool = Socket::only_v6, Socket::set_only_v6;
    broadcast, set_broadcast: bool = Socket::broadcast, Socket::set_broadcast;
    multicast_interface_v4, set_multicast_interface_v4: Ipv4Addr =
        Socket::multicast_if_v4, |socket, interface| socket.set_multicast_if_v4(&interface);
    multicast_interface_v6, set_multicast_interface_v6: u32 =
        Socket::multicast_if_v6, Socket::set_multicast_if_v6;
}

/// Linux doubles a buffer's size for its own bookkeeping, and reports the doubled figure.
fn as_set(buffer_size: usize) -> usize {
    if cfg!(target_os = "linux") { buffer_size / 2 } else { buffer_size }
}

/// Options that IPv4 and IPv6 each have their own of.
macro_rules! family_options {
    ($($get:ident, $set:ident: $value:ty = $get_v4:ident, $set_v4:ident, $get_v6:ident, $set_v6:ident;)*) => {
        impl Descriptor {$(
            pub(crate) fn $get(&self) -> io::Result<$value> {
                if_simulated!(self, socket => socket.with_options(|options| options.$get));
                if self.is_ipv6()? { self.socket().$get_v6() } else { self.socket().$get_v4() }
            }

            pub(crate) fn $set(&self, value: $value) -> io::Result<()> {
                if_simulated!(self, socket => socket.with_options(|options| options.$get = value));
                if !self.is_ipv6()? {
                    return self.socket().$set_v4(value);
                }
                self.socket().$set_v6(value)?;
                // What it sends to IPv4 peers obeys this one. Some systems refuse it on any IPv6
                // socket, and others on one that takes no IPv4 peers.
                _ = self.socket().$set_v4(value);
                Ok(())
            }
        )*}
    };
}

family_options! {
    ttl, set_ttl: u32 = ttl_v4, set_ttl_v4, unicast_hops_v6, set_unicast_hops_v6;
    multicast_loop, set_multicast_loop: bool =
        multicast_loop_v4, set_multicast_loop_v4, multicast_loop_v6, set_multicast_loop_v6;
    multicast_ttl, set_multicast_ttl: u32 =
        multicast_ttl_v4, set_multicast_ttl_v4, multicast_hops_v6, set_multicast_hops_v6;
}

impl Descriptor {
    fn is_ipv6(&self) -> io::Result<bool> {
        Ok(super::ip_address(self.local_address()?)?.is_ipv6())
    }

    pub(crate) fn set_keepalive_times(&self, idle: Duration, interval: Duration) -> io::Result<()> {
        if_simulated!(self, socket => socket.with_options(|options| {
            (options.keepalive, options.keepalive_times) = (true, (idle, interval));
        }));
        self.socket()
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))
    }

    pub(crate) fn set_membership_v4(
        &self,
        group: Ipv4Addr,
        on: Ipv4Addr,
        joins: bool,
    ) -> io::Result<()> {
        let call = if joins { Socket::join_multicast_v4 } else { Socket::leave_multicast_v4 };
        call(&self.socket(), &group, &on)
    }

    pub(crate) fn set_membership_v6(
        &self,
        group: Ipv6Addr,
        on: u32,
        joins: bool,
    ) -> io::Result<()> {
        let call = if joins { Socket::join_multicast_v6 } else { Socket::leave_multicast_v6 };
        call(&self.socket(), &group, on)
    }
}
