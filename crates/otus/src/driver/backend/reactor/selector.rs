//! What the reactor needs of epoll, kqueue or poll.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::driver::backend::Side;
use crate::driver::os::Descriptor;

pub(super) struct Event {
    pub(super) key: u32,
    pub(super) readable: bool,
    pub(super) writable: bool,
    /// An end, an error or urgent data is waiting. A read stops short of it, and no further event
    /// will announce it.
    pub(super) exceptional: bool,
}

pub(super) trait Selector: Send + Sync {
    /// Whether a TCP read that does not fill its buffer is sure to be followed by an event if there
    /// is more, unless an exceptional one came first.
    fn short_read_drains(&self) -> bool;

    /// May accept a descriptor that cannot be watched only if it is sure never to block.
    fn add(&self, descriptor: &Descriptor, key: u32) -> io::Result<()>;

    /// Asks for an event when a side that would block no longer does.
    fn want(&self, descriptor: &Descriptor, key: u32, side: Side);

    /// Afterwards the selector has no hold on the descriptor.
    fn remove(&self, descriptor: &Descriptor);

    /// Called by one thread at a time. May return early. Returns whether it may have left events
    /// behind, because it was interrupted or had no room for them.
    fn select(&self, found: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<bool>;

    /// Ends the current `select`, or else the next.
    fn interrupt(&self);

    /// A descriptor that is readable while `select` has something to report.
    fn host_descriptor(&self) -> io::Result<BorrowedFd<'_>>;

    /// Makes that descriptor readable after `timeout`, in place of the time set before.
    fn set_host_timer(&self, timeout: Option<Duration>) -> io::Result<()>;
}
