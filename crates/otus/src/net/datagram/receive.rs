//! The receives of a datagram socket.

use std::marker::PhantomData;
use std::net::{self, IpAddr, SocketAddr};
use std::task::{Poll, ready};
use std::{io, iter, mem};

use super::Address;
use super::sealed::System;
use crate::base::named::operation;
use crate::buf::{BufError, BufResult, Chunk, ReadBuf};
use crate::driver::os::{self, Descriptor, StdSocket};
use crate::driver::{Consumer, Inbox, Item, Object, Read, Release};

/// The bytes, their sender, and their destination if the system has reported it.
type Datagram = (Chunk, os::Address, Option<IpAddr>);

#[inline]
fn open(item: Item) -> io::Result<Datagram> {
    match item {
        Item::Datagram(bytes, sender, destination) => Ok((bytes.into(), sender, destination)),
        Item::Failure(error) => Err(error),
        _ => unreachable!("a datagram socket delivers datagrams"),
    }
}

#[inline]
fn addressed<A: Address>((bytes, sender, _): Datagram) -> io::Result<(Chunk, A)> {
    Ok((bytes, A::from_system(System(sender))?))
}

struct TakeDatagram;

impl Consumer for TakeDatagram {
    type Output = io::Result<Datagram>;

    #[inline]
    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        inbox.pop_item().map(open)
    }

    const HAS_SHORTCUT: bool = true;

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

/// The operation of a datagram socket's `recv`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Recv(Read<TakeDatagram>);

impl Recv {
    #[inline]
    pub(in crate::net) fn new(object: &Object) -> Self {
        Self(Read::new(object, TakeDatagram))
    }
}

operation!(Recv => io::Result<Chunk>, |this, cx| this.0.poll(cx).map_ok(|(bytes, ..)| bytes));

/// The operation of a datagram socket's `recv_from`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct RecvFrom<A = SocketAddr>(Read<TakeDatagram>, PhantomData<A>);

impl<A> RecvFrom<A> {
    #[inline]
    pub(in crate::net) fn new(object: &Object) -> Self {
        Self(Read::new(object, TakeDatagram), PhantomData)
    }
}

operation!(RecvFrom<A: Address> => io::Result<(Chunk, A)>, |this, cx| {
    this.0.poll(cx).map(|datagram| addressed(datagram?))
});

/// The operation of [`UdpSocket::recv_from_to`](crate::net::UdpSocket::recv_from_to).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct RecvFromTo {
    read: Read<TakeDatagram>,
    /// The destination of a datagram that does not name one.
    bound: IpAddr,
}

impl RecvFromTo {
    pub(in crate::net) fn new(object: &Object, bound: IpAddr) -> Self {
        Self { read: Read::new(object, TakeDatagram), bound }
    }
}

operation!(RecvFromTo => io::Result<(Chunk, SocketAddr, IpAddr)>, |this, cx| {
    let (bytes, sender, reported) = ready!(this.read.poll(cx))?;
    let destination = match reported.unwrap_or(this.bound) {
        // It takes the form that the sender's address has.
        IpAddr::V4(address) if this.bound.is_ipv6() => address.to_ipv6_mapped().into(),
        address => address,
    };
    Poll::Ready(Ok((bytes, os::ip_address(sender)?, destination)))
});

/// What [`UdpSocket::read_from`](crate::net::UdpSocket::read_from) has received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    count: usize,
    datagram_len: usize,
    sender: SocketAddr,
}

impl Received {
    /// The number of bytes appended to the buffer.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The length of the datagram as it was sent.
    pub fn datagram_len(&self) -> usize {
        self.datagram_len
    }

    /// Whether the end of the datagram was discarded for want of room.
    pub fn is_truncated(&self) -> bool {
        self.count < self.datagram_len
    }

    /// Where the datagram came from.
    pub fn sender(&self) -> SocketAddr {
        self.sender
    }
}

/// The operation of [`UdpSocket::read_from`](crate::net::UdpSocket::read_from).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadFrom<B> {
    receive: RecvFrom,
    buffer: B,
}

impl<B: ReadBuf> ReadFrom<B> {
    pub(in crate::net) fn new(object: &Object, buffer: B) -> Self {
        Self { receive: RecvFrom::new(object), buffer }
    }

    fn fill(&mut self, datagram: io::Result<(Chunk, SocketAddr)>) -> BufResult<Received, B> {
        let mut buffer = mem::take(&mut self.buffer);
        let (bytes, sender) = match datagram {
            Ok(datagram) => datagram,
            Err(error) => return Err(BufError::new(error, 0, buffer)),
        };
        let count = if buffer.spare() == 0 { bytes.len() } else { bytes.len().min(buffer.spare()) };
        buffer.append_bytes(&bytes[..count]);
        Ok((Received { count, datagram_len: bytes.len(), sender }, buffer))
    }
}

operation!(ReadFrom<B: ReadBuf> => BufResult<Received, B>, |this, cx| {
    let datagram = ready!(std::pin::Pin::new(&mut this.receive).poll(cx));
    Poll::Ready(this.fill(datagram))
});

/// The operation of [`UdpSocket::recv_many`](crate::net::UdpSocket::recv_many).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct RecvMany(Read<TakeBatch>);

type Batch = Vec<(Chunk, SocketAddr)>;

impl RecvMany {
    pub(in crate::net) fn new(object: &Object, batch: Batch) -> Self {
        Self(Read::new(object, TakeBatch(batch)))
    }
}

operation!(RecvMany => BufResult<usize, Vec<(Chunk, SocketAddr)>>, |this, cx| this.0.poll(cx));

struct TakeBatch(Batch);

impl Consumer for TakeBatch {
    type Output = BufResult<usize, Batch>;

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        let before = self.0.len();
        match open(inbox.pop_item()?).and_then(addressed) {
            Ok(first) => self.0.push(first),
            Err(error) => return Some(self.fail(error)),
        }
        // A failure stays for the next receive.
        let rest = iter::from_fn(|| inbox.pop_item_if(|item| matches!(item, Item::Datagram(..))));
        self.0.extend(rest.flat_map(|item| open(item).and_then(addressed)));
        Some(Ok((self.0.len() - before, mem::take(&mut self.0))))
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(BufError::new(error, 0, mem::take(&mut self.0)))
    }
}

/// The operation of [`UdpSocket::into_std`](crate::net::UdpSocket::into_std).
#[must_use = "dropping this closes the socket"]
pub struct IntoStd(pub(in crate::net) Release);

operation!(IntoStd => io::Result<(net::UdpSocket, Vec<(Chunk, SocketAddr)>)>, |this, cx| {
    let (socket, inbox) = ready!(this.0.poll(cx))?;
    // `std` would take datagrams that the system has joined for a single one.
    socket.set_receive_offload(false);
    Poll::Ready(into_std((socket, inbox)))
});

/// A released socket as `std`'s type, and the datagrams that nobody took.
pub(in crate::net) fn into_std<S: StdSocket, A: Address>(
    (socket, mut inbox): (Descriptor, Inbox),
) -> io::Result<(S, Vec<(Chunk, A)>)> {
    let waiting =
        iter::from_fn(|| inbox.pop_item()).flat_map(|item| open(item).and_then(addressed));
    Ok((socket.into_std()?, waiting.collect()))
}
