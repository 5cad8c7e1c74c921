//! UDP over IPv4 and IPv6.

use std::io;
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::datagram::{
    IntoStd, ReadFrom, RecvFromTo, RecvMany, SendMany, SendSegments, SendTo, datagram_methods,
};
use super::options::{ip_options, options, socket_methods};
use crate::buf::{Chunk, ReadBuf, WriteBuf};
use crate::driver::os::{Descriptor, Protocol, ip_address};
use crate::driver::{Kind, Object, Release};
use crate::executor::Handle;

/// A UDP socket. Clones are the same socket.
///
/// ```
/// use otus::{IoContext, net::UdpSocket};
///
/// let ctx = IoContext::new()?;
/// let socket = UdpSocket::bind(&ctx, ([127, 0, 0, 1], 0).into())?;
/// let address = socket.local_addr()?;
/// ctx.block_on(socket.send_to("hello", address))??;
/// let (datagram, sender) = ctx.block_on(socket.recv_from())??;
/// assert_eq!((&*datagram, sender), (&b"hello"[..], address));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct UdpSocket {
    object: Object,
    /// Its own address when it was made, which may be a wildcard.
    bound: IpAddr,
}

impl UdpSocket {
    /// A socket whose own address is `address`. Port 0 lets the system choose.
    pub fn bind(handle: &Handle, address: SocketAddr) -> io::Result<Self> {
        let socket = Descriptor::socket_for(&address.into(), Protocol::Datagram)?;
        socket.bind(&address.into())?;
        Self::new(handle, socket)
    }

    /// Like [`bind`](Self::bind), but other sockets may share the address, as the members of a
    /// multicast group on one machine must.
    pub fn bind_shared(handle: &Handle, address: SocketAddr) -> io::Result<Self> {
        let socket = Descriptor::socket_for(&address.into(), Protocol::Datagram)?;
        socket.share_address()?;
        socket.bind(&address.into())?;
        Self::new(handle, socket)
    }

    fn new(handle: &Handle, socket: Descriptor) -> io::Result<Self> {
        let address = socket.local_address().and_then(ip_address);
        let bound = address.map_or(Ipv4Addr::UNSPECIFIED.into(), |address| address.ip());
        if bound.to_canonical().is_unspecified() {
            // A system that refuses still has a usable socket, whose destinations are unspecified.
            _ = socket.report_destinations(bound.is_ipv6());
        }
        Ok(Self { object: Object::new(&handle.core, socket, Kind::Udp)?, bound })
    }

    /// Takes over a socket, and makes it non-blocking.
    pub fn from_std(handle: &Handle, socket: net::UdpSocket) -> io::Result<Self> {
        Self::new(handle, Descriptor::adopt_socket(socket)?)
    }

    /// Takes the socket out of the context, in blocking mode, with the datagrams that were read
    /// ahead from it. The call closes it for every clone.
    ///
    /// A cancel or a drop closes the socket.
    pub fn into_std(self) -> IntoStd {
        IntoStd(Release::new(&self.object))
    }

    /// Makes `peer` the destination of [`send`](Self::send) and, from now on, the only sender that
    /// is heard. If nothing listens there, a later receive or send may fail with
    /// [`ConnectionRefused`](io::ErrorKind::ConnectionRefused).
    pub fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        self.with_socket(|socket| socket.connect(&peer.into()))
    }

    /// The address that the socket is connected to.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.with_socket(|socket| ip_address(socket.peer_address()?))
    }

    /// Like [`send`](Self::send), to `address`.
    #[inline]
    pub fn send_to<B: WriteBuf>(&self, buffer: B, address: SocketAddr) -> SendTo<B> {
        SendTo::new(&self.object, buffer, None, Some(address.into()))
    }

    /// Like [`recv_from`](Self::recv_from), and also gives the address that the datagram was sent
    /// to. A socket that is bound to a wildcard needs it to answer, since a client that has asked one
    /// of the machine's addresses ignores an answer from another.
    ///
    /// ```
    /// use otus::{IoContext, net::UdpSocket};
    ///
    /// async fn echo(socket: UdpSocket) -> std::io::Result<()> {
    ///     loop {
    ///         let (datagram, client, asked) = socket.recv_from_to().await?;
    ///         socket.send_from_to(datagram, asked, client).await?;
    ///     }
    /// }
    /// ```
    ///
    /// An IPv6 socket gives both addresses of an IPv4 datagram in their mapped form. Linux and
    /// Windows give 255.255.255.255 for a broadcast to a subnet too. The address is unspecified if
    /// the system does not say.
    pub fn recv_from_to(&self) -> RecvFromTo {
        RecvFromTo::new(&self.object, self.bound)
    }

    /// Like [`send_to`](Self::send_to), from the socket's port at `from`, which must be an address
    /// of this machine. The system chooses one if `from` is unspecified, a multicast group or
    /// 255.255.255.255.
    pub fn send_from_to<B: WriteBuf>(&self, buffer: B, from: IpAddr, to: SocketAddr) -> SendTo<B> {
        let from = Some(from).filter(|&from| from != self.bound);
        SendTo::new(&self.object, buffer, from, Some(to.into()))
    }

    /// Sends each buffer as a datagram to its address, in order, and gives how many. Linux takes
    /// up to 64 in one call.
    ///
    /// After a cancel or any other error, [`transferred`](crate::buf::BufError::transferred) counts
    /// the datagrams that were sent. A dropped batch is withdrawn if none was, and is otherwise
    /// finished.
    pub fn send_many<B: WriteBuf>(&self, datagrams: Vec<(B, SocketAddr)>) -> SendMany<B> {
        SendMany::new(&self.object, datagrams)
    }

    /// Cuts `buffer` into datagrams of `size` bytes, of which the last may be shorter, sends them
    /// to `address` in order, and gives the count of bytes. An empty buffer sends nothing, and a
    /// size of 0 is [`InvalidInput`](io::ErrorKind::InvalidInput).
    ///
    /// Linux carries up to 64 of them through its network stack as one packet (GSO). Elsewhere, and
    /// where the kernel refuses, they are sent one at a time. The peer gets the same either way.
    ///
    /// After a cancel or any other error, [`transferred`](crate::buf::BufError::transferred) counts
    /// the bytes of the datagrams that were sent. A dropped send is withdrawn if none was, and is
    /// otherwise finished.
    pub fn send_segments<B: WriteBuf>(
        &self,
        buffer: B,
        size: usize,
        address: SocketAddr,
    ) -> SendSegments<B> {
        SendSegments::new(&self.object, buffer, size, address)
    }

    /// Lets the system join a sender's datagrams on their way up its network stack (GRO), and gives
    /// whether it can, which only Linux does. Every receive still gives them one by one, as they
    /// were sent; [`recv_many`](Self::recv_many) then brings many more at once.
    ///
    /// [`into_std`](Self::into_std) turns it off, but cannot cut apart what the system has joined
    /// and still holds.
    pub fn enable_receive_offload(&self) -> io::Result<bool> {
        self.with_socket(|socket| Ok(socket.set_receive_offload(true)))
    }

    /// Waits for a datagram and appends it to `buffer`, which grows if it is full. Otherwise what
    /// does not fit its capacity is discarded, and the result says so.
    ///
    /// A cancel returns the buffer unchanged. Neither it nor a drop loses a datagram.
    pub fn read_from<B: ReadBuf>(&self, buffer: B) -> ReadFrom<B> {
        ReadFrom::new(&self.object, buffer)
    }

    /// Waits for a datagram, appends to `batch` all that the same system call brought, and gives
    /// how many: up to 16 on Linux, or 16 runs of them with
    /// [offload](Self::enable_receive_offload), and one elsewhere.
    ///
    /// A cancel returns the list unchanged. Neither it nor a drop loses a datagram.
    pub fn recv_many(&self, batch: Vec<(Chunk, SocketAddr)>) -> RecvMany {
        RecvMany::new(&self.object, batch)
    }

    /// Joins `group` on the interface with the address `interface`. The unspecified address lets
    /// the system choose.
    pub fn join_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.with_socket(|socket| socket.set_membership_v4(group, interface, true))
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.with_socket(|socket| socket.set_membership_v4(group, interface, false))
    }

    /// Joins `group` on the interface with the index `interface`. Zero lets the system choose.
    pub fn join_multicast_v6(&self, group: Ipv6Addr, interface: u32) -> io::Result<()> {
        self.with_socket(|socket| socket.set_membership_v6(group, interface, true))
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, group: Ipv6Addr, interface: u32) -> io::Result<()> {
        self.with_socket(|socket| socket.set_membership_v6(group, interface, false))
    }

    /// Makes one plain call, ahead of any sends that are waiting.
    #[cfg(feature = "quinn")]
    pub(crate) fn send_now(
        &self,
        bytes: &[u8],
        from: Option<IpAddr>,
        to: SocketAddr,
    ) -> io::Result<usize> {
        let (payload, to) = (crate::buf::Payload::Vec(bytes.to_vec()), to.into());
        self.with_socket(|socket| match from.filter(|&from| from != self.bound) {
            Some(from) => socket.send_datagram_from(&payload, from, &to),
            None => socket.send_datagram(&payload, Some(&to)),
        })
    }
}

datagram_methods!(UdpSocket, SocketAddr);
socket_methods!(UdpSocket);
ip_options!(UdpSocket);
options! { UdpSocket;
    "whether datagrams may be sent to a broadcast address" broadcast, set_broadcast: bool;
    "whether this machine hears the socket's own multicasts" multicast_loop, set_multicast_loop: bool;
    "how many hops a multicast may take" multicast_ttl, set_multicast_ttl: u32;
    "the address of the interface that IPv4 multicasts leave by" multicast_interface_v4, set_multicast_interface_v4: Ipv4Addr;
    "the index of the interface that IPv6 multicasts leave by" multicast_interface_v6, set_multicast_interface_v6: u32;
}
