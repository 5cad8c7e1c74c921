//! Socket options, written once. Each macro is for a type with a `with_socket` method.

use std::io;
use std::net::SocketAddr;

use socket2::{SockAddr, Socket};

pub(super) fn inet(address: SockAddr) -> io::Result<SocketAddr> {
    address.as_socket().ok_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidInput, "the socket is not an IPv4 or IPv6 one")
    })
}

pub(super) fn own_address(socket: &Socket) -> io::Result<SocketAddr> {
    inet(cfg_select! {
        windows => crate::driver::sys::local_addr(socket)?,
        _ => socket.local_addr()?,
    })
}

type Getter<T> = fn(&Socket) -> io::Result<T>;
type Setter<T> = fn(&Socket, T) -> io::Result<()>;

/// Reads an option that each family has its own of.
pub(super) fn of_own_family<T>(socket: &Socket, v4: Getter<T>, v6: Getter<T>) -> io::Result<T> {
    if own_address(socket)?.is_ipv6() { v6(socket) } else { v4(socket) }
}

/// Sets such an option. What an IPv6 socket sends to IPv4 peers obeys the IPv4 one.
pub(super) fn set_for_each_family<T: Copy>(
    socket: &Socket,
    value: T,
    v4: Setter<T>,
    v6: Setter<T>,
) -> io::Result<()> {
    if own_address(socket)?.is_ipv4() {
        return v4(socket, value);
    }
    v6(socket, value)?;
    // Some systems refuse this on any IPv6 socket, and others on one that takes no IPv4 peers.
    _ = v4(socket, value);
    Ok(())
}

/// Linux doubles a buffer's size for its own bookkeeping, and reports the doubled figure.
pub(super) fn as_set(buffer_size: usize) -> usize {
    if cfg!(target_os = "linux") { buffer_size / 2 } else { buffer_size }
}

/// A getter and a setter for each option, which call `socket2`'s.
macro_rules! options {
    ($type:ty; $($what:literal $get:ident, $set:ident: $value:ty = $read:expr, $write:expr;)*) => {
        impl $type {$(
            #[doc = concat!("Reads ", $what, ".")]
            pub fn $get(&self) -> std::io::Result<$value> {
                let read: fn(&socket2::Socket) -> std::io::Result<$value> = $read;
                self.with_socket(read)
            }

            #[doc = concat!("Sets ", $what, ".")]
            pub fn $set(&self, value: $value) -> std::io::Result<()> {
                let write: fn(&socket2::Socket, $value) -> std::io::Result<()> = $write;
                self.with_socket(|socket| write(socket, value))
            }
        )*}
    };
}
pub(super) use options;

macro_rules! buffer_options {
    ($type:ty) => {
        $crate::net::options::options! { $type;
            "the size of the system's send buffer, in bytes" send_buffer_size, set_send_buffer_size: usize =
                |socket| socket.send_buffer_size().map($crate::net::options::as_set),
                |socket, size| socket.set_send_buffer_size(size.min(i32::MAX as usize));
            "the size of the system's receive buffer, in bytes" recv_buffer_size, set_recv_buffer_size: usize =
                |socket| socket.recv_buffer_size().map($crate::net::options::as_set),
                |socket, size| socket.set_recv_buffer_size(size.min(i32::MAX as usize));
        }
    };
}
pub(super) use buffer_options;

/// What every IP socket has.
macro_rules! ip_options {
    ($type:ty) => {
        impl $type {
            /// The address that this socket is bound to.
            pub fn local_addr(&self) -> std::io::Result<std::net::SocketAddr> {
                self.with_socket($crate::net::options::own_address)
            }
        }

        $crate::net::options::buffer_options!($type);
        $crate::net::options::options! { $type;
            "how many hops a packet may take" ttl, set_ttl: u32 =
                |socket| $crate::net::options::of_own_family(socket, socket2::Socket::ttl_v4, socket2::Socket::unicast_hops_v6),
                |socket, hops| $crate::net::options::set_for_each_family(socket, hops, socket2::Socket::set_ttl_v4, socket2::Socket::set_unicast_hops_v6);
        }
    };
}
pub(super) use ip_options;

macro_rules! tcp_options {
    ($type:ty) => {
        $crate::net::options::ip_options!($type);
        $crate::net::options::options! { $type;
            "whether small writes are sent without waiting for more (`TCP_NODELAY`)" nodelay, set_nodelay: bool =
                socket2::Socket::tcp_nodelay, socket2::Socket::set_tcp_nodelay;
            "whether a silent peer is probed (`SO_KEEPALIVE`)" keepalive, set_keepalive: bool =
                socket2::Socket::keepalive, socket2::Socket::set_keepalive;
            "`SO_LINGER`. Zero makes a close reset the connection; any other time may make it block"
                linger, set_linger: Option<std::time::Duration> = socket2::Socket::linger, socket2::Socket::set_linger;
        }
    };
}
pub(super) use tcp_options;
