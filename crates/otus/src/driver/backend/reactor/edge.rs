//! epoll and kqueue, through mio: each descriptor is registered once, edge-triggered.

#[cfg_attr(target_os = "linux", path = "epoll.rs")]
#[cfg_attr(not(target_os = "linux"), path = "kqueue.rs")]
mod system;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Poll, Registry, Token, Waker};

pub(super) use system::BACKEND;

use super::selector::{Event, Selector};
use crate::base::lock::Lock;
use crate::driver::backend::Side;
use crate::driver::os::Descriptor;
use system::Timer;

/// For events that only end the wait.
const NOBODY: Token = Token(usize::MAX);
const EVENTS_PER_WAIT: usize = 256;

pub(super) struct Edge {
    registry: Registry,
    waker: Waker,
    timer: Timer,
    /// Never contended: only the leader takes it.
    waiter: Lock<(Poll, Events)>,
}

impl Edge {
    pub(super) fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            registry: poll.registry().try_clone()?,
            waker: Waker::new(poll.registry(), NOBODY)?,
            timer: Timer::new(poll.registry(), NOBODY)?,
            waiter: Lock::new((poll, Events::with_capacity(EVENTS_PER_WAIT))),
        })
    }
}

impl Selector for Edge {
    fn short_read_drains(&self) -> bool {
        system::SHORT_READ_DRAINS
    }

    fn add(&self, descriptor: &Descriptor, key: u32) -> io::Result<()> {
        system::register(&self.registry, descriptor, Token(key as usize))
    }

    fn want(&self, _: &Descriptor, _: u32, _: Side) {}

    fn remove(&self, descriptor: &Descriptor) {
        // Closing is not enough: a duplicate would keep the registration alive. This fails only if
        // there is none.
        _ = self.registry.deregister(&mut SourceFd(&descriptor.as_raw_fd()));
    }

    fn select(&self, found: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<bool> {
        let (poll, events) = &mut *self.waiter.lock();
        #[cfg(target_os = "linux")]
        let timeout = self.timer.sharpen(&self.registry, timeout)?;
        match poll.poll(events, timeout.map(|timeout| timeout.min(super::LONGEST_WAIT))) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(true),
            result => result?,
        }
        found.extend(events.iter().filter(|event| event.token() != NOBODY).map(|event| Event {
            key: event.token().0 as u32,
            readable: event.is_readable(),
            writable: event.is_writable(),
            exceptional: event.is_error()
                || event.is_read_closed()
                || event.is_write_closed()
                || event.is_priority(),
        }));
        Ok(events.iter().count() == EVENTS_PER_WAIT)
    }

    fn interrupt(&self) {
        // mio drains a full eventfd itself, which leaves no way to fail.
        _ = self.waker.wake();
    }

    fn host_descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.registry.as_fd())
    }

    fn set_host_timer(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.timer.set(&self.registry, timeout)
    }
}
