//! Mirroring, which is one exchange repeated: the mirror shows its [`Position`], the primary answers
//! with an [`Update`], and the mirror commits that together with its new position. The primary
//! needs nothing from earlier exchanges, so either side may restart, or stall, at any point.
//!
//! A mirror that is new, or further behind than the log reaches, gets a full copy. Each page of it
//! is read at a different moment, but comes after all the logged changes up to that moment, so what
//! has been copied is always exact as of the mirror's position. The copy grows in a table of its
//! own, and takes the place of the records in the commit of its last page.
//!
//! If writes come faster than the mirror takes them, it never gets to the next page. So a
//! [`CopySource`] keeps the moment from moving on until a page has been sent.

use super::fault::Fallible;
use super::history::Runs;
use super::schema::{Change, Contents, Position, RECORDS, STAGED, State, USERS, changes_for};
use super::snapshot::Snapshot;
use super::writer::{Effect, Plan};
use crate::limits::MAX_BATCH_BYTES;
use crate::{Edit, Error};
use redb::WriteTransaction;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::sync::Arc;

/// An update stops growing at this size. Its last write or record may take it further.
pub(crate) const UPDATE_BYTES: usize = 4 << 20;

/// No encoded update is larger: the last MiB is for the framing of a batch, and for the users.
pub(crate) const MAX_UPDATE_BYTES: usize = UPDATE_BYTES + MAX_BATCH_BYTES + (1 << 20);

/// Covers the tags, lengths and padding of an encoded change.
const CHANGE_OVERHEAD: usize = 32;

/// What takes a mirror from one position to the next. It never splits a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    from: Position,
    to: Position,
    primary_sequence: u64,
    starts_copy: bool,
    changes: Vec<Change>,
}

impl Update {
    /// Whether the mirror already had everything.
    pub(crate) fn is_empty(&self) -> bool {
        self.from == self.to
    }

    /// Whether the mirror was new or too far behind, so that a full copy begins.
    pub(crate) fn starts_copy(&self) -> bool {
        self.starts_copy
    }

    /// The primary's last write when it made this update, for working out the lag.
    pub(crate) fn primary_sequence(&self) -> u64 {
        self.primary_sequence
    }

    /// The run that made the last write of this update.
    pub(crate) fn run(&self) -> u64 {
        self.to.run
    }

    pub(super) fn effect(&self) -> Effect {
        let added = self.changes.iter().filter_map(|change| match change {
            Change::Record(edit @ Edit::Put { .. }) => Some(edit.size() as u64),
            _ => None,
        });
        added.reduce(|sum, bytes| sum + bytes).map_or(Effect::OnlyRemoves, Effect::Adds)
    }

    fn is_part_of_copy(&self) -> bool {
        self.starts_copy || self.from.copy_from.is_some()
    }

    /// Refuses the update unless it is for a mirror at `position`.
    pub(super) fn check_fit(&self, position: &Position) -> Result<(), Error> {
        check_same_store(position, &self.to)?;
        if self.from == *position { Ok(()) } else { Err(Error::OutOfOrder) }
    }

    /// Whether it only adds writes of the present run, which is all that a mirror's log can hold.
    pub(super) fn suits_log(&self, mirror: &Snapshot, runs: Option<&Runs>) -> bool {
        let has_same_runs = runs.is_none_or(|runs| runs.up_to(self.to.sequence) == *mirror.runs);
        !self.is_part_of_copy() && self.from.run == self.to.run && has_same_runs
    }

    /// The mirror's half of the exchange, for an update that suits its log.
    pub(super) fn plan(&self, mirror: &Snapshot) -> Fallible<Plan> {
        let mut plan = Plan::new(mirror);
        plan.add(self.to.sequence, self.to.run, self.changes.clone())?;
        Ok(plan)
    }

    /// The mirror's half of the exchange, for any update.
    pub(super) fn store(
        &self,
        txn: &WriteTransaction,
        state: &mut State,
        runs: Option<&Runs>,
    ) -> Fallible<Result<(), Error>> {
        // An earlier try may have proved durable, though it failed.
        if let Err(refusal) = self.check_fit(&state.position) {
            return Ok(Err(refusal));
        }
        let ends_copy = self.is_part_of_copy() && self.to.copy_from.is_none();
        if self.starts_copy {
            txn.delete_table(STAGED)?;
        }
        if ends_copy {
            txn.delete_table(USERS)?;
        }
        let records = if self.is_part_of_copy() { STAGED } else { RECORDS };
        Contents::open(txn, records)?.apply(&self.changes)?;
        if ends_copy {
            txn.delete_table(RECORDS)?;
            txn.rename_table(STAGED, RECORDS)?;
            state.is_whole = true;
        }
        if let Some(runs) = runs {
            runs.up_to(self.to.sequence).store(txn)?;
        }
        state.position = self.to.clone();
        Ok(Ok(()))
    }

    /// Adds logged writes until `room` is used up, and returns what is left of it.
    fn add_logged(&mut self, primary: &Snapshot, mut room: usize) -> io::Result<usize> {
        primary.log.read(self.to.sequence, primary.sequence(), |mut entry, size| {
            room = room.saturating_sub(size + entry.changes.len() * CHANGE_OVERHEAD);
            if self.is_part_of_copy() {
                // Users are not staged: they all come with the last page.
                entry.changes.retain(|change| matches!(change, Change::Record(_)));
            }
            self.changes.append(&mut entry.changes);
            self.to.sequence = entry.sequence;
            if room > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        self.to.run = primary.runs.run_of(self.to.sequence);
        Ok(room)
    }

    /// Adds the copy's next records until `room` is used up or the copy is finished.
    fn add_copied(&mut self, primary: &Snapshot, mut room: usize) -> Fallible<()> {
        let Some(start) = self.to.copy_from.take() else { return Ok(()) };
        for row in primary.rows(&start, None, false)? {
            let row = row?;
            let key = row.key().to_owned();
            if room == 0 {
                self.to.copy_from = Some(key);
                return Ok(());
            }
            let edit = Edit::Put { key, value: row.value().to_vec() };
            room = room.saturating_sub(edit.size() + CHANGE_OVERHEAD);
            self.changes.push(Change::Record(edit));
        }
        self.changes.extend(changes_for(&primary.users));
        Ok(())
    }
}

/// The snapshot that a mirror's full copy is being read from. The data file grows by all that is
/// written while it is kept, so a mirror that keeps up gets a newer one for each page.
#[derive(Default)]
pub(crate) struct CopySource {
    snapshot: Option<Arc<Snapshot>>,
    /// Whether the last update was mostly a page of the copy, rather than logged writes.
    has_advanced: bool,
}

impl CopySource {
    pub(crate) fn holds_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    /// The primary's half of the exchange. Gives the update, and the source of the next.
    pub(super) fn next_update(
        &self,
        latest: &Arc<Snapshot>,
        from: &Position,
        room: usize,
    ) -> Fallible<Result<(Update, Self), Error>> {
        let make = |source: &Arc<Snapshot>| {
            Ok(make_update(source, from, room)?.map(|(mut update, has_advanced)| {
                update.primary_sequence = latest.state.position.sequence;
                let snapshot = update.to.copy_from.is_some().then(|| source.clone());
                (update, Self { snapshot, has_advanced })
            }))
        };
        if let Some(kept) = &self.snapshot
            && from.copy_from.is_some()
            && from.sequence <= kept.state.position.sequence
            && (!self.has_advanced || from.sequence + 1 < latest.log.oldest())
            && let Some(made) = kept.try_read(|_| make(kept))
        {
            return made;
        }
        make(latest)
    }
}

/// Refuses a mirror at `from` unless all that it has is of the primary's history.
pub(super) fn check_follower(primary: &Snapshot, from: &Position) -> Result<(), Error> {
    check_same_store(from, &primary.state.position)?;
    if from.sequence > primary.sequence() || from.run != primary.runs.run_of(from.sequence) {
        return Err(Error::Diverged);
    }
    Ok(())
}

/// Also says whether a copy had most of the update's room.
fn make_update(
    primary: &Snapshot,
    from: &Position,
    room: usize,
) -> Fallible<Result<(Update, bool), Error>> {
    if let Err(refusal) = check_follower(primary, from) {
        return Ok(Err(refusal));
    }
    let (head, room) = (&primary.state.position, room.clamp(1, UPDATE_BYTES));
    let new = |starts_copy| Update {
        from: from.clone(),
        to: if starts_copy {
            Position { copy_from: Some(String::new()), ..head.clone() }
        } else {
            from.clone()
        },
        primary_sequence: head.sequence,
        starts_copy,
        changes: Vec::new(),
    };
    let mut update = new(from.store.is_none() || from.sequence + 1 < primary.log.oldest());
    let room_left = match update.add_logged(primary, room) {
        Err(damage) if damage.kind() == ErrorKind::InvalidData => {
            tracing::error!("{damage}, so a mirror gets a full copy");
            update = new(true);
            room
        }
        room_left => room_left?,
    };
    if update.to.sequence == head.sequence {
        update.add_copied(primary, room_left)?;
    }
    Ok(Ok((update, 2 * room_left >= room)))
}

fn check_same_store(mirror: &Position, primary: &Position) -> Result<(), Error> {
    match (mirror.store, primary.store) {
        (Some(expected), Some(found)) if expected != found => {
            Err(Error::WrongPrimary { expected: expected.to_string(), found: found.to_string() })
        }
        _ => Ok(()),
    }
}
