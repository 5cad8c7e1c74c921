//! The operations that a handler has started.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::{Duration, Instant};

use super::Completion;
use crate::executor::Handle;
use crate::time;

/// A [`ServiceHandler`](super::ServiceHandler)'s connection, whose operations carry tokens of type `T`.
///
/// Operations begin when the hook returns. Reads complete in the order started, and so do writes.
/// Once the connection is closing, new operations and timers are ignored.
pub struct Link<T> {
    handle: Handle,
    opened: Instant,
    pub(super) reads: VecDeque<Read<T>>,
    pub(super) writes: VecDeque<Completion<T>>,
    pub(super) timers: BTreeMap<TimerId, T>,
    timers_set: u64,
    pub(super) is_closing: bool,
}

pub(super) struct Read<T> {
    pub(super) progress: Completion<T>,
    pub(super) is_exact: bool,
}

/// Names a timer of one [`Link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimerId {
    /// The link's age when it fires, which unlike an `Instant` can stand for never.
    pub(super) due: Duration,
    serial: u64,
}

impl<T> Link<T> {
    pub(super) fn new(handle: Handle) -> Self {
        Self {
            opened: time::now(&handle),
            handle,
            reads: VecDeque::new(),
            writes: VecDeque::new(),
            timers: BTreeMap::new(),
            timers_set: 0,
            is_closing: false,
        }
    }

    /// The connection's context.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Appends what arrives next to `buffer`, up to `count` bytes. At the end of the stream it
    /// completes with none, and no error.
    pub fn read_some(&mut self, buffer: Vec<u8>, count: usize, token: T) {
        self.start_read(Read { progress: Completion::new(buffer, count, token), is_exact: false });
    }

    /// Appends exactly `count` bytes to `buffer`, which grows as they arrive, or fails with
    /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
    pub fn read_exact(&mut self, buffer: Vec<u8>, count: usize, token: T) {
        self.start_read(Read { progress: Completion::new(buffer, count, token), is_exact: true });
    }

    fn start_read(&mut self, read: Read<T>) {
        if !self.is_closing {
            self.reads.push_back(read);
        }
    }

    /// Sends all of `buffer`.
    pub fn write_all(&mut self, buffer: Vec<u8>, token: T) {
        if !self.is_closing {
            let count = buffer.len();
            self.writes.push_back(Completion::new(buffer, count, token));
        }
    }

    /// Has [`on_timer`](super::ServiceHandler::on_timer) called once, `delay` from now.
    pub fn set_timer(&mut self, delay: Duration, token: T) -> TimerId {
        self.timers_set += 1;
        let id = TimerId { due: self.age().saturating_add(delay), serial: self.timers_set };
        if !self.is_closing {
            self.timers.insert(id, token);
        }
        id
    }

    /// Gives a timer's token back, unless its hook has been called. If it does, that never is.
    pub fn cancel_timer(&mut self, id: TimerId) -> Option<T> {
        self.timers.remove(&id)
    }

    /// Ends the connection once the writes already started have completed. Timers are dropped, and
    /// reads complete with an error that [`is_cancelled`](crate::is_cancelled) recognises.
    pub fn close(&mut self) {
        self.is_closing = true;
        self.timers.clear();
    }

    pub(super) fn age(&self) -> Duration {
        time::now(&self.handle) - self.opened
    }

    pub(super) fn is_idle(&self) -> bool {
        self.reads.is_empty() && self.writes.is_empty() && self.timers.is_empty()
    }
}

impl<T> fmt::Debug for Link<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link")
            .field("reads", &self.reads.len())
            .field("writes", &self.writes.len())
            .field("timers", &self.timers.len())
            .field("is_closing", &self.is_closing)
            .finish()
    }
}
