//! What is stored. All of it is part of the format that `FORMAT_VERSION` names, including the order
//! of fields and variants, since structured values are encoded with postcard.

use super::{fault::Fallible, notes::Notes, password::PasswordHash};
use crate::{Edit, Role};
use redb::{Table, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// The one [`State`], as of the last write that the tree has in full.
pub(super) const STATE: TableDefinition<(), &[u8]> = TableDefinition::new("state");
/// The one [`Notes`]. A folder that version 0.1 wrote lacks this table.
pub(super) const NOTES: TableDefinition<(), &[u8]> = TableDefinition::new("notes");
pub(super) const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");
/// A user's name, to their role and password hash.
pub(super) const USERS: TableDefinition<&str, &[u8]> = TableDefinition::new("users");
/// The first sequence number of each run, to its [`Position::run`].
pub(super) const RUNS: TableDefinition<u64, u64> = TableDefinition::new("runs");
/// On a mirror: the records of an unfinished full copy, which no reader sees.
pub(super) const STAGED: TableDefinition<&str, &[u8]> = TableDefinition::new("staged");
/// In format 1: a recent write's sequence number, to its list of [`Change`]s. The first checkpoint
/// after a migration removes it.
pub(super) const FORMAT_1_LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");

/// Each user's role and password hash, by name.
pub(super) type Users = BTreeMap<String, (Role, PasswordHash)>;

/// The random identity that a primary gets when it is created, and that its mirrors share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoreId(pub(super) [u8; 16]);

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// How far a store has come in its primary's history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// `None` on a mirror that has yet to hear from a primary.
    pub(super) store: Option<StoreId>,
    /// The number of the last write. They count from 1.
    pub(super) sequence: u64,
    /// Which start of the primary made that write. One restored from a backup uses sequence
    /// numbers again, but not runs, which are random.
    pub(super) run: u64,
    /// During a full copy, the first key still to come.
    pub(super) copy_from: Option<String>,
}

impl Position {
    /// The number of the last write.
    pub(crate) fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Whether a full copy is under way, or is about to be.
    pub(crate) fn is_copying(&self) -> bool {
        self.store.is_none() || self.copy_from.is_some()
    }
}

/// What a store knows about itself. In format 1 a number follows it, which is ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) is_mirror: bool,
    /// False until a mirror's first copy ends.
    pub(super) is_whole: bool,
    pub(super) position: Position,
    /// Stored in a table of its own.
    #[serde(skip)]
    pub(super) notes: Arc<Notes>,
}

/// An effect of a write that has passed every check, so that a mirror can repeat it blindly.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Change {
    Record(Edit),
    SetUser { name: String, role: Role, hash: PasswordHash },
    RemoveUser { name: String },
}

/// The changes that make these users.
pub(super) fn changes_for(users: &Users) -> impl Iterator<Item = Change> {
    users.clone().into_iter().map(|(name, (role, hash))| Change::SetUser { name, role, hash })
}

/// The tables of the tree that changes go to.
pub(super) struct Contents<'txn> {
    pub(super) records: Table<'txn, &'static str, &'static [u8]>,
    users: Table<'txn, &'static str, &'static [u8]>,
}

impl<'txn> Contents<'txn> {
    pub(super) fn open(
        txn: &'txn WriteTransaction,
        records: TableDefinition<&'static str, &'static [u8]>,
    ) -> Fallible<Self> {
        Ok(Self { records: txn.open_table(records)?, users: txn.open_table(USERS)? })
    }

    pub(super) fn apply(&mut self, changes: &[Change]) -> Fallible<()> {
        for change in changes {
            match change {
                Change::Record(Edit::Put { key, value }) => {
                    self.records.insert(&**key, &**value)?
                }
                Change::Record(Edit::Delete { key }) => self.records.remove(&**key)?,
                Change::SetUser { name, role, hash } => {
                    self.users.insert(&**name, &*encode(&(role, hash)))?
                }
                Change::RemoveUser { name } => self.users.remove(&**name)?,
            };
        }
        Ok(())
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the stored types are plain data")
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Fallible<T> {
    postcard::from_bytes(bytes).map_err(|error| redb::Error::Corrupted(error.to_string()))
}
