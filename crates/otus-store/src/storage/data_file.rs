//! The tree's file: its pages are checked as they are read, and its header goes to the disk last.
//!
//! redb never overwrites a page that its last commit uses, apart from the header at the start of
//! the file. A new header is kept back here until the pages that it names, and their checksums, are
//! durable. So after any crash, a page that fails its checksum has been damaged, and is not part of
//! a commit that was cut short.
//!
//! redb has no checksum for the flag that says which commit is the last, nor for the file's layout.
//! So the header's sector ends in the CRC-32 of the rest of it, little-endian. That is 0 in a file
//! that is new or of format 1, until its header is first written here.
//!
//! A failed sync cannot be retried. Linux marks the pages clean and keeps them in its cache, so the
//! next sync succeeds without writing them, and reads show a commit that the disk lacks. Putting
//! back the header of the last successful sync discards everything since, as a power cut would, and
//! leaves the doubtful pages unused until they are written again.

use super::checksums::{Checksums, PAGE_BYTES};
use super::device::Device;
use super::fault::{Fallible, damaged};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{iter, mem};

/// Covers redb's header, which fits in a sector so that it is written atomically.
const HEADER_BYTES: u64 = 512;

#[derive(Debug)]
pub(super) struct DataFile {
    device: Arc<dyn Device>,
    /// `None` while redb itself checks the whole file, and nothing is written.
    checksums: Option<Checksums>,
    progress: Mutex<Progress>,
    has_damage: AtomicBool,
    /// All that has been read, while [`discard_unread`](Self::discard_unread) wants to know.
    reads: Option<Mutex<Vec<Range<u64>>>>,
}

#[derive(Debug)]
struct Progress {
    /// The header and the length as of the last successful sync.
    synced_header: Vec<u8>,
    synced_len: u64,
    /// The header that reads see, and that the next sync ends by writing.
    header: Vec<u8>,
    has_new_pages: bool,
    /// The pages that have been written since the last successful sync.
    unsynced: Vec<Range<u64>>,
}

impl DataFile {
    /// Starts from what is on the disk. An earlier process may have left writes unsynced, or have
    /// ended straight after a sync that failed.
    pub(super) fn new(device: Arc<dyn Device>, checksums: Option<Checksums>) -> io::Result<Self> {
        // If this fails, the eviction discards those writes, on which nothing depends yet.
        _ = device.sync();
        device.evict_cache()?;
        let synced_len = device.len()?;
        let mut header = vec![0; synced_len.min(HEADER_BYTES) as usize];
        device.read(0, &mut header)?;
        if let Some((fields, checksum)) = header.split_last_chunk()
            && ![[0; 4], crc32fast::hash(fields).to_le_bytes()].contains(checksum)
        {
            return Err(damaged(
                "the data file's header fails its checksum, so restore a backup or promote a mirror"
                    .into(),
            ));
        }
        let (synced_header, unsynced) = (header.clone(), Vec::new());
        let progress =
            Progress { synced_header, synced_len, header, has_new_pages: false, unsynced };
        let (progress, has_damage) = (Mutex::new(progress), false.into());
        Ok(Self { device, checksums, progress, has_damage, reads: None })
    }

    /// Whether a read has met a damaged page.
    pub(super) fn has_damage(&self) -> bool {
        self.has_damage.load(Relaxed)
    }

    pub(super) fn len(&self) -> io::Result<u64> {
        self.device.len()
    }

    pub(super) fn set_len(&self, len: u64) -> io::Result<()> {
        self.progress.lock().unwrap().has_new_pages = true;
        self.device.set_len(len)
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if offset < PAGE_BYTES {
            let header = &self.progress.lock().unwrap().header;
            let part = header.get(offset as usize..offset as usize + out.len());
            out.copy_from_slice(part.ok_or(ErrorKind::UnexpectedEof)?);
            return Ok(());
        }
        self.device.read(offset, out)?;
        if let Some(reads) = &self.reads {
            reads.lock().unwrap().push(offset..offset + out.len() as u64);
        }
        let checked = self.checksums.as_ref().map_or(Ok(()), |it| it.check(offset, out));
        if let Err(damage) = &checked
            && !self.has_damage.swap(true, Relaxed)
        {
            tracing::error!("{damage}");
        }
        checked
    }

    pub(super) fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut progress = self.progress.lock().unwrap();
        if offset < PAGE_BYTES {
            progress.header[offset as usize..][..data.len()].copy_from_slice(data);
            return Ok(());
        }
        progress.has_new_pages = true;
        progress.unsynced.push(offset..offset + data.len() as u64);
        drop(progress);
        self.checksums().note(offset, data);
        self.device.write(offset, data)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let mut progress = self.progress.lock().unwrap();
        if progress.has_new_pages {
            self.checksums().sync()?;
            self.device.sync()?;
            progress.has_new_pages = false;
        }
        let len = self.device.len()?;
        if let Some((fields, checksum)) = progress.header.split_last_chunk_mut() {
            *checksum = crc32fast::hash(fields).to_le_bytes();
        }
        self.device.write(0, &progress.header)?;
        self.device.sync()?;
        progress.synced_header = progress.header.clone();
        progress.synced_len = len;
        progress.unsynced = Vec::new();
        Ok(())
    }

    /// Durably discards what was written after the last successful sync.
    pub(super) fn roll_back(&self) -> io::Result<()> {
        let mut progress = self.progress.lock().unwrap();
        progress.header = progress.synced_header.clone();
        self.device.write(0, &progress.header)?;
        self.device.sync()?;
        // Only now is the header on the disk known not to claim the greater length.
        if self.device.len()? > progress.synced_len {
            self.device.set_len(progress.synced_len)?;
            self.device.sync()?;
        }
        // A commit that filled the disk has written a random part of its pages. A smaller one would
        // want others, and the log could have none of that room.
        for pages in mem::take(&mut progress.unsynced) {
            self.device.discard(pages);
        }
        Ok(())
    }

    /// Gives the disk the room of every page that `read_all` does not read from the view that it is
    /// given, and says whether the system can do that. Nothing else may be using the file.
    pub(super) fn discard_unread(
        &self,
        read_all: impl FnOnce(&Arc<Self>) -> Fallible<()>,
    ) -> Fallible<bool> {
        let view = Self::new(self.device.clone(), None)?;
        let view = Arc::new(Self { reads: Some(Mutex::default()), ..view });
        read_all(&view)?;
        let reads = view.reads.iter().flat_map(|reads| mem::take(&mut *reads.lock().unwrap()));
        let mut used = Vec::from_iter(reads.chain(iter::once(self.len()?..u64::MAX)));
        used.sort_unstable_by_key(|pages| pages.start);
        let (mut start, mut is_done) = (PAGE_BYTES, true);
        for pages in used {
            if start < pages.start {
                is_done &= self.device.discard(start..pages.start);
            }
            start = start.max(pages.end);
        }
        Ok(is_done)
    }

    fn checksums(&self) -> &Checksums {
        self.checksums.as_ref().expect("a file that is only being checked is not written")
    }
}
