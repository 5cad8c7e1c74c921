//! What a descriptor delivers, and so which calls it takes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(windows, allow(dead_code))]
pub(crate) enum Kind {
    TcpStream,
    /// Any other stream socket.
    LocalStream,
    /// A Unix stream socket that keeps the descriptors which come with its bytes.
    Courier,
    /// A connected socket that carries whole messages, and is read as a stream of them.
    Seqpacket,
    /// Like `Seqpacket` with no connection, such as a CAN or netlink socket. It has no end.
    RawDatagram,
    Listener,
    /// A named pipe that waits for its client.
    #[cfg(windows)]
    PipeListener,
    Udp,
    LocalDatagram,
    /// The writing end of a pipe, which only a close can shut down.
    Pipe,
    /// Any other stream that is not a socket, such as a terminal or the reading end of a pipe.
    Device,
    /// A stream whose calls block, and must go on doing so for the others who have it open.
    Shared,
    /// A stream that has no events, such as a regular file.
    Unwatched,
    /// Its readiness is reported, and the user makes the calls.
    Watched,
}

impl Kind {
    #[inline]
    pub(in crate::driver) fn is_stream_socket(self) -> bool {
        matches!(self, Self::TcpStream | Self::LocalStream | Self::Courier)
    }

    /// Whether it has one peer for life. Only then is its end final, and can a reset tell the peer
    /// that a message was cut short.
    #[inline]
    pub(crate) fn is_connection(self) -> bool {
        self.is_stream_socket() || self == Self::Seqpacket
    }

    /// The kind of a socket that was made elsewhere, which is `self` if it carries a byte stream.
    #[cfg(unix)]
    pub(crate) fn or_by_type(self, socket: &socket2::Socket) -> std::io::Result<Self> {
        Ok(match socket.r#type()? {
            socket2::Type::STREAM => self,
            socket2::Type::SEQPACKET => Self::Seqpacket,
            _ => Self::RawDatagram,
        })
    }

    /// Whether a plain receive gets all that there is to get.
    #[inline]
    #[cfg(io_uring)]
    pub(in crate::driver) fn receives_only_bytes(self) -> bool {
        matches!(self, Self::TcpStream | Self::LocalStream)
    }
}
