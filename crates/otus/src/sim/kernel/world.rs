//! The state under its lock, the passing of time, and what a test may do to its hosts.
//!
//! Time moves only when no thread is ready, and then straight to the next event, so an idle host
//! costs nothing.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;
use std::{io, mem};

use super::disk::Disk;
use super::events::Event;
use super::network::name_key;
use super::settings::Settings;
use super::state::{Host, Interface, State};
use super::threads::Body;
use crate::base::lock::Lock;

pub(crate) struct World {
    pub(crate) origin: Instant,
    /// A copy of the state's time, which clocks read without the lock.
    pub(crate) now: AtomicU64,
    /// The first failure that the simulation's loop has not taken.
    failure: Lock<Option<Failure>>,
    /// Spares the loop that lock after each switch of thread.
    has_failure: AtomicBool,
    /// No user code runs under this lock, and no thread is suspended under it.
    pub(crate) state: Lock<State>,
}

pub(crate) struct Failure {
    pub(crate) host: usize,
    pub(crate) error: io::Error,
}

/// The thread that the simulation's loop is to run.
pub(crate) struct Next {
    pub(crate) thread: usize,
    pub(crate) host: usize,
    /// The loop has yet to give this a stack.
    pub(crate) body: Option<Body>,
}

/// Why the simulation's loop stops, if nothing has failed.
#[derive(PartialEq)]
pub(crate) enum Stop {
    /// What the test was waiting for has happened.
    Done,
    /// The next event is later than was asked for.
    TimeIsUp,
    /// Nothing will ever happen again.
    Stuck,
}

impl State {
    fn next(&mut self, until: u64) -> Result<Next, Stop> {
        loop {
            let next_time = self.events.next_time();
            if next_time.is_none_or(|time| time > self.events.now)
                && let Some(thread) = self.threads.choose(&mut self.random)
            {
                let host = self.threads.all[thread].host;
                self.note(host, "run", thread as u64, |state| {
                    state.threads.all[thread].name.clone()
                });
                return Ok(Next { thread, host, body: self.threads.all[thread].body.take() });
            }
            match next_time {
                None => return Err(Stop::Stuck),
                Some(time) if time > until => return Err(Stop::TimeIsUp),
                Some(time) => self.take_event(time),
            }
        }
    }

    fn take_event(&mut self, time: u64) {
        let before = mem::replace(&mut self.events.now, time);
        match self.events.pop().expect("the caller has seen it") {
            Event::Alarm(thread) => {
                // The time of a deadlock is that of the last thing that happened.
                if !self.threads.ring_alarm(thread, time, &mut self.events) {
                    self.events.now = before;
                }
            }
            Event::Segment(socket) => self.deliver_segments(socket),
            Event::Datagram(datagram) => self.deliver_datagram(datagram),
            Event::CallEnded(call) => self.end_call(*call),
        }
    }
}

impl World {
    pub(crate) fn new(seed: u64, settings: Settings) -> Arc<Self> {
        let state = Lock::new(State::new(seed, settings));
        Arc::new(Self {
            origin: Instant::now(),
            now: 0.into(),
            failure: Lock::default(),
            has_failure: false.into(),
            state,
        })
    }

    pub(crate) fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub(crate) fn take_failure(&self) -> Option<Failure> {
        if !self.has_failure.load(Relaxed) {
            return None;
        }
        self.has_failure.store(false, Relaxed);
        self.failure.lock().take()
    }

    pub(crate) fn fail(&self, failure: Failure) {
        let mut first = self.failure.lock();
        if first.is_none() {
            *first = Some(failure);
            self.has_failure.store(true, Relaxed);
        }
    }

    pub(crate) fn note(&self, host: usize, action: &'static str, detail: &dyn Display) {
        self.state.lock().note(host, action, 0, |_| detail.to_string());
    }

    /// The new host is down.
    pub(crate) fn add_host(&self, name: &str) -> usize {
        let state = &mut *self.state.lock();
        let disk = Disk::new(&state.settings);
        let interface = Interface::default();
        state.threads.add_host();
        state.names.insert(name_key(name), state.hosts.len());
        state.hosts.push(Host { name: name.to_owned(), is_up: false, interface, disk });
        state.hosts.len() - 1
    }

    /// Takes events, none later than `until`, until a thread is ready.
    pub(crate) fn next(&self, until: u64) -> Result<Next, Stop> {
        let mut state = self.state.lock();
        let next = state.next(until);
        self.now.store(state.events.now, Relaxed);
        next
    }

    /// Moves on to a time before which nothing is left to happen.
    pub(crate) fn skip_to(&self, time: u64) {
        self.state.lock().events.now = time;
        self.now.store(time, Relaxed);
    }

    pub(crate) fn remove_thread(&self, id: usize) {
        let thread = self.state.lock().threads.remove(id);
        // The body's destructors may make calls, so they run without the lock.
        drop(thread);
    }

    pub(crate) fn set_paused(&self, host: usize, is_paused: bool) {
        let mut state = self.state.lock();
        state.note(host, if is_paused { "pause" } else { "resume" }, 0, |_| String::new());
        state.threads.set_paused(host, is_paused);
    }

    /// Brings a host up for a process that is about to start.
    pub(crate) fn start(&self, host: usize) {
        let mut state = self.state.lock();
        state.note(host, "start", 0, |_| String::new());
        if !mem::replace(&mut state.hosts[host].is_up, true) {
            state.reset_lost_connections(host);
        }
    }

    /// Closes all that a host's process has open. Its threads are left for the caller to end.
    pub(crate) fn kill(&self, host: usize) {
        let mut state = self.state.lock();
        state.note(host, "kill", 0, |_| String::new());
        state.threads.halt(host);
        state.close_sockets(host);
        state.hosts[host].disk.close_files();
    }

    /// Cuts a host's power, unless it is down. Its threads are left for the caller to end.
    pub(crate) fn crash(&self, host: usize) {
        let state = &mut *self.state.lock();
        if !mem::take(&mut state.hosts[host].is_up) {
            return;
        }
        state.note(host, "crash", 0, |_| String::new());
        state.threads.halt(host);
        state.lose_sockets(host);
        state.hosts[host].disk.crash(&mut state.random);
    }

    pub(crate) fn set_link(&self, from: usize, to: usize, is_cut: bool) {
        let mut state = self.state.lock();
        let action = if is_cut { "partition" } else { "repair" };
        state.note(from, action, to as u64, |state| format!("to {}", state.hosts[to].name));
        if !is_cut {
            state.cut_links.remove(&(from, to));
        } else if state.cut_links.insert((from, to)) {
            state.probe_peers(from);
            state.probe_peers(to);
        }
    }

    /// Frees everything, since a handle that a program has kept may keep the world itself.
    pub(crate) fn clear(&self) {
        let old = mem::replace(&mut *self.state.lock(), State::new(0, Settings::default()));
        drop(old);
    }
}
