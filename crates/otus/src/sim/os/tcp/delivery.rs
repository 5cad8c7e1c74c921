//! What the network, and the system at the other end, do with a connection's segments.

use std::mem;

use smallvec::SmallVec;

use super::{Phase, Segment, Stream};
use crate::driver::os::codes::{BROKEN_PIPE, TIMED_OUT};
use crate::driver::os::sim::poller::News;
use crate::driver::os::sim::random::nanos;
use crate::driver::os::sim::socket::Role;
use crate::driver::os::sim::table::Key;
use crate::driver::os::sim::world::{Event, State};
use crate::driver::os::{CONNECTION_REFUSED, CONNECTION_RESET};

const SECOND: u64 = 1_000_000_000;
/// The pause before a segment is sent again doubles from the first of these to the second.
const FIRST_RETRY: u64 = SECOND / 5;
const SLOWEST_RETRY: u64 = SECOND;
/// How long Linux tries by default.
const CONNECT_TIMEOUT: u64 = 127 * SECOND;
const SEND_TIMEOUT: u64 = 924 * SECOND;
const KEEPALIVE_PROBES: u64 = 9;

impl State {
    pub(super) fn transmit(&mut self, key: Key, segment: Segment) {
        let (host, peer_host) = (self.sockets[key].host, self.stream(key).peer_host);
        let len = if let Segment::Data(len) = segment { len } else { 0 };
        let arrival = if host == peer_host { self.now } else { self.arrival(host, len) };
        let stream = self.stream(key);
        // Anything else that is sent finds out as much as a probe, and sooner.
        if stream.outgoing.pop_back_if(|last| matches!(last.1, Segment::KeepAlive)).is_some() {
            stream.is_scheduled = false;
        }
        stream.outgoing.push_back((arrival, segment));
        if !mem::replace(&mut stream.is_scheduled, true) {
            self.deliver_segments(key);
        }
    }

    /// Delivers the segments that are due, and schedules the next.
    pub(in crate::driver::os::sim) fn deliver_segments(&mut self, key: Key) {
        let now = self.now;
        // Each delivery may bring an answer that breaks this connection or removes it.
        while let Some(socket) = self.sockets.get_mut(key) {
            let (host, stream) = (socket.host, self.stream(key));
            let peer_host = stream.peer_host;
            let Some(&(arrival, segment)) = stream.outgoing.front() else {
                stream.is_scheduled = false;
                return self.remove_if_finished(key);
            };
            if arrival > now {
                return self.schedule(arrival, Event::Segment(key));
            } else if !self.is_reachable(host, peer_host) || !self.deliver_first(key, segment) {
                return self.retry_later(key);
            }
        }
    }

    #[cold]
    fn retry_later(&mut self, key: Key) {
        let (now, (_, interval)) = (self.now, self.sockets[key].options.keepalive_times);
        let stream = self.stream(key);
        let stalled_for = now - *stream.stalled_since.get_or_insert(now);
        let patience = match stream.outgoing[0].1 {
            Segment::Connect | Segment::Answer => CONNECT_TIMEOUT,
            Segment::KeepAlive => nanos(interval).saturating_mul(KEEPALIVE_PROBES),
            _ => SEND_TIMEOUT,
        };
        if stalled_for >= patience {
            stream.is_scheduled = false;
            // A peer that is still waiting for an answer has been asking for as long.
            let caller = stream.peer.filter(|&peer| self.phase(peer) == Some(Phase::Connecting));
            return caller.into_iter().chain([key]).for_each(|key| self.fail(key, TIMED_OUT));
        }
        let retry = now + stalled_for.clamp(FIRST_RETRY, SLOWEST_RETRY);
        stream.outgoing[0].0 = retry;
        self.schedule(retry, Event::Segment(key));
    }

    /// Returns false if the segment was ignored, and must be sent again.
    fn deliver_first(&mut self, from: Key, segment: Segment) -> bool {
        let is_connect = matches!(segment, Segment::Connect);
        let listener = is_connect.then(|| self.listener_for(from)).flatten();
        let is_full = |it: &mut super::Listener| it.half_open + it.waiting.len() >= it.backlog;
        if listener.and_then(|key| self.sockets[key].listener()).is_some_and(is_full) {
            return false;
        }
        let stream = self.stream(from);
        stream.outgoing.pop_front();
        stream.stalled_since = None;
        match (stream.peer.filter(|&to| self.sockets.get(to).is_some()), listener, segment) {
            (Some(to), _, segment) => self.take_segment(from, to, segment),
            (None, Some(listener), _) => self.answer(from, listener),
            (None, None, Segment::Window(_) | Segment::End | Segment::Reset) => {}
            (None, None, _) => {
                let sender = self.add_peer_of(from, Phase::Broken);
                self.abort(sender);
            }
        }
        true
    }

    #[cold]
    fn listener_for(&mut self, from: Key) -> Option<Key> {
        let (host, address) = (self.stream(from).peer_host, self.sockets[from].peer?);
        let is_listener = |key: &Key| matches!(self.sockets[*key].role, Role::Listener(_));
        let found: SmallVec<[Key; 4]> =
            self.bound_for(host, true, address).filter(is_listener).collect();
        found.get(self.random.below(found.len() as u64) as usize).copied()
    }

    /// Makes the other end of `from`.
    #[cold]
    fn add_peer_of(&mut self, from: Key, phase: Phase) -> Key {
        let (peer_host, socket) = (self.stream(from).peer_host, &self.sockets[from]);
        let (local, peer) = (socket.peer, socket.local);
        let stream = Stream::new(phase, socket.host, Some(from));
        let key = self.add_socket(peer_host, false, Role::Stream(stream));
        (self.sockets[key].local, self.sockets[key].peer) = (local, peer);
        key
    }

    #[cold]
    fn answer(&mut self, from: Key, listener: Key) {
        let key = self.add_peer_of(from, Phase::Answering(listener));
        let parent = &mut self.sockets[listener];
        parent.listener().expect("it listens").half_open += 1;
        let inherited = (parent.is_ipv6, parent.options.clone());
        let socket = &mut self.sockets[key];
        (socket.is_ipv6, socket.options) = inherited;
        self.transmit(key, Segment::Answer);
    }

    fn take_segment(&mut self, from: Key, to: Key, segment: Segment) {
        let stream = self.stream(to);
        match (segment, stream.phase) {
            (_, Phase::Broken) if stream.is_closed => {}
            (Segment::Window(_) | Segment::End | Segment::Reset, Phase::Broken) => {}
            // It has timed out, of which the peer knows nothing.
            (_, Phase::Broken) => {
                stream.peer = stream.peer.or(Some(from));
                self.transmit(to, Segment::Reset);
            }
            (Segment::Reset, Phase::Connecting) => self.fail(to, CONNECTION_REFUSED),
            (Segment::Reset, _) if stream.has_received_end => self.fail(to, BROKEN_PIPE),
            (Segment::Reset, _) => self.fail(to, CONNECTION_RESET),
            (Segment::Answer, _) => {
                (stream.phase, stream.peer) = (Phase::Open, Some(from));
                self.notify(to, News::Writable);
                self.transmit(to, Segment::Confirm);
            }
            (Segment::Confirm, Phase::Answering(key)) => {
                stream.phase = Phase::Open;
                let Some(listener) = self.sockets.get_mut(key).and_then(|it| it.listener()) else {
                    return self.abort(to);
                };
                listener.half_open -= 1;
                listener.waiting.push_back(to);
                self.notify(key, News::Readable);
            }
            (Segment::Data(_), _) if stream.is_closed => self.abort(to),
            (Segment::Data(len), _) => {
                stream.arrived += len;
                self.notify(to, News::Readable);
            }
            (Segment::Window(room), _) => {
                stream.unread_by_peer -= room;
                if mem::take(&mut stream.is_blocked) {
                    self.notify(to, News::Writable);
                }
            }
            (Segment::End, _) => {
                stream.has_received_end = true;
                self.notify(to, News::Ended);
            }
            (Segment::Connect | Segment::Confirm | Segment::KeepAlive, _) => {}
        }
    }

    /// Breaks a connection. Its next call gets `code`, though reads first take what has arrived.
    fn fail(&mut self, key: Key, code: i32) {
        let action = match code {
            CONNECTION_REFUSED => "refused",
            TIMED_OUT => "timed out",
            _ => "reset",
        };
        self.note(self.sockets[key].host, action, key.serial(), |state| state.describe(key));
        self.sockets[key].error = Some(code);
        let stream = self.stream(key);
        stream.outgoing.clear();
        if let Phase::Answering(listener) = mem::replace(&mut stream.phase, Phase::Broken) {
            stream.is_closed = true;
            let listener = self.sockets.get_mut(listener).and_then(|it| it.listener());
            listener.into_iter().for_each(|listener| listener.half_open -= 1);
        }
        self.notify(key, News::Ended);
        self.remove_if_finished(key);
    }

    pub(super) fn remove_if_finished(&mut self, key: Key) {
        let stream = self.stream(key);
        if stream.is_closed && stream.outgoing.is_empty() {
            self.remove_socket(key);
        }
    }

    /// Has a quiet connection that asked for it probe its peer. Probes are sent only once the peer
    /// may be out of reach, since endless ones would keep an idle simulation busy.
    fn probe(&mut self, key: Key) {
        let Some(socket) = self.sockets.get_mut(key).filter(|it| it.options.keepalive) else {
            return;
        };
        let time = self.now + nanos(socket.options.keepalive_times.0);
        if let Some(stream) = socket.stream().filter(|it| it.is_open() && !it.is_scheduled) {
            stream.outgoing.push_back((time, Segment::KeepAlive));
            stream.is_scheduled = true;
            self.schedule(time, Event::Segment(key));
        }
    }

    /// Called when the link from `host` to `peer_host` is cut.
    pub(in crate::driver::os::sim) fn probe_peers(&mut self, host: usize, peer_host: usize) {
        for key in self.hosts[host].interface.sockets.clone() {
            if self.sockets[key].stream().is_some_and(|stream| stream.peer_host == peer_host) {
                self.probe(key);
            }
        }
    }

    /// Takes a crashed host's sockets away, with all that they had yet to deliver. Connections to
    /// other hosts stay as empty shells, for `reset_lost_connections`.
    pub(in crate::driver::os::sim) fn lose_sockets(&mut self, host: usize) {
        for key in self.hosts[host].interface.sockets.clone() {
            let stream = self.sockets[key].stream().filter(|stream| stream.peer_host != host);
            let peer = stream.and_then(|stream| stream.peer);
            self.remove_socket(key);
            let Some(peer) = peer else { continue };
            match self.phase(peer) {
                None | Some(Phase::Broken) => {}
                // The answer is lost, so it asks again.
                Some(Phase::Connecting) => self.transmit(peer, Segment::Connect),
                Some(_) => {
                    self.add_peer_of(peer, Phase::Broken);
                    self.probe(peer);
                }
            }
        }
    }

    /// Tells the peers of a host that has restarted that their connections are gone. A real peer
    /// would learn that only from the answer to its next packet, as it does after a silent restart.
    pub(in crate::driver::os::sim) fn reset_lost_connections(&mut self, host: usize) {
        for key in self.hosts[host].interface.sockets.clone() {
            // In the middle of a handshake, the peer's system sends that packet by itself.
            let peer_phase = self.stream(key).peer.and_then(|peer| self.phase(peer));
            if self.settings.restarts_silently && peer_phase == Some(Phase::Open) {
                self.remove_socket(key);
            } else {
                self.abort(key);
            }
        }
    }
}
