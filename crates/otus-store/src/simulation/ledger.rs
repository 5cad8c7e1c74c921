//! Every write that the clients have tried, and what each server must therefore show.
//!
//! A write that fails may still happen, even much later. So the writes are chosen such that any
//! listing tells which have: each puts keys of its own, and may delete all those of one *victim*,
//! which its primary was known to have. Only [`SHARED_KEY`] is ever replaced.
//!
//! Conditional puts and changes to users are kept apart, as a [`Tally`] each.

use crate::{Edit, WatchEvent};
use std::collections::BTreeMap;

pub(super) const SERVERS: usize = 3;
pub(super) const SHARED_KEY: &str = "latest";
/// Each conditional put makes its value a byte longer, so that a listing shows the count.
pub(super) const COUNT_KEY: &str = "count";

pub(super) type Records = BTreeMap<String, Vec<u8>>;
/// The size of each record.
pub(super) type Listing = BTreeMap<String, u64>;
/// Orders what the clients do and learn.
pub(super) type Moment = u64;

#[derive(Default)]
pub(super) struct Ledger {
    writes: Vec<Write>,
    now: Moment,
    pub(super) count: Tally,
    pub(super) users: Tally,
    /// How many changes to users were tried. Each takes a number, but makes no event.
    pub(super) user_writes: u64,
    /// How often a level mirror was found to owe a write.
    pub(super) mirrored: usize,
}

/// A number that only goes up, and since when each server is known to have reached each value.
#[derive(Default)]
pub(super) struct Tally([Vec<(Moment, u64)>; SERVERS]);

impl Tally {
    pub(super) fn confirm(&mut self, server: usize, now: Moment, value: u64) {
        self.0[server].push((now, value));
    }

    /// Checks what `server` showed when it was asked at `asked`.
    #[track_caller]
    pub(super) fn check(&mut self, server: usize, asked: Moment, now: Moment, shown: u64) {
        let lost = self.0[server].iter().find(|(since, value)| *since < asked && *value > shown);
        assert!(lost.is_none(), "server {server} has gone back to {shown} from {lost:?}");
        self.confirm(server, now, shown);
    }
}

#[derive(Debug)]
struct Write {
    primary: usize,
    /// Writes that were sent on one connection have the same number here.
    connection: Moment,
    sent: Moment,
    /// Its own keys, and the sizes of their values.
    keys: Vec<(String, u64)>,
    victim: Option<usize>,
    remover: Option<usize>,
    /// Since when each server is known to have it.
    known: [Option<Moment>; SERVERS],
    /// Once the watcher has seen it.
    sequence: Option<u64>,
    edits: Edits,
}

struct Edits(Vec<Edit>);

impl std::fmt::Debug for Edits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(Edit::key)).finish()
    }
}

impl Write {
    fn was_known(&self, server: usize, by: Moment) -> bool {
        self.known[server].is_some_and(|since| since < by)
    }

    /// Whether its primary surely made it before `other`.
    fn precedes(&self, other: &Self) -> bool {
        let by_number = self.sequence.zip(other.sequence).is_some_and(|(own, its)| own < its);
        self.was_known(other.primary, other.sent) || self.primary == other.primary && by_number
    }

    fn is_in(&self, listing: &Listing) -> bool {
        self.keys.iter().any(|(key, _)| listing.contains_key(key))
    }
}

fn value(id: usize, size: u64) -> Vec<u8> {
    let mut value = vec![0; size as usize];
    fastrand::Rng::with_seed(id as u64).fill(&mut value);
    value
}

impl Ledger {
    pub(super) fn now(&mut self) -> Moment {
        self.now += 1;
        self.now
    }

    /// The writes whose keys a new one may delete.
    pub(super) fn victims(&self, primary: usize) -> Vec<usize> {
        let is_fit =
            |it: &Write| it.known[primary].is_some() && it.remover.is_none() && !it.keys.is_empty();
        (0..self.writes.len()).filter(|&id| is_fit(&self.writes[id])).collect()
    }

    /// Enters a write of values of these `sizes`, and returns its number and its edits.
    pub(super) fn plan(
        &mut self,
        (primary, connection): (usize, Moment),
        sizes: &[u64],
        victim: Option<usize>,
    ) -> (usize, Vec<Edit>) {
        let id = self.writes.len();
        // The part comes first, so that a batch's keys are on different pages.
        let name = |(part, &size)| (format!("{part}/{id:03}"), size);
        let keys = Vec::from_iter(sizes.iter().enumerate().map(name));
        let put = |key: &str, size| Edit::Put { key: key.into(), value: value(id, size) };
        let mut edits = Vec::from_iter(keys.iter().map(|(key, size)| put(key, *size)));
        edits.extend((keys.len() > 1).then(|| put(SHARED_KEY, 8)));
        if let Some(victim) = victim.map(|victim| &mut self.writes[victim]) {
            victim.remover = Some(id);
            edits.extend(victim.keys.iter().map(|(key, _)| Edit::Delete { key: key.clone() }));
        }
        let (sent, (remover, known, sequence)) = (self.now(), Default::default());
        let write = Write {
            primary,
            connection,
            sent,
            keys,
            victim,
            remover,
            known,
            sequence,
            edits: Edits(edits.clone()),
        };
        self.writes.push(write);
        (id, edits)
    }

    /// `server` has acknowledged or shown a write, so neither it nor the write's primary may ever
    /// be without it.
    pub(super) fn confirm(&mut self, id: usize, server: usize) {
        let (now, write) = (self.now(), &mut self.writes[id]);
        write.known[server].get_or_insert(now);
        write.known[write.primary].get_or_insert(now);
    }

    /// `server` has said that it has all writes up to `sequence`.
    pub(super) fn confirm_up_to(&mut self, sequence: u64, server: usize) {
        for id in 0..self.writes.len() {
            if self.writes[id].sequence.is_some_and(|own| own <= sequence) {
                self.confirm(id, server);
            }
        }
    }

    /// `server` starts again with an empty folder.
    pub(super) fn forget(&mut self, server: usize) {
        self.writes.iter_mut().for_each(|write| write.known[server] = None);
        self.count.0[server].clear();
        self.users.0[server].clear();
    }

    pub(super) fn acknowledged(&self) -> usize {
        self.writes.iter().filter(|write| write.known[write.primary].is_some()).count()
    }

    /// Checks that an event is one whole write, which is new to the watcher and not late.
    pub(super) fn check_event(&mut self, primary: usize, event: &WatchEvent) {
        let id = self.writes.iter().position(|write| write.edits.0 == event.edits);
        let id = id.unwrap_or_else(|| panic!("nobody made {:?}", Edits(event.edits.clone())));
        let write = &self.writes[id];
        assert!(write.sequence.is_none(), "the watcher saw {write:?} twice");
        let later = self.writes.iter().find(|it| it.sequence.is_some() && write.precedes(it));
        assert!(later.is_none(), "the watcher saw {write:?} after {later:?}");
        let is_sent_later = |it: &&Write| it.connection == write.connection && it.sent > write.sent;
        let later = self.writes.iter().filter(is_sent_later).find(|it| it.sequence.is_some());
        assert!(later.is_none(), "{later:?} overtook {write:?} on their connection");
        self.writes[id].sequence = Some(event.sequence);
        self.confirm(id, primary);
    }

    /// Checks that an event has all the edits that one write made to `prefix`, and no others.
    pub(super) fn check_part(&self, prefix: &str, event: &WatchEvent) {
        let is_its = |write: &Write| {
            write.edits.0.iter().filter(|edit| edit.key().starts_with(prefix)).eq(&event.edits)
        };
        assert!(self.writes.iter().any(is_its), "nobody made {:?}", Edits(event.edits.clone()));
    }

    /// Checks that a listing which was asked for at `asked` has whole writes only, with none missing
    /// that came before them, nor any that `server` was known to have.
    pub(super) fn check_listing(&mut self, server: usize, asked: Moment, listing: &Listing) {
        let shown =
            Vec::from_iter((0..self.writes.len()).filter(|&id| self.writes[id].is_in(listing)));
        let now = self.now();
        self.count.check(server, asked, now, listing.get(COUNT_KEY).copied().unwrap_or(0));
        let mut explained =
            [SHARED_KEY, COUNT_KEY].into_iter().filter(|key| listing.contains_key(*key)).count();
        for write in shown.iter().map(|&id| &self.writes[id]) {
            let is_whole = write.keys.iter().all(|(key, size)| listing.get(key) == Some(size));
            let is_whole = is_whole && self.has_taken_effect(write, listing);
            assert!(is_whole, "server {server} has a part of {write:?}: {listing:?}");
            explained += write.keys.len();
        }
        assert_eq!(explained, listing.len(), "server {server} has strange keys: {listing:?}");
        for write in self.writes.iter().filter(|write| !self.has_taken_effect(write, listing)) {
            assert!(!write.was_known(server, asked), "server {server} has lost {write:?}");
            let later = shown.iter().map(|&id| &self.writes[id]).find(|it| write.precedes(it));
            assert!(later.is_none(), "server {server} lacks {write:?}, but has {later:?}");
        }
        shown.into_iter().for_each(|id| self.confirm(id, server));
    }

    /// Checks that each value is the one that was put.
    pub(super) fn check_values(&self, server: usize, records: &Records) {
        for (key, found) in records.iter().filter(|(key, _)| *key != COUNT_KEY) {
            let put = Edit::Put { key: key.clone(), value: found.clone() };
            let was_put = self.writes.iter().any(|write| write.edits.0.contains(&put));
            assert!(was_put, "server {server} has a value for {key} that nobody put");
        }
    }

    /// Whether the listing is as it could be after the write.
    fn has_taken_effect(&self, write: &Write, listing: &Listing) -> bool {
        let is_removed =
            || write.remover.is_some_and(|id| self.has_taken_effect(&self.writes[id], listing));
        (write.keys.is_empty() || write.is_in(listing) || is_removed())
            && !write.victim.is_some_and(|id| self.writes[id].is_in(listing))
    }
}
