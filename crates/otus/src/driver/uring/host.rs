//! One descriptor for an outer loop to watch: an epoll set of the ring's eventfd and a timer.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::Ring;

pub(super) struct Host {
    set: OwnedFd,
    signal: OwnedFd,
    timer: OwnedFd,
}

impl Host {
    pub(super) fn new(ring: &Ring) -> io::Result<Self> {
        let host = Self {
            set: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            signal: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
        };
        for member in [&host.signal, &host.timer] {
            epoll::add(&host.set, member, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        ring.signal_completions(host.signal.as_fd())?;
        Ok(host)
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }

    /// Makes the descriptor unreadable until the ring has something or `timeout` passes.
    pub(super) fn rearm(&self, ring: &Ring, timeout: Option<Duration>) -> io::Result<()> {
        // It fails only if there was no signal to clear.
        _ = rustix::io::read(&self.signal, &mut [0; 8]);
        let timeout = if ring.needs_turn() { Some(Duration::ZERO) } else { timeout };
        // A time of zero would turn the timer off.
        let time = timeout.and_then(|timeout| timeout.max(Duration::from_nanos(1)).try_into().ok());
        let setting =
            Itimerspec { it_interval: Timespec::default(), it_value: time.unwrap_or_default() };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)?;
        Ok(())
    }
}
