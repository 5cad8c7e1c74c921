//! TCP, as a program on Linux sees it.
//!
//! Each end of a connection has a queue of the segments that it has sent and that have not arrived.
//! They arrive in order. While the link is cut, or the peer's host is down, the first is tried again
//! and again, until it gets through or the connection times out. So no packet needs a number.
//!
//! A send puts its bytes straight into the peer's buffer, where they cannot be read yet. A `Data`
//! segment only says how many more of them have arrived, so it needs no memory of its own.
//!
//! A sender may be ahead of its peer's reads by the size of both their buffers. That is the
//! back-pressure. The reader gives the room back in `Window` segments.

mod calls;
mod delivery;

use std::collections::VecDeque;

use bytes::BytesMut;

use super::socket::{Role, SocketState};
use super::table::Key;
use super::world::State;

pub(super) struct Listener {
    backlog: usize,
    /// Connections whose handshake has begun, and has not ended.
    half_open: usize,
    waiting: VecDeque<Key>,
}

pub(super) struct Stream {
    phase: Phase,
    peer_host: usize,
    /// The other end, once that has answered.
    peer: Option<Key>,
    /// With the time at which each arrives if the link is whole.
    outgoing: VecDeque<(u64, Segment)>,
    /// An event for the first outgoing segment is in the queue, or is being handled.
    is_scheduled: bool,
    /// When the first outgoing segment first failed to get through.
    stalled_since: Option<u64>,
    /// Bytes sent whose room the peer has not given back.
    unread_by_peer: usize,
    /// A send has found no room, so the next `Window` must be announced.
    is_blocked: bool,
    /// What the peer has sent and the program has not read, whether or not it has arrived.
    incoming: BytesMut,
    /// How many of those bytes have arrived.
    arrived: usize,
    /// Bytes read whose room has not been given back.
    owed_room: usize,
    has_sent_end: bool,
    has_received_end: bool,
    /// The program has let go of it, and it stays only to deliver its segments.
    is_closed: bool,
    /// Whether it carries TLS, as far as its first bytes tell.
    is_encrypted: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Connecting,
    /// It has answered a `Connect` on behalf of this listener.
    Answering(Key),
    Open,
    /// It was reset or refused, or has timed out.
    Broken,
}

#[derive(Clone, Copy)]
enum Segment {
    /// The three steps of the handshake.
    Connect,
    Answer,
    Confirm,
    /// This many more of the peer's `incoming` bytes.
    Data(usize),
    /// The peer has read this many more bytes.
    Window(usize),
    End,
    Reset,
    KeepAlive,
}

impl Stream {
    fn new(phase: Phase, peer_host: usize, peer: Option<Key>) -> Box<Self> {
        Box::new(Self {
            phase,
            peer_host,
            peer,
            outgoing: VecDeque::new(),
            is_scheduled: false,
            stalled_since: None,
            unread_by_peer: 0,
            is_blocked: false,
            incoming: BytesMut::new(),
            arrived: 0,
            owed_room: 0,
            has_sent_end: false,
            has_received_end: false,
            is_closed: false,
            is_encrypted: None,
        })
    }

    pub(super) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// Whether nothing more will arrive.
    pub(super) fn has_ended(&self) -> bool {
        self.has_received_end || self.phase == Phase::Broken
    }

    pub(super) fn bytes_waiting(&self) -> usize {
        self.arrived
    }
}

impl SocketState {
    fn stream(&mut self) -> Option<&mut Stream> {
        if let Role::Stream(stream) = &mut self.role { Some(stream) } else { None }
    }

    fn listener(&mut self) -> Option<&mut Listener> {
        if let Role::Listener(listener) = &mut self.role { Some(listener) } else { None }
    }
}

impl State {
    /// `None` if the connection's socket is gone.
    fn find_stream(&mut self, key: Key) -> Option<&mut Stream> {
        self.sockets.get_mut(key)?.stream()
    }

    fn phase(&mut self, key: Key) -> Option<Phase> {
        Some(self.find_stream(key)?.phase)
    }

    fn stream(&mut self, key: Key) -> &mut Stream {
        self.find_stream(key).expect("the socket is a connection")
    }
}
