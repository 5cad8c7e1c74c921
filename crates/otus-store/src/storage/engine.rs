//! Transactions, and recovery from a failed one.
//!
//! Readers share a [`Snapshot`] whose tables are already open, so a get starts no transaction and
//! waits for no commit. The writer replaces the snapshot once its commit is durable and before it
//! returns: nobody sees what a crash could undo, and everybody sees what was acknowledged.
//!
//! After an I/O error, such as a full disk, redb refuses all work until it is reopened.

use super::fault::{Fallible, from_redb};
use super::schema::{LOG, RECORDS, RUNS, STATE, State, USERS, decode, encode};
use crate::Error;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, WriteTransaction};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::{mem, thread, time::Instant};

pub(super) type OpenDatabase = Box<dyn Fn() -> Fallible<Database> + Send + Sync>;

/// The store as of one commit. Its pages cannot be reused while it lives, so hold it briefly.
pub(super) struct Snapshot {
    pub(super) state: State,
    pub(super) records: ReadOnlyTable<&'static str, &'static [u8]>,
    pub(super) users: ReadOnlyTable<&'static str, &'static [u8]>,
    pub(super) log: ReadOnlyTable<u64, &'static [u8]>,
    pub(super) runs: ReadOnlyTable<u64, u64>,
    /// Set when its database is closed. It could still answer from pages that it holds, but a
    /// failed commit may prove to have happened, so it is no longer known to be the latest.
    retired: AtomicBool,
}

impl Snapshot {
    fn take(database: &Database) -> Fallible<Self> {
        let txn = database.begin_read()?;
        let state = txn.open_table(STATE)?;
        let state = state.get(())?.ok_or_else(|| redb::Error::Corrupted("no state".into()))?;
        Ok(Self {
            state: decode(state.value())?,
            records: txn.open_table(RECORDS)?,
            users: txn.open_table(USERS)?,
            log: txn.open_table(LOG)?,
            runs: txn.open_table(RUNS)?,
            retired: AtomicBool::new(false),
        })
    }
}

pub(super) struct Engine {
    snapshot: RwLock<Arc<Snapshot>>,
    /// `None` while it cannot be reopened.
    database: Mutex<Option<Database>>,
    /// Owns the folder's lock, so it is dropped last.
    open: OpenDatabase,
}

impl Engine {
    /// Opens the database. If it is new, it starts in the `initial` state.
    pub(super) fn open(open: OpenDatabase, initial: &State) -> Fallible<Self> {
        let database = open()?;
        if database.begin_read()?.list_tables()?.next().is_none() {
            let txn = database.begin_write()?;
            txn.open_table(RECORDS)?;
            txn.open_table(USERS)?;
            txn.open_table(LOG)?;
            txn.open_table(RUNS)?;
            commit(txn, initial)?;
        }
        let snapshot = RwLock::new(Arc::new(Snapshot::take(&database)?));
        Ok(Self { snapshot, database: Mutex::new(Some(database)), open })
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Runs `work` on the latest snapshot, and again if the database had to be reopened under it.
    pub(super) fn read<T>(
        &self,
        work: impl Fn(&Snapshot) -> Fallible<Result<T, Error>>,
    ) -> Result<T, Error> {
        let snapshot = self.snapshot();
        let retired = snapshot.retired.load(Ordering::Relaxed);
        let first_try = if retired { Err(redb::Error::DatabaseClosed) } else { work(&snapshot) };
        let result = match first_try {
            Err(redb::Error::PreviousIo | redb::Error::DatabaseClosed) => {
                let mut database = self.lock();
                if Arc::ptr_eq(&snapshot, &self.snapshot()) {
                    self.reopen(&mut database).map_err(from_redb)?;
                }
                // Still locked, so that the next failing write cannot spoil this try too.
                work(&self.snapshot())
            }
            result => result,
        };
        result.map_err(from_redb)?
    }

    /// Runs `work` in a transaction, which is made durable if `work` changed the state.
    pub(super) fn write<T>(
        &self,
        work: impl FnOnce(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Result<T, Error> {
        let mut slot = self.lock();
        let database = match &*slot {
            Some(database) => database,
            None => self.reopen(&mut slot).map_err(from_redb)?,
        };
        self.transact(database, work).map_err(|fault| {
            let started = Instant::now();
            // If this fails as well, the next read or write tries again and reports why.
            let _ = self.reopen(&mut slot);
            drop(slot);
            // Reopening checks the whole file while readers wait. Let them have as long again,
            // or writes to a disk that stays full would shut them out.
            thread::sleep(started.elapsed());
            from_redb(fault)
        })
    }

    fn transact<T>(
        &self,
        database: &Database,
        work: impl FnOnce(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        let txn = database.begin_write()?;
        let mut state = self.snapshot().state.clone();
        let output = work(&txn, &mut state)?;
        if state == self.snapshot().state {
            txn.abort()?;
        } else {
            commit(txn, &state)?;
            self.publish(database)?;
        }
        Ok(output)
    }

    fn reopen<'a>(&self, slot: &'a mut Option<Database>) -> Fallible<&'a Database> {
        self.snapshot().retired.store(true, Ordering::Relaxed);
        *slot = None;
        let database = (self.open)()?;
        self.publish(&database)?;
        Ok(slot.insert(database))
    }

    fn publish(&self, database: &Database) -> Fallible<()> {
        let new = Arc::new(Snapshot::take(database)?);
        // Named, so that it is dropped after the lock is released.
        let _old =
            mem::replace(&mut *self.snapshot.write().unwrap_or_else(PoisonError::into_inner), new);
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Option<Database>> {
        // A panic rolls its transaction back, so it leaves nothing half done.
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn commit(txn: WriteTransaction, state: &State) -> Fallible<()> {
    txn.open_table(STATE)?.insert((), &*encode(state))?;
    Ok(txn.commit()?)
}
