//! All changes to the log's files.
//!
//! After a failure nothing is known of the bytes past the last durable frame, nor of a name that
//! was being added or removed. Nothing more is appended until [`Appender::repair`] has durably
//! removed those, so a write that failed never turns up among later ones.

use super::frame::{self, FRAME_HEADER_BYTES, Frame, Group, SEGMENT_HEADER_BYTES};
use super::{Log, Segment, name_of};
use crate::storage::folder::Folder;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A segment is filled with zeros up to this far ahead of small appends. Their syncs then change
/// neither the file's length nor its blocks, which spares the file system a commit of its journal.
const MAX_ZEROS_AHEAD: u64 = 256 << 10;
const ZEROS: [u8; 4096] = [0; 4096];

pub(in crate::storage) struct Appender {
    folder: Arc<Folder>,
    log: Log,
    /// The last write of the last segment.
    last: u64,
    /// How far the last segment has been written, with frames or with zeros.
    filled: u64,
    /// Whether the last segment may have more than its durable frames.
    has_doubtful_end: bool,
    /// Segments that are not part of the log, and may still have their files. Oldest first.
    strays: Vec<u64>,
    /// Whether this process has made the folder's version and names durable.
    is_folder_confirmed: bool,
    /// A segment is ended once it has this size.
    segment_bytes: u64,
}

impl Appender {
    /// Takes over what a start has found, and changes nothing yet.
    pub(super) fn new(folder: Arc<Folder>, log: Log, last: u64, strays: Vec<u64>) -> Self {
        Self {
            folder,
            log,
            last,
            filled: 0,
            has_doubtful_end: true,
            strays,
            is_folder_confirmed: false,
            segment_bytes: u64::MAX,
        }
    }

    /// Starts the log of a folder that has none, and is not yet a store of this format.
    pub(in crate::storage) fn create(folder: &Arc<Folder>, after: u64) -> io::Result<Self> {
        let new = Self::new(folder.clone(), Log::default(), after, Vec::new());
        let mut this = Self { is_folder_confirmed: true, ..new };
        this.restart_after(after)?;
        Ok(this)
    }

    pub(in crate::storage) fn with_segments_of(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    pub(in crate::storage) fn log(&self) -> &Log {
        &self.log
    }

    /// Whether nothing is left to repair.
    pub(in crate::storage) fn is_sound(&self) -> bool {
        self.is_folder_confirmed && self.strays.is_empty() && !self.has_doubtful_end
    }

    pub(in crate::storage) fn repair(&mut self) -> io::Result<()> {
        if !self.is_folder_confirmed {
            self.folder.confirm()?;
            self.is_folder_confirmed = true;
        }
        // One at a time, so that a crash leaves no gap between the segments that stay.
        while let Some(&stray) = self.strays.first() {
            self.folder.remove_durably(&name_of(stray))?;
            self.strays.remove(0);
        }
        if self.has_doubtful_end {
            if let Some(segment) = self.log.0.last() {
                self.filled = segment.len.load(Relaxed);
                segment.device.set_len(self.filled)?;
                segment.device.sync()?;
                mark_end(segment, self.last, false);
            }
            self.has_doubtful_end = false;
        }
        Ok(())
    }

    /// Durably appends a group that follows the write `after`. After a failure, a start may still
    /// find the first of its writes, unless a repair has succeeded since.
    pub(in crate::storage) fn append(&mut self, after: u64, group: &Group) -> io::Result<()> {
        self.repair()?;
        if self.last != after || self.log.0.is_empty() {
            // The tree has taken the writes in between directly, as it does a mirror's full copy.
            self.restart_after(after)?;
        }
        let segment = self.log.0.last().expect("a restart leaves a segment").clone();
        let start = segment.len.load(Relaxed);
        let mut bytes = Vec::with_capacity(group.bytes() + FRAME_HEADER_BYTES);
        let mut ends = Vec::new();
        for (frame, entries) in group.frames(after) {
            frame.encode(&segment.marker, &mut bytes);
            bytes.extend_from_slice(entries);
            ends.push((frame.last, start + bytes.len() as u64));
        }
        let end = start + bytes.len() as u64;
        self.has_doubtful_end = true;
        let written = segment.device.write(start, &bytes).and_then(|()| {
            self.fill_ahead(&segment, end, bytes.len() as u64);
            segment.device.sync()
        });
        if written.is_err() {
            // If this fails as well, the next append tries again and reports why.
            _ = self.repair();
            return written;
        }
        for (last, offset) in ends {
            segment.note(last, offset);
            self.last = last;
        }
        segment.len.store(end, Relaxed);
        self.has_doubtful_end = false;
        mark_end(&segment, self.last, false);
        Ok(())
    }

    fn fill_ahead(&mut self, segment: &Segment, end: u64, appended: u64) {
        let (ahead, block) = (MAX_ZEROS_AHEAD.min(self.segment_bytes / 8), ZEROS.len() as u64);
        if end + FRAME_HEADER_BYTES as u64 > self.filled && appended * 4 <= ahead {
            self.filled = end;
            while self.filled < end + ahead {
                let zeros = &ZEROS[(self.filled % block) as usize..];
                // They only save time, so a disk without room for them is no failure.
                if segment.device.write(self.filled, zeros).is_err() {
                    break;
                }
                self.filled += zeros.len() as u64;
            }
        }
    }

    /// Starts another segment if the last has frames, and at least `bytes` or its usual size.
    pub(in crate::storage) fn end_segment_at(&mut self, bytes: u64) -> io::Result<()> {
        match self.log.0.last() {
            Some(segment)
                if segment.after < self.last
                    && segment.len.load(Relaxed) >= bytes.min(self.segment_bytes) =>
            {
                self.add_segment(self.last)
            }
            _ => Ok(()),
        }
    }

    /// Removes the oldest segments while the log is larger than `max_bytes`, but keeps the writes
    /// after `keep_after`.
    pub(in crate::storage) fn trim(&mut self, max_bytes: u64, keep_after: u64) -> io::Result<()> {
        while self.log.has_segment_before(keep_after) && self.log.bytes() > max_bytes {
            self.strays.push(self.log.0[0].after);
            self.log = Log(self.log.0[1..].into());
        }
        self.repair()
    }

    /// Leaves an empty log that follows the write `after`, which the tree must have.
    pub(in crate::storage) fn restart_after(&mut self, after: u64) -> io::Result<()> {
        if self.log.0.last().is_none_or(|segment| segment.after != after) {
            self.add_segment(after)?;
        }
        self.trim(0, after)
    }

    fn add_segment(&mut self, after: u64) -> io::Result<()> {
        self.repair()?;
        // Until it is whole, a start must not find it beside a segment that has gone further.
        self.strays.push(after);
        let added = self.write_segment(after);
        if added.is_err() {
            _ = self.repair();
        }
        let segment = added?;
        self.strays.clear();
        if let Some(former) = self.log.0.last() {
            mark_end(former, self.last, true);
            _ = former.device.set_len(former.len.load(Relaxed) + FRAME_HEADER_BYTES as u64);
        }
        self.log = Log(self.log.0.iter().cloned().chain([segment]).collect());
        self.last = after;
        self.filled = SEGMENT_HEADER_BYTES as u64;
        Ok(())
    }

    fn write_segment(&self, after: u64) -> io::Result<Arc<Segment>> {
        let mut marker = [0; 8];
        self.folder.random.fill(&mut marker)?;
        let device = self.folder.emptied_file(&name_of(after))?;
        device.write(0, &frame::encode_segment_header(&marker, after))?;
        device.sync()?;
        self.folder.sync()?;
        Ok(Segment::new(after, marker, device, SEGMENT_HEADER_BYTES as u64))
    }
}

/// Vouches for the last frame, so that a start can tell damage to it from an append that was cut
/// short. The next append overwrites the mark. It is not synced, since it only adds to the checks.
fn mark_end(segment: &Segment, last: u64, is_final: bool) {
    let mut mark = Vec::with_capacity(FRAME_HEADER_BYTES);
    Frame::end_mark(last, is_final).encode(&segment.marker, &mut mark);
    _ = segment.device.write(segment.len.load(Relaxed), &mark);
}
