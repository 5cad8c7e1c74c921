//! The operations that a handler has started.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use super::Completion;
use crate::base::token::CancelToken;
use crate::buf::Chain;
use crate::executor::Handle;
use crate::sync::{Receiver, Receiving};
use crate::time;

/// A [`ServiceHandler`](super::ServiceHandler)'s connection, whose operations carry tokens of type `T`.
///
/// Operations begin when the hook returns. Reads complete in the order started, and so do writes.
/// Once the connection is closing, new operations, timers and subscriptions are ignored.
pub struct Link<T> {
    handle: Handle,
    stream: Box<dyn Any + Send + Sync>,
    opened: Instant,
    pub(super) reads: VecDeque<Read<T>>,
    pub(super) writes: VecDeque<Completion<T>>,
    /// The bytes of the writes that were started since this was last cleared.
    pub(super) newly_written: usize,
    /// Whether the stream has the first write, which then only `write_cancel` can end.
    pub(super) is_writing: bool,
    pub(super) write_cancel: CancelToken,
    /// Taken out of their queues by `cancel`, and still owed to their hooks.
    pub(super) cancelled_reads: VecDeque<Read<T>>,
    pub(super) cancelled_writes: VecDeque<Completion<T>>,
    pub(super) subscriptions: VecDeque<(Receiving<T>, Receiver<T>)>,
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
    pub(super) fn new(handle: Handle, stream: Box<dyn Any + Send + Sync>) -> Self {
        Self {
            opened: time::now(&handle),
            handle,
            stream,
            reads: VecDeque::new(),
            writes: VecDeque::new(),
            newly_written: 0,
            is_writing: false,
            write_cancel: CancelToken::new(),
            cancelled_reads: VecDeque::new(),
            cancelled_writes: VecDeque::new(),
            subscriptions: VecDeque::new(),
            timers: BTreeMap::new(),
            timers_set: 0,
            is_closing: false,
        }
    }

    /// The connection's context.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The listener's or the connector's own stream, for its addresses and options, or `None` if
    /// its type is not `S`. Leave reading and writing to the link.
    pub fn stream<S: Any>(&self) -> Option<&S> {
        self.stream.downcast_ref()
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
            self.newly_written = self.newly_written.saturating_add(count);
            self.writes.push_back(Completion::new(buffer, count, token));
        }
    }

    /// Sends all of `chain`, without joining its pieces. [`Completion::take_chain`] gives it back.
    pub fn write_chain(&mut self, chain: Chain, token: T) {
        if !self.is_closing {
            self.newly_written = self.newly_written.saturating_add(chain.len());
            let write = Completion::new(Vec::new(), chain.len(), token);
            self.writes.push_back(Completion { chain: Some(chain), ..write });
        }
    }

    /// Cancels the reads and writes whose tokens equal `token`, and returns how many there were.
    ///
    /// Each reaches its hook without waiting for those before it, with the count that moved and an
    /// error that [`is_cancelled`](crate::is_cancelled) recognises. A write that was under way may
    /// have succeeded instead. The connection goes on unless the hook returns that error, as the
    /// default hooks do.
    pub fn cancel(&mut self, token: &T) -> usize
    where
        T: PartialEq,
    {
        let under_way = self.writes.pop_front_if(|_| self.is_writing);
        let mut count =
            move_if(&mut self.writes, &mut self.cancelled_writes, |write| write.token == *token);
        count += move_if(&mut self.reads, &mut self.cancelled_reads, |read| {
            read.progress.token == *token
        });
        if let Some(write) = under_way {
            if write.token == *token && !self.write_cancel.is_cancelled() {
                self.write_cancel.cancel();
                count += 1;
            }
            self.writes.push_front(write);
        }
        count
    }

    /// Has [`on_event`](super::ServiceHandler::on_event) called with each message of `events`, so
    /// that any task or thread can reach the handler through the channel's sender.
    ///
    /// Like a read, a subscription keeps the connection open: until the channel closes, or the link
    /// is [closed](Self::close), which drops `events`. Events wait in the channel while the answers
    /// to earlier ones pile up, so a peer that reads nothing cannot fill your memory.
    ///
    /// ```
    /// use otus::server::{Link, ServiceHandler};
    /// use std::io;
    ///
    /// /// Has a slow job done on another thread, and sends its result to the peer.
    /// struct Report;
    ///
    /// impl ServiceHandler for Report {
    ///     type Token = u64;
    ///
    ///     fn on_open(&mut self, link: &mut Link<u64>) -> io::Result<()> {
    ///         let (sender, results) = otus::sync::channel(1);
    ///         link.subscribe(results);
    ///         link.handle().spawn_blocking(move || sender.try_send((1..=1_000_000).sum()));
    ///         Ok(())
    ///     }
    ///
    ///     fn on_event(&mut self, link: &mut Link<u64>, sum: u64) -> io::Result<()> {
    ///         link.write_all(format!("{sum}\n").into_bytes(), 0);
    ///         Ok(())
    ///     }
    /// }
    /// ```
    pub fn subscribe(&mut self, events: Receiver<T>) {
        if !self.is_closing {
            self.subscriptions.push_back((events.recv(), events));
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

    /// Ends the connection once the writes already started have completed. Timers and subscriptions
    /// are dropped, and reads complete with an error that [`is_cancelled`](crate::is_cancelled)
    /// recognises.
    pub fn close(&mut self) {
        self.is_closing = true;
        self.timers.clear();
        self.subscriptions.clear();
    }

    pub(super) fn age(&self) -> Duration {
        time::now(&self.handle) - self.opened
    }

    pub(super) fn is_idle(&self) -> bool {
        self.reads.is_empty()
            && self.writes.is_empty()
            && self.timers.is_empty()
            && self.cancelled_reads.is_empty()
            && self.cancelled_writes.is_empty()
            && self.subscriptions.is_empty()
    }
}

/// Keeps the order of both queues, and returns how many items moved.
fn move_if<I>(from: &mut VecDeque<I>, to: &mut VecDeque<I>, test: impl Fn(&I) -> bool) -> usize {
    let (moved, kept): (VecDeque<I>, _) = mem::take(from).into_iter().partition(test);
    let count = moved.len();
    *from = kept;
    to.extend(moved);
    count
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
