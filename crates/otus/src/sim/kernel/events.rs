//! The time, and what is due to happen.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::net::SocketAddr;

use smallvec::SmallVec;

use super::table::Key;

#[derive(Default)]
pub(crate) struct Events {
    /// Nanoseconds since the start.
    pub(crate) now: u64,
    queue: BinaryHeap<Scheduled>,
    scheduled: u64,
}

pub(crate) enum Event {
    /// A thread's wait may have timed out.
    Alarm(usize),
    /// The first of a socket's segments reaches the peer, unless the link is cut.
    Segment(Key),
    Datagram(Box<Datagram>),
    /// A call that a thread made through a poller has taken its time.
    CallEnded(Box<Call>),
}

/// A call on the disk that has begun.
pub(crate) struct Call {
    pub(crate) poller: Key,
    pub(crate) number: usize,
    /// The thread that made it, if that is one of the host's.
    pub(crate) thread: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Datagram {
    pub(crate) sender: Key,
    pub(crate) from_host: usize,
    pub(crate) to_host: usize,
    pub(crate) from: SocketAddr,
    pub(crate) to: SocketAddr,
    /// A short one needs no allocation besides the datagram's box.
    pub(crate) bytes: SmallVec<[u8; 128]>,
}

struct Scheduled {
    time: u64,
    order: u64,
    event: Event,
}

/// The earliest is the greatest, since the heap gives that first.
impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        // One wide comparison needs no branch, which the processor could not predict.
        let rank = |it: &Self| u128::from(it.time) << 64 | u128::from(it.order);
        rank(other).cmp(&rank(self))
    }
}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Scheduled {}

impl Events {
    pub(crate) fn schedule(&mut self, time: u64, event: Event) {
        self.scheduled += 1;
        self.queue.push(Scheduled { time, order: self.scheduled, event });
    }

    pub(crate) fn next_time(&self) -> Option<u64> {
        self.queue.peek().map(|next| next.time)
    }

    /// Of two events with the same time, the one that was scheduled first comes first.
    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.queue.pop().map(|next| next.event)
    }
}
