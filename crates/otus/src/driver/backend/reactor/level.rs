//! `poll(2)`, which every Unix has.
//!
//! It reports a state rather than a change, and reports a hang-up whatever was asked. So a
//! descriptor is listed only from a call that would block until its next event.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Condvar;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionbio};

use super::LONGEST_WAIT;
use super::selector::{Event, Selector};
use crate::base::mutex::Mutex;
use crate::driver::backend::Side;
use crate::driver::os::Descriptor;

const FEW_DESCRIPTORS: usize = 16;

pub(super) struct Level {
    list: Mutex<List>,
    round_ended: Condvar,
    /// A byte in this pipe ends the wait.
    alarm: (PipeReader, PipeWriter),
}

#[derive(Default)]
struct List {
    /// By descriptor number. A round takes time for those listed, however high their numbers are.
    wanted: HashMap<RawFd, Wanted, BuildHasherDefault<DefaultHasher>>,
    /// Empty, and kept for its capacity.
    spare: Vec<PollFd<'static>>,
    /// The leader is in `poll`, with a copy of `wanted`.
    is_polling: bool,
    round: u64,
    /// The pipe holds its one byte.
    is_interrupted: bool,
}

struct Wanted {
    key: u32,
    events: PollFlags,
}

impl Level {
    pub(super) fn new() -> io::Result<Self> {
        let alarm = io::pipe()?;
        ioctl_fionbio(&alarm.0, true)?;
        Ok(Self { list: Mutex::default(), round_ended: Condvar::new(), alarm })
    }

    fn sound_alarm(&self, list: &mut List) {
        if !list.is_interrupted {
            // The pipe is empty and its reader is open, which leaves no way to fail.
            list.is_interrupted = (&self.alarm.1).write_all(&[0]).is_ok();
        }
    }
}

impl Selector for Level {
    fn short_read_drains(&self) -> bool {
        true
    }

    #[cfg_attr(not(target_vendor = "apple"), expect(unused_variables))]
    fn add(&self, descriptor: &Descriptor, _: u32) -> io::Result<()> {
        #[cfg(target_vendor = "apple")]
        descriptor.check_pollable()?;
        Ok(())
    }

    fn want(&self, descriptor: &Descriptor, key: u32, side: Side) {
        let event = if side == Side::Input { PollFlags::IN } else { PollFlags::OUT };
        let mut list = self.list.lock();
        let nothing = Wanted { key, events: PollFlags::empty() };
        let wanted = list.wanted.entry(descriptor.as_raw_fd()).or_insert(nothing);
        if !wanted.events.contains(event) {
            wanted.events |= event;
            if list.is_polling {
                self.sound_alarm(&mut list);
            }
        }
    }

    fn remove(&self, descriptor: &Descriptor) {
        let mut list = self.list.lock();
        let was_listed = list.wanted.remove(&descriptor.as_raw_fd()).is_some();
        // Going through a table takes time for its empty places too.
        if list.wanted.capacity() > 8 * list.wanted.len().max(FEW_DESCRIPTORS) {
            list.wanted.shrink_to_fit();
        }
        if was_listed && list.is_polling {
            // `poll` would keep the socket open, and its port taken, past the close. The leader
            // needs no descriptor's lock to end its round, so this wait is short.
            self.sound_alarm(&mut list);
            let round = list.round;
            drop(self.round_ended.wait_while(list, |list| list.round == round));
        }
    }

    fn select(&self, found: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<bool> {
        // Linux adds up to a two-hundredth as slack, so a long wait stops short and is taken up again.
        let timeout = timeout.map(|timeout| timeout.min(LONGEST_WAIT));
        let timeout =
            timeout.map(|time| if time.as_millis() < 10 { time } else { time - time / 128 });
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());

        let mut list = self.list.lock();
        let mut polled = std::mem::take(&mut list.spare);
        let wanted = list.wanted.iter().map(|(&number, wanted)| (number, wanted.events));
        polled.extend([(self.alarm.0.as_raw_fd(), PollFlags::IN)].into_iter().chain(wanted).map(
            |(number, events)| {
                // SAFETY: a descriptor is removed before it is closed, and that waits for this round.
                PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(number) }, events)
            },
        ));
        list.is_polling = true;
        drop(list);

        let result = poll(&mut polled, timeout.as_ref());

        let mut list = self.list.lock();
        found.extend(polled[1..].iter().filter_map(|polled| list.settle(polled)));
        polled.clear();
        list.spare = polled;
        list.is_polling = false;
        list.round += 1;
        if list.is_interrupted {
            list.is_interrupted = (&self.alarm.0).read_exact(&mut [0]).is_err();
        }
        self.round_ended.notify_all();
        match result {
            Ok(_) => Ok(false),
            Err(Errno::INTR | Errno::AGAIN) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }

    fn interrupt(&self) {
        self.sound_alarm(&mut self.list.lock());
    }

    fn host_descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Err(cannot_be_hosted())
    }

    fn set_host_timer(&self, _: Option<Duration>) -> io::Result<()> {
        Err(cannot_be_hosted())
    }
}

impl List {
    /// Turns what `poll` said of a descriptor into an event, which is then no longer wanted.
    fn settle(&mut self, polled: &PollFd<'_>) -> Option<Event> {
        let events = Some(polled.revents()).filter(|events| !events.is_empty())?;
        let number = polled.as_fd().as_raw_fd();
        let wanted = self.wanted.get_mut(&number)?;
        let event = Event {
            key: wanted.key,
            readable: events.contains(PollFlags::IN),
            writable: events.contains(PollFlags::OUT),
            exceptional: events.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL),
        };
        wanted.events -= events;
        if event.exceptional || wanted.events.is_empty() {
            self.wanted.remove(&number);
        }
        Some(event)
    }
}

fn cannot_be_hosted() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "poll has no descriptor for another loop to watch")
}
