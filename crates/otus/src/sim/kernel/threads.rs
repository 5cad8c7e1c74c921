//! Which simulated thread runs next.
//!
//! A thread runs until it waits. Among the threads that are ready, the seed chooses. Time moves only
//! when none is, and then straight to the next event, so an idle host costs nothing.

use std::mem;
use std::time::Duration;

use slab::Slab;

use super::events::{Event, Events};
use super::random::{Random, nanos};

const NEVER: u64 = u64::MAX;
/// A timeout beyond a century is how programs say "for ever", and must not hide a deadlock.
const LONGEST_TIMEOUT: u64 = 100 * 365 * 86_400 * 1_000_000_000;

/// How long a long run of work takes.
const BUSY_TIME: u64 = 1_000_000;
/// Where a host has several threads, half of the jobs start late, so that others overtake them. The
/// delay is 2 to some power of nanoseconds, up to this one.
const LONGEST_DELAY_BITS: u64 = 16;
/// One delay in this many is instead as if the system had given the core to another program. Other
/// runners then take the thread's lane over.
const DELAYS_PER_STALL: u64 = 16;
const LONGEST_STALL: u64 = 4_000_000;

pub(crate) type Body = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Threads {
    pub(crate) all: Slab<Thread>,
    ready: Vec<usize>,
    /// One for each host.
    cpus: Vec<Cpu>,
}

pub(crate) struct Thread {
    pub(crate) host: usize,
    pub(crate) name: String,
    /// Until it first runs, unless the simulation's loop has the body already.
    pub(crate) body: Option<Body>,
    is_waiting: bool,
    /// When its wait times out.
    deadline: u64,
    /// The time of its event in the queue. Most waits end early, so one event serves for many.
    alarm: u64,
    /// The calls on the disk that it has begun and that have not ended.
    pub(crate) disk_calls: u32,
}

/// A host's part in the choice of threads.
#[derive(Default)]
struct Cpu {
    /// Oldest first.
    threads: Vec<usize>,
    is_paused: bool,
    /// The thread that is in a blocking call on the disk. It may hold locks of `std`, on which any
    /// other thread of the host would block the whole simulation, so those wait until it is back.
    held_by: Option<usize>,
    /// Threads that are ready, but for a pause or a hold.
    deferred: Vec<usize>,
    /// Threads that wait for the others to get on.
    watchers: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// Until a wake, or a timeout.
    Wake(Option<Duration>),
    /// Like `Wake`, for a thread that has done nothing since it last waited. It ends no other
    /// thread's wait for `OtherThreads`, so the two cannot wake each other for ever.
    Idle(Option<Duration>),
    /// Until another thread of the process has run.
    OtherThreads,
    /// For as long as a long run of work takes.
    Work,
    /// Perhaps for a moment, so that another thread of the process overtakes this one.
    Delay,
}

impl Threads {
    pub(crate) fn add_host(&mut self) {
        self.cpus.push(Cpu::default());
    }

    pub(crate) fn add(&mut self, host: usize, name: String, body: Option<Body>) -> usize {
        let id = self.all.insert(Thread {
            host,
            name,
            body,
            is_waiting: false,
            deadline: NEVER,
            alarm: NEVER,
            disk_calls: 0,
        });
        self.cpus[host].threads.push(id);
        self.ready.push(id);
        id
    }

    /// Forgets a thread that has ended, or that never will run.
    pub(crate) fn remove(&mut self, id: usize) -> Thread {
        let thread = self.all.remove(id);
        self.cpus[thread.host].threads.retain(|&other| other != id);
        self.wake_watchers(thread.host);
        thread
    }

    /// Oldest first.
    pub(crate) fn of_host(&self, host: usize) -> &[usize] {
        &self.cpus[host].threads
    }

    /// Returns false if the wait is over already.
    pub(crate) fn begin_wait(
        &mut self,
        id: usize,
        wait: Wait,
        events: &mut Events,
        random: &mut Random,
    ) -> bool {
        let thread = &mut self.all[id];
        let host = thread.host;
        let timeout = match wait {
            Wait::Wake(timeout) | Wait::Idle(timeout) => {
                timeout.map(nanos).filter(|&timeout| timeout < LONGEST_TIMEOUT)
            }
            Wait::OtherThreads => None,
            Wait::Work => Some(BUSY_TIME),
            Wait::Delay if self.cpus[host].threads.len() == 1 || !random.one_in(2) => return false,
            Wait::Delay if random.one_in(DELAYS_PER_STALL) => Some(random.below(LONGEST_STALL)),
            Wait::Delay => Some(1 << random.below(LONGEST_DELAY_BITS + 1)),
        };
        thread.is_waiting = true;
        thread.deadline = timeout.map_or(NEVER, |timeout| events.now.saturating_add(timeout));
        self.set_alarm(id, events);
        match wait {
            Wait::OtherThreads => self.cpus[host].watchers.push(id),
            Wait::Idle(_) => {}
            _ => self.wake_watchers(host),
        }
        true
    }

    #[inline]
    fn set_alarm(&mut self, id: usize, events: &mut Events) {
        let thread = &mut self.all[id];
        if thread.deadline < thread.alarm {
            thread.alarm = thread.deadline;
            events.schedule(thread.deadline, Event::Alarm(id));
        }
    }

    /// Returns whether the alarm has ended a wait.
    pub(crate) fn ring_alarm(&mut self, id: usize, time: u64, events: &mut Events) -> bool {
        let Some(thread) = self.all.get_mut(id).filter(|it| it.alarm == time) else { return false };
        thread.alarm = NEVER;
        let is_due = thread.is_waiting && thread.deadline == time;
        if is_due {
            self.wake(id);
        } else if thread.is_waiting {
            self.set_alarm(id, events);
        }
        is_due
    }

    pub(crate) fn wake(&mut self, id: usize) {
        if self.all.get_mut(id).is_some_and(|thread| mem::take(&mut thread.is_waiting)) {
            self.ready.push(id);
        }
    }

    fn wake_watchers(&mut self, host: usize) {
        while let Some(watcher) = self.cpus[host].watchers.pop() {
            self.wake(watcher);
        }
    }

    /// Keeps the host's other threads from running until this one does, if it waits for the disk.
    pub(crate) fn hold_host_for_disk(&mut self, id: usize) {
        let thread = &self.all[id];
        if thread.disk_calls > 0 {
            self.cpus[thread.host].held_by = Some(id);
        }
    }

    pub(crate) fn set_paused(&mut self, host: usize, is_paused: bool) {
        self.cpus[host].is_paused = is_paused;
        self.ready.append(&mut self.cpus[host].deferred);
    }

    /// Sees that none of a host's threads is chosen again.
    pub(crate) fn halt(&mut self, host: usize) {
        let threads = mem::take(&mut self.cpus[host].threads);
        for &id in &threads {
            self.all[id].is_waiting = false;
        }
        self.ready.retain(|&id| self.all[id].host != host);
        self.cpus[host] = Cpu { threads, ..Cpu::default() };
    }

    pub(crate) fn choose(&mut self, random: &mut Random) -> Option<usize> {
        loop {
            let id = match self.ready.len() {
                0 | 1 => self.ready.pop()?,
                count => self.ready.swap_remove(random.below(count as u64) as usize),
            };
            let cpu = &mut self.cpus[self.all[id].host];
            if cpu.is_paused || cpu.held_by.is_some_and(|holder| holder != id) {
                cpu.deferred.push(id);
            } else {
                cpu.held_by = None;
                self.ready.append(&mut cpu.deferred);
                return Some(id);
            }
        }
    }
}
