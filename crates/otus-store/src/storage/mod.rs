//! The data on disk: synchronous, and unaware of any network.
//!
//! [`Storage`] is shared by all of a server's threads. Reads wait for no commit and normally come
//! from memory. [`Storage::commit`], [`Storage::apply`] and [`Storage::log_in`] block for
//! milliseconds, and belong on workers.

mod engine;
mod fault;
mod folder;
mod list;
mod mirror;
mod password;
mod schema;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use mirror::{MAX_UPDATE_BYTES, UPDATE_BYTES, Update};
pub(crate) use password::PasswordHash;
pub use password::generate_password;
pub(crate) use schema::{Position, StoreId};
pub(crate) use write::Write;

use crate::error::{Error, check_limit};
use crate::limits::MAX_KEY_BYTES;
use crate::record::{ListRequest, Page, check_key};
use crate::user::{Role, User};
use engine::{Engine, OpenDatabase, Snapshot};
use fault::{Fallible, from_redb};
use folder::Folder;
use password::random;
use redb::{ReadableTable, ReadableTableMetadata};
use schema::{State, all_users, decode, find_user};
use serde::{Deserialize, Serialize};
use std::{fmt, path::Path};

/// How to open a data folder.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Whether the store is a mirror. A folder stays what it was created as.
    pub(crate) mirror: bool,
    /// The size of a primary's log of recent writes. A mirror further behind takes a full copy.
    pub(crate) log_bytes: u64,
    /// The memory for caching the data.
    pub(crate) cache_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { mirror: false, log_bytes: 64 << 20, cache_bytes: 256 << 20 }
    }
}

/// Facts about a store at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Status {
    /// The primary's identity, which a new mirror does not know yet.
    pub(crate) id: Option<StoreId>,
    /// Whether this is a mirror.
    pub(crate) mirror: bool,
    /// Whether a full copy is under way. Readers see what was there before it, if anything.
    pub(crate) copying: bool,
    /// The number of the last write made, or on a mirror received.
    pub(crate) sequence: u64,
    /// How many records readers see.
    pub(crate) records: u64,
    /// How many users there are. A primary with none needs its first admin.
    pub(crate) users: u64,
    /// The size of the log.
    pub(crate) log_bytes: u64,
}

/// Proof that somebody knew a user's password. It has no role in it, since roles change.
#[derive(Clone, Debug)]
pub(crate) struct Login {
    name: String,
    hash: PasswordHash,
}

impl Login {
    /// The user's name.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// An open data folder, of a primary or of a mirror.
pub(crate) struct Storage {
    engine: Engine,
    /// Marks the writes made since this opening: see `Position::run`.
    run: u64,
    max_log_bytes: u64,
}

impl Storage {
    /// Opens the data folder, or creates it for the current user alone, and checks all its data.
    pub(crate) fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        let folder = Folder::open(path)?;
        let cache_bytes = options.cache_bytes;
        let open = move || {
            let mut builder = redb::Builder::new();
            // Unchecked, a damaged file could make redb panic or return wrong values.
            builder.set_check_integrity_on_open(true).set_cache_size(cache_bytes);
            Ok(builder.open(folder.data_file())?)
        };
        Self::open_with(Box::new(open), options)
    }

    fn open_with(open: OpenDatabase, options: &Options) -> Result<Self, Error> {
        let mut initial = State { is_mirror: options.mirror, ..State::default() };
        if !options.mirror {
            initial.is_whole = true;
            initial.position.store = Some(StoreId(random()?));
        }
        let engine = Engine::open(open, &initial).map_err(from_redb)?;
        let run = u64::from_be_bytes(random()?);
        let storage = Self { engine, run, max_log_bytes: options.log_bytes };
        match (storage.is_mirror(), options.mirror) {
            (true, false) => Err(Error::FolderOfMirror),
            (false, true) => Err(Error::FolderOfPrimary),
            _ => Ok(storage),
        }
    }

    /// Returns a record's value.
    pub(crate) fn get(&self, key: &str) -> Result<Vec<u8>, Error> {
        check_key(key)?;
        let value = self.read(|data| Ok(data.records.get(key)?.map(|row| row.value().to_vec())))?;
        value.ok_or_else(|| Error::NotFound(key.to_owned()))
    }

    /// Returns one page of a listing.
    pub(crate) fn list(&self, request: &ListRequest) -> Result<Page, Error> {
        check_limit("bytes in the prefix", request.prefix.len(), MAX_KEY_BYTES)?;
        check_limit("bytes in the first key", request.start.len(), MAX_KEY_BYTES)?;
        self.read(|data| list::page(data, request))
    }

    /// Makes the writes in order, in one durable commit, and returns for each its sequence number
    /// or its error. A refused write does not affect the others; a failure of the disk fails all.
    #[must_use]
    pub(crate) fn commit(&self, writes: Vec<Write>) -> Vec<Result<u64, Error>> {
        let count = writes.len();
        if self.is_mirror() {
            return vec![Err(Error::ReadOnly); count];
        }
        self.engine
            .write(|txn, state| {
                write::apply_group(txn, state, writes, self.run, self.max_log_bytes)
            })
            .unwrap_or_else(|error| vec![Err(error); count])
    }

    /// Lists the users by name.
    pub(crate) fn users(&self) -> Result<Vec<User>, Error> {
        let users = self.read(|data| all_users(&data.users))?;
        Ok(users.into_iter().map(|(name, role, _)| User { name, role }).collect())
    }

    /// Checks a password. An unknown user gets the error of a wrong password, just as slowly.
    pub(crate) fn log_in(&self, name: &str, password: &str) -> Result<Login, Error> {
        let user = self.read(|data| find_user(&data.users, name))?;
        let hash = password::verify(password, user.map(|(_, hash)| hash))?;
        Ok(Login { name: name.to_owned(), hash })
    }

    /// Returns the user's present role. It is cheap enough to ask on every call.
    pub(crate) fn role(&self, login: &Login) -> Result<Role, Error> {
        let role = self.read(|data| {
            let Some(row) = data.users.get(login.name())? else { return Ok(None) };
            let (role, hash): (Role, &str) = decode(row.value())?;
            // Hashes are salted, so a new user of the same name and password does not match.
            Ok((hash == login.hash.0).then_some(role))
        })?;
        role.ok_or(Error::LoginRevoked)
    }

    /// Describes the store. Unlike other reads, it works during a mirror's first copy.
    pub(crate) fn status(&self) -> Result<Status, Error> {
        self.engine.read(|Snapshot { state, records, users, .. }| {
            Ok(Ok(Status {
                id: state.position.store,
                mirror: state.is_mirror,
                copying: state.position.copy_from.is_some() || !state.is_whole,
                sequence: state.position.sequence,
                records: records.len()?,
                users: users.len()?,
                log_bytes: state.log_bytes,
            }))
        })
    }

    /// Where the store stands: what a mirror shows its primary to get the next update.
    pub(crate) fn position(&self) -> Position {
        self.engine.snapshot().state.position.clone()
    }

    /// On a primary, returns what a mirror at `position` needs next, up to about `bytes` of it
    /// (at most [`UPDATE_BYTES`]). An update can hold password hashes.
    pub(crate) fn update_for(&self, position: &Position, bytes: usize) -> Result<Update, Error> {
        if self.is_mirror() {
            return Err(Error::ReadOnly);
        }
        self.engine.read(|primary| mirror::make_update(primary, position, bytes))
    }

    /// On a mirror, commits an update that its primary made for its present position.
    pub(crate) fn apply(&self, update: &Update) -> Result<(), Error> {
        if !self.is_mirror() {
            return Err(Error::FolderOfPrimary);
        }
        self.engine.write(|txn, state| mirror::apply_update(txn, state, update))?
    }

    fn is_mirror(&self) -> bool {
        self.engine.snapshot().state.is_mirror
    }

    /// Reads for a client, who must never take part of a copy for all of it.
    fn read<T>(&self, work: impl Fn(&Snapshot) -> Fallible<T>) -> Result<T, Error> {
        self.engine.read(|data| {
            if data.state.is_whole { work(data).map(Ok) } else { Ok(Err(Error::NotReady)) }
        })
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("position", &self.position()).finish_non_exhaustive()
    }
}
