//! All that a simulation's hosts have, and the bookkeeping that the modules above share.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::connection::{Phase, Stream};
use super::disk::Disk;
use super::events::{Call, Events};
use super::history::{History, Record, digest};
use super::pollers::{News, PollerState};
use super::random::Random;
use super::settings::{Conditions, Settings};
use super::socket::{Options, Role, SocketState};
use super::table::{Key, Table};
use super::threads::{Body, Threads};

/// Linux's default, without the half that it adds for its bookkeeping.
const DATAGRAM_BUFFER: usize = 104 * 1024;

pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) conditions: Conditions,
    pub(crate) random: Random,
    pub(crate) history: History,
    pub(crate) events: Events,
    pub(crate) hosts: Vec<Host>,
    /// By their names in lower case.
    pub(crate) names: BTreeMap<String, usize>,
    /// Pairs of hosts of which the first cannot reach the second.
    pub(crate) cut_links: BTreeSet<(usize, usize)>,
    pub(crate) threads: Threads,
    pub(crate) pollers: Table<PollerState>,
    pub(crate) sockets: Table<SocketState>,
}

pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) is_up: bool,
    pub(crate) interface: Interface,
    pub(crate) disk: Disk,
}

/// A host's part in the network.
#[derive(Default)]
pub(crate) struct Interface {
    /// All of its sockets, with those that are closed and still have something to send.
    pub(crate) sockets: BTreeSet<Key>,
    /// The sockets that are bound to each port of TCP, which is `true`, and of UDP.
    pub(crate) ports: BTreeMap<(bool, u16), SmallVec<[Key; 1]>>,
    /// Until when each port of TCP is held by a connection that this host was the first to end.
    pub(crate) time_wait: BTreeMap<u16, u64>,
    pub(crate) ports_chosen: usize,
    /// When all that it has been given so far will have left.
    pub(crate) busy_until: u64,
}

impl State {
    pub(crate) fn new(seed: u64, settings: Settings) -> Self {
        let mut random = Random(seed);
        Self {
            conditions: Conditions::choose(&settings, &mut random),
            settings,
            random,
            history: History::default(),
            events: Events::default(),
            hosts: Vec::new(),
            names: BTreeMap::new(),
            cut_links: BTreeSet::new(),
            threads: Threads::default(),
            pollers: Table::default(),
            sockets: Table::default(),
        }
    }

    /// Adds to the history. `value` is what the fingerprint takes of the detail.
    #[inline(always)]
    pub(crate) fn note(
        &mut self,
        host: usize,
        action: &'static str,
        value: u64,
        detail: impl FnOnce(&Self) -> String,
    ) {
        let time = self.events.now;
        self.history.absorb(time, host, action, value);
        if self.settings.records {
            let (detail, fingerprint) = (detail(self), self.history.fingerprint);
            self.history.records.push(Record { time, host, action, detail, fingerprint });
        }
    }

    /// What the fingerprint takes of a program's bytes.
    pub(crate) fn digest_of_contents(&self, bytes: &[u8]) -> u64 {
        if self.settings.hashes_contents { digest(bytes) } else { bytes.len() as u64 }
    }

    pub(crate) fn add_thread(&mut self, host: usize, name: String, body: Option<Body>) -> usize {
        self.note(host, "thread", digest(name.as_bytes()), |_| name.clone());
        self.threads.add(host, name, body)
    }

    #[inline]
    pub(crate) fn announce(&mut self, key: Key, news: News) {
        let Some(poller) = self.pollers.get_mut(key) else { return };
        poller.news.push_back(news);
        // Whoever was woken for the earlier news takes this too.
        if poller.news.len() == 1
            && let Some(sleeper) = poller.sleepers.pop()
        {
            self.threads.wake(sleeper);
        }
    }

    pub(crate) fn end_call(&mut self, call: Call) {
        self.announce(call.poller, News::CallEnded(call.number));
        let Some(id) = call.thread else { return };
        // The thread may have ended, and another have taken its number.
        if let Some(thread) = self.threads.all.get_mut(id) {
            thread.disk_calls = thread.disk_calls.saturating_sub(1);
        }
        if self.pollers.get(call.poller).is_some_and(|poller| poller.sleepers.contains(&id)) {
            self.threads.wake(id);
        }
    }

    pub(crate) fn add_socket(&mut self, host: usize, is_ipv6: bool, role: Role) -> Key {
        let options = match role {
            Role::Datagram(_) => Options::new(DATAGRAM_BUFFER, DATAGRAM_BUFFER),
            _ => Options::new(self.conditions.send_buffer, self.conditions.receive_buffer),
        };
        let (is_held, local, peer, watcher, error) = Default::default();
        let socket =
            SocketState { host, is_held, is_ipv6, local, peer, options, watcher, error, role };
        let key = self.sockets.insert(socket);
        self.hosts[host].interface.sockets.insert(key);
        key
    }

    pub(crate) fn remove_socket(&mut self, key: Key) -> SocketState {
        self.release_port(key);
        let socket = self.sockets.remove(key).expect("a socket is removed once");
        self.hosts[socket.host].interface.sockets.remove(&key);
        socket
    }

    pub(crate) fn notify(&mut self, key: Key, news: fn(u32) -> News) {
        if let Some((poller, key)) = self.sockets[key].watcher {
            self.announce(poller, news(key));
        }
    }

    pub(crate) fn describe(&self, key: Key) -> String {
        let SocketState { local, peer, .. } = &self.sockets[key];
        match (local, peer) {
            (Some(local), Some(peer)) => format!("{local} to {peer}"),
            (Some(local), None) => local.to_string(),
            (None, _) => "an unbound socket".to_owned(),
        }
    }

    pub(crate) fn release_port(&mut self, key: Key) {
        let socket = &self.sockets[key];
        let Some(port) = socket.local.map(|local| (socket.is_tcp(), local.port())) else { return };
        let ports = &mut self.hosts[socket.host].interface.ports;
        if let Some(bound) = ports.get_mut(&port) {
            bound.retain(|other| *other != key);
            if bound.is_empty() {
                ports.remove(&port);
            }
        }
    }

    /// `None` if the connection's socket is gone.
    pub(crate) fn find_stream(&mut self, key: Key) -> Option<&mut Stream> {
        self.sockets.get_mut(key)?.stream()
    }

    pub(crate) fn phase(&mut self, key: Key) -> Option<Phase> {
        Some(self.find_stream(key)?.phase)
    }

    pub(crate) fn stream(&mut self, key: Key) -> &mut Stream {
        self.find_stream(key).expect("the socket is a connection")
    }
}
