//! A TCP listener, and one end of a connection.

use std::collections::VecDeque;

use bytes::BytesMut;

use super::table::Key;

pub(crate) struct Listener {
    pub(crate) backlog: usize,
    /// Connections whose handshake has begun, and has not ended.
    pub(crate) half_open: usize,
    pub(crate) waiting: VecDeque<Key>,
}

#[derive(Default)]
pub(crate) struct Stream {
    pub(crate) phase: Phase,
    pub(crate) peer_host: usize,
    /// The other end, once that has answered.
    pub(crate) peer: Option<Key>,
    /// With the time at which each arrives if the link is whole.
    pub(crate) outgoing: VecDeque<(u64, Segment)>,
    /// An event for the first outgoing segment is in the queue, or is being handled.
    pub(crate) is_scheduled: bool,
    /// When the first outgoing segment first failed to get through.
    pub(crate) stalled_since: Option<u64>,
    /// Bytes accepted from the program whose room the peer has not given back.
    pub(crate) unread_by_peer: usize,
    /// The last of those, which wait in the send buffer because the peer's buffer has no room.
    pub(crate) held_back: usize,
    /// The program has sent its end, which waits behind those.
    pub(crate) owes_end: bool,
    /// A send has found no room, so the next `Window` must be announced.
    pub(crate) is_blocked: bool,
    /// What the peer has sent and the program has not read, whether or not it has arrived.
    pub(crate) incoming: BytesMut,
    /// How many of those bytes have arrived.
    pub(crate) arrived: usize,
    /// Bytes read whose room has not been given back.
    pub(crate) owed_room: usize,
    pub(crate) has_sent_end: bool,
    pub(crate) has_received_end: bool,
    /// The program has let go of it, and it stays only to deliver its segments.
    pub(crate) is_closed: bool,
    /// Whether it carries TLS, as far as its first bytes tell.
    pub(crate) is_encrypted: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Connecting,
    /// It has answered a `Connect` on behalf of this listener.
    Answering(Key),
    Open,
    /// It was reset or refused, or has timed out.
    Broken,
}

#[derive(Clone, Copy)]
pub(crate) enum Segment {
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
    pub(crate) fn new(phase: Phase, peer_host: usize, peer: Option<Key>) -> Box<Self> {
        Box::new(Self { phase, peer_host, peer, ..Self::default() })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// Whether nothing more will arrive.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_received_end || self.phase == Phase::Broken
    }

    /// The bytes that have been accepted from the program and have not reached the peer.
    pub(crate) fn bytes_unsent(&self) -> usize {
        self.held_back + self.outgoing.iter().map(|(_, segment)| segment.len()).sum::<usize>()
    }
}

impl Segment {
    /// How many of the program's bytes it carries.
    pub(crate) fn len(self) -> usize {
        if let Self::Data(len) = self { len } else { 0 }
    }
}
