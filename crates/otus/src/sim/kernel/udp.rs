//! UDP. Each datagram has a latency of its own, so they overtake each other.

use std::net::{Ipv4Addr, SocketAddr};

use smallvec::SmallVec;

use super::codes::CONNECTION_REFUSED;
use super::events::{Datagram, Event};
use super::network::address_of;
use super::pollers::News;
use super::state::State;
use super::table::Key;

impl Datagram {
    /// What it takes of a receive buffer. Linux counts about 800 bytes of its own bookkeeping for each
    /// datagram, so small ones fill a buffer long before their bytes would.
    pub(crate) fn room(&self) -> usize {
        self.bytes.len() + 800
    }
}

impl State {
    pub(crate) fn launch(&mut self, datagram: Box<Datagram>) {
        if datagram.from_host == datagram.to_host {
            return self.deliver_datagram(datagram);
        } else if self.random.chance(self.settings.datagram_loss) {
            return self.lose(&datagram, "on the way");
        }
        if self.random.chance(self.settings.datagram_duplication) {
            self.schedule_arrival(datagram.clone());
        }
        self.schedule_arrival(datagram);
    }

    fn schedule_arrival(&mut self, datagram: Box<Datagram>) {
        let arrival = self.arrival(datagram.from_host, datagram.bytes.len());
        self.events.schedule(arrival, Event::Datagram(datagram));
    }

    fn lose(&mut self, Datagram { to_host, from, to, .. }: &Datagram, why: &str) {
        self.note(*to_host, "lost", 0, |_| format!("{from} to {to}: {why}"));
    }

    pub(crate) fn deliver_datagram(&mut self, datagram: Box<Datagram>) {
        let Datagram { sender, from_host, to_host, from, mut to, .. } = *datagram;
        if !self.is_reachable(from_host, to_host) {
            return self.lose(&datagram, "the host is out of reach");
        }
        let is_broadcast = to.ip() == Ipv4Addr::BROADCAST;
        if is_broadcast {
            to.set_ip(address_of(to_host));
        }
        let hears = |key: &Key| self.sockets[*key].peer.is_none_or(|peer| peer == from);
        let found = || self.bound_for(to_host, false, to).filter(hears);
        if is_broadcast {
            let all: Vec<_> = found().collect();
            all.into_iter().for_each(|key| self.put_in_mailbox(key, datagram.clone()));
        } else if let Some(key) = self.best_receiver(found(), from) {
            self.put_in_mailbox(key, datagram);
        } else if self.is_reachable(to_host, from_host)
            && let Some(socket) = self.sockets.get_mut(sender).filter(|it| it.peer == Some(to))
        {
            socket.error = Some(CONNECTION_REFUSED);
            self.notify(sender, News::Readable);
        }
    }

    /// Which of the sockets that share a port gets a datagram from `from`. A connected one comes
    /// first, and then one that is bound to a single address. Of equals it is the newest, unless they
    /// have `SO_REUSEPORT`, which spreads the senders over them.
    fn best_receiver(&self, sockets: impl Iterator<Item = Key>, from: SocketAddr) -> Option<Key> {
        let rank = |key: Key| {
            let socket = &self.sockets[key];
            (socket.peer.is_some(), socket.local.is_some_and(|it| !it.ip().is_unspecified()))
        };
        let mut sockets: SmallVec<[Key; 4]> = sockets.collect();
        let best = sockets.iter().map(|&key| rank(key)).max()?;
        sockets.retain(|key| rank(*key) == best);
        let is_spread = self.sockets[sockets[0]].options.reuse_port;
        let place = if is_spread { usize::from(from.port()) } else { sockets.len() - 1 };
        Some(sockets[place % sockets.len()])
    }

    fn put_in_mailbox(&mut self, key: Key, datagram: Box<Datagram>) {
        let socket = &mut self.sockets[key];
        // Linux doubles the size that was set.
        let room = socket.receive_buffer().saturating_mul(2);
        let mailbox = socket.mailbox().expect("it is bound to a port of UDP");
        if mailbox.bytes > room {
            return self.lose(&datagram, "the receive buffer is full");
        }
        mailbox.bytes += datagram.room();
        mailbox.waiting.push_back(datagram);
        self.notify(key, News::Readable);
    }
}
