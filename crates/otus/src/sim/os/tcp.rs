//! The calls that a program makes on a TCP socket.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::mem;

use bytes::{Buf, BytesMut};

use super::socket::Socket;
use crate::driver::os::Address;
use crate::sim::kernel::connection::{Listener, Phase, Segment, Stream};
use crate::sim::kernel::history::preview;
use crate::sim::kernel::network::destination;
use crate::sim::kernel::socket::Role;

/// Linux's usual limit.
const LONGEST_BACKLOG: usize = 4096;
/// A buffer that has grown past this is freed once it is empty.
const KEPT_BUFFER: usize = 4096;
/// How a TLS handshake's first record starts.
const TLS_HELLO: [u8; 2] = [0x16, 0x03];

fn already_used() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "the socket is listening or connected already")
}

/// The first `count` bytes of `slices`, in one piece.
fn first_bytes<'a>(slices: &'a [IoSlice<'_>], count: usize) -> Cow<'a, [u8]> {
    if let Some(bytes) = slices[0].get(..count) {
        return bytes.into();
    }
    let mut bytes = Vec::with_capacity(count);
    for slice in slices {
        bytes.extend_from_slice(&slice[..slice.len().min(count - bytes.len())]);
    }
    bytes.into()
}

impl Socket {
    pub(in crate::driver::os) fn listen(&self, backlog: u32) -> io::Result<()> {
        let (mut state, key) = (self.lock()?, self.key);
        let socket = &state.sockets[key];
        let Role::Unused = socket.role else { return Err(already_used()) };
        if let (None, any) = (socket.local, socket.unspecified()) {
            state.bind(key, any)?;
        }
        // Linux takes one more than it is asked to.
        let backlog = LONGEST_BACKLOG.min(backlog as usize) + 1;
        let listener = Listener { backlog, half_open: 0, waiting: VecDeque::new() };
        state.sockets[key].role = Role::Listener(listener);
        state.note(self.process.host, "listen", key.serial(), |state| state.describe(key));
        Ok(())
    }

    /// As on Linux, a connection that was reset while it waited is handed over too.
    pub(in crate::driver::os) fn accept(&self) -> io::Result<(Self, Address)> {
        let mut state = self.lock()?;
        let listener = state.sockets[self.key].listener().ok_or(ErrorKind::InvalidInput)?;
        let key = listener.waiting.pop_front().ok_or(ErrorKind::WouldBlock)?;
        state.note(self.process.host, "accept", key.serial(), |state| state.describe(key));
        let socket = &state.sockets[key];
        let peer = socket.present(socket.peer.expect("it was connected"));
        Ok((Self::hold(&self.process, key, &mut state), peer))
    }

    pub(in crate::driver::os) fn begin_connect(&self, address: &Address) -> io::Result<()> {
        let (mut state, key, host) = (self.lock()?, self.key, self.process.host);
        let Role::Unused = state.sockets[key].role else { return Err(already_used()) };
        let to = destination(self.own_family(&state, address)?);
        let peer_host = state.route(host, to.ip())?;
        let from = state.source_for(key, to)?;
        let socket = &mut state.sockets[key];
        (socket.local, socket.peer) = (Some(from), Some(to));
        socket.role = Role::Stream(Stream::new(Phase::Connecting, peer_host, None));
        let value = (peer_host as u64) << 16 | u64::from(to.port());
        state.note(host, "connect", value, |state| state.describe(key));
        state.transmit(key, Segment::Connect);
        Ok(())
    }

    pub(in crate::driver::os) fn connect_result(&self) -> io::Result<()> {
        let socket = &mut self.lock()?.sockets[self.key];
        // A connection that was made and then reset has its error kept for a read.
        if socket.stream().is_some_and(|stream| stream.peer.is_some()) {
            return Ok(());
        }
        socket.take_error().and(Err(ErrorKind::WouldBlock.into()))
    }

    pub(in crate::driver::os) fn receive(&self, block: &mut BytesMut) -> io::Result<usize> {
        let mut state = self.lock()?;
        let socket = &mut state.sockets[self.key];
        let buffer_size = socket.receive_buffer();
        let stream = socket.stream().ok_or(ErrorKind::NotConnected)?;
        if stream.arrived == 0 {
            return match stream.phase {
                _ if stream.has_received_end => Ok(0),
                Phase::Broken => socket.take_error().map(|()| 0),
                _ => Err(ErrorKind::WouldBlock.into()),
            };
        }
        let count = stream.arrived.min(block.capacity() - block.len());
        block.extend_from_slice(&stream.incoming[..count]);
        stream.arrived -= count;
        if count < stream.incoming.len() {
            stream.incoming.advance(count);
        } else if stream.incoming.capacity() > KEPT_BUFFER {
            stream.incoming = BytesMut::new();
        } else {
            stream.incoming.clear();
        }
        stream.owed_room += count;
        if stream.owed_room >= buffer_size / 2 && stream.is_open() {
            let room = mem::take(&mut stream.owed_room);
            state.transmit(self.key, Segment::Window(room));
        }
        Ok(count)
    }

    pub(in crate::driver::os) fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let (mut state, key) = (self.lock()?, self.key);
        let room = state.room_to_send(key)?;
        let wanted: usize = slices.iter().map(|slice| slice.len()).sum();
        let (count, stream) = (wanted.min(room), state.stream(key));
        stream.unread_by_peer += count;
        stream.held_back += count;
        stream.is_blocked |= count < wanted;
        if count == 0 {
            return if wanted == 0 { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }
        let (bytes, peer) = (first_bytes(slices, count), stream.peer);
        // TLS takes its keys from the real system, and even the length of a signature varies.
        let is_encrypted = *stream.is_encrypted.get_or_insert(bytes.starts_with(&TLS_HELLO));
        let value = if is_encrypted { 0 } else { state.digest_of_contents(&bytes) };
        state.note(self.process.host, "send", value ^ key.serial(), |state| {
            format!("{}: {}", state.describe(key), preview(&bytes))
        });
        if let Some(peer) = peer.and_then(|peer| state.find_stream(peer)) {
            peer.incoming.extend_from_slice(&bytes);
        }
        state.send_what_fits(key);
        Ok(count)
    }

    pub(in crate::driver::os) fn shutdown(&self) -> io::Result<()> {
        let (mut state, key) = (self.lock()?, self.key);
        let stream = state.sockets[key].stream().ok_or(ErrorKind::NotConnected)?;
        if !stream.is_open() {
            return state.sockets[key].take_error();
        } else if !stream.has_sent_end {
            state.note(self.process.host, "shutdown", key.serial(), |state| state.describe(key));
            state.send_end(key);
        }
        Ok(())
    }

    /// The bytes that have been accepted and have not reached the peer.
    pub(in crate::driver::os) fn bytes_unsent(&self) -> io::Result<usize> {
        Ok(self.lock()?.sockets[self.key].stream().map_or(0, |stream| stream.bytes_unsent()))
    }

    pub(in crate::driver::os) fn is_hung_up(&self) -> bool {
        let Ok(mut state) = self.lock() else { return true };
        state.sockets[self.key].stream().is_some_and(|stream| {
            stream.phase == Phase::Broken || stream.has_sent_end && stream.has_received_end
        })
    }
}
