//! Catches the events that a multishot receive misses.
//!
//! Such a receive looks at its socket once for each wake-up, and goes back to sleep when it has had
//! the last byte or is refused. So it never reports an end or a reset that shared a wake-up with
//! those bytes, and it stays at TCP's urgent mark if the kernel refused to read past that. Which
//! of these happen depends on the kernel's version and on timing.
//!
//! So each ring keeps an epoll set of its sockets that asks for just those events, and polls the
//! set. A socket that the set reports is read by plain calls. The kernel also ends that poll for
//! ordinary input, so while input keeps coming the set is looked at only once per [`PAUSE`].

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use crate::driver::os::Descriptor;

/// The least time between two looks at a busy ring's set, and so the longest that an event is late.
pub(super) const PAUSE: Duration = Duration::from_millis(5);
const EVENTS_PER_CALL: usize = 64;

pub(super) struct MissedEvents(OwnedFd);

impl MissedEvents {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    /// Adds a socket, whose `key` is then reported at most once.
    pub(super) fn add(&self, socket: &Descriptor, key: u32) -> io::Result<()> {
        let data = EventData::new_u64(key.into());
        // Errors and hang-ups are reported without being asked for.
        let events = EventFlags::RDHUP | EventFlags::PRI | EventFlags::ONESHOT;
        Ok(match epoll::add(self, socket, data, events) {
            // It has been reported, or was here before and kept open by a duplicate or `into_std`.
            Err(Errno::EXIST) => epoll::modify(self, socket, data, events),
            result => result,
        }?)
    }

    pub(super) fn remove(&self, socket: &Descriptor) {
        // If it fails the socket stays, and may cause one look for nothing.
        _ = epoll::delete(self, socket);
    }

    /// The keys of sockets that have an event. One may by now be another socket's, which does no
    /// harm. After a failure, the events stay for the next look.
    pub(super) fn take_keys(&self) -> Vec<u32> {
        let (mut keys, mut room) = (Vec::new(), [MaybeUninit::uninit(); EVENTS_PER_CALL]);
        while let Ok((events, unused)) = epoll::wait(self, &mut room, Some(&Timespec::default())) {
            keys.extend(events.iter().map(|event| event.data.u64() as u32));
            if !unused.is_empty() {
                break;
            }
        }
        keys
    }
}

impl AsFd for MissedEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
