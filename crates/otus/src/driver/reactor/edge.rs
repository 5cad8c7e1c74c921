//! epoll and kqueue, through mio: each descriptor is registered once, edge-triggered.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};

use super::Event;
use crate::driver::Backend;

pub(super) const BACKEND: Backend =
    if cfg!(target_os = "linux") { Backend::Epoll } else { Backend::Kqueue };

/// For events that only end the wait.
const NOBODY: Token = Token(usize::MAX);
const EVENTS_PER_WAIT: usize = 256;

pub(super) struct Selector {
    registry: Registry,
    waker: Waker,
}

pub(super) struct Waiter {
    poll: Poll,
    events: Events,
    /// epoll's own timeout is in whole milliseconds, and the kernel adds slack to it.
    #[cfg(target_os = "linux")]
    timer: OwnedFd,
}

impl Selector {
    pub(super) fn new() -> io::Result<(Self, Waiter)> {
        let poll = Poll::new()?;
        let selector = Self {
            registry: poll.registry().try_clone()?,
            waker: Waker::new(poll.registry(), NOBODY)?,
        };
        #[cfg(target_os = "linux")]
        let timer = {
            use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
            selector.registry.register(
                &mut SourceFd(&timer.as_raw_fd()),
                NOBODY,
                Interest::READABLE,
            )?;
            timer
        };
        let events = Events::with_capacity(EVENTS_PER_WAIT);
        Ok((
            selector,
            Waiter {
                poll,
                events,
                #[cfg(target_os = "linux")]
                timer,
            },
        ))
    }

    pub(super) fn add(&self, raw: &OwnedFd, key: u32) -> io::Result<()> {
        self.registry.register(
            &mut SourceFd(&raw.as_raw_fd()),
            Token(key as usize),
            Interest::READABLE | Interest::WRITABLE,
        )
    }

    pub(super) fn remove(&self, raw: &OwnedFd) {
        // It fails only if `add` did.
        _ = self.registry.deregister(&mut SourceFd(&raw.as_raw_fd()));
    }

    pub(super) fn interrupt(&self) {
        // mio drains a full eventfd itself, which leaves no way to fail.
        _ = self.waker.wake();
    }
}

impl Waiter {
    /// May return early.
    pub(super) fn select(
        &mut self,
        found: &mut Vec<Event>,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        let timeout = self.sharpen(timeout)?;
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        found.extend(self.events.iter().filter(|event| event.token() != NOBODY).map(|event| {
            Event {
                key: event.token().0 as u32,
                readable: event.is_readable(),
                writable: event.is_writable(),
                hung_up: event.is_error() || event.is_read_closed() || event.is_write_closed(),
            }
        }));
        Ok(())
    }

    /// Cuts a long timeout short, and leaves a short one to the precise timer.
    #[cfg(target_os = "linux")]
    fn sharpen(&self, timeout: Option<Duration>) -> io::Result<Option<Duration>> {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
        const MARGIN: Duration = Duration::from_millis(2);
        match timeout {
            None | Some(Duration::ZERO) => Ok(timeout),
            Some(long) if long > 2 * MARGIN => Ok(Some(long - long / 128 - MARGIN)),
            Some(short) => {
                let it_value = Timespec { tv_sec: 0, tv_nsec: short.subsec_nanos().into() };
                timerfd_settime(
                    &self.timer,
                    TimerfdTimerFlags::empty(),
                    &Itimerspec { it_interval: Timespec::default(), it_value },
                )?;
                Ok(None)
            }
        }
    }
}
