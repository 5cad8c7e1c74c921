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
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

/// The least time between two looks at a busy ring's set, and so the longest that an event is late.
pub(super) const PAUSE: Duration = Duration::from_millis(5);
const EVENTS_PER_CALL: usize = 64;

pub(super) struct MissedEvents(Arc<OwnedFd>);

/// The set that a socket is in, if any. It does not keep the set open.
#[derive(Default)]
pub(in crate::driver) struct Membership(Weak<OwnedFd>);

impl MissedEvents {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(epoll::create(CreateFlags::CLOEXEC)?)))
    }

    /// Moves a socket to this set, unless it is here already. Its `key` is reported at most once.
    #[inline]
    pub(super) fn add(
        &self,
        socket: &OwnedFd,
        key: u32,
        member: &mut Membership,
    ) -> io::Result<()> {
        if member.0.as_ptr() == Arc::as_ptr(&self.0) {
            return Ok(());
        }
        member.leave(socket);
        let data = EventData::new_u64(key.into());
        // Errors and hang-ups are reported without being asked for.
        let events = EventFlags::RDHUP | EventFlags::PRI | EventFlags::ONESHOT;
        match epoll::add(self, socket, data, events) {
            // The socket has been here before, and was kept open by a duplicate or `into_std`.
            Err(Errno::EXIST) => epoll::modify(self, socket, data, events),
            result => result,
        }?;
        member.0 = Arc::downgrade(&self.0);
        Ok(())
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

impl Membership {
    pub(super) fn leave(&mut self, socket: &OwnedFd) {
        if let Some(set) = std::mem::take(&mut self.0).upgrade() {
            // If it fails the socket stays, and may cause one look for nothing.
            _ = epoll::delete(&set, socket);
        }
    }
}
