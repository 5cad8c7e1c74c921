//! Transactions, and recovery from a failed one.
//!
//! Readers share a [`Snapshot`] whose tables are already open, so a get starts no transaction and
//! waits for no commit. The writer replaces the snapshot once its commit is durable and before it
//! returns: nobody sees what a crash could undo, and everybody sees what was acknowledged.
//!
//! A failed commit is rolled back, and the database is opened afresh beside the old one, which
//! serves reads until then. If the disk takes no writes at all, the old one goes on serving them.
//! Readers wait only for a compaction, or after a read has failed, since redb then refuses all work.

use super::backend::Backend;
use super::data_file::DataFile;
use super::device::Devices;
use super::fault::{Fallible, from_redb};
use super::last_commit::LastCommit;
use super::schema::{LOG, NOTES, Position, RECORDS, RUNS, STATE, State, USERS, decode, encode};
use crate::Error;
use redb::{AccessGuard, CompactionMode, Database, ReadOnlyTable, WriteTransaction};
use redb::{ReadableDatabase, ReadableTable};
use std::mem;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

/// The store as of one commit. Its pages cannot be reused while it lives, so hold it briefly.
pub(super) struct Snapshot {
    pub(super) state: State,
    pub(super) records: ReadOnlyTable<&'static str, &'static [u8]>,
    pub(super) users: ReadOnlyTable<&'static str, &'static [u8]>,
    pub(super) log: ReadOnlyTable<u64, &'static [u8]>,
    pub(super) runs: ReadOnlyTable<u64, u64>,
    /// Its opening of the database. Once that is closed, the file's pages may have moved.
    is_closed: Arc<AtomicBool>,
}

/// A record, borrowed from a snapshot.
pub(super) struct Row<'a>(AccessGuard<'a, &'static str>, AccessGuard<'a, &'static [u8]>);

impl Row<'_> {
    pub(super) fn key(&self) -> &str {
        self.0.value()
    }

    pub(super) fn value(&self) -> &[u8] {
        self.1.value()
    }
}

impl Snapshot {
    /// The records from the key `start` up to `end`, which is left out.
    pub(super) fn rows<'a>(
        &'a self,
        start: &str,
        end: Option<&str>,
        reverse: bool,
    ) -> Fallible<impl Iterator<Item = Fallible<Row<'a>>> + use<'a>> {
        let end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(end.max(start)));
        let mut rows = self.records.range((Bound::Included(start), end))?;
        let rows = std::iter::from_fn(move || if reverse { rows.next_back() } else { rows.next() });
        Ok(rows.map(|row| Ok(row.map(|(key, value)| Row(key, value))?)))
    }

    /// Runs `work`, or gives nothing if the database has been closed or has to be.
    pub(super) fn try_read<T>(
        &self,
        work: impl FnOnce(&Self) -> Fallible<T>,
    ) -> Option<Fallible<T>> {
        if self.is_closed.load(SeqCst) {
            return None;
        }
        match work(self) {
            Err(redb::Error::PreviousIo | redb::Error::DatabaseClosed) => None,
            Err(_) if self.is_closed.load(SeqCst) => None,
            result => Some(result),
        }
    }
}

/// One opening of the database.
struct Opening {
    database: Database,
    backend: Backend,
    is_closed: Arc<AtomicBool>,
}

impl Opening {
    /// Checks all the data. The file is left as it is until the backend is attached.
    fn new(file: &Arc<DataFile>, cache_bytes: usize) -> Fallible<Self> {
        let backend = Backend::new(file.clone());
        let database = redb::Builder::new()
            // Unchecked, a damaged file could make redb panic or return wrong values.
            .set_check_integrity_on_open(true)
            .set_cache_size(cache_bytes)
            .create_with_backend(backend.clone())
            .map_err(|error| match error.into() {
                // Alone, redb's words mislead: its "primary" is a slot of the file's header.
                redb::Error::Corrupted(detail) => redb::Error::Corrupted(format!(
                    "the data file fails its check, so restore a backup or promote a mirror \
                     (redb says: {detail})"
                )),
                other => other,
            })?;
        Ok(Self { database, backend, is_closed: Arc::default() })
    }

    fn snapshot(&self) -> Fallible<Snapshot> {
        let txn = self.database.begin_read()?;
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
        Ok(Snapshot {
            state,
            records: txn.open_table(RECORDS)?,
            users: txn.open_table(USERS)?,
            log: txn.open_table(LOG)?,
            runs: txn.open_table(RUNS)?,
            is_closed: self.is_closed.clone(),
        })
    }

    /// Closes it without writing anything more.
    fn abandon(self) {
        self.is_closed.store(true, SeqCst);
        self.backend.disconnect();
    }
}

pub(super) struct Engine {
    snapshot: RwLock<Arc<Snapshot>>,
    writer: Mutex<Writer>,
    /// Set from a failure until the recovery from it. No transaction may start meanwhile.
    has_failed: AtomicBool,
    file: Arc<DataFile>,
    cache_bytes: usize,
}

struct Writer {
    /// `None` while the database cannot be opened.
    opening: Option<Opening>,
    last_commit: LastCommit,
}

impl Engine {
    /// Opens the database. If it is new, it starts in the `initial` state.
    pub(super) fn open(devices: &Devices, cache_bytes: usize, initial: &State) -> Fallible<Self> {
        let file = Arc::new(DataFile::new(devices.data.clone())?);
        let last_commit = LastCommit::read(devices.last_commit.clone())?;
        let opening = Opening::new(&file, cache_bytes)?;
        let is_new = opening.database.begin_read()?.list_tables()?.next().is_none();
        if is_new {
            let txn = opening.database.begin_write()?;
            create_tables(&txn)?;
            commit(txn, initial)?;
        }
        let snapshot = opening.snapshot()?;
        last_commit.check(snapshot.state.position.sequence)?;
        let has_failed = match opening.backend.attach() {
            Ok(()) => false,
            Err(error) if is_new => return Err(error.into()),
            Err(error) => {
                tracing::error!("serving reads only, until the data can be written: {error}");
                true
            }
        };
        Ok(Self {
            snapshot: RwLock::new(Arc::new(snapshot)),
            writer: Mutex::new(Writer { opening: Some(opening), last_commit }),
            has_failed: has_failed.into(),
            file,
            cache_bytes,
        })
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

    pub(super) fn file_len(&self) -> u64 {
        // Only sizes the reserve and feeds reports, neither of which should fail a write.
        self.file.device.len().unwrap_or(0)
    }

    /// Runs `work` on the latest snapshot, and again if the database was opened afresh under it.
    pub(super) fn read<T>(
        &self,
        work: impl Fn(&Arc<Snapshot>) -> Fallible<Result<T, Error>>,
    ) -> Result<T, Error> {
        let snapshot = self.snapshot();
        let result = snapshot.try_read(|_| work(&snapshot)).unwrap_or_else(|| {
            let mut writer = self.lock();
            if writer.opening.is_none() || Arc::ptr_eq(&snapshot, &self.snapshot()) {
                self.close(&mut writer);
                if let Err(fault) = self.reopen(&mut writer)
                    && writer.opening.is_none()
                {
                    return Err(fault);
                }
            }
            // Still locked, so that the next failing write cannot spoil this try too.
            work(&self.snapshot())
        });
        result.map_err(from_redb)?
    }

    /// Runs `work` in a transaction, which is made durable if `work` changed the state.
    pub(super) fn write<T>(
        &self,
        work: impl FnOnce(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        self.change(|opening| {
            let txn = opening.database.begin_write()?;
            let mut state = self.snapshot().state.clone();
            let output = work(&txn, &mut state)?;
            if state == self.snapshot().state {
                txn.abort()?;
            } else {
                commit(txn, &state)?;
            }
            Ok(output)
        })
    }

    /// Lets the next transaction use the pages that the last ones replaced, which redb otherwise
    /// frees only as that one commits.
    pub(super) fn free_unused_pages(&self) -> Fallible<()> {
        self.change(|opening| Ok(opening.database.begin_write()?.commit()?))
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
        let mut writer = self.lock();
        // redb compacts only an opening that has no snapshots.
        self.close(&mut writer);
        let compacted = self.file.roll_back().map_err(Into::into).and_then(|()| {
            let mut opening = Opening::new(&self.file, self.cache_bytes)?;
            opening.backend.attach()?;
            opening.database.compact(mode)?;
            opening.backend.check()?;
            self.install(&mut writer, opening)
        });
        match compacted {
            Ok(()) => self.has_failed.store(false, SeqCst),
            Err(_) => _ = self.reopen(&mut writer),
        }
        compacted
    }

    /// Recovers from a failure, if there is one to recover from.
    pub(super) fn recover(&self) -> Fallible<()> {
        let mut writer = self.lock();
        if self.has_failed() { self.reopen(&mut writer) } else { Ok(()) }
    }

    /// Whether the data is known to stand at `position`, so that a failed write has not happened
    /// and can be made again.
    pub(super) fn is_settled_at(&self, position: &Position) -> bool {
        self.recover().is_ok() && self.position() == *position
    }

    /// Runs `work` on a sound database, and publishes the outcome if all of it reached the disk.
    fn change<T>(&self, work: impl FnOnce(&Opening) -> Fallible<T>) -> Fallible<T> {
        let writer = &mut *self.lock();
        if self.has_failed() {
            self.reopen(writer)?;
        }
        let opening = writer.opening.as_ref().expect("an engine that has not failed is open");
        let output = work(opening);
        // A failure that the backend hid from redb is the cause of any that redb reports.
        let outcome = opening.backend.check().map_err(Into::into).and(output);
        match outcome.and_then(|output| Ok((output, opening.snapshot()?))) {
            Ok((output, snapshot)) => {
                writer.last_commit.record(snapshot.state.position.sequence);
                self.publish(snapshot);
                Ok(output)
            }
            Err(fault) => {
                // If this fails as well, the next write tries again and reports why.
                _ = self.reopen(writer);
                Err(fault)
            }
        }
    }

    /// Rolls back what is not durable, and opens the database afresh. If the file cannot be
    /// written this fails, but leaves an opening to read from wherever that is possible.
    fn reopen(&self, writer: &mut Writer) -> Fallible<()> {
        self.has_failed.store(true, SeqCst);
        let rolled_back = self.file.roll_back();
        if rolled_back.is_err() && writer.opening.is_some() {
            return Ok(rolled_back?);
        }
        let opening = Opening::new(&self.file, self.cache_bytes)?;
        let backend = opening.backend.clone();
        self.install(writer, opening)?;
        rolled_back?;
        backend.attach()?;
        self.has_failed.store(false, SeqCst);
        Ok(())
    }

    fn install(&self, writer: &mut Writer, opening: Opening) -> Fallible<()> {
        let snapshot = opening.snapshot()?;
        writer.last_commit.check(snapshot.state.position.sequence)?;
        self.publish(snapshot);
        writer.opening.replace(opening).into_iter().for_each(Opening::abandon);
        Ok(())
    }

    fn close(&self, writer: &mut Writer) {
        self.has_failed.store(true, SeqCst);
        writer.opening.take().into_iter().for_each(Opening::abandon);
    }

    fn publish(&self, snapshot: Snapshot) {
        let new = Arc::new(snapshot);
        // Named, so that it is dropped after the lock is released.
        let _old =
            mem::replace(&mut *self.snapshot.write().unwrap_or_else(PoisonError::into_inner), new);
    }

    fn lock(&self) -> MutexGuard<'_, Writer> {
        // A panic rolls its transaction back, so it leaves nothing half done.
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.has_failed() {
            self.close(&mut self.lock());
            // A last try at keeping a failed write from appearing at the next start.
            _ = self.file.roll_back();
        }
    }
}

pub(super) fn create_tables(txn: &WriteTransaction) -> Fallible<()> {
    txn.open_table(RECORDS)?;
    txn.open_table(USERS)?;
    txn.open_table(LOG)?;
    txn.open_table(RUNS)?;
    Ok(())
}

pub(super) fn commit(txn: WriteTransaction, state: &State) -> Fallible<()> {
    txn.open_table(STATE)?.insert((), &*encode(state))?;
    txn.open_table(NOTES)?.insert((), &*encode(&*state.notes))?;
    Ok(txn.commit()?)
}
