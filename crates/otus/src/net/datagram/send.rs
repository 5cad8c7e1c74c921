//! The sends of a datagram socket.

use std::io;
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};

use crate::base::error::while_doing;
use crate::base::named::operation;
use crate::buf::{BufResult, Payload, WriteBuf};
use crate::driver::os::{self, Descriptor, Segments};
use crate::driver::{Message, Object, SingleCall, Transfer, Write};

/// The operation of a datagram socket's `send`, `send_to` and `send_from_to`.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct SendTo<B>(SingleCall<Datagram>, PhantomData<B>);

impl<B: WriteBuf> SendTo<B> {
    #[inline]
    pub(in crate::net) fn new(
        object: &Object,
        buffer: B,
        from: Option<IpAddr>,
        to: Option<os::Address>,
    ) -> Self {
        let datagram = Datagram { payload: buffer.into_payload(), from, to };
        Self(SingleCall::new(object, datagram), PhantomData)
    }
}

operation!(SendTo<B: WriteBuf> => BufResult<usize, B>, |this, cx| {
    this.0.poll(cx, |datagram| B::from_payload(datagram.payload))
});

struct Datagram {
    payload: Payload,
    from: Option<IpAddr>,
    to: Option<os::Address>,
}

impl Transfer for Datagram {
    fn attempt(&mut self, socket: &Descriptor) -> io::Result<usize> {
        use io::ErrorKind::{AddrNotAvailable, InvalidInput, NetworkUnreachable};

        let (Some(from), Some(to)) = (self.from, &self.to) else {
            return socket.send_datagram(&self.payload, self.to.as_ref());
        };
        socket.send_datagram_from(&self.payload, from, to).map_err(|error| match error.kind() {
            // Systems differ in which they give for an address that is not theirs.
            AddrNotAvailable | InvalidInput | NetworkUnreachable => {
                while_doing(format_args!("cannot send from {from}"), error)
            }
            _ => error,
        })
    }

    fn is_announced(&self) -> bool {
        // A Unix socket polls as writable while the one that it sends to is full.
        os::ROOM_IS_ANNOUNCED && !self.to.as_ref().is_some_and(os::Address::is_unix)
    }
}

/// The operation of [`UdpSocket::send_many`](crate::net::UdpSocket::send_many).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct SendMany<B> {
    write: Write,
    /// The user's list, kept for its capacity.
    emptied: Vec<(B, SocketAddr)>,
}

impl<B: WriteBuf> SendMany<B> {
    pub(in crate::net) fn new(object: &Object, mut list: Vec<(B, SocketAddr)>) -> Self {
        let datagrams = list.drain(..).map(|(buffer, to)| (buffer.into_payload(), to.into()));
        let batch = Box::new(Batch { datagrams: datagrams.collect(), sent: 0 });
        Self { write: Write::new(object, Message::Custom(batch)), emptied: list }
    }

    fn refill(&mut self, batch: Batch) -> Vec<(B, SocketAddr)> {
        self.emptied.extend(batch.datagrams.into_iter().map(|(payload, to)| {
            (B::from_payload(payload), to.as_socket().expect("it was made from such an address"))
        }));
        std::mem::take(&mut self.emptied)
    }
}

operation!(SendMany<B: WriteBuf> => BufResult<usize, Vec<(B, SocketAddr)>>, |this, cx| {
    this.write.poll(cx).map(|outcome| outcome.with_buffer(|message| this.refill(message.unbox())))
});

struct Batch {
    datagrams: Vec<(Payload, os::Address)>,
    sent: usize,
}

impl Transfer for Batch {
    fn attempt(&mut self, socket: &Descriptor) -> io::Result<usize> {
        let count = socket.send_udp(&self.datagrams[self.sent..])?;
        self.sent += count;
        Ok(count)
    }

    fn is_complete(&self) -> bool {
        self.sent == self.datagrams.len()
    }

    fn is_announced(&self) -> bool {
        os::ROOM_IS_ANNOUNCED
    }
}

/// The operation of [`UdpSocket::send_segments`](crate::net::UdpSocket::send_segments).
///
/// ```
/// # async fn stream(socket: otus::net::UdpSocket, to: std::net::SocketAddr) -> std::io::Result<()> {
/// // Ten datagrams of 1,200 bytes, and one of 500.
/// socket.send_segments(vec![0; 12_500], 1200, to).await?;
/// # Ok(()) }
/// ```
#[must_use = "operations do nothing unless polled or submitted"]
pub struct SendSegments<B>(Write, PhantomData<B>);

impl<B: WriteBuf> SendSegments<B> {
    pub(in crate::net) fn new(object: &Object, buffer: B, size: usize, to: SocketAddr) -> Self {
        let segments = Box::new(Segments::new(buffer.into_payload(), size, to.into()));
        Self(Write::new(object, Message::Custom(segments)), PhantomData)
    }
}

operation!(SendSegments<B: WriteBuf> => BufResult<usize, B>, |this, cx| {
    this.0.poll(cx).map(|outcome| {
        outcome.with_buffer(|message| B::from_payload(message.unbox::<Segments>().payload))
    })
});

impl Transfer for Segments {
    fn attempt(&mut self, socket: &Descriptor) -> io::Result<usize> {
        self.send(socket)
    }

    fn is_complete(&self) -> bool {
        self.is_sent()
    }

    fn is_announced(&self) -> bool {
        os::ROOM_IS_ANNOUNCED
    }
}
