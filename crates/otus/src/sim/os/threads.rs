//! Which simulated thread runs next, and when time moves on.
//!
//! A thread runs until it waits. Among the threads that are ready, the seed chooses. Time moves only
//! when none is, and then straight to the next event, so an idle host costs nothing.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;

use super::history::digest;
use super::process::Process;
use super::random::nanos;
use super::world::{Event, State, World};
use crate::sim::current::Wait;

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
pub(super) struct Threads {
    all: Slab<Thread>,
    ready: Vec<usize>,
}

struct Thread {
    host: usize,
    name: String,
    /// Until it first runs, unless the simulation's loop has the body already.
    body: Option<Body>,
    is_waiting: bool,
    /// When its wait times out.
    deadline: u64,
    /// The time of its event in the queue. Most waits end early, so one event serves for many.
    alarm: u64,
    disk_calls: u32,
}

/// A host's part in the choice of threads.
#[derive(Default)]
pub(super) struct Cpu {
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

/// What the simulation's loop is to do.
pub(crate) enum Next {
    Resume(usize),
    Start {
        thread: usize,
        host: usize,
        body: Body,
    },
    /// The next event is later than was asked for.
    TimeIsUp,
    /// Nothing will ever happen again.
    Stuck,
}

impl State {
    pub(super) fn add_thread(&mut self, host: usize, name: String, body: Option<Body>) -> usize {
        self.note(host, "thread", digest(name.as_bytes()), |_| name.clone());
        let id = self.threads.all.insert(Thread {
            host,
            name,
            body,
            is_waiting: false,
            deadline: NEVER,
            alarm: NEVER,
            disk_calls: 0,
        });
        self.hosts[host].cpu.threads.push(id);
        self.threads.ready.push(id);
        id
    }

    pub(super) fn begin_wait(&mut self, id: usize, wait: Wait) -> bool {
        let thread = &mut self.threads.all[id];
        let host = thread.host;
        let timeout = match wait {
            Wait::Wake(timeout) => timeout.map(nanos).filter(|&timeout| timeout < LONGEST_TIMEOUT),
            Wait::OtherThreads => {
                (thread.is_waiting, thread.deadline) = (true, NEVER);
                self.hosts[host].cpu.watchers.push(id);
                return true;
            }
            Wait::Work => Some(BUSY_TIME),
            Wait::Delay if self.hosts[host].cpu.threads.len() == 1 || !self.random.one_in(2) => {
                return false;
            }
            Wait::Delay => Some(match self.random.one_in(DELAYS_PER_STALL) {
                true => self.random.below(LONGEST_STALL),
                false => 1 << self.random.below(LONGEST_DELAY_BITS + 1),
            }),
        };
        thread.is_waiting = true;
        thread.deadline = timeout.map_or(NEVER, |timeout| self.now.saturating_add(timeout));
        self.set_alarm(id);
        self.wake_watchers(host);
        true
    }

    #[inline]
    fn set_alarm(&mut self, id: usize) {
        let thread = &mut self.threads.all[id];
        let deadline = thread.deadline;
        if deadline < thread.alarm {
            thread.alarm = deadline;
            self.schedule(deadline, Event::Alarm(id));
        }
    }

    fn is_alarm_wanted(&self, id: usize, time: u64) -> bool {
        self.threads.all.get(id).is_some_and(|it| it.is_waiting && it.deadline == time)
    }

    pub(super) fn ring_alarm(&mut self, id: usize, time: u64) {
        let Some(thread) = self.threads.all.get_mut(id).filter(|it| it.alarm == time) else {
            return;
        };
        thread.alarm = NEVER;
        if self.is_alarm_wanted(id, time) {
            self.wake(id);
        } else if self.threads.all[id].is_waiting {
            self.set_alarm(id);
        }
    }

    pub(super) fn wake(&mut self, id: usize) {
        if self.threads.all.get_mut(id).is_some_and(|thread| mem::take(&mut thread.is_waiting)) {
            self.threads.ready.push(id);
        }
    }

    fn wake_watchers(&mut self, host: usize) {
        while let Some(watcher) = self.hosts[host].cpu.watchers.pop() {
            self.wake(watcher);
        }
    }

    /// How many calls on the disk a thread has begun that have not ended.
    pub(super) fn disk_calls(&mut self, id: usize) -> Option<&mut u32> {
        self.threads.all.get_mut(id).map(|thread| &mut thread.disk_calls)
    }

    /// Keeps the host's other threads from running until this one does, if it waits for the disk.
    pub(super) fn hold_host_for_disk(&mut self, id: usize) {
        let thread = &self.threads.all[id];
        if thread.disk_calls > 0 {
            self.hosts[thread.host].cpu.held_by = Some(id);
        }
    }

    /// Sees that none of a host's threads is chosen again.
    pub(super) fn halt_threads(&mut self, host: usize) {
        let Threads { all, ready } = &mut self.threads;
        let threads = mem::take(&mut self.hosts[host].cpu.threads);
        threads.iter().for_each(|&id| all[id].is_waiting = false);
        ready.retain(|&id| all[id].host != host);
        self.hosts[host].cpu = Cpu { threads, ..Cpu::default() };
    }

    fn choose_thread(&mut self) -> Option<usize> {
        let Threads { all, ready } = &mut self.threads;
        loop {
            let id = match ready.len() {
                0 | 1 => ready.pop()?,
                count => ready.swap_remove(self.random.below(count as u64) as usize),
            };
            let cpu = &mut self.hosts[all[id].host].cpu;
            if cpu.is_paused || cpu.held_by.is_some_and(|holder| holder != id) {
                cpu.deferred.push(id);
            } else {
                cpu.held_by = None;
                ready.append(&mut cpu.deferred);
                return Some(id);
            }
        }
    }

    fn next(&mut self, until: u64) -> Next {
        loop {
            let next_time = self.events.peek().map(|next| next.time);
            if next_time.is_none_or(|time| time > self.now)
                && let Some(id) = self.choose_thread()
            {
                let host = self.threads.all[id].host;
                self.note(host, "run", id as u64, |state| state.threads.all[id].name.clone());
                let body = self.threads.all[id].body.take();
                return body.map_or(Next::Resume(id), |body| Next::Start {
                    thread: id,
                    host,
                    body,
                });
            }
            match next_time {
                None => return Next::Stuck,
                Some(time) if time > until => return Next::TimeIsUp,
                Some(_) => {}
            }
            let next = self.events.pop().expect("it was just seen");
            // The time of a deadlock is that of the last thing that happened.
            if !matches!(next.event, Event::Alarm(id) if !self.is_alarm_wanted(id, next.time)) {
                self.now = next.time;
            }
            self.handle(next);
        }
    }
}

/// For the simulation's loop.
impl World {
    /// Takes events, none later than `until`, until a thread is ready.
    pub(crate) fn next(&self, until: u64) -> Next {
        let mut state = self.state.lock();
        let next = state.next(until);
        self.now.store(state.now, Relaxed);
        next
    }

    /// Moves on to a time before which nothing is left to happen.
    pub(crate) fn skip_to(&self, time: u64) {
        self.state.lock().now = time;
        self.now.store(time, Relaxed);
    }

    /// Adds a thread whose body the caller keeps.
    pub(crate) fn add_thread(&self, process: &Process, name: &str) -> usize {
        self.state.lock().add_thread(process.host, name.to_owned(), None)
    }

    pub(crate) fn threads_of(&self, host: usize) -> Vec<usize> {
        self.state.lock().hosts[host].cpu.threads.clone()
    }

    /// Forgets a thread that has ended, or that never will run.
    pub(crate) fn remove_thread(&self, id: usize) {
        let mut state = self.state.lock();
        let thread = state.threads.all.remove(id);
        state.hosts[thread.host].cpu.threads.retain(|&other| other != id);
        state.wake_watchers(thread.host);
        // The body's destructors may make calls.
        drop(state);
    }

    pub(crate) fn set_paused(&self, host: usize, is_paused: bool) {
        let state = &mut *self.state.lock();
        state.note(host, if is_paused { "pause" } else { "resume" }, 0, |_| String::new());
        let cpu = &mut state.hosts[host].cpu;
        cpu.is_paused = is_paused;
        state.threads.ready.append(&mut cpu.deferred);
    }
}
