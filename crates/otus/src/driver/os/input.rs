//! Taking input from a descriptor of any kind, with one call that does not block.

use std::cell::Cell;
use std::io;
use std::net::IpAddr;

use bytes::Bytes;

use super::datagram::{Arrival, LARGEST_UDP, RECEIVED_AT_ONCE};
use super::{Address, Descriptor, Kind, control};
use crate::buf::{BLOCK, Pool};

/// One thing that a call, or a back end's request, has brought.
pub(crate) enum Input {
    /// The next bytes of a stream. No bytes are its end.
    Bytes(Bytes),
    Item(Item),
    /// Descriptors that came with the next bytes, and whether the system had to leave some out.
    #[cfg_attr(windows, expect(dead_code))]
    Descriptors(Vec<Descriptor>, bool),
}

/// What arrives whole, on descriptors that are not byte streams.
pub(crate) enum Item {
    Connection(Descriptor, Address),
    /// An instance of a named pipe that has found its client.
    #[cfg_attr(unix, expect(dead_code))]
    Pipe(Descriptor),
    /// With its sender, and the address that it was sent to if the socket reports that.
    Datagram(Bytes, Address, Option<IpAddr>),
    /// Datagrams that came as one, and the size of each but the last. The inbox cuts them apart.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Segments(Bytes, usize, Box<Address>, Option<IpAddr>),
    /// A watched descriptor was seen to be readable.
    Ready,
    /// Goes to one reader; the descriptor carries on.
    Failure(io::Error),
}

impl Descriptor {
    /// Makes the call that `kind` takes, and gives what it brings to `deliver`. Returns false if
    /// the call had room for more, so that the next would probably block.
    #[inline]
    pub(in crate::driver) fn read_input(
        &self,
        kind: Kind,
        pool: &mut Pool,
        mut deliver: impl FnMut(Input),
    ) -> io::Result<bool> {
        match kind {
            Kind::TcpStream | Kind::LocalStream => {
                let block = pool.room(BLOCK / 2);
                let room = block.capacity();
                let count = self.receive(block)?;
                deliver(Input::Bytes(block.split().freeze()));
                Ok(count == room)
            }
            #[cfg(unix)]
            Kind::FdPassing => {
                let block = pool.room(BLOCK / 2);
                let room = block.capacity();
                let (descriptors, was_cut) = self.receive_with_descriptors(block)?;
                let has_any = was_cut || !descriptors.is_empty();
                if has_any {
                    deliver(Input::Descriptors(descriptors, was_cut));
                }
                // Linux ends a receive after descriptors, and other systems before them.
                let may_have_more = block.len() == room || has_any || !cfg!(target_os = "linux");
                deliver(Input::Bytes(block.split().freeze()));
                Ok(may_have_more)
            }
            Kind::Listener => {
                let (connection, peer) = self.accept().map_err(super::skip_if_dead)?;
                deliver(Input::Item(Item::Connection(connection, peer)));
                Ok(true)
            }
            #[cfg(feature = "sim")]
            Kind::Udp if let Some(socket) = self.simulated() => {
                socket.receive_udp(|arrival| deliver(arrival.into_input(pool)))
            }
            #[cfg(target_os = "linux")]
            Kind::Udp => with_scratch(|scratch| {
                self.receive_udp(scratch, |arrival, size| {
                    deliver(arrival.into_segments(pool, size))
                })
            }),
            #[cfg(not(target_os = "linux"))]
            Kind::Udp => with_scratch(|scratch| {
                self.receive_udp(scratch, |arrival| deliver(arrival.into_input(pool)))
            }),
            _ => self.read_other_input(kind, pool, &mut deliver).map(|()| true),
        }
    }
}

thread_local! {
    /// A datagram's size is unknown until it has been received, so it lands here and is copied to
    /// the pool. Pages that no datagram reaches are never touched.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Lends at least `LARGEST_UDP` bytes and a control room for each datagram of a batch.
#[inline]
pub(super) fn with_scratch<R>(body: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    if scratch.is_empty() {
        scratch = vec![0; RECEIVED_AT_ONCE * (LARGEST_UDP + control::ROOM)];
    }
    let result = body(&mut scratch);
    // It fails only while the thread exits.
    _ = SCRATCH.try_with(|kept| kept.set(scratch));
    result
}

impl Arrival<'_> {
    /// `size` is that of each datagram, if the system has joined several.
    #[cfg(target_os = "linux")]
    #[inline]
    fn into_segments(self, pool: &mut Pool, size: Option<usize>) -> Input {
        let Some(size) = size.filter(|_| !self.was_cut) else { return self.into_input(pool) };
        Input::Item(Item::Segments(
            pool.copy(self.bytes),
            size,
            Box::new(self.sender),
            self.destination,
        ))
    }

    pub(super) fn into_input(self, pool: &mut Pool) -> Input {
        Input::Item(if self.was_cut {
            let cause = format!("a datagram of more than {} bytes was discarded", self.bytes.len());
            Item::Failure(io::Error::new(io::ErrorKind::InvalidData, cause))
        } else {
            Item::Datagram(pool.copy(self.bytes), self.sender, self.destination)
        })
    }
}
