//! The one writer of a store: it appends to the log, keeps the backlog and the log within their
//! bounds, and makes room when the disk is full.
//!
//! Writes that add data must leave the [`Reserve`] alone, and writes that only remove data may use
//! it. Before a write is refused for lack of room, the store gives up what it can spare: most of
//! the log, and the free pages inside the data file.

use super::engine::{Engine, store_records};
use super::fault::{Fallible, is_disk_full};
use super::log::{Appender, Entry, Group};
use super::recent::Value;
use super::reserve::Reserve;
use super::schema::Change;
use super::snapshot::Snapshot;
use redb::CompactionMode;
use std::io::{self, ErrorKind};
use std::sync::Arc;

/// A file of this size is compacted in about a second. Reads wait for that, so a larger file is
/// compacted unasked only if a hundredth of the rest can be gained.
const SMALL_FILE_BYTES: u64 = 256 << 20;

/// Less than this is not worth an attempt at making room.
const SMALL_GAIN_BYTES: u64 = 64 << 10;

/// How much of the log a compaction that was asked for keeps.
const COMPACTED_LOG_BYTES: u64 = 1 << 20;

/// How much a checkpoint on a full disk puts into the tree at a time. It goes on to the next size
/// when one finds no room. Each page that a step changes takes new room, which the data file keeps,
/// so larger steps would leave none for the log or for a compaction.
const STEP_BYTES: [usize; 2] = [64 << 10, 4 << 10];

/// What a write does to the amount of data.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    /// It adds up to this many bytes.
    Adds(u64),
    OnlyRemoves,
}

/// Writes that are ready for the log.
pub(super) struct Plan {
    /// The store as it will be after them.
    pub(super) draft: Snapshot,
    group: Group,
    /// The bytes of the records that they remove or replace.
    removed: u64,
}

impl Plan {
    pub(super) fn new(latest: &Snapshot) -> Self {
        Self { draft: latest.draft(), group: Group::default(), removed: 0 }
    }

    /// Adds the changes that take the store to write `sequence` of `run`.
    pub(super) fn add(&mut self, sequence: u64, run: u64, changes: Vec<Change>) -> Fallible<()> {
        self.removed += self.draft.make(sequence, run, &changes)?;
        self.group.push(&Entry { sequence, run, changes, records: self.draft.records });
        Ok(())
    }
}

pub(super) struct Writer {
    engine: Arc<Engine>,
    appender: Appender,
    reserve: Reserve,
    /// The size that the log is cut to, once the tree has its writes.
    log_bytes: u64,
    /// At this backlog a write waits for a checkpoint.
    max_backlog: u64,
    /// Bytes of records removed or replaced since the last compaction.
    removed: u64,
    /// Whether the last write that added data found no room, and none has appeared since.
    pub(super) is_full: bool,
    /// Whether that write met the limit on file size, rather than the end of the disk.
    is_at_file_limit: bool,
    /// Set while the tree has no room for its backlog, to what `removed` was then. Trying again
    /// costs a checkpoint, so it waits until something has changed.
    stuck_at: Option<u64>,
}

impl Writer {
    pub(super) fn new(
        engine: Arc<Engine>,
        appender: Appender,
        reserve: Reserve,
        log_bytes: u64,
        max_backlog: u64,
    ) -> Self {
        Self {
            engine,
            appender,
            reserve,
            log_bytes,
            max_backlog,
            // What earlier runs removed is unknown, and may be a lot.
            removed: u64::MAX / 2,
            is_full: false,
            is_at_file_limit: false,
            stuck_at: None,
        }
    }

    /// Whether the log has failed, and has not yet worked again.
    pub(super) fn has_failed(&self) -> bool {
        !self.appender.is_sound()
    }

    /// Logs what `plan` makes of the latest snapshot, and lets readers see it.
    pub(super) fn log<T>(
        &mut self,
        effect: Effect,
        plan: impl Fn(&Snapshot) -> Fallible<(Plan, T)>,
    ) -> Fallible<T> {
        self.write(effect, |this| {
            let (Plan { mut draft, group, removed }, output) =
                this.engine.try_read(|it| plan(it))?;
            if !group.is_empty() {
                this.appender.append(this.engine.snapshot().sequence(), &group)?;
                this.removed += removed;
                draft.log = this.appender.log().clone();
                this.engine.advance(draft);
                // The writes are durable regardless, and the next append reports a lasting failure.
                _ = this.tidy();
            }
            Ok(output)
        })
    }

    /// Runs `work`, and if the disk is full makes room and runs it again.
    pub(super) fn write<T>(
        &mut self,
        effect: Effect,
        work: impl Fn(&mut Self) -> Fallible<T>,
    ) -> Fallible<T> {
        match effect {
            Effect::Adds(bytes) => self.add(bytes, work),
            Effect::OnlyRemoves => self.remove(work),
        }
    }

    fn add<T>(&mut self, bytes: u64, work: impl Fn(&mut Self) -> Fallible<T>) -> Fallible<T> {
        let attempt = |this: &mut Self| {
            if this.stuck_at.is_some() || this.engine.backlog() >= this.max_backlog {
                this.settle()?;
            }
            this.reserve.fill(this.engine.file_len(), this.engine.backlog() + bytes)?;
            work(this)
        };
        let before = self.engine.position();
        let mut result = attempt(self);
        if is_disk_full(&result) && self.reclaim(bytes) {
            result = attempt(self);
        }
        if is_disk_full(&result) {
            self.note_full(&result);
            // What was taken for the refused write goes back, for the log and for the tree.
            self.reserve.give_back_excess(self.engine.file_len(), self.engine.backlog());
        } else if self.is_full && self.engine.position() != before {
            self.is_full = false;
            self.is_at_file_limit = false;
        }
        result
    }

    fn remove<T>(&mut self, work: impl Fn(&mut Self) -> Fallible<T>) -> Fallible<T> {
        if self.engine.backlog() >= self.max_backlog {
            // Deletes go on without it, since they may be what it needs.
            _ = self.settle();
        }
        let mut result = work(self);
        if is_disk_full(&result) {
            self.note_full(&result);
            if self.reserve.release_some(self.engine.file_len()) {
                result = work(self);
            }
        }
        if is_disk_full(&result) {
            self.reclaim(0);
            self.reserve.release();
            result = work(self);
            self.refill();
        }
        result
    }

    fn note_full<T>(&mut self, refused: &Fallible<T>) {
        self.is_full = true;
        self.is_at_file_limit |= matches!(
            refused,
            Err(redb::Error::Io(error)) if error.kind() == ErrorKind::FileTooLarge
        );
    }

    /// Other programs must not get the space that the next delete needs.
    fn refill(&mut self) {
        _ = self.reserve.fill(self.engine.file_len(), 0);
    }

    /// Ends a segment that is long enough, and lets go of what a checkpoint has made needless.
    pub(super) fn tidy(&mut self) -> io::Result<()> {
        self.shorten_log(u64::MAX, self.log_bytes, u64::MAX)
    }

    /// Ends the last segment if it has `segment_bytes`, and cuts the log down to `log_bytes`. It
    /// keeps the writes that the tree lacks, and those after `keep_after`.
    fn shorten_log(
        &mut self,
        segment_bytes: u64,
        log_bytes: u64,
        keep_after: u64,
    ) -> io::Result<()> {
        let latest = self.engine.snapshot();
        let keep_after = keep_after.min(latest.tree.sequence);
        // On a full disk, the first trim makes the room for a new segment.
        let shortened = self.appender.trim(log_bytes, keep_after).and_then(|()| {
            self.appender.end_segment_at(segment_bytes)?;
            self.appender.trim(log_bytes, keep_after)
        });
        if latest.can_prune() || !latest.log.is_same_as(self.appender.log()) {
            let mut draft = Snapshot::clone(&latest);
            if draft.can_prune() {
                draft.prune();
            }
            draft.log = self.appender.log().clone();
            self.engine.advance(draft);
        }
        shortened
    }

    /// Has the tree take all writes, and then leaves an empty log.
    pub(super) fn empty_log(&mut self) -> Fallible<()> {
        self.settle()?;
        let restarted = self.appender.restart_after(self.engine.snapshot().sequence());
        Ok(restarted.and(self.tidy())?)
    }

    /// Makes a checkpoint, with the reserve if it has to.
    fn settle(&mut self) -> Fallible<()> {
        let is_unchanged = self.stuck_at.is_some_and(|then| self.removed < then + SMALL_GAIN_BYTES);
        if is_unchanged && self.engine.backlog() > SMALL_GAIN_BYTES {
            return Err(io::Error::new(ErrorKind::StorageFull, "the data file cannot grow").into());
        }
        let mut result = self.engine.checkpoint();
        if is_disk_full(&result) {
            result = self.checkpoint_in_steps();
            self.refill();
        }
        self.stuck_at = is_disk_full(&result).then_some(self.removed);
        if self.stuck_at.is_some() {
            self.note_full(&result);
        }
        result
    }

    /// Each step can use the pages that the last has freed, and the deletes come first. The tree's
    /// position moves only at the end, so a crash in between has all of it replayed.
    fn checkpoint_in_steps(&mut self) -> Fallible<()> {
        let latest = self.engine.snapshot();
        let (deletes, puts): (Vec<_>, Vec<_>) = latest.backlog().partition(|it| it.1.is_none());
        // It would keep the tree's pages from being used again.
        drop(latest);
        self.reserve.release();
        self.store_in_steps(&deletes)?;
        // The puts must leave room for more deletes.
        self.reserve.take_minimum(self.engine.file_len());
        let stored = self.store_in_steps(&puts);
        if is_disk_full(&stored) && self.removed > SMALL_GAIN_BYTES {
            // redb may prefer holes in its file, which need room, to the pages that are free.
            self.reserve.release();
            self.shrink_tree(CompactionMode::Balanced)?;
            self.reserve.take_minimum(self.engine.file_len());
            self.store_in_steps(&puts)?;
        } else {
            stored?;
        }
        self.reserve.release();
        self.engine.free_unused_pages()?;
        self.engine.finish_checkpoint()
    }

    fn store_in_steps(&self, mut records: &[(Arc<str>, Value)]) -> Fallible<()> {
        let mut sizes = &STEP_BYTES[..];
        while !records.is_empty() {
            let mut bytes = 0;
            let fitting = records.iter().take_while(|(key, value)| {
                bytes += key.len() + value.as_deref().map_or(0, <[u8]>::len);
                bytes <= sizes[0]
            });
            let (step, rest) = records.split_at(fitting.count().max(1));
            let stored = self.engine.amend(|txn| store_records(txn, step.iter().cloned()));
            if is_disk_full(&stored) && sizes.len() > 1 {
                sizes = &sizes[1..];
            } else {
                stored?;
                records = rest;
            }
            self.engine.free_unused_pages()?;
        }
        Ok(())
    }

    /// Gives up what can be spared for a write of `needed` bytes, and says whether there was any.
    /// Its failures show in the write that is tried next.
    fn reclaim(&mut self, needed: u64) -> bool {
        let had_backlog = self.engine.backlog() > 0;
        let has_settled = self.settle().is_ok();
        let log_bytes = self.appender.log().bytes();
        let large_part = self.engine.file_len().saturating_sub(SMALL_FILE_BYTES) / 100;
        let can_compact = has_settled && self.removed > needed && self.removed >= large_part;
        let can_trim =
            log_bytes > SMALL_GAIN_BYTES && (has_settled || needed == 0 || self.has_old_log());
        if !(has_settled && had_backlog || can_trim || can_compact) {
            return false;
        }
        if !self.is_full {
            tracing::warn!(
                "the disk is full: shortening the log, and compacting the data if it helps"
            );
        }
        self.reserve.release();
        _ = self.shorten_log(SMALL_GAIN_BYTES, log_bytes / 16, u64::MAX);
        if can_compact {
            _ = self.shrink_tree(CompactionMode::Balanced);
        }
        self.refill();
        true
    }

    /// Whether the log has a segment that the tree does not need.
    fn has_old_log(&self) -> bool {
        self.appender.log().has_segment_before(self.engine.snapshot().tree.sequence)
    }

    /// Like [`settle`](Self::settle), even if nothing has changed since that last found no room.
    pub(super) fn settle_now(&mut self) -> Fallible<()> {
        self.stuck_at = None;
        self.settle()
    }

    /// Shrinks the data file as far as it can. The log keeps the writes after `keep_after`.
    pub(super) fn compact(&mut self, keep_after: u64) -> Fallible<()> {
        let log_bytes = COMPACTED_LOG_BYTES.min(self.log_bytes);
        let shrink = |this: &mut Self, mode| {
            this.shorten_log(COMPACTED_LOG_BYTES, log_bytes, keep_after)?;
            this.shrink_tree(mode)
        };
        // The thorough mode rewrites pages, and so needs room. The other needs much less.
        let mut shrunk = shrink(self, CompactionMode::Maximum);
        if is_disk_full(&shrunk) {
            self.reserve.release();
            shrunk = shrink(self, CompactionMode::Balanced);
        }
        self.reserve.give_back_excess(self.engine.file_len(), 0);
        self.refill();
        shrunk
    }

    fn shrink_tree(&mut self, mode: CompactionMode) -> Fallible<()> {
        self.removed = 0;
        self.engine.free_unused_pages()?;
        // redb grows its file by doubling it. If a limit on file size forbids that, a file with no
        // free pages could take no write at all.
        if self.reserve.allows_file_of(2 * self.engine.used_bytes()? + (1 << 20)) {
            let compacted = self.engine.compact(mode);
            // Even this mode needs room if the pages that it moves go where the file has holes.
            let is_last_resort = mode == CompactionMode::Balanced && is_disk_full(&compacted);
            if !(is_last_resort && self.engine.discard_free_pages()?) {
                compacted?;
            }
        }
        Ok(())
    }

    /// Notices a disk that works again, and room that has appeared on a full one.
    pub(super) fn probe(&mut self) {
        _ = self.tidy();
        _ = self.engine.recover();
        if self.is_full
            && !self.is_at_file_limit
            && self.reserve.has_room_to_spare(self.engine.file_len(), self.engine.backlog())
        {
            self.stuck_at = None;
            self.is_full = false;
        }
    }
}
