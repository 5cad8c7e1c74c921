//! The data on disk: synchronous, and unaware of any network.
//!
//! A write is appended to the [`log`], and readers find it in memory until a checkpoint has put it
//! into the tree: see [`snapshot`] and [`engine`].
//!
//! [`Storage`] is shared by all of a server's threads. Reads wait for no commit and normally come
//! from memory. [`Storage::commit`], [`Storage::apply_with`], [`Storage::checkpoint`] and
//! [`Storage::log_in`] block for milliseconds, and belong on workers.

mod backend;
mod backup;
mod checksums;
mod data_file;
mod device;
mod engine;
mod fault;
mod folder;
mod history;
mod list;
mod log;
mod migration;
mod mirror;
mod notes;
mod offline;
mod password;
mod recent;
mod reserve;
mod scan;
mod schema;
mod setup;
mod snapshot;
mod system;
#[cfg(test)]
mod tests;
mod watch;
mod write;
mod writer;

pub use backup::store_of_backup;
pub(crate) use device::{FileSystem, Random};
pub(crate) use history::Runs;
pub(crate) use mirror::{CopySource, MAX_UPDATE_BYTES, Update};
pub(crate) use notes::{Followed, KnownMirror, MirrorId, MirrorSecret, Notes};
pub(crate) use offline::in_folder;
pub use offline::{force_promote, promote, reset_password, restore, verify, verify_accepting_loss};
pub(crate) use password::PasswordHash;
pub use password::generate_password;
pub(crate) use schema::{Position, StoreId};
pub(crate) use write::Write;
#[cfg(test)]
pub(crate) use {backup::records_of_backup, device::Device};

use crate::error::{Error, check_limit};
use crate::limits::MAX_KEY_BYTES;
use crate::range::{KeyRange, ScanPage, ScanRequest};
use crate::record::{ListRequest, Page, WatchEvent, check_key};
use crate::user::{Role, User};
use backup::Backup;
use checksums::Checksums;
use data_file::DataFile;
use engine::Engine;
use fault::{Fallible, from_io, from_redb, is_disk_full};
use folder::{CHECKSUM_FILE, DATA_FILE, Folder, RESERVE_FILE};
use mirror::UPDATE_BYTES;
use reserve::Reserve;
use schema::{NOTES, State, encode};
use serde::{Deserialize, Serialize};
use snapshot::Snapshot;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, path::Path, thread};
use system::System;
use watch::WatchPage;
use writer::{Effect, Writer};

/// A checkpoint is due at this backlog, and writes wait for it at twice as much. That bounds the
/// memory of the backlog, and the time that a start takes to replay it.
const MAX_CHECKPOINT_BYTES: u64 = 16 << 20;

/// A start reads the last segments whole.
const MAX_SEGMENT_BYTES: u64 = 64 << 20;

/// How to open a data folder.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Whether the store is a mirror. A folder stays what it is, unless it is promoted.
    pub(crate) mirror: bool,
    /// The size of a primary's log of recent writes. A mirror further behind takes a full copy.
    pub(crate) log_bytes: u64,
    /// However short the log is, no checkpoint is due at a smaller backlog than this.
    pub(crate) min_checkpoint_bytes: u64,
    /// Whether to go on without acknowledged writes that the log has lost.
    pub(crate) accepts_loss: bool,
    /// The memory for caching the data.
    pub(crate) cache_bytes: usize,
    /// The least disk space that is set aside for deletes.
    pub(crate) reserve_bytes: u64,
    /// About how much of the log a mirror is sent at a time. A watcher reads no more than that.
    pub(crate) update_bytes: usize,
    /// New password hashes cost as much as this one.
    pub(crate) model_hash: &'static str,
    /// The disk that the folder is on.
    pub(crate) files: Arc<dyn FileSystem>,
    pub(crate) random: Arc<dyn Random>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mirror: false,
            log_bytes: 64 << 20,
            min_checkpoint_bytes: 128 << 10,
            accepts_loss: false,
            cache_bytes: 256 << 20,
            reserve_bytes: 1 << 20,
            update_bytes: UPDATE_BYTES,
            model_hash: password::DECOY,
            files: Arc::new(System),
            random: Arc::new(System),
        }
    }
}

impl Options {
    /// The backlog at which a checkpoint is due. The log has to hold twice as much.
    fn checkpoint_bytes(&self) -> u64 {
        (self.log_bytes / 4).clamp(self.min_checkpoint_bytes, MAX_CHECKPOINT_BYTES)
    }

    fn segment_bytes(&self) -> u64 {
        (self.log_bytes / 8).clamp(self.min_checkpoint_bytes, MAX_SEGMENT_BYTES)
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
    /// Whether writes are being refused for lack of room.
    pub(crate) is_disk_full: bool,
    /// Whether the log or the data file has failed, and has not yet worked again.
    pub(crate) has_failed: bool,
    /// Whether a read has met a damaged page.
    pub(crate) has_damage: bool,
}

/// Proof that somebody may act as a user. It has no role in it, since roles change.
#[derive(Clone, Debug)]
pub(crate) struct Login {
    name: String,
    proof: Proof,
}

#[derive(Clone, Debug)]
enum Proof {
    Password(PasswordHash),
    /// The secret of a mirror that once joined with the user's password.
    Mirror(MirrorId),
}

impl Login {
    /// The user's name.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Whether it rests on a mirror's secret, and so is good for mirroring alone.
    pub(crate) fn is_of_mirror(&self) -> bool {
        matches!(self.proof, Proof::Mirror(_))
    }

    /// Whether it rests on the secret of this very mirror.
    pub(crate) fn is_of(&self, mirror: MirrorId) -> bool {
        matches!(self.proof, Proof::Mirror(id) if id == mirror)
    }
}

/// An open data folder, of a primary or of a mirror.
pub(crate) struct Storage {
    engine: Arc<Engine>,
    writer: Mutex<Writer>,
    /// The writer's health, for those who must not wait for it.
    is_disk_full: AtomicBool,
    has_log_failed: AtomicBool,
    /// The engine can recover from a checkpoint that fails every time, so it does not know this.
    has_checkpoint_failed: AtomicBool,
    /// Marks the writes made since this opening: see `Position::run`.
    run: u64,
    options: Options,
    /// Holds the lock, so it is dropped last.
    _folder: Arc<Folder>,
}

impl Storage {
    /// Opens the data folder, or creates it for the current user alone, and replays its log.
    pub(crate) fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        Self::open_in(setup::open(path, options)?, options)
    }

    fn open_in(folder: Arc<Folder>, options: &Options) -> Result<Self, Error> {
        let mut initial = State { is_mirror: options.mirror, ..State::default() };
        if !options.mirror {
            initial.is_whole = true;
            initial.position.store = Some(StoreId(options.random.bytes()?));
        }
        let run = u64::from_be_bytes(options.random.bytes()?);
        let open = || {
            let checksums = Checksums::read(folder.file(CHECKSUM_FILE)?)?;
            let file = DataFile::new(folder.file(DATA_FILE)?, Some(checksums))?;
            let (engine, appender) = Engine::open(file, options.cache_bytes, &initial, |data| {
                let in_tree = data.sequence();
                let appender =
                    log::recover(&folder, in_tree, options.accepts_loss, |it| data.replay(&it))?;
                data.log = appender.log().clone();
                Ok(appender.with_segments_of(options.segment_bytes()))
            })?;
            let reserve = Reserve::new(folder.file(RESERVE_FILE)?, options.reserve_bytes)?;
            Fallible::Ok((Arc::new(engine), appender, reserve))
        };
        let (engine, appender, reserve) = open().map_err(from_redb)?;
        match (engine.snapshot().state.is_mirror, options.mirror) {
            (true, false) => return Err(Error::FolderOfMirror),
            (false, true) => return Err(Error::FolderOfPrimary),
            _ => {}
        }
        // Nobody reads a mirror's log but its next start.
        let log_bytes = if options.mirror { 0 } else { options.log_bytes };
        let writer = Writer::new(
            engine.clone(),
            appender,
            reserve,
            log_bytes,
            2 * options.checkpoint_bytes(),
        );
        let storage = Self {
            engine,
            writer: Mutex::new(writer),
            is_disk_full: AtomicBool::new(false),
            has_log_failed: AtomicBool::new(false),
            has_checkpoint_failed: AtomicBool::new(false),
            run,
            options: options.clone(),
            _folder: folder,
        };
        if let Err(error) = storage.with_writer(Writer::tidy) {
            tracing::error!("serving reads only, until the log can be written: {error}");
        }
        Ok(storage)
    }

    /// What it was opened with.
    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// Returns a record's value.
    pub(crate) fn get(&self, key: &str) -> Result<Vec<u8>, Error> {
        check_key(key)?;
        let value = self.read(|data| data.get(key, <[u8]>::to_vec))?;
        value.ok_or_else(|| Error::NotFound(key.to_owned()))
    }

    /// Returns one page of a listing.
    pub(crate) fn list(&self, request: &ListRequest) -> Result<Page, Error> {
        check_limit("bytes in the prefix", request.prefix.len(), MAX_KEY_BYTES)?;
        check_limit("bytes in the first key", request.start.len(), MAX_KEY_BYTES)?;
        self.read(|data| list::page(data, request))
    }

    /// Returns one page of a scan.
    pub(crate) fn scan(&self, request: &ScanRequest) -> Result<ScanPage, Error> {
        request.range.check()?;
        self.read(|data| scan::page(data, request))
    }

    /// Returns as many of a range's first keys as one write should delete, and the rest of the range.
    pub(crate) fn first_keys(
        &self,
        range: &KeyRange,
    ) -> Result<(Vec<String>, Option<KeyRange>), Error> {
        range.check()?;
        self.read(|data| scan::first_keys(data, range))
    }

    /// Makes the writes in order, in one durable commit, and returns for each its sequence number
    /// or its error. A refused write does not affect the others. A failure of the disk fails all,
    /// except that those which only remove data go ahead on a full one.
    #[must_use]
    pub(crate) fn commit(&self, writes: impl AsRef<[Write]>) -> Vec<Result<u64, Error>> {
        let writes = writes.as_ref();
        let count = writes.len();
        if let Err(refusal) = self.check_primary() {
            return vec![Err(refusal); count];
        }
        let error = match self.commit_group(writes) {
            Ok(results) => return results,
            Err(error) => error,
        };
        let mut results = vec![Err(error.clone()); count];
        let (places, removals): (Vec<_>, Vec<_>) =
            writes.iter().cloned().enumerate().filter(|(_, write)| write.only_removes()).unzip();
        if matches!(error, Error::DiskFull(_)) && (1..count).contains(&removals.len()) {
            for (place, result) in places.into_iter().zip(self.commit(removals)) {
                results[place] = result;
            }
        }
        results
    }

    fn commit_group(&self, writes: &[Write]) -> Result<Vec<Result<u64, Error>>, Error> {
        let effect = if writes.iter().all(Write::only_removes) {
            Effect::OnlyRemoves
        } else {
            Effect::Adds(writes.iter().map(|write| write.size() as u64).sum())
        };
        let plan = |data: &Snapshot| write::plan_group(data, writes, self.run);
        self.with_writer(|writer| writer.log(effect, plan)).map_err(from_redb)
    }

    /// Whether it is time for a [`checkpoint`](Self::checkpoint). Without one, a later write waits
    /// while it makes one itself.
    pub(crate) fn is_checkpoint_due(&self) -> bool {
        let is_large = self.engine.backlog() >= self.options.checkpoint_bytes().max(1);
        let is_owed = self.engine.owes_checkpoint() || self.has_checkpoint_failed.load(Relaxed);
        // On a full disk the writer makes them, since it knows when one is worth trying.
        (is_large || is_owed) && !self.is_disk_full.load(Relaxed)
    }

    /// Puts the logged writes into the tree. Reads go on meanwhile, and so do writes unless the
    /// disk is so full that it takes the reserve.
    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        let mut made = self.engine.checkpoint();
        if is_disk_full(&made) {
            made = self.with_writer(Writer::settle_now);
        }
        self.has_checkpoint_failed.store(made.is_err() && !is_disk_full(&made), Relaxed);
        made.map_err(from_redb)?;
        self.with_writer(Writer::tidy).map_err(from_io)
    }

    /// Gives the space of deleted records back to the disk, and returns the data file's length
    /// before and after. The log is cut short, but keeps the writes after `keep_after`.
    pub(crate) fn compact(&self, keep_after: u64) -> Result<(u64, u64), Error> {
        let compacted = self.with_writer(|writer| {
            let before = self.file_bytes();
            writer.settle_now()?;
            let before = before.max(self.file_bytes());
            writer.compact(keep_after)?;
            Ok((before, self.file_bytes()))
        });
        compacted.map_err(from_redb)
    }

    /// The length of the data file.
    pub(crate) fn file_bytes(&self) -> u64 {
        self.engine.file_len()
    }

    /// Finds out whether a disk that was full or failing works again, without waiting for a write.
    pub(crate) fn probe(&self) {
        self.with_writer(Writer::probe);
    }

    /// Lists the users by name.
    pub(crate) fn users(&self) -> Result<Vec<User>, Error> {
        let users = self.whole()?.users.clone();
        Ok(users.iter().map(|(name, (role, _))| User { name: name.clone(), role: *role }).collect())
    }

    /// Hashes a new password.
    pub(crate) fn hash(&self, password: &str) -> Result<PasswordHash, Error> {
        PasswordHash::new(password, self.options.model_hash, self.options.random.bytes()?)
    }

    /// Checks a password. An unknown user gets the error of a wrong password, just as slowly.
    pub(crate) fn log_in(&self, name: &str, password: &str) -> Result<Login, Error> {
        let user = self.whole()?.users.get(name).cloned();
        let hash = password::verify(password, user.map(|(_, hash)| hash))?;
        Ok(Login { name: name.to_owned(), proof: Proof::Password(hash) })
    }

    /// The login of a mirror that has joined before, if its user is still an admin.
    pub(crate) fn log_in_mirror(&self, id: MirrorId) -> Option<Login> {
        let name = self.notes().mirrors.get(&id)?.user.clone();
        let login = Login { name, proof: Proof::Mirror(id) };
        (self.role(&login) == Ok(Role::Admin)).then_some(login)
    }

    /// What the server remembers about its peers.
    pub(crate) fn notes(&self) -> Arc<Notes> {
        self.engine.snapshot().state.notes.clone()
    }

    /// Changes the notes, durably.
    pub(crate) fn change_notes(&self, change: impl Fn(&mut Notes)) -> Result<(), Error> {
        let changed = self.with_writer(|writer| {
            let mut notes = Notes::clone(&self.notes());
            change(&mut notes);
            if notes == *self.notes() {
                return Ok(());
            }
            writer.write(Effect::OnlyRemoves, |_| {
                self.engine.amend(|txn| {
                    Ok(txn.open_table(NOTES)?.insert((), &*encode(&notes)).map(drop)?)
                })
            })
        });
        changed.map_err(from_redb)
    }

    /// A mirror's credential, which is made when it is first needed.
    pub(crate) fn mirror_secret(&self) -> Result<MirrorSecret, Error> {
        let secret = self.notes().secret.unwrap_or(MirrorSecret(self.options.random.bytes()?));
        self.change_notes(|notes| notes.secret = Some(secret))?;
        Ok(secret)
    }

    /// Fails on a mirror, and on a primary that was replaced.
    pub(crate) fn check_primary(&self) -> Result<(), Error> {
        match &self.engine.snapshot().state {
            state if state.is_mirror => Err(Error::ReadOnly),
            state if state.notes.is_replaced => Err(Error::Replaced),
            _ => Ok(()),
        }
    }

    /// Fails unless a mirror at `position` may follow this store.
    pub(crate) fn check_follower(&self, position: &Position) -> Result<(), Error> {
        self.check_primary()?;
        mirror::check_follower(&self.engine.snapshot(), position)
    }

    /// Returns the user's present role. It is cheap enough to ask on every call.
    pub(crate) fn role(&self, login: &Login) -> Result<Role, Error> {
        let data = self.whole()?;
        let (role, hash) = data.users.get(login.name()).ok_or(Error::LoginRevoked)?;
        let is_valid = match &login.proof {
            // Hashes are salted, so a new user of the same name and password does not match.
            Proof::Password(proven) => hash == proven,
            Proof::Mirror(id) => data.state.notes.mirrors.contains_key(id),
        };
        if is_valid { Ok(*role) } else { Err(Error::LoginRevoked) }
    }

    /// Describes the store. Unlike other reads, it works during a mirror's first copy.
    pub(crate) fn status(&self) -> Status {
        let data = self.engine.snapshot();
        let Snapshot { state, records, users, log, .. } = &*data;
        Status {
            id: state.position.store,
            mirror: state.is_mirror,
            copying: state.position.copy_from.is_some() || !state.is_whole,
            sequence: state.position.sequence,
            records: *records,
            users: users.len() as u64,
            log_bytes: log.bytes(),
            is_disk_full: self.is_disk_full.load(Relaxed),
            has_failed: self.engine.has_failed()
                || self.has_log_failed.load(Relaxed)
                || self.has_checkpoint_failed.load(Relaxed),
            has_damage: self.engine.has_damage(),
        }
    }

    /// Where the store stands: what a mirror shows its primary to get the next update.
    pub(crate) fn position(&self) -> Position {
        self.engine.position()
    }

    /// On a primary, returns what a mirror at `position` needs next, up to about `bytes` of it
    /// (at most [`UPDATE_BYTES`]). An update can hold password hashes.
    pub(crate) fn next_update(
        &self,
        position: &Position,
        bytes: usize,
        source: &mut CopySource,
    ) -> Result<Update, Error> {
        self.check_primary()?;
        let update;
        (update, *source) =
            self.engine.read(|latest| source.next_update(latest, position, bytes))?;
        Ok(update)
    }

    /// Where each run of the store's history began.
    pub(crate) fn runs(&self) -> Result<Runs, Error> {
        Ok(Runs::clone(&self.whole()?.runs))
    }

    /// On a mirror, commits an update that its primary made for its present position, and with it
    /// the primary's `runs` if they are news.
    pub(crate) fn apply_with(&self, update: &Update, runs: Option<&Runs>) -> Result<(), Error> {
        if !self.is_mirror() {
            return Err(Error::FolderOfPrimary);
        }
        let applied = self.with_writer(|writer| {
            // An update that failed may prove durable, and the next must not be logged before that.
            self.engine.recover()?;
            let data = self.engine.snapshot();
            let (fit, suits_log) =
                (update.check_fit(&data.state.position), update.suits_log(&data, runs));
            drop(data);
            if fit.is_err() || update.is_empty() {
                Ok(fit)
            } else if suits_log {
                writer.log(update.effect(), |data| Ok((update.plan(data)?, Ok(()))))
            } else {
                let store = |txn: &_, state: &mut _| update.store(txn, state, runs);
                writer.write(update.effect(), |_| self.engine.write(store))
            }
        });
        applied.map_err(from_redb)?
    }

    /// Checks that a watch can start after the write `after`, by default the last, which was made
    /// by `run` if that is known. Returns the watch's first event.
    pub(crate) fn start_watch(
        &self,
        prefix: &str,
        after: Option<u64>,
        run: Option<u64>,
    ) -> Result<WatchEvent, Error> {
        check_limit("bytes in the prefix", prefix.len(), MAX_KEY_BYTES)?;
        self.check_primary()?;
        let data = self.engine.snapshot();
        let sequence = after.unwrap_or(data.sequence());
        if after.is_some() {
            watch::check_history(&data, sequence, run)?;
        }
        watch::check_reach(&data, sequence)?;
        Ok(watch::event(&data, sequence, Vec::new()))
    }

    /// The event without edits that tells a watcher that it has passed write `sequence`.
    pub(crate) fn empty_event(&self, sequence: u64) -> WatchEvent {
        watch::event(&self.engine.snapshot(), sequence, Vec::new())
    }

    /// Returns some of the writes to `prefix` that follow the write `after`.
    pub(crate) fn watch_page(&self, prefix: &str, after: u64) -> Result<WatchPage, Error> {
        let (data, bytes) =
            (self.engine.snapshot(), self.options.update_bytes.min(watch::PAGE_BYTES));
        watch::check_reach(&data, after)?;
        watch::page(&data, prefix, after, bytes).map_err(from_redb)
    }

    /// Starts a backup of the store as it is now. The data file grows by what each checkpoint
    /// writes until the result is dropped.
    pub(crate) fn start_backup(&self) -> Result<Backup, Error> {
        let unused_run = u64::from_be_bytes(self.options.random.bytes()?);
        self.engine.read(|data| {
            Ok(if data.state.is_whole {
                Ok(Backup::new(data.clone(), unused_run))
            } else {
                Err(Error::NotReady)
            })
        })
    }

    fn is_mirror(&self) -> bool {
        self.engine.snapshot().state.is_mirror
    }

    fn with_writer<T>(&self, work: impl FnOnce(&mut Writer) -> T) -> T {
        // A panic leaves the log as a failure does: what it has appended is whole or is dropped.
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let output = work(&mut writer);
        self.is_disk_full.store(writer.is_full, Relaxed);
        self.has_log_failed.store(writer.has_failed(), Relaxed);
        output
    }

    /// The latest snapshot, for a read that needs nothing from the tree.
    fn whole(&self) -> Result<Arc<Snapshot>, Error> {
        Some(self.engine.snapshot()).filter(|data| data.state.is_whole).ok_or(Error::NotReady)
    }

    /// Reads for a client, who must never take part of a copy for all of it.
    fn read<T>(&self, work: impl Fn(&Snapshot) -> Fallible<T>) -> Result<T, Error> {
        self.engine.read(|data| {
            if data.state.is_whole { work(data).map(Ok) } else { Ok(Err(Error::NotReady)) }
        })
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if !thread::panicking() && !self.engine.has_failed() && self.engine.backlog() > 0 {
            // It only spares the next start a replay.
            _ = self.engine.checkpoint();
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("position", &self.position()).finish_non_exhaustive()
    }
}
