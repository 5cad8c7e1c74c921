//! What happens when the disk is full, and how space is given back.
//!
//! Writes that add data must leave the [`Reserve`] alone, and writes that only remove data may use
//! it. Before a write is refused for lack of room, the store gives up what it can spare: most of
//! the log, and the free pages inside the data file.

use super::engine::Engine;
use super::fault::{Fallible, is_disk_full};
use super::log::trim;
use super::reserve::Reserve;
use super::schema::State;
use redb::{CompactionMode, WriteTransaction};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A file of this size is compacted in about a second. Reads wait for that, so a larger file is
/// compacted unasked only if a hundredth of the rest can be gained.
const SMALL_FILE_BYTES: u64 = 256 << 20;

/// A log of this size is not worth a compaction.
const SMALL_LOG_BYTES: u64 = 64 << 10;

/// How much of the log a compaction that was asked for keeps.
const COMPACTED_LOG_BYTES: u64 = 1 << 20;

/// What a write does to the amount of data.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    /// It adds up to this many bytes.
    Adds(u64),
    OnlyRemoves,
}

pub(super) struct Space {
    /// Also makes the steps of one write exclude those of another.
    inner: Mutex<Inner>,
    /// Bytes of records removed or replaced since the last compaction.
    pub(super) removed: AtomicU64,
    is_full: AtomicBool,
}

struct Inner {
    reserve: Reserve,
    /// The last refused write. Its pages may still take up the disk.
    refused_bytes: u64,
    /// Whether that write met the limit on file size, rather than the end of the disk.
    is_at_file_limit: bool,
}

impl Space {
    pub(super) fn new(reserve: Reserve) -> Self {
        Self {
            inner: Mutex::new(Inner { reserve, refused_bytes: 0, is_at_file_limit: false }),
            // What earlier runs removed is unknown, and may be a lot.
            removed: AtomicU64::new(u64::MAX / 2),
            is_full: AtomicBool::new(false),
        }
    }

    /// Whether the last write that added data found no room, and none has appeared since.
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Like [`Engine::write`], but it makes room and runs `work` again if the disk is full.
    pub(super) fn write<T>(
        &self,
        engine: &Engine,
        effect: Effect,
        work: impl Fn(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        let inner = &mut *self.lock();
        match effect {
            Effect::Adds(bytes) => self.add(inner, engine, bytes, work),
            Effect::OnlyRemoves => self.remove(inner, engine, work),
        }
    }

    fn add<T>(
        &self,
        inner: &mut Inner,
        engine: &Engine,
        bytes: u64,
        work: impl Fn(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        let attempt = |inner: &mut Inner| {
            inner.reserve.fill(engine.file_len())?;
            engine.write(&work)
        };
        let before = engine.position();
        let mut result = attempt(inner);
        if is_disk_full(&result) && self.is_worth_reclaiming(inner, engine, bytes) {
            self.reclaim(inner, engine);
            if engine.is_settled_at(&before) {
                result = attempt(inner);
            }
        }
        if is_disk_full(&result) {
            inner.refused_bytes = bytes;
            inner.is_at_file_limit =
                matches!(&result, Err(redb::Error::Io(e)) if e.kind() == ErrorKind::FileTooLarge);
            self.is_full.store(true, Relaxed);
        } else if self.is_full() && engine.position() != before {
            self.is_full.store(false, Relaxed);
        }
        result
    }

    fn remove<T>(
        &self,
        inner: &mut Inner,
        engine: &Engine,
        work: impl Fn(&WriteTransaction, &mut State) -> Fallible<T>,
    ) -> Fallible<T> {
        if self.is_full() {
            inner.reserve.release();
        }
        let before = engine.position();
        let mut result = engine.write(&work);
        // The cheap remedy comes first.
        for is_last_resort in [false, true] {
            if !is_disk_full(&result) {
                break;
            }
            self.is_full.store(true, Relaxed);
            inner.reserve.release();
            _ = engine.free_unused_pages();
            if is_last_resort && self.is_worth_reclaiming(inner, engine, 0) {
                self.reclaim(inner, engine);
            }
            if engine.is_settled_at(&before) {
                result = engine.write(&work);
            }
        }
        // Other programs must not get the space that the next delete needs.
        _ = inner.reserve.fill(engine.file_len());
        result
    }

    fn is_worth_reclaiming(&self, inner: &Inner, engine: &Engine, needed: u64) -> bool {
        let log = engine.snapshot().state.log_bytes.saturating_sub(SMALL_LOG_BYTES);
        let gain = self.removed.load(Relaxed) + log + inner.refused_bytes;
        gain > needed && gain >= engine.file_len().saturating_sub(SMALL_FILE_BYTES) / 100
    }

    /// Its failures show in the write that is tried next.
    fn reclaim(&self, inner: &mut Inner, engine: &Engine) {
        tracing::warn!("the disk is full: shortening the log and compacting the data");
        let log_bytes = engine.snapshot().state.log_bytes / 16;
        _ = self.give_back(inner, engine, CompactionMode::Balanced, log_bytes, u64::MAX);
    }

    /// Shrinks the data file as far as it can. The log keeps the writes after `keep_after`.
    pub(super) fn compact(&self, engine: &Engine, keep_after: u64) -> Fallible<()> {
        let inner = &mut *self.lock();
        // The thorough mode rewrites pages, and so needs room.
        let mode = if self.is_full() { CompactionMode::Balanced } else { CompactionMode::Maximum };
        self.give_back(inner, engine, mode, COMPACTED_LOG_BYTES, keep_after)
    }

    fn give_back(
        &self,
        inner: &mut Inner,
        engine: &Engine,
        mode: CompactionMode,
        log_bytes: u64,
        keep_after: u64,
    ) -> Fallible<()> {
        inner.reserve.release();
        inner.refused_bytes = 0;
        self.removed.store(0, Relaxed);
        let shrink = || {
            engine.free_unused_pages()?;
            engine.write(|txn, state| trim(txn, state, log_bytes, keep_after))?;
            engine.free_unused_pages()?;
            // redb grows its file by doubling it. If a limit on file size forbids that, a file
            // with no free pages could take no write at all.
            if inner.reserve.allows_file_of(2 * engine.used_bytes()? + (1 << 20)) {
                engine.compact(mode)?;
            }
            Ok(())
        };
        let result = shrink();
        _ = inner.reserve.fill(engine.file_len());
        result
    }

    /// Notices room that has appeared on a full disk.
    pub(super) fn probe(&self, engine: &Engine) {
        let inner = &mut *self.lock();
        if self.is_full()
            && !inner.is_at_file_limit
            && inner.reserve.has_room_to_spare(engine.file_len())
        {
            self.is_full.store(false, Relaxed);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
