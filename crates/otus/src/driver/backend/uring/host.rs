//! One descriptor for an outer loop to watch: an epoll set of a ring and a timer.
//!
//! A deferred ring posts no completion until it is entered, and the kernel signals an eventfd for it
//! only many milliseconds later. So a context that is hosted moves to a ring of another mode.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll;

use super::ring::{self, Ring};
use crate::base::lock::Lock;
use crate::driver::backend::timerfd::TimerFd;
use crate::driver::backend::{Core, Driver};
use crate::scheduler::Poller;

pub(super) struct Host {
    set: OwnedFd,
    timer: TimerFd,
    /// The ring in the set, until the context has moved to it.
    next_ring: Lock<Option<Ring>>,
}

impl Host {
    pub(super) fn new(ring: Ring) -> io::Result<Self> {
        let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = TimerFd::new()?;
        for member in [ring.as_fd(), timer.as_fd()] {
            epoll::add(&set, member, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        Ok(Self { set, timer, next_ring: Lock::new(Some(ring)) })
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }

    /// Ends the requests of the first ring, and gives the next if that leaves none. No runner is
    /// inside, so they start again only at the next poll.
    pub(super) fn take_next_ring(&self, core: &Core) -> Option<Ring> {
        if self.next_ring.lock().is_none() || std::thread::panicking() {
            return None;
        }
        let lane = core.lane(0)?;
        Driver::move_requests(core, &[0]);
        while Driver::turn(core, &lane).ok()? {}
        self.next_ring.lock().take_if(|_| !lane.ring().has_requests())
    }

    /// Makes the descriptor unreadable until the ring has something or `timeout` passes.
    pub(super) fn rearm(&self, ring: &Ring, mut timeout: Option<Duration>) -> io::Result<()> {
        if ring.must_be_entered() {
            timeout = Some(Duration::ZERO);
        } else if self.next_ring.lock().is_some() {
            // A call on a file is still running on the first ring, which the host cannot watch.
            timeout = ring::until_retry(timeout);
        }
        self.timer.set(timeout)
    }
}
