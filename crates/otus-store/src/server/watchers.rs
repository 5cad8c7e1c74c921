//! Which watchers a commit concerns. The committer looks each key up once, so a watcher whose prefix
//! gets no write is never woken, and reads none of the log.

use crate::storage::Write;
use otus::sync::{Event, EventWait};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub(super) struct Watchers(Mutex<Registry>);

struct Registry {
    /// The last write that has been announced.
    sequence: u64,
    issued: u64,
    /// The watchers of each prefix, by the prefix's length.
    by_prefix: BTreeMap<usize, BTreeMap<Arc<str>, Vec<u64>>>,
    by_number: BTreeMap<u64, Watcher>,
}

struct Watcher {
    unread: Option<Unread>,
    woken: Event,
}

/// A stretch of the log that has all the writes that a watcher has yet to see.
#[derive(Clone, Copy)]
pub(super) struct Unread {
    pub(super) after: u64,
    last: u64,
}

/// What a watcher should do next.
pub(super) enum Next {
    Read(Unread),
    /// It has seen all that concerns it up to this write, and can wait for more.
    Wait(u64, EventWait),
}

/// A watcher's entry, which a drop removes.
pub(super) struct Subscription<'a> {
    watchers: &'a Watchers,
    prefix: Arc<str>,
    number: u64,
}

impl Watchers {
    /// For a store whose last write is `sequence`.
    pub(super) fn new(sequence: u64) -> Self {
        let (by_prefix, by_number) = Default::default();
        Self(Mutex::new(Registry { sequence, issued: 0, by_prefix, by_number }))
    }

    /// Enters a watcher that has passed the write `after`.
    pub(super) fn subscribe(&self, prefix: Arc<str>, after: u64) -> Subscription<'_> {
        let registry = &mut *self.0.lock().unwrap();
        let number = registry.issued;
        registry.issued += 1;
        let unread =
            (after < registry.sequence).then_some(Unread { after, last: registry.sequence });
        registry.by_number.insert(number, Watcher { unread, woken: Event::new() });
        let of_length = registry.by_prefix.entry(prefix.len()).or_default();
        of_length.entry(prefix.clone()).or_default().push(number);
        Subscription { watchers: self, prefix, number }
    }

    /// The store has gone on to write `last`, by some of `writes`.
    pub(super) fn announce(&self, writes: &[Write], last: u64) {
        let mut registry = self.0.lock().unwrap();
        let announced = std::mem::replace(&mut registry.sequence, last);
        let mut concerned: Vec<u64> = Vec::new();
        if last > announced {
            for (&length, prefixes) in &registry.by_prefix {
                let keys = writes.iter().flat_map(Write::keys);
                let mut starts = Vec::from_iter(keys.filter_map(|key| key.get(..length)));
                starts.sort_unstable();
                starts.dedup();
                concerned.extend(starts.into_iter().filter_map(|it| prefixes.get(it)).flatten());
            }
        }
        let mut woken = Vec::new();
        for number in concerned {
            let watcher = registry.by_number.get_mut(&number).expect("both maps have each watcher");
            watcher.unread.get_or_insert(Unread { after: announced, last }).last = last;
            woken.push(watcher.woken.clone());
        }
        drop(registry);
        for event in woken {
            event.pulse();
        }
    }

    /// The last write that no watcher needs from the log.
    pub(super) fn passed(&self) -> u64 {
        let registry = self.0.lock().unwrap();
        let unread = registry.by_number.values().filter_map(|watcher| watcher.unread);
        unread.map(|unread| unread.after).min().unwrap_or(u64::MAX)
    }
}

impl Subscription<'_> {
    /// What to do after passing the write `passed`.
    pub(super) fn next(&self, passed: u64) -> Next {
        let registry = &mut *self.watchers.0.lock().unwrap();
        let watcher = registry.by_number.get_mut(&self.number).expect("only a drop removes it");
        watcher.unread.take_if(|unread| unread.last <= passed);
        match &mut watcher.unread {
            Some(unread) => {
                unread.after = unread.after.max(passed);
                Next::Read(*unread)
            }
            None => Next::Wait(registry.sequence.max(passed), watcher.woken.wait()),
        }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let registry = &mut *self.watchers.0.lock().unwrap();
        registry.by_number.remove(&self.number);
        let of_length = registry.by_prefix.entry(self.prefix.len()).or_default();
        let numbers = of_length.entry(self.prefix.clone()).or_default();
        numbers.retain(|&number| number != self.number);
        if numbers.is_empty() {
            of_length.remove(&self.prefix);
        }
        if of_length.is_empty() {
            registry.by_prefix.remove(&self.prefix.len());
        }
    }
}
