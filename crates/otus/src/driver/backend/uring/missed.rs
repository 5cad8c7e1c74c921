//! Catches the events that a multishot receive misses.
//!
//! Such a receive looks at its socket once for each wake-up, and goes back to sleep when it has had
//! the last byte or is refused. So it never reports an end or a reset that shared a wake-up with
//! those bytes, and it stays at TCP's urgent mark if the kernel refused to read past that. Which
//! of these happen depends on the kernel's version and on timing.
//!
//! So each ring keeps an epoll set of its sockets that asks for just those events, and polls the
//! set. A socket that the set reports is read by plain calls. The kernel also ends that poll for
//! ordinary input, so while input keeps coming the poll waits behind a [`PAUSE`]. The runner
//! then looks at the set once per [`LOOK_PERIOD`], when it is awake anyway, and prolongs the pause.
//!
//! To join the set and leave it costs a fifth of all that a short connection does. So while sockets
//! come thick and fast, they are added only if they are still there after such a pause.

use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use crate::base::lock::Lock;
use crate::driver::os::Descriptor;

/// The longest that an event is late.
pub(super) const PAUSE: Duration = Duration::from_millis(8);
pub(super) const LOOK_PERIOD: Duration = Duration::from_millis(4);
const EVENTS_PER_CALL: usize = 64;

/// So many sockets are added at once within a pause, and any more are postponed.
const MOST_PROMPT: usize = 8;

pub(super) struct MissedEvents {
    set: OwnedFd,
    newcomers: Lock<Newcomers>,
}

struct Newcomers {
    /// How many have come since this time.
    counted: (usize, Instant),
    postponed: Vec<u32>,
}

impl MissedEvents {
    pub(super) fn new() -> io::Result<Self> {
        let newcomers =
            Lock::new(Newcomers { counted: (0, Instant::now()), postponed: Vec::new() });
        Ok(Self { set: epoll::create(CreateFlags::CLOEXEC)?, newcomers })
    }

    /// Notes a socket that is to be added. Gives how many are now postponed, or zero if this one
    /// must be added at once.
    pub(super) fn postpone(&self, key: u32) -> usize {
        let (now, mut newcomers) = (Instant::now(), self.newcomers.lock());
        let (count, since) = newcomers.counted;
        newcomers.counted = if now < since + PAUSE { (count + 1, since) } else { (1, now) };
        if newcomers.counted.0 > MOST_PROMPT || !newcomers.postponed.is_empty() {
            newcomers.postponed.push(key);
        }
        newcomers.postponed.len()
    }

    pub(super) fn take_postponed(&self) -> Vec<u32> {
        let mut keys = mem::take(&mut self.newcomers.lock().postponed);
        // A key passes from one short connection to the next.
        keys.sort_unstable();
        keys.dedup();
        keys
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
        self.set.as_fd()
    }
}
