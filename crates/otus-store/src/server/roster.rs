//! The mirrors that have joined a primary, and the wait for them to have a write.
//!
//! | A mirror is | From when | Writes wait for it | The primary is |
//! |---|---|---|---|
//! | Behind | It joins, or has been silent for the timeout | No | Unhealthy, if it was ever level |
//! | Closing in | It has all that it was last offered, or the primary starts | Yes | The same |
//! | Level | It has every write that did not wait for it | Yes | Healthy |
//!
//! A distant mirror goes through the same states, but no write waits for it.
//!
//! The methods that change the roster may block on the disk, and all run on the sender's thread.

use crate::Error;
use crate::storage::{KnownMirror, MirrorId, Storage};
use otus::sync::Event;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Silence is counted in ticks, of which a timeout has this many. A primary that stalls misses its
/// ticks, and so does not take its own stall for a mirror's.
pub(super) const TICKS_IN_TIMEOUT: u32 = 10;

/// A distant mirror has this many timeouts for an update, since its link may be slow.
const DISTANT_TIMEOUTS: u32 = 12;

pub(super) struct Roster {
    storage: Arc<Storage>,
    members: Mutex<BTreeMap<MirrorId, Member>>,
    /// The last write that every awaited mirror has, or `u64::MAX` if none is awaited.
    confirmed: AtomicU64,
    is_replaced: AtomicBool,
    /// Ends its waits when either of those changes.
    changed: Event,
}

struct Member {
    known: KnownMirror,
    standing: Standing,
    /// The last write that it has on its disk, as far as is known.
    sequence: u64,
    silent_ticks: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Behind,
    ClosingIn { level_at: u64 },
    Level,
}

impl Roster {
    /// A primary starts out waiting for the mirrors that it expects. That also gives one that was
    /// promoted meanwhile the time to say so, before any write is acknowledged.
    pub(super) fn new(storage: Arc<Storage>) -> Self {
        let (notes, level_at) = (storage.notes(), storage.position().sequence());
        let members = notes.mirrors.iter().map(|(id, known)| {
            let standing =
                if known.is_expected { Standing::ClosingIn { level_at } } else { Standing::Behind };
            (*id, Member { known: known.clone(), standing, sequence: 0, silent_ticks: 0 })
        });
        let roster = Self {
            storage,
            members: Mutex::new(members.collect()),
            confirmed: AtomicU64::new(0),
            is_replaced: notes.is_replaced.into(),
            changed: Event::new(),
        };
        roster.change(|_| {});
        roster
    }

    /// Waits until the write numbered `sequence` may be acknowledged.
    pub(super) async fn confirmation(&self, sequence: u64) -> Result<(), Error> {
        let outcome = || {
            let is_confirmed = self.confirmed.load(SeqCst) >= sequence;
            if self.is_replaced() {
                Some(Err(Error::Replaced))
            } else {
                is_confirmed.then_some(Ok(()))
            }
        };
        loop {
            if let Some(outcome) = outcome() {
                return outcome;
            }
            // Made before the second look, so that no change can fall between that and the wait.
            let changed = self.changed.wait();
            if outcome().is_none() {
                changed.await.map_err(Error::internal)?;
            }
        }
    }

    /// Enters a mirror, or its new address. It takes the place of those that had that address and
    /// are `gone`, as when a mirror starts again with an empty folder.
    pub(super) fn join(
        &self,
        id: MirrorId,
        mut known: KnownMirror,
        is_gone: impl Fn(MirrorId) -> bool,
    ) -> Result<(), Error> {
        self.change(|members| {
            members.retain(|&other, member| {
                let is_same =
                    other == id || member.known.address == known.address && is_gone(other);
                known.is_expected |= is_same && member.known.is_expected;
                other == id || !is_same
            });
            let standing = Standing::Behind;
            let new = Member { known: known.clone(), standing, sequence: 0, silent_ticks: 0 };
            members.entry(id).or_insert(new).known = known;
        });
        self.save()
    }

    pub(super) fn forget(&self, address: &str) -> Result<(), Error> {
        let was_known = self.change(|members| {
            let before = members.len();
            members.retain(|_, member| member.known.address != address);
            members.len() < before
        });
        self.save()?;
        if was_known { Ok(()) } else { Err(Error::NoSuchMirror(address.into())) }
    }

    /// A mirror has a whole copy up to write `sequence`, and was last offered those up to `offered`.
    pub(super) fn hear(&self, id: MirrorId, sequence: u64, offered: u64) {
        let last_write = || self.storage.position().sequence();
        let is_first_time = self.change(|members| {
            let Some(member) = members.get_mut(&id) else { return false };
            // One that asks for the same update again and again is as good as silent.
            if sequence > member.sequence || sequence == last_write() {
                member.silent_ticks = 0;
            }
            member.sequence = member.sequence.max(sequence);
            if member.standing == Standing::Behind && sequence >= offered.min(last_write()) {
                member.silent_ticks = 0;
                // Writes wait from here on, so any that has not waited is counted in `level_at`.
                if !member.known.is_distant {
                    self.confirmed.fetch_min(sequence, SeqCst);
                }
                member.standing = Standing::ClosingIn { level_at: last_write() };
            }
            if matches!(member.standing, Standing::ClosingIn { level_at } if sequence >= level_at) {
                tracing::info!("the mirror at {} is level", member.known.address);
                member.standing = Standing::Level;
                return !std::mem::replace(&mut member.known.is_expected, true);
            }
            false
        });
        if is_first_time && let Err(error) = self.save() {
            tracing::error!("cannot store the list of mirrors: {error}");
        }
    }

    /// Gives up on the mirrors that have been silent for too long.
    pub(super) fn tick(&self, is_gone: impl Fn(MirrorId) -> bool) {
        self.change(|members| {
            for (&id, member) in members {
                let timeouts =
                    if member.known.is_distant && !is_gone(id) { DISTANT_TIMEOUTS } else { 1 };
                member.silent_ticks = member.silent_ticks.saturating_add(1);
                if member.standing != Standing::Behind
                    && member.silent_ticks > timeouts * TICKS_IN_TIMEOUT
                {
                    let address = &member.known.address;
                    tracing::error!("the mirror at {address} is silent: going on without it");
                    member.standing = Standing::Behind;
                }
            }
        });
    }

    /// Fails the writes that are waiting, and all later ones.
    pub(super) fn step_down(&self) -> Result<(), Error> {
        if !self.is_replaced.swap(true, SeqCst) {
            tracing::error!("a mirror was promoted: this server takes no more writes");
        }
        self.change(|_| {});
        self.save()
    }

    pub(super) fn is_replaced(&self) -> bool {
        self.is_replaced.load(SeqCst)
    }

    /// How many mirrors have been level, and are not now.
    pub(super) fn missing(&self) -> u64 {
        let members = self.members.lock().unwrap();
        let is_missing = |it: &&Member| it.known.is_expected && it.standing != Standing::Level;
        members.values().filter(is_missing).count() as u64
    }

    /// Each mirror, with its address and its last write.
    pub(super) fn list(&self) -> Vec<(MirrorId, String, u64)> {
        let members = self.members.lock().unwrap();
        members.iter().map(|(id, it)| (*id, it.known.address.clone(), it.sequence)).collect()
    }

    /// Changes the members, and lets the writes go that need wait no longer.
    fn change<T>(&self, change: impl FnOnce(&mut BTreeMap<MirrorId, Member>) -> T) -> T {
        let mut members = self.members.lock().unwrap();
        let output = change(&mut members);
        let is_awaited = |it: &&Member| it.standing != Standing::Behind && !it.known.is_distant;
        let confirmed = members.values().filter(is_awaited).map(|member| member.sequence).min();
        self.confirmed.store(confirmed.unwrap_or(u64::MAX), SeqCst);
        drop(members);
        self.changed.pulse();
        output
    }

    fn save(&self) -> Result<(), Error> {
        let members = self.members.lock().unwrap();
        let mirrors = BTreeMap::from_iter(members.iter().map(|(id, it)| (*id, it.known.clone())));
        drop(members);
        self.storage.change_notes(|notes| {
            notes.mirrors.clone_from(&mirrors);
            notes.is_replaced = self.is_replaced();
        })
    }
}
