//! The store as of one write: the tree, and in memory the writes that it has yet to take.
//!
//! A snapshot is cheap to clone. The writer changes a [draft](Snapshot::draft), logs the changes,
//! and only then lets readers have that draft.

use super::fault::Fallible;
use super::history::Runs;
use super::log::{Entry, Log};
use super::recent::{Recent, Value};
use super::schema::{Change, NOTES, RECORDS, STATE, State, USERS, Users, decode};
use crate::Edit;
use redb::{AccessGuard, ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata};
use std::cmp::Ordering;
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
    /// The records that were changed after the tree's last write. It may also have versions that
    /// the tree has taken since.
    recent: Recent,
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

/// A record, borrowed from a snapshot.
pub(super) enum Row<'a> {
    Recent(Arc<str>, Arc<[u8]>),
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
            recent: Recent::default(),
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
        Ok(match self.recent.get(key, self.sequence()) {
            Some(value) => value.as_deref().map(read),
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
        let end = end.map(|end| end.max(start));
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        let mut stored = self.tree.records.range(bounds)?;
        let in_order = move || if reverse { stored.next_back() } else { stored.next() };
        let mut stored = std::iter::from_fn(in_order).peekable();
        let mut recent = self.recent.range(start, end, reverse, self.sequence()).peekable();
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
                if let (key, version) = recent.next()?
                    && let Some(value) = version.value
                {
                    return Some(Ok(Row::Recent(key, value)));
                }
            }
            Some(stored.next()?.map(|(key, value)| Row::Stored(key, value)).map_err(Into::into))
        }))
    }

    /// The records that the tree has yet to take, in order. One that was deleted has no value.
    pub(super) fn backlog(&self) -> impl Iterator<Item = (Arc<str>, Value)> {
        let all = self.recent.range("", None, false, self.sequence());
        let newer = all.filter(|(_, version)| version.sequence > self.tree.sequence);
        newer.map(|(key, version)| (key, version.value))
    }

    /// A clone of the latest snapshot, in which to make writes. It spoils any earlier draft that
    /// was not logged, so only the store's one writer may call this.
    pub(super) fn draft(&self) -> Self {
        self.recent.forget_after(self.sequence());
        self.clone()
    }

    /// Makes the write that follows the last, and gives the bytes of the records that it replaces.
    pub(super) fn make(&mut self, sequence: u64, run: u64, changes: &[Change]) -> Fallible<u64> {
        let mut removed = 0;
        self.begin_write(sequence, run, changes);
        for edit in edits(changes) {
            let former_len = match self.add_version(edit) {
                Some(len) => len,
                None => self.tree.records.get(edit.key())?.map(|row| row.value().len()),
            };
            if let Some(len) = former_len {
                self.records = self.records.saturating_sub(1);
                removed += (edit.key().len() + len) as u64;
            }
            self.records += u64::from(matches!(edit, Edit::Put { .. }));
        }
        Ok(removed)
    }

    /// Makes a write from the log, which has counted the records and so needs no look at the tree.
    pub(super) fn replay(&mut self, entry: &Entry) {
        self.begin_write(entry.sequence, entry.run, &entry.changes);
        edits(&entry.changes).for_each(|edit| _ = self.add_version(edit));
        self.records = entry.records;
    }

    /// Makes all of a write but its edits of records.
    fn begin_write(&mut self, sequence: u64, run: u64, changes: &[Change]) {
        debug_assert!(sequence > self.sequence());
        if self.state.position.run != run {
            Arc::make_mut(&mut self.runs).begin(sequence, run);
        }
        self.state.position.sequence = sequence;
        self.state.position.run = run;
        self.logged += weight(changes);
        for change in changes {
            match change {
                Change::Record(_) => {}
                Change::SetUser { name, role, hash } => {
                    Arc::make_mut(&mut self.users).insert(name.clone(), (*role, hash.clone()));
                }
                Change::RemoveUser { name } => _ = Arc::make_mut(&mut self.users).remove(name),
            }
        }
    }

    fn add_version(&self, edit: &Edit) -> Option<Option<usize>> {
        let value = match edit {
            Edit::Put { value, .. } => Some(value[..].into()),
            Edit::Delete { .. } => None,
        };
        self.recent.add(edit.key(), self.sequence(), value)
    }

    /// Whether the tree has taken versions that are still in memory.
    pub(super) fn can_prune(&self) -> bool {
        self.pruned_at < self.tree.sequence
    }

    /// Frees the memory of the versions that the tree has taken.
    pub(super) fn prune(&mut self) {
        self.pruned_at = self.tree.sequence;
        self.recent = self.recent.between(self.pruned_at, self.sequence());
    }
}

fn edits(changes: &[Change]) -> impl Iterator<Item = &Edit> {
    changes.iter().filter_map(|it| if let Change::Record(edit) = it { Some(edit) } else { None })
}
