//! The calls on sockets that are the same on every platform.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::{Descriptor, Kind, linger, system};

/// The address of a socket of any family.
pub(crate) type Address = socket2::SockAddr;

/// One of `std`'s types of socket.
pub(crate) trait StdSocket: From<Socket> {}

impl<S: From<Socket>> StdSocket for S {}

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Stream,
    Datagram,
}

pub(crate) fn ip_address(address: Address) -> io::Result<SocketAddr> {
    let cause = "the socket is not an IPv4 or IPv6 one";
    address.as_socket().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, cause))
}

impl Descriptor {
    /// A new socket of the same family as `address`, which programs do not inherit.
    pub(crate) fn socket_for(address: &Address, protocol: Protocol) -> io::Result<Self> {
        Self::open_socket(address.domain(), protocol)
    }

    pub(super) fn open_socket(domain: Domain, protocol: Protocol) -> io::Result<Self> {
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            return super::sim::Socket::open(process, domain, protocol).map(Self::simulating);
        }
        let kind = match protocol {
            Protocol::Stream => Type::STREAM,
            Protocol::Datagram => Type::DGRAM,
        };
        cfg_select! {
            target_os = "linux" => Ok(Socket::new(domain, kind.nonblocking(), None)?.into()),
            _ => Self::adopt_socket(Socket::new(domain, kind, None)?),
        }
    }

    /// Takes over a socket that was made elsewhere, and makes it non-blocking.
    pub(crate) fn adopt_socket(socket: impl Into<Socket>) -> io::Result<Self> {
        let socket = socket.into();
        #[cfg(target_vendor = "apple")]
        match socket.set_nosigpipe(true) {
            // The peer has gone, which leaves no option to set, but perhaps bytes to read.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
            result => result?,
        }
        socket.set_nonblocking(true)?;
        linger::note_adoption(&socket);
        Ok(socket.into())
    }

    /// Undoes `adopt_socket`.
    pub(crate) fn into_std<S: StdSocket>(self) -> io::Result<S> {
        if_simulated!(self, _ => Err(crate::sim::current::unsupported("sockets of `std`")));
        let socket = self.into_socket()?;
        socket.set_nonblocking(false)?;
        Ok(socket.into())
    }

    pub(crate) fn try_clone_to_std<S: StdSocket>(&self) -> io::Result<S> {
        if_simulated!(self, _ => Err(crate::sim::current::unsupported("sockets of `std`")));
        linger::note_exposure();
        Ok(self.socket().try_clone()?.into())
    }

    /// The kind of a socket that was made elsewhere, which is `stream` if it carries bytes.
    pub(crate) fn socket_kind(&self, stream: Kind) -> io::Result<Kind> {
        match self.socket().r#type()? {
            Type::STREAM => Ok(stream),
            // A receive of no bytes would cut a datagram, and then both fail and queue a packet.
            _ if cfg!(windows) => {
                Err(io::Error::new(ErrorKind::InvalidInput, "it is not a stream socket"))
            }
            Type::SEQPACKET => Ok(Kind::Seqpacket),
            _ => Ok(Kind::RawDatagram),
        }
    }

    pub(crate) fn bind(&self, address: &Address) -> io::Result<()> {
        if_simulated!(self, socket => socket.bind(address));
        self.socket().bind(address)
    }

    /// Lets other sockets bind the same address, as the members of a multicast group must.
    pub(crate) fn share_address(&self) -> io::Result<()> {
        if_simulated!(self, _ => self.set_reuse_address(true));
        #[cfg(all(
            unix,
            not(any(target_os = "linux", target_os = "solaris", target_os = "illumos"))
        ))]
        self.socket().set_reuse_port(true)?;
        self.socket().set_reuse_address(true)
    }

    /// Starts to listen, with room for `backlog` connections if the system allows that many.
    pub(crate) fn listen(&self, backlog: u32) -> io::Result<()> {
        /// Windows cuts a plain backlog down to this. It takes a longer one, up to 65,535, as a
        /// negative number, which is what its `SOMAXCONN_HINT` makes.
        const LONGEST_PLAIN: u32 = 200;
        if_simulated!(self, socket => socket.listen(backlog));
        self.socket().listen(if cfg!(windows) && backlog > LONGEST_PLAIN {
            -(backlog.min(65_535) as i32)
        } else {
            backlog.try_into().unwrap_or(i32::MAX)
        })
    }

    /// For datagram sockets and Unix sockets, which connect at once or not at all.
    pub(crate) fn connect(&self, address: &Address) -> io::Result<()> {
        if_simulated!(self, socket => socket.connect(address));
        self.socket().connect(address)
    }

    pub(crate) fn peer_address(&self) -> io::Result<Address> {
        if_simulated!(self, socket => socket.peer_address());
        self.socket().peer_addr()
    }

    /// What a dump calls it.
    pub(in crate::driver) fn name(&self, kind: Kind) -> String {
        let show = |address: io::Result<Address>| {
            let address = address.ok()?;
            #[cfg(unix)]
            if let Some(path) = address.as_pathname() {
                return Some(format!("{path:?}"));
            }
            Some(address.as_socket()?.to_string())
        };
        let protocol = match kind {
            Kind::TcpStream => "TCP",
            Kind::Udp => "UDP",
            Kind::Listener => "the listener",
            Kind::LocalStream | Kind::FdPassing | Kind::Seqpacket | Kind::LocalDatagram => {
                "a local socket"
            }
            Kind::RawDatagram => return "a socket".to_owned(),
            _ => return "a pipe or a device".to_owned(),
        };
        match (show(self.local_address()), show(self.peer_address())) {
            (Some(local), Some(peer)) => format!("{protocol} {local} to {peer}"),
            (Some(local), None) => format!("{protocol} at {local}"),
            (None, Some(peer)) => format!("{protocol} to {peer}"),
            (None, None) => protocol.to_owned(),
        }
    }

    /// Fails if TCP has joined the socket to itself. One whose own port happens to be the one that
    /// it calls answers its own SYN.
    pub(crate) fn refuse_self_connection(&self) -> io::Result<()> {
        let parts = |address: io::Result<Address>| {
            address.ok()?.as_socket().map(|address| (address.ip(), address.port()))
        };
        // A connection that has broken already has no peer. Its first read or write says why.
        if parts(self.peer_address()).is_none_or(|peer| Some(peer) != parts(self.local_address())) {
            return Ok(());
        }
        // A reset leaves the port free for the server that is expected there.
        self.reset_on_close();
        Err(io::Error::from_raw_os_error(system::CONNECTION_REFUSED))
    }

    /// Like `send_vectored`, for many messages. The system takes longer over each short slice than
    /// a copy does, so those are joined first.
    pub(in crate::driver) fn send_gathered(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        const SHORT: usize = 256;
        let total: usize = slices.iter().map(|slice| slice.len()).sum();
        if total > SHORT * slices.len() {
            return self.send_vectored(slices);
        }
        let mut joined = Vec::with_capacity(total);
        slices.iter().for_each(|slice| joined.extend_from_slice(slice));
        self.send(&joined)
    }

    /// Ends the writing side. On anything but a connection this does nothing.
    pub(in crate::driver) fn shutdown(&self, kind: Kind) -> io::Result<()> {
        if !kind.is_connection() {
            return Ok(());
        }
        if_simulated!(self, socket => socket.shutdown());
        self.check_whole()?;
        match self.socket().shutdown(std::net::Shutdown::Write) {
            // The connection is over already: report how, if it was not cleanly.
            Err(error) if error.kind() == ErrorKind::NotConnected => {
                self.socket().take_error()?.map_or(Ok(()), Err)
            }
            result => result,
        }
        .map_err(system::as_on_linux)
    }

    /// Whether a write's failure is that of its whole connection. The system reports such a failure
    /// to one call only, and shows later reads a clean end.
    pub(in crate::driver) fn is_broken_by(&self, error: &io::Error) -> bool {
        match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::TimedOut => true,
            // It follows a shutdown, or a clean end of the peer's.
            ErrorKind::BrokenPipe => false,
            _ => self.is_hung_up(),
        }
    }

    pub(in crate::driver) fn reset_on_close(&self) {
        if_simulated!(self, _ => _ = self.set_linger(Some(Duration::ZERO)));
        // It fails only if there is no connection to reset.
        _ = self.as_socket().map(|socket| socket.set_linger(Some(Duration::ZERO)));
    }

    /// Closes it without holding this thread up.
    pub(in crate::driver) fn close(self, kind: Kind) {
        #[cfg(feature = "sim")]
        if self.simulated().is_some() {
            return;
        }
        if kind.is_connection() {
            linger::clear_before_close(&self.socket());
        }
        #[cfg(unix)]
        if matches!(kind, Kind::Device | Kind::Unwatched) && self.has_unsent_output() {
            // With no thread to be had, it is closed here after all.
            _ = super::threads::detach(move || drop(self));
        }
    }
}
