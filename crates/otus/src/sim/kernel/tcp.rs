//! TCP, as a program on Linux sees it.
//!
//! Each end of a connection has a queue of the segments that it has sent and that have not arrived.
//! They arrive in order. While the link is cut, or the peer's host is down, the first is tried again
//! and again, until it gets through or the connection times out. So no packet needs a number.
//!
//! A send puts its bytes straight into the peer's buffer, where they cannot be read yet. A `Data`
//! segment only says how many more of them have arrived, so it needs no memory of its own.
//!
//! A sender may be ahead of its peer's reads by the size of both their buffers. That is the
//! back-pressure. What does not fit in the peer's buffer is held back, and is lost at a reset. The
//! reader gives the room back in `Window` segments.

use std::io::{self, ErrorKind};
use std::mem;

use bytes::BytesMut;
use smallvec::SmallVec;

use super::codes::{BROKEN_PIPE, CONNECTION_REFUSED, CONNECTION_RESET, TIMED_OUT};
use super::connection::{Listener, Phase, Segment, Stream};
use super::events::Event;
use super::pollers::News;
use super::random::nanos;
use super::socket::Role;
use super::state::State;
use super::table::Key;

/// The most that travels as one piece, so that a long write arrives bit by bit on a slow link.
const LONGEST_SEGMENT: usize = 64 * 1024;
/// What Linux sends before it waits for an acknowledgement: ten packets.
const INITIAL_WINDOW: usize = 14_480;

const SECOND: u64 = 1_000_000_000;
/// The pause before a segment is sent again doubles from the first of these to the second.
const FIRST_RETRY: u64 = SECOND / 5;
const SLOWEST_RETRY: u64 = SECOND;
/// How long Linux tries by default.
const CONNECT_TIMEOUT: u64 = 127 * SECOND;
const SEND_TIMEOUT: u64 = 924 * SECOND;
const KEEPALIVE_PROBES: u64 = 9;
const TIME_WAIT: u64 = 60 * SECOND;

/// Sending and closing.
impl State {
    pub(crate) fn room_to_send(&mut self, key: Key) -> io::Result<usize> {
        let socket = &mut self.sockets[key];
        socket.take_error()?;
        let own_buffer = socket.send_buffer();
        let stream = socket.stream().ok_or(ErrorKind::NotConnected)?;
        if !stream.is_open() || stream.has_sent_end {
            return Err(io::Error::from_raw_os_error(BROKEN_PIPE));
        }
        let unread = stream.unread_by_peer;
        Ok(own_buffer.saturating_add(self.window(key)).saturating_sub(unread))
    }

    /// How far the bytes on their way and the unread ones together may be ahead of the peer's reads.
    fn window(&mut self, key: Key) -> usize {
        let Some(peer) = self.stream(key).peer.and_then(|peer| self.sockets.get_mut(peer)) else {
            return self.sockets[key].send_buffer();
        };
        // A buffer that has shrunk must not close the window on a peer that has read everything.
        let owed_room = peer.stream().map_or(0, |stream| stream.owed_room);
        peer.receive_buffer().max(2 * owed_room)
    }

    /// Sends the bytes that the peer has room for, and then the end if that is next. Segments that
    /// arrive between two reads are merged by the second.
    pub(crate) fn send_what_fits(&mut self, key: Key) {
        let (window, host) = (self.window(key), self.sockets[key].host);
        let stream = self.stream(key);
        let room = window.saturating_sub(stream.unread_by_peer - stream.held_back);
        let mut len = room.min(stream.held_back);
        let is_split = len > 1 && stream.peer_host != host && self.random.one_in(4);
        let mut cut = if is_split { 1 + self.random.below(len as u64 - 1) as usize } else { len };
        // A segment to the same host can bring a reset back at once.
        while let Some(stream) = self.find_stream(key).filter(|stream| stream.is_open()) {
            if len == 0 {
                if stream.held_back > 0 {
                    self.probe_if_in_doubt(key);
                } else if mem::take(&mut stream.owes_end) {
                    self.transmit(key, Segment::End);
                }
                return;
            }
            let segment = cut.min(LONGEST_SEGMENT).min(len);
            stream.held_back -= segment;
            len -= segment;
            cut = LONGEST_SEGMENT;
            self.transmit(key, Segment::Data(segment));
        }
    }

    pub(crate) fn send_end(&mut self, key: Key) {
        let stream = self.stream(key);
        stream.has_sent_end = true;
        stream.owes_end = true;
        if !stream.has_received_end
            && let Some(local) = self.sockets[key].local
        {
            let interface = &mut self.hosts[self.sockets[key].host].interface;
            interface.time_wait.insert(local.port(), self.events.now + TIME_WAIT);
        }
        self.send_what_fits(key);
    }

    /// Closes a socket of any kind.
    pub(crate) fn close(&mut self, key: Key) {
        let socket = &mut self.sockets[key];
        let is_abrupt = socket.options.linger.is_some_and(|linger| linger.is_zero());
        socket.watcher = None;
        socket.is_held = false;
        let Some(stream) = socket.stream().filter(|stream| stream.is_open()) else {
            if let Role::Listener(listener) = self.remove_socket(key).role {
                for key in listener.waiting {
                    self.abort(key);
                }
            }
            return;
        };
        if is_abrupt || stream.arrived > 0 {
            return self.abort(key);
        }
        stream.is_closed = true;
        let has_sent_end = stream.has_sent_end;
        self.release_port(key);
        if has_sent_end { self.remove_if_finished(key) } else { self.send_end(key) }
    }

    /// Closes a connection with a reset, which destroys the bytes that have not left this host.
    fn abort(&mut self, key: Key) {
        self.release_port(key);
        self.discard_unsent(key);
        let stream = self.stream(key);
        stream.is_closed = true;
        stream.phase = Phase::Broken;
        stream.incoming = BytesMut::new();
        stream.arrived = 0;
        self.transmit(key, Segment::Reset);
    }

    /// The first ten packets of what is on its way have left, if the link could take them. How much
    /// more has left depends on the window of congestion, so the seed chooses.
    fn discard_unsent(&mut self, key: Key) {
        let (host, peer_host) = (self.sockets[key].host, self.stream(key).peer_host);
        let is_reachable = self.is_reachable(host, peer_host);
        let latest_arrival = self.events.now + nanos(*self.conditions.latency.end());
        let stream = self.stream(key);
        stream.held_back = 0;
        stream.owes_end = false;
        let on_its_way = stream.bytes_unsent();
        let mut left = match on_its_way.checked_sub(INITIAL_WINDOW) {
            _ if !is_reachable || stream.stalled_since.is_some() => 0,
            Some(more) => INITIAL_WINDOW + self.random.below(more as u64 + 1) as usize,
            None => on_its_way,
        };
        let outgoing = &mut self.stream(key).outgoing;
        for index in 0..outgoing.len() {
            let (arrival, Segment::Data(len)) = &mut outgoing[index] else { continue };
            // A later one is still waiting for its share of the bandwidth.
            let kept = if *arrival > latest_arrival { 0 } else { left.min(*len) };
            if kept < mem::replace(len, kept) {
                return outgoing.truncate(if kept == 0 { index } else { index + 1 });
            }
            left -= kept;
        }
    }
}

/// What the network, and the system at the other end, do with a connection's segments.
impl State {
    pub(crate) fn transmit(&mut self, key: Key, segment: Segment) {
        let (host, peer_host) = (self.sockets[key].host, self.stream(key).peer_host);
        let arrival =
            if host == peer_host { self.events.now } else { self.arrival(host, segment.len()) };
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
    pub(crate) fn deliver_segments(&mut self, key: Key) {
        let now = self.events.now;
        // Each delivery may bring an answer that breaks this connection or removes it.
        while let Some(socket) = self.sockets.get_mut(key) {
            let (host, stream) = (socket.host, self.stream(key));
            let peer_host = stream.peer_host;
            let Some(&(arrival, segment)) = stream.outgoing.front() else {
                stream.is_scheduled = false;
                self.remove_if_finished(key);
                return self.probe_if_in_doubt(key);
            };
            if arrival > now {
                return self.events.schedule(arrival, Event::Segment(key));
            }
            // A probe is there only for the sake of its answer.
            let is_cut_off = !self.is_reachable(host, peer_host)
                || matches!(segment, Segment::KeepAlive) && !self.is_reachable(peer_host, host);
            if is_cut_off || !self.deliver_first(key, segment) {
                return self.retry_later(key);
            }
        }
    }

    #[cold]
    fn retry_later(&mut self, key: Key) {
        let (now, (_, interval)) = (self.events.now, self.sockets[key].options.keepalive_times);
        let stream = self.stream(key);
        let stalled_for = now - *stream.stalled_since.get_or_insert(now);
        let patience = match stream.outgoing[0].1 {
            Segment::Connect | Segment::Answer => CONNECT_TIMEOUT,
            Segment::KeepAlive if stream.held_back == 0 => {
                nanos(interval).saturating_mul(KEEPALIVE_PROBES)
            }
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
        self.events.schedule(retry, Event::Segment(key));
    }

    /// Returns false if the segment was ignored, and must be sent again.
    fn deliver_first(&mut self, from: Key, segment: Segment) -> bool {
        let is_connect = matches!(segment, Segment::Connect);
        let listener = is_connect.then(|| self.listener_for(from)).flatten();
        let is_full = |it: &mut Listener| it.half_open + it.waiting.len() >= it.backlog;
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
                self.send_what_fits(to);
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
        stream.held_back = 0;
        stream.owes_end = false;
        if let Phase::Answering(listener) = mem::replace(&mut stream.phase, Phase::Broken) {
            stream.is_closed = true;
            let listener = self.sockets.get_mut(listener).and_then(|it| it.listener());
            if let Some(listener) = listener {
                listener.half_open -= 1;
            }
        }
        self.notify(key, News::Ended);
        self.remove_if_finished(key);
    }

    fn remove_if_finished(&mut self, key: Key) {
        let stream = self.stream(key);
        if stream.is_closed && stream.outgoing.is_empty() && !stream.owes_end {
            self.remove_socket(key);
        }
    }

    /// Has a quiet connection probe its peer, if it has asked for keep-alive or waits for the peer's
    /// window. Probes are sent only once the peer may have vanished, since endless ones would keep an
    /// idle simulation busy.
    pub(crate) fn probe_if_in_doubt(&mut self, key: Key) {
        let Some(socket) = self.sockets.get_mut(key) else { return };
        let (host, options) = (socket.host, &socket.options);
        let keepalive = options.keepalive.then_some(options.keepalive_times.0);
        let Some(stream) = socket.stream().filter(|it| it.is_open() && !it.is_scheduled) else {
            return;
        };
        let pause = match keepalive {
            _ if stream.held_back > 0 => SLOWEST_RETRY,
            Some(idle) => nanos(idle).max(FIRST_RETRY),
            None => return,
        };
        let (peer_host, peer) = (stream.peer_host, stream.peer);
        let may_have_left = stream.has_received_end && stream.held_back == 0;
        let is_there = may_have_left
            || peer.and_then(|peer| self.phase(peer)).is_some_and(|phase| phase != Phase::Broken);
        if !(is_there && self.is_reachable(host, peer_host) && self.is_reachable(peer_host, host)) {
            let time = self.events.now + pause;
            let stream = self.stream(key);
            stream.outgoing.push_back((time, Segment::KeepAlive));
            stream.is_scheduled = true;
            self.events.schedule(time, Event::Segment(key));
        }
    }

    /// Called when a link from or to `host` is cut.
    pub(crate) fn probe_peers(&mut self, host: usize) {
        for key in self.hosts[host].interface.sockets.clone() {
            self.probe_if_in_doubt(key);
        }
    }

    /// Closes the sockets of a process that has ended. The system still delivers what they hold.
    pub(crate) fn close_sockets(&mut self, host: usize) {
        for key in self.hosts[host].interface.sockets.clone() {
            // The others are the system's own: they are closing, or in a listener's backlog.
            if self.sockets.get(key).is_some_and(|socket| socket.is_held) {
                self.close(key);
            }
        }
    }

    /// Makes two sockets that are connected to each other, and have no addresses.
    pub(crate) fn connected_pair(&mut self, host: usize) -> [Key; 2] {
        let end = |peer| Role::Stream(Stream::new(Phase::Open, host, peer));
        let one = self.add_socket(host, false, end(None));
        let other = self.add_socket(host, false, end(Some(one)));
        self.stream(one).peer = Some(other);
        [one, other]
    }

    /// Takes a crashed host's sockets away, with all that they had yet to deliver. Connections to
    /// other hosts stay as empty shells, for `reset_lost_connections`.
    pub(crate) fn lose_sockets(&mut self, host: usize) {
        self.hosts[host].interface.time_wait.clear();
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
                    self.probe_if_in_doubt(peer);
                }
            }
        }
    }

    /// Tells the peers of a host that has restarted that their connections are gone. A real peer
    /// would learn that only from the answer to its next packet, as it does after a silent restart.
    pub(crate) fn reset_lost_connections(&mut self, host: usize) {
        for key in self.hosts[host].interface.sockets.clone() {
            // In the middle of a handshake, the peer's system sends that packet by itself.
            let peer_phase = self.stream(key).peer.and_then(|peer| self.phase(peer));
            if self.conditions.restarts_silently && peer_phase == Some(Phase::Open) {
                self.remove_socket(key);
            } else {
                self.abort(key);
            }
        }
    }
}
