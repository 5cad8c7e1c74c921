//! What a descriptor delivers, and so which calls it takes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(windows, allow(dead_code))]
pub(crate) enum Kind {
    TcpStream,
    /// Any other stream socket.
    LocalStream,
    /// A Unix stream socket, whose receives also bring the descriptors that come with its bytes.
    FdPassing,
    /// A connected socket that carries whole messages, and is read as a stream of them.
    Seqpacket,
    /// Like `Seqpacket` with no connection, such as a CAN or netlink socket. It has no end.
    RawDatagram,
    Listener,
    /// A named pipe that waits for its client.
    #[cfg_attr(unix, expect(dead_code))]
    PipeListener,
    Udp,
    LocalDatagram,
    /// The writing end of a pipe, which only a close can shut down.
    Pipe,
    /// A terminal, the reading end of a pipe, or on Windows any other handle.
    Device,
    /// Any other device. It may take each write as one packet, as a tunnel does.
    PacketDevice,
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
        matches!(self, Self::TcpStream | Self::LocalStream | Self::FdPassing)
    }

    /// Whether it has one peer for life. Only then is its end final, and can a reset tell the peer
    /// that a message was cut short.
    #[inline]
    pub(crate) fn is_connection(self) -> bool {
        self.is_stream_socket() || self == Self::Seqpacket
    }

    /// Whether each write is a message of its own to the peer, so that none may be joined.
    #[inline]
    pub(in crate::driver) fn keeps_boundaries(self) -> bool {
        matches!(self, Self::Seqpacket | Self::RawDatagram | Self::PacketDevice)
    }

    /// Whether its input is separate things, such as datagrams, and not a stream. A failure then
    /// concerns one of them, and ends nothing.
    pub(in crate::driver) fn delivers_items(self) -> bool {
        use Kind::*;
        matches!(self, Listener | PipeListener | Udp | LocalDatagram | Watched)
    }

    /// Whether a plain receive gets all that there is to get.
    #[inline]
    #[cfg(io_uring)]
    pub(in crate::driver) fn receives_only_bytes(self) -> bool {
        matches!(self, Self::TcpStream | Self::LocalStream)
    }
}
