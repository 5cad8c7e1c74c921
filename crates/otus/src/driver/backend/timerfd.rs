//! Linux's timer with a descriptor, which any thread can set without waking the one that waits.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

pub(super) struct TimerFd(OwnedFd);

impl TimerFd {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?))
    }

    /// Makes the descriptor unreadable until `timeout` has passed.
    pub(super) fn set(&self, timeout: Option<Duration>) -> io::Result<()> {
        // A time of zero would turn the timer off.
        let time = timeout.and_then(|timeout| timeout.max(Duration::from_nanos(1)).try_into().ok());
        let setting =
            Itimerspec { it_interval: Timespec::default(), it_value: time.unwrap_or_default() };
        timerfd_settime(self, TimerfdTimerFlags::empty(), &setting)?;
        Ok(())
    }

    /// Blocks until the timer has expired, or a signal comes.
    pub(super) fn wait(&self) {
        _ = rustix::io::read(self, &mut [0; 8]);
    }
}

impl AsFd for TimerFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
