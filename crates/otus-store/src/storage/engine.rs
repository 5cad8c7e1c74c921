//! The latest snapshot, the tree's transactions, and recovery from a failed one.
//!
//! Readers share a [`Snapshot`], so a get starts no transaction and waits for no commit. Two
//! threads replace it. The log's writer adds writes once they are durable, and before it returns:
//! nobody sees what a crash could undo, and everybody sees what was acknowledged. A *checkpoint*
//! puts those writes into the tree, while more are logged, and then replaces only the tree.
//!
//! A failed commit is rolled back, and the database is opened afresh beside the old one, which
//! serves reads until then. If the disk takes no writes at all, the old one goes on serving them.
//! Readers wait only for a compaction, or after a read has failed, since redb then refuses all work.

use super::backend::Backend;
use super::data_file::DataFile;
use super::fault::{Fallible, from_redb};
use super::recent::Value;
use super::schema::{Change, Contents, FORMAT_1_LOG, NOTES, Position, RECORDS, RUNS, STATE, State};
use super::schema::{USERS, changes_for, encode};
use super::snapshot::Snapshot;
use crate::Error;
use redb::{CompactionMode, Database, ReadableDatabase, TableHandle, WriteTransaction};
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

/// One opening of the database. The file is left as it is until the backend is attached.
pub(super) struct Opening {
    pub(super) database: Database,
    backend: Backend,
    is_closed: Arc<AtomicBool>,
    /// Whether redb had to read the whole file, to learn which pages are free.
    was_slow: bool,
}

impl Opening {
    fn new(file: &Arc<DataFile>, cache_bytes: usize) -> Fallible<Self> {
        Self::with(file, redb::Builder::new().set_cache_size(cache_bytes))
    }

    /// Has redb check all the data against its own checksums.
    pub(super) fn checked(file: &Arc<DataFile>) -> Fallible<Self> {
        let mut builder = redb::Builder::new();
        Self::with(file, builder.set_check_integrity_on_open(true).set_cache_size(16 << 20))
    }

    fn with(file: &Arc<DataFile>, builder: &mut redb::Builder) -> Fallible<Self> {
        let (backend, was_slow) = (Backend::new(file.clone()), Arc::new(AtomicBool::new(false)));
        let repairing = was_slow.clone();
        let database = builder
            .set_repair_callback(move |_| repairing.store(true, SeqCst))
            .create_with_backend(backend.clone())
            .map_err(|error| match error.into() {
                // Alone, redb's words mislead: its "primary" is a slot of the file's header.
                redb::Error::Corrupted(detail) => redb::Error::Corrupted(format!(
                    "the data file fails its check, so restore a backup or promote a mirror \
                     (redb says: {detail})"
                )),
                other => other,
            })?;
        Ok(Self { database, backend, is_closed: Arc::default(), was_slow: was_slow.load(SeqCst) })
    }

    /// Whether the database has never had a commit.
    pub(super) fn is_new(&self) -> Fallible<bool> {
        Ok(self.database.begin_read()?.list_tables()?.next().is_none())
    }

    pub(super) fn has_format_1_log(&self) -> Fallible<bool> {
        Ok(self.database.begin_read()?.list_tables()?.any(|it| it.name() == FORMAT_1_LOG.name()))
    }

    pub(super) fn snapshot(&self) -> Fallible<Snapshot> {
        Snapshot::of_tree(&self.database.begin_read()?, self.is_closed.clone())
    }

    /// Closes it without writing anything more.
    pub(super) fn abandon(self) {
        self.is_closed.store(true, SeqCst);
        self.backend.disconnect();
    }
}

pub(super) struct Engine {
    snapshot: RwLock<Arc<Snapshot>>,
    /// `None` while the database cannot be opened. Whoever changes the tree holds this.
    opening: Mutex<Option<Opening>>,
    /// Set from a failure until the recovery from it. No transaction may start meanwhile.
    has_failed: AtomicBool,
    /// [`Snapshot::logged`] as of the last checkpoint.
    checkpointed: AtomicU64,
    /// Set while the tree's last commit is not one of this format's, from which a start is quick.
    owes_checkpoint: AtomicBool,
    file: Arc<DataFile>,
    cache_bytes: usize,
}

impl Engine {
    /// Opens the database, which starts in the `initial` state if it is new. Nothing is written
    /// unless `replay` then succeeds in bringing its snapshot up to date.
    pub(super) fn open<T>(
        file: DataFile,
        cache_bytes: usize,
        initial: &State,
        replay: impl FnOnce(&mut Snapshot) -> Fallible<T>,
    ) -> Fallible<(Self, T)> {
        let file = Arc::new(file);
        let opening = Opening::new(&file, cache_bytes)?;
        let is_new = opening.is_new()?;
        if is_new {
            let txn = opening.database.begin_write()?;
            create_tables(&txn)?;
            commit(txn, initial)?;
        }
        let mut snapshot = opening.snapshot()?;
        let output = replay(&mut snapshot)?;
        let has_failed = match opening.backend.attach() {
            Ok(()) => false,
            Err(error) if is_new => return Err(error.into()),
            Err(error) => {
                tracing::error!("the data file cannot be written: {error}");
                true
            }
        };
        let engine = Self {
            snapshot: RwLock::new(Arc::new(snapshot)),
            owes_checkpoint: (opening.was_slow || opening.has_format_1_log()?).into(),
            opening: Mutex::new(Some(opening)),
            has_failed: has_failed.into(),
            checkpointed: AtomicU64::new(0),
            file,
            cache_bytes,
        };
        Ok((engine, output))
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn position(&self) -> Position {
        self.snapshot().state.position.clone()
    }

    /// Whether a failure has yet to be recovered from.
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }

    pub(super) fn has_damage(&self) -> bool {
        self.file.has_damage()
    }

    pub(super) fn owes_checkpoint(&self) -> bool {
        self.owes_checkpoint.load(SeqCst)
    }

    /// The weight of the writes that the tree has yet to take.
    pub(super) fn backlog(&self) -> u64 {
        let checkpointed = self.checkpointed.load(SeqCst);
        self.snapshot().logged - checkpointed
    }

    pub(super) fn file_len(&self) -> u64 {
        // Only sizes the reserve and feeds reports, neither of which should fail a write.
        self.file.len().unwrap_or(0)
    }

    /// Runs `work` on the latest snapshot, and again if the database was opened afresh under it.
    pub(super) fn read<T>(
        &self,
        work: impl Fn(&Arc<Snapshot>) -> Fallible<Result<T, Error>>,
    ) -> Result<T, Error> {
        self.try_read(work).map_err(from_redb)?
    }

    /// Like [`read`](Self::read), for work that refuses nothing.
    pub(super) fn try_read<T>(&self, work: impl Fn(&Arc<Snapshot>) -> Fallible<T>) -> Fallible<T> {
        let snapshot = self.snapshot();
        snapshot.try_read(|_| work(&snapshot)).unwrap_or_else(|| {
            let mut opening = self.lock();
            if opening.is_none() || Arc::ptr_eq(&snapshot.tree, &self.snapshot().tree) {
                self.close(&mut opening);
                if let Err(fault) = self.reopen(&mut opening)
                    && opening.is_none()
                {
                    return Err(fault);
                }
            }
            // Still locked, so that the next failing write cannot spoil this try too.
            work(&self.snapshot())
        })
    }

    /// For the log's writer: lets readers have a changed clone of the latest snapshot. A checkpoint
    /// may have ended since the clone was made.
    pub(super) fn advance(&self, draft: Snapshot) {
        self.publish(|latest| draft.on_tree_of(latest));
    }

    /// Puts the writes that have been logged into the tree. More may be logged meanwhile.
    pub(super) fn checkpoint(&self) -> Fallible<()> {
        if self.backlog() == 0 && !self.owes_checkpoint() {
            return Ok(());
        }
        self.write(|_, _| Ok(()))
    }

    /// Ends a checkpoint whose records have all been [amended](Self::amend) into the tree. No write
    /// may have been logged since it began.
    pub(super) fn finish_checkpoint(&self) -> Fallible<()> {
        self.commit_checkpoint(|_, _, _| Ok(()))
    }

    /// Makes a checkpoint that includes what `work` changes, which so bypasses the log. If it
    /// changes anything, no write may be logged meanwhile.
    pub(super) fn write<T>(
        &self,
        work: impl FnOnce(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        self.commit_checkpoint(|txn, data, state| {
            store_records(txn, data.backlog())?;
            work(txn, state)
        })
    }

    fn commit_checkpoint<T>(
        &self,
        work: impl FnOnce(&WriteTransaction, &Snapshot, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        let (output, logged) = self.change(|opening| {
            let (data, txn) = (self.snapshot(), opening.database.begin_write()?);
            txn.delete_table(USERS)?;
            Contents::open(&txn, RECORDS)?
                .apply(&Vec::<Change>::from_iter(changes_for(&data.users)))?;
            data.runs.store(&txn)?;
            txn.delete_table(FORMAT_1_LOG)?;
            let mut state = data.state.clone();
            let output = work(&txn, &data, &mut state)?;
            commit(txn, &state)?;
            Ok((output, data.logged))
        })?;
        self.checkpointed.fetch_max(logged, SeqCst);
        self.owes_checkpoint.store(false, SeqCst);
        Ok(output)
    }

    /// Commits what `work` changes in the tree, and leaves its position as it is.
    pub(super) fn amend(
        &self,
        work: impl FnOnce(&WriteTransaction) -> Fallible<()>,
    ) -> Fallible<()> {
        self.change(|opening| {
            let mut txn = opening.database.begin_write()?;
            work(&txn)?;
            txn.set_quick_repair(true);
            Ok(txn.commit()?)
        })
    }

    /// Lets the next transaction use the pages that the last ones replaced, which redb otherwise
    /// frees only as that one commits.
    pub(super) fn free_unused_pages(&self) -> Fallible<()> {
        self.amend(|_| Ok(()))
    }

    /// The bytes of the file's pages that are in use. This reads all the data.
    pub(super) fn used_bytes(&self) -> Fallible<u64> {
        self.change(|opening| {
            let stats = opening.database.begin_write()?.stats()?;
            Ok(stats.allocated_pages() * stats.page_size() as u64)
        })
    }

    /// Moves the data to the start of the file, and cuts off the rest. Readers wait for it, and
    /// older snapshots stop working.
    pub(super) fn compact(&self, mode: CompactionMode) -> Fallible<()> {
        let mut current = self.lock();
        // redb compacts only an opening that has no snapshots.
        self.close(&mut current);
        self.owes_checkpoint.store(true, SeqCst);
        let compacted = self.file.roll_back().map_err(Into::into).and_then(|()| {
            let mut opening = Opening::new(&self.file, self.cache_bytes)?;
            opening.backend.attach()?;
            opening.database.compact(mode)?;
            opening.backend.check()?;
            self.install(&mut current, opening)
        });
        match compacted {
            Ok(()) => self.has_failed.store(false, SeqCst),
            Err(_) => _ = self.reopen(&mut current),
        }
        compacted
    }

    /// Makes holes of the free pages, which unlike a compaction needs no room, and says whether the
    /// system can. Readers wait for it, and older snapshots stop working.
    pub(super) fn discard_free_pages(&self) -> Fallible<bool> {
        let mut current = self.lock();
        self.close(&mut current);
        // redb does not say which pages are free, but to check its checksums it reads all the others.
        let read_all = |file: &_| Opening::checked(file).map(Opening::abandon);
        let rolled_back = self.file.roll_back().map_err(Into::into);
        let discarded = rolled_back.and_then(|()| self.file.discard_unread(read_all));
        self.reopen(&mut current).and(discarded)
    }

    /// Recovers from a failure, if there is one to recover from.
    pub(super) fn recover(&self) -> Fallible<()> {
        if !self.has_failed() {
            return Ok(());
        }
        let mut current = self.lock();
        if self.has_failed() { self.reopen(&mut current) } else { Ok(()) }
    }

    /// Runs `work` on a sound database, and publishes the outcome if all of it reached the disk.
    fn change<T>(&self, work: impl FnOnce(&Opening) -> Fallible<T>) -> Fallible<T> {
        let current = &mut *self.lock();
        if self.has_failed() {
            self.reopen(current)?;
        }
        let opening = current.as_ref().expect("an engine that has not failed is open");
        let output = work(opening);
        // A failure that the backend hid from redb is the cause of any that redb reports.
        let outcome = opening.backend.check().map_err(Into::into).and(output);
        match outcome.and_then(|output| Ok((output, opening.snapshot()?))) {
            Ok((output, of_tree)) => {
                self.publish(|latest| of_tree.succeeding(latest));
                Ok(output)
            }
            Err(fault) => {
                // If this fails as well, the next change tries again and reports why.
                _ = self.reopen(current);
                Err(fault)
            }
        }
    }

    /// Rolls back what is not durable, and opens the database afresh. If the file cannot be
    /// written this fails, but leaves an opening to read from wherever that is possible.
    fn reopen(&self, current: &mut Option<Opening>) -> Fallible<()> {
        self.has_failed.store(true, SeqCst);
        let rolled_back = self.file.roll_back();
        if rolled_back.is_err() && current.is_some() {
            return Ok(rolled_back?);
        }
        let opening = Opening::new(&self.file, self.cache_bytes)?;
        let backend = opening.backend.clone();
        self.install(current, opening)?;
        rolled_back?;
        backend.attach()?;
        self.has_failed.store(false, SeqCst);
        Ok(())
    }

    fn install(&self, current: &mut Option<Opening>, opening: Opening) -> Fallible<()> {
        let of_tree = opening.snapshot()?;
        if of_tree.sequence() < self.snapshot().tree.sequence {
            return Err(redb::Error::Corrupted("the data file has lost a checkpoint".into()));
        }
        self.publish(|latest| of_tree.succeeding(latest));
        if let Some(former) = current.replace(opening) {
            former.abandon();
        }
        Ok(())
    }

    fn close(&self, current: &mut Option<Opening>) {
        self.has_failed.store(true, SeqCst);
        if let Some(opening) = current.take() {
            opening.abandon();
        }
    }

    fn publish(&self, make: impl FnOnce(&Snapshot) -> Snapshot) {
        let mut latest = self.snapshot.write().unwrap_or_else(PoisonError::into_inner);
        let new = Arc::new(make(&latest));
        let former = mem::replace(&mut *latest, new);
        // Freeing a snapshot can take milliseconds, for which no reader should wait.
        drop(latest);
        drop(former);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Opening>> {
        // A panic rolls its transaction back, so it leaves nothing half done.
        self.opening.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.has_failed() {
            self.close(&mut self.lock());
            // A last try at keeping a failed commit from appearing at the next start.
            _ = self.file.roll_back();
        }
    }
}

/// Puts records into the tree, and removes those that have no value.
pub(super) fn store_records(
    txn: &WriteTransaction,
    records: impl IntoIterator<Item = (Arc<str>, Value)>,
) -> Fallible<()> {
    let mut table = txn.open_table(RECORDS)?;
    for (key, value) in records {
        match value {
            Some(value) => table.insert(&*key, &*value)?,
            None => table.remove(&*key)?,
        };
    }
    Ok(())
}

pub(super) fn create_tables(txn: &WriteTransaction) -> Fallible<()> {
    txn.open_table(RECORDS)?;
    txn.open_table(USERS)?;
    txn.open_table(RUNS)?;
    Ok(())
}

pub(super) fn commit(mut txn: WriteTransaction, state: &State) -> Fallible<()> {
    txn.open_table(STATE)?.insert((), &*encode(state))?;
    txn.open_table(NOTES)?.insert((), &*encode(&*state.notes))?;
    // The commit then lists the free pages, so that a start need not read the file to find them.
    txn.set_quick_repair(true);
    Ok(txn.commit()?)
}
