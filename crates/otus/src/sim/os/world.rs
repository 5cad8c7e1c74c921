//! All hosts, the queue of events, and what a test may do to them from outside.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;
use std::{io, mem};

use super::disk::Disk;
use super::history::{History, Record};
use super::network::Interface;
use super::poller::{Call, PollerState};
use super::process::Process;
use super::random::Random;
use super::settings::Settings;
use super::socket::SocketState;
use super::table::{Key, Table};
use super::threads::{Cpu, Threads};
use super::udp::Datagram;
use crate::base::lock::Lock;

pub(crate) struct World {
    pub(super) origin: Instant,
    /// A copy of the state's time, which clocks read without the lock.
    pub(super) now: AtomicU64,
    /// Spares the simulation's loop a look at the state's failure after each switch of thread.
    pub(super) has_failure: AtomicBool,
    /// No user code runs under this lock, and no thread is suspended under it.
    pub(super) state: Lock<State>,
}

pub(super) struct State {
    pub(super) now: u64,
    pub(super) settings: Settings,
    pub(super) random: Random,
    pub(super) history: History,
    pub(super) events: BinaryHeap<Scheduled>,
    events_scheduled: u64,
    pub(super) hosts: Vec<Host>,
    /// By their names in lower case.
    pub(super) names: BTreeMap<String, usize>,
    /// Pairs of hosts of which the first cannot reach the second.
    pub(super) cut_links: BTreeSet<(usize, usize)>,
    pub(super) threads: Threads,
    pub(super) pollers: Table<PollerState>,
    pub(super) sockets: Table<SocketState>,
    pub(super) failure: Option<Failure>,
}

pub(super) struct Host {
    pub(super) name: String,
    pub(super) is_up: bool,
    pub(super) cpu: Cpu,
    pub(super) interface: Interface,
    pub(super) disk: Disk,
}

pub(crate) struct Failure {
    pub(crate) host: usize,
    pub(crate) error: io::Error,
}

pub(super) enum Event {
    /// A thread's wait may have timed out.
    Alarm(usize),
    /// The first of a socket's segments reaches the peer, unless the link is cut.
    Segment(Key),
    Datagram(Box<Datagram>),
    /// A call that a thread made through a poller has taken its time.
    CallEnded(Box<Call>),
}

pub(super) struct Scheduled {
    pub(super) time: u64,
    order: u64,
    pub(super) event: Event,
}

/// The earliest is the greatest, since the heap gives that first.
impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        // One wide comparison needs no branch, which the processor could not predict.
        let rank = |it: &Self| u128::from(it.time) << 64 | u128::from(it.order);
        rank(other).cmp(&rank(self))
    }
}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Scheduled {}

impl State {
    fn new(seed: u64, settings: Settings) -> Self {
        Self {
            now: 0,
            settings,
            random: Random(seed),
            history: History::default(),
            events: BinaryHeap::new(),
            events_scheduled: 0,
            hosts: Vec::new(),
            names: BTreeMap::new(),
            cut_links: BTreeSet::new(),
            threads: Threads::default(),
            pollers: Table::default(),
            sockets: Table::default(),
            failure: None,
        }
    }

    pub(super) fn schedule(&mut self, time: u64, event: Event) {
        self.events_scheduled += 1;
        self.events.push(Scheduled { time, order: self.events_scheduled, event });
    }

    pub(super) fn handle(&mut self, Scheduled { time, event, .. }: Scheduled) {
        match event {
            Event::Alarm(thread) => self.ring_alarm(thread, time),
            Event::Segment(socket) => self.deliver_segments(socket),
            Event::Datagram(datagram) => self.deliver_datagram(datagram),
            Event::CallEnded(call) => self.end_call(*call),
        }
    }
}

impl World {
    pub(crate) fn new(seed: u64, settings: Settings) -> Arc<Self> {
        let state = Lock::new(State::new(seed, settings));
        Arc::new(Self { origin: Instant::now(), now: 0.into(), has_failure: false.into(), state })
    }

    pub(crate) fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub(crate) fn random_below(&self, end: u64) -> u64 {
        self.state.lock().random.below(end)
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.state.lock().history.fingerprint
    }

    pub(crate) fn take_failure(&self) -> Option<Failure> {
        if !self.has_failure.load(Relaxed) {
            return None;
        }
        self.has_failure.store(false, Relaxed);
        self.state.lock().failure.take()
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        self.state.lock().history.records.clone()
    }

    pub(crate) fn note(&self, host: usize, action: &'static str) {
        self.state.lock().note(host, action, 0, |_| String::new());
    }

    pub(crate) fn find_host(&self, name: &str) -> Option<usize> {
        self.state.lock().find_host(name)
    }

    /// The new host is down.
    pub(crate) fn add_host(&self, name: &str) -> usize {
        let state = &mut *self.state.lock();
        let disk = Disk::new(&state.settings);
        let (cpu, interface) = Default::default();
        state.names.insert(name.to_ascii_lowercase(), state.hosts.len());
        state.hosts.push(Host { name: name.to_owned(), is_up: false, cpu, interface, disk });
        state.hosts.len() - 1
    }

    /// Brings a host up, with a process that has no thread yet.
    pub(crate) fn start(self: &Arc<Self>, host: usize) -> Arc<Process> {
        let mut state = self.state.lock();
        state.note(host, "start", 0, |_| String::new());
        state.hosts[host].is_up = true;
        state.reset_lost_connections(host);
        Arc::new(Process::new(self, host))
    }

    /// Cuts a host's power. Its threads are left for the caller to end.
    pub(crate) fn crash(&self, process: &Process) {
        let (state, host) = (&mut *self.state.lock(), process.host);
        process.status.has_crashed.store(true, Relaxed);
        state.note(host, "crash", 0, |_| String::new());
        state.hosts[host].is_up = false;
        state.halt_threads(host);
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
            state.probe_peers(from, to);
        }
    }

    pub(crate) fn change_disk(&self, host: usize, capacity: Option<u64>, error_rate: Option<f64>) {
        let disk = &mut self.state.lock().hosts[host].disk;
        disk.capacity = capacity.unwrap_or(disk.capacity);
        disk.error_rate = error_rate.unwrap_or(disk.error_rate);
    }

    /// Frees everything, since a handle that a program has kept may keep the world itself.
    pub(crate) fn clear(&self) {
        let old = mem::replace(&mut *self.state.lock(), State::new(0, Settings::default()));
        drop(old);
    }
}
