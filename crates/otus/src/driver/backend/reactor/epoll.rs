//! What is particular to epoll.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use crate::driver::Backend;
use crate::driver::backend::timerfd::TimerFd;
use crate::driver::os::Descriptor;

pub(in crate::driver::backend::reactor) const BACKEND: Backend = Backend::Epoll;

/// A read also stops at urgent data, but that is reported.
pub(super) const SHORT_READ_DRAINS: bool = true;

pub(super) fn register(
    registry: &Registry,
    descriptor: &Descriptor,
    token: Token,
) -> io::Result<()> {
    let interest = Interest::READABLE | Interest::WRITABLE | Interest::PRIORITY;
    registry.register(&mut SourceFd(&descriptor.as_raw_fd()), token, interest)
}

/// Serves the leader and a host loop in turn, since they never wait at once.
pub(super) struct Timer(TimerFd);

impl Timer {
    pub(super) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        let timer = TimerFd::new()?;
        registry.register(&mut SourceFd(&timer.as_fd().as_raw_fd()), token, Interest::READABLE)?;
        Ok(Self(timer))
    }

    pub(super) fn set(&self, _: &Registry, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set(timeout)
    }

    /// Cuts a long timeout short, and takes a short one over: epoll's own is in whole milliseconds,
    /// and the kernel adds slack to it.
    pub(super) fn sharpen(
        &self,
        registry: &Registry,
        timeout: Option<Duration>,
    ) -> io::Result<Option<Duration>> {
        const MARGIN: Duration = Duration::from_millis(2);
        match timeout {
            None | Some(Duration::ZERO) => Ok(timeout),
            Some(long) if long > 2 * MARGIN => Ok(Some(long - long / 128 - MARGIN)),
            short => self.set(registry, short).map(|()| None),
        }
    }
}
