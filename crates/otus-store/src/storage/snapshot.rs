//! The store as of one write: the tree, and in memory the writes that it has yet to take.
//!
//! A snapshot is cheap to clone, and shares all that it can with the one before it. The writer
//! changes a clone, logs the changes, and only then lets readers have that clone.

use super::fault::Fallible;
use super::history::Runs;
use super::log::{Entry, Log};
use super::schema::{Change, NOTES, RECORDS, STATE, State, USERS, Users, decode};
use crate::Edit;
use redb::{AccessGuard, ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata};
use rpds::RedBlackTreeMapSync;
use std::cmp::Ordering;
use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// What a change is taken to cost, in memory and in a replay, beyond its key and value.
const CHANGE_WEIGHT: u64 = 64;

/// The tree's pages cannot be reused while this lives, so hold it briefly.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub(super) state: State,
    pub(super) records: u64,
    pub(super) users: Arc<Users>,
    pub(super) runs: Arc<Runs>,
    pub(super) log: Log,
    pub(super) tree: Arc<Tree>,
    /// The latest version of each record that was changed after the tree's last write. It may also
    /// have versions that the tree has taken since.
    recent: RedBlackTreeMapSync<String, Version>,
    /// The tree's last write when `recent` was last cleared of those.
    pruned_at: u64,
    /// The [`weight`] of all the writes that this process has made or replayed.
    pub(super) logged: u64,
}

/// The records in the tree, as of one of its commits.
pub(super) struct Tree {
    /// It has all writes up to this one. On a full disk it may also have parts of later ones, which
    /// a replay of the log makes whole.
    pub(super) sequence: u64,
    records: ReadOnlyTable<&'static str, &'static [u8]>,
    /// Its opening of the database. Once that is closed, the file's pages may have moved.
    is_closed: Arc<AtomicBool>,
}

#[derive(Clone)]
struct Version {
    sequence: u64,
    /// `None` if the record was deleted.
    value: Option<Vec<u8>>,
}

/// A record, borrowed from a snapshot.
pub(super) enum Row<'a> {
    Recent(&'a str, &'a [u8]),
    Stored(AccessGuard<'a, &'static str>, AccessGuard<'a, &'static [u8]>),
}

impl Row<'_> {
    pub(super) fn key(&self) -> &str {
        match self {
            Self::Recent(key, _) => key,
            Self::Stored(key, _) => key.value(),
        }
    }

    pub(super) fn value(&self) -> &[u8] {
        match self {
            Self::Recent(_, value) => value,
            Self::Stored(_, value) => value.value(),
        }
    }
}

/// What a write of `changes` adds to the backlog that the tree has yet to take.
fn weight(changes: &[Change]) -> u64 {
    let size =
        |change: &Change| if let Change::Record(edit) = change { edit.size() as u64 } else { 0 };
    changes.iter().map(|change| CHANGE_WEIGHT + size(change)).sum::<u64>().max(CHANGE_WEIGHT)
}

impl Snapshot {
    /// What the tree alone holds.
    pub(super) fn of_tree(txn: &ReadTransaction, is_closed: Arc<AtomicBool>) -> Fallible<Self> {
        let state = txn.open_table(STATE)?;
        let state = state.get(())?.ok_or_else(|| redb::Error::Corrupted("no state".into()))?;
        let mut state: State = decode(state.value())?;
        match txn.open_table(NOTES) {
            Err(redb::TableError::TableDoesNotExist(_)) => {}
            table => {
                if let Some(notes) = table?.get(())? {
                    state.notes = Arc::new(decode(notes.value())?);
                }
            }
        }
        let mut users = Users::new();
        for row in txn.open_table(USERS)?.iter()? {
            let (name, account) = row?;
            users.insert(name.value().into(), decode(account.value())?);
        }
        let (records, sequence) = (txn.open_table(RECORDS)?, state.position.sequence);
        Ok(Self {
            state,
            records: records.len()?,
            users: Arc::new(users),
            runs: Arc::new(Runs::read(txn)?),
            log: Log::default(),
            tree: Arc::new(Tree { sequence, records, is_closed }),
            recent: RedBlackTreeMapSync::new_sync(),
            pruned_at: sequence,
            logged: 0,
        })
    }

    /// This snapshot, on the tree and with the notes of `other`.
    pub(super) fn on_tree_of(mut self, other: &Self) -> Self {
        self.tree = other.tree.clone();
        self.state.notes = other.state.notes.clone();
        self
    }

    /// This snapshot of a new tree alone, with the writes of `former` that the tree lacks.
    pub(super) fn succeeding(mut self, former: &Self) -> Self {
        if self.sequence() < former.sequence() {
            return former.clone().on_tree_of(&self);
        }
        self.log = former.log.clone();
        self.logged = former.logged;
        self
    }

    /// The number of the last write.
    pub(super) fn sequence(&self) -> u64 {
        self.state.position.sequence
    }

    /// Runs `work`, or gives nothing if the database has been closed or has to be.
    pub(super) fn try_read<T>(
        &self,
        work: impl FnOnce(&Self) -> Fallible<T>,
    ) -> Option<Fallible<T>> {
        if self.tree.is_closed.load(SeqCst) {
            return None;
        }
        match work(self) {
            Err(redb::Error::PreviousIo | redb::Error::DatabaseClosed) => None,
            Err(_) if self.tree.is_closed.load(SeqCst) => None,
            result => Some(result),
        }
    }

    /// Gives what `read` makes of a record's value, if there is such a record.
    pub(super) fn get<T>(&self, key: &str, read: impl FnOnce(&[u8]) -> T) -> Fallible<Option<T>> {
        Ok(match self.recent.get(key) {
            Some(version) => version.value.as_deref().map(read),
            None => self.tree.records.get(key)?.map(|row| read(row.value())),
        })
    }

    /// The records from the key `start` up to `end`, which is left out.
    pub(super) fn rows<'a>(
        &'a self,
        start: &str,
        end: Option<&str>,
        reverse: bool,
    ) -> Fallible<impl Iterator<Item = Fallible<Row<'a>>> + use<'a>> {
        let end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(end.max(start)));
        let mut stored = in_order(self.tree.records.range((Bound::Included(start), end))?, reverse);
        let bounds = (Bound::Included(start.to_owned()), end.map(str::to_owned));
        let mut recent = in_order(self.recent.range::<String, _>(bounds), reverse);
        Ok(std::iter::from_fn(move || {
            loop {
                let order = match (stored.peek(), recent.peek()) {
                    (Some(Ok((own, _))), Some((key, _))) => own.value().cmp(key),
                    (None, Some(_)) if reverse => Ordering::Less,
                    (None, Some(_)) => Ordering::Greater,
                    _ => break,
                };
                if order.is_eq() {
                    stored.next();
                } else if order.is_lt() != reverse {
                    break;
                }
                if let Some((key, Version { value: Some(value), .. })) = recent.next() {
                    return Some(Ok(Row::Recent(key, value)));
                }
            }
            Some(stored.next()?.map(|(key, value)| Row::Stored(key, value)).map_err(Into::into))
        }))
    }

    /// The records that the tree has yet to take, in order. One that was deleted has no value.
    pub(super) fn backlog(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        let newer = self.recent.iter().filter(|(_, version)| version.sequence > self.tree.sequence);
        newer.map(|(key, version)| (key.as_str(), version.value.as_deref()))
    }

    /// Counts the records that there will be after `changes`, and the bytes that those remove.
    pub(super) fn count_after(&self, changes: &[Change]) -> Fallible<(u64, u64)> {
        let (mut records, mut removed) = (self.records, 0);
        let mut edits = Vec::from_iter(changes.iter().filter_map(|change| match change {
            Change::Record(edit) => Some(edit),
            _ => None,
        }));
        // The sort is stable, so the last edit of each key decides.
        edits.sort_by(|one, other| one.key().cmp(other.key()));
        for edits in edits.chunk_by(|one, other| one.key() == other.key()) {
            let last = edits[edits.len() - 1];
            if let Some(size) = self.get(last.key(), <[u8]>::len)? {
                records = records.saturating_sub(1);
                removed += (last.key().len() + size) as u64;
            }
            records += u64::from(matches!(last, Edit::Put { .. }));
        }
        Ok((records, removed))
    }

    /// Makes the write that follows the last.
    pub(super) fn apply(&mut self, entry: Entry) {
        let Entry { sequence, run, changes, records } = entry;
        debug_assert!(sequence > self.sequence());
        if self.state.position.run != run {
            Arc::make_mut(&mut self.runs).begin(sequence, run);
        }
        self.state.position.sequence = sequence;
        self.state.position.run = run;
        self.records = records;
        self.logged += weight(&changes);
        for change in changes {
            match change {
                Change::Record(Edit::Put { key, value }) => {
                    self.recent.insert_mut(key, Version { sequence, value: Some(value) });
                }
                Change::Record(Edit::Delete { key }) => {
                    self.recent.insert_mut(key, Version { sequence, value: None });
                }
                Change::SetUser { name, role, hash } => {
                    Arc::make_mut(&mut self.users).insert(name, (role, hash));
                }
                Change::RemoveUser { name } => _ = Arc::make_mut(&mut self.users).remove(&name),
            }
        }
    }

    /// Whether the tree has taken versions that are still in memory.
    pub(super) fn can_prune(&self) -> bool {
        self.pruned_at < self.tree.sequence
    }

    /// Frees the memory of the versions that the tree has taken.
    pub(super) fn prune(&mut self) {
        self.pruned_at = self.tree.sequence;
        let newer = self.recent.iter().filter(|(_, version)| version.sequence > self.pruned_at);
        self.recent = newer.map(|(key, version)| (key.clone(), version.clone())).collect();
    }
}

fn in_order<Rows: DoubleEndedIterator>(
    mut rows: Rows,
    reverse: bool,
) -> Peekable<impl Iterator<Item = Rows::Item>> {
    std::iter::from_fn(move || if reverse { rows.next_back() } else { rows.next() }).peekable()
}
