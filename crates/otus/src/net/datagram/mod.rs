//! The operations of datagram sockets.

mod receive;
mod send;

use std::io;
use std::net::SocketAddr;

pub use receive::{IntoStd, ReadFrom, Received, Recv, RecvFrom, RecvFromTo, RecvMany};
pub use send::{SendMany, SendSegments, SendTo};

use crate::driver::os::ip_address;

/// A datagram's sender: an IP address and port, or the address of a Unix socket. This trait is
/// sealed.
pub trait Address: sealed::Address + Unpin + Send + 'static {}

pub(super) mod sealed {
    #[allow(unreachable_pub, missing_debug_implementations)]
    pub struct System(pub(crate) crate::driver::os::Address);

    #[allow(unreachable_pub)]
    pub trait Address: Sized {
        fn from_system(address: System) -> std::io::Result<Self>;
    }
}

impl Address for SocketAddr {}

impl sealed::Address for SocketAddr {
    #[inline]
    fn from_system(address: sealed::System) -> io::Result<Self> {
        ip_address(address.0)
    }
}

/// What datagram sockets of every family have. It is for a type with an `object` field.
macro_rules! datagram_methods {
    ($type:ty, $address:ty) => {
        impl $type {
            /// Waits for a datagram, and gives all of it, in the context's pool, with its sender.
            /// An empty datagram is one like any other. After an error the socket stays usable.
            ///
            /// A cancel or a drop loses nothing: the next receive gets the datagram.
            #[inline]
            pub fn recv_from(&self) -> $crate::net::datagram::RecvFrom<$address> {
                $crate::net::datagram::RecvFrom::new(&self.object)
            }

            /// Like [`recv_from`](Self::recv_from), without the sender.
            #[inline]
            pub fn recv(&self) -> $crate::net::datagram::Recv {
                $crate::net::datagram::Recv::new(&self.object)
            }

            /// Sends `buffer` as one datagram to the peer that the socket is connected to, and gives
            /// its length. Datagrams go out in the order of their first polls.
            ///
            /// It is sent whole or not at all. A cancel says which; a drop withdraws it if it is
            /// still waiting.
            #[inline]
            pub fn send<B: $crate::buf::WriteBuf>(
                &self,
                buffer: B,
            ) -> $crate::net::datagram::SendTo<B> {
                $crate::net::datagram::SendTo::new(&self.object, buffer, None, None)
            }
        }
    };
}
pub(super) use datagram_methods;
#[cfg(unix)]
pub(super) use receive::into_std;
