//! A checksum for each page of the tree's file.
//!
//! redb checks its own checksums only by reading the whole file, which takes too long for a start.
//! These let each page be checked as it is read instead.
//!
//! Their file has the CRC-32 of page `n` at byte `4 * n`, little-endian. Page 0 is redb's header,
//! which has its own, so its entry means nothing. redb never writes a page that its last commit
//! uses. So a crash can tear this file only in the entries of pages that are free.

use super::device::Device;
use super::fault::damaged;
use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, RwLock};

pub(super) const PAGE_BYTES: u64 = 4096;
const ENTRY_BYTES: usize = 4;

/// Entries go to their file in blocks of this many.
const BLOCK_ENTRIES: usize = 1024;

#[derive(Debug)]
pub(super) struct Checksums {
    device: Arc<dyn Device>,
    table: RwLock<Table>,
}

#[derive(Debug, Default)]
struct Table {
    entries: Vec<[u8; ENTRY_BYTES]>,
    unsynced_blocks: BTreeSet<usize>,
}

impl Checksums {
    pub(super) fn read(device: Arc<dyn Device>) -> io::Result<Self> {
        let mut entries = vec![[0; ENTRY_BYTES]; device.len()? as usize / ENTRY_BYTES];
        if !entries.is_empty() {
            device.read(0, entries.as_flattened_mut())?;
        }
        Ok(Self { device, table: RwLock::new(Table { entries, ..Table::default() }) })
    }

    /// Durably makes `device` hold the checksums of `data`, which must be known to be sound.
    pub(super) fn rebuild(device: Arc<dyn Device>, data: &dyn Device) -> io::Result<()> {
        const STEP_BYTES: u64 = 256 * PAGE_BYTES;
        let checksums = Self { device, table: RwLock::default() };
        let (len, mut pages) = (data.len()? / PAGE_BYTES * PAGE_BYTES, Vec::new());
        for offset in (0..len).step_by(STEP_BYTES as usize) {
            pages.resize(STEP_BYTES.min(len - offset) as usize, 0);
            data.read(offset, &mut pages)?;
            checksums.note(offset, &pages);
        }
        checksums.sync()
    }

    /// Notes the pages that are written at `offset`.
    pub(super) fn note(&self, offset: u64, pages: &[u8]) {
        for (page, checksum) in checksums_of(offset, pages) {
            let table = &mut *self.table.write().unwrap();
            if table.entries.len() <= page {
                table.entries.resize(page + 1, [0; ENTRY_BYTES]);
            }
            table.entries[page] = checksum;
            table.unsynced_blocks.insert(page / BLOCK_ENTRIES);
        }
    }

    /// Fails unless the pages that were read at `offset` are those that were written there.
    pub(super) fn check(&self, offset: u64, pages: &[u8]) -> io::Result<()> {
        for (page, checksum) in checksums_of(offset, pages) {
            if self.table.read().unwrap().entries.get(page) != Some(&checksum) {
                return Err(damaged(format!(
                    "page {page} of the data file fails its checksum: stop the server and run `verify`"
                )));
            }
        }
        Ok(())
    }

    /// No page may be noted meanwhile. After a failure the next call writes the same blocks again,
    /// since the system may have dropped them.
    pub(super) fn sync(&self) -> io::Result<()> {
        let blocks = self.table.read().unwrap().unsynced_blocks.clone();
        if blocks.is_empty() {
            return Ok(());
        }
        for block in blocks {
            let table = self.table.read().unwrap();
            let entries =
                table.entries.chunks(BLOCK_ENTRIES).nth(block).unwrap_or_default().to_vec();
            drop(table);
            self.device
                .write((block * BLOCK_ENTRIES * ENTRY_BYTES) as u64, entries.as_flattened())?;
        }
        self.device.sync()?;
        self.table.write().unwrap().unsynced_blocks.clear();
        Ok(())
    }
}

/// The number and the checksum of each page.
fn checksums_of(offset: u64, pages: &[u8]) -> impl Iterator<Item = (usize, [u8; ENTRY_BYTES])> {
    let is_aligned = [offset, pages.len() as u64].iter().all(|it| it.is_multiple_of(PAGE_BYTES));
    assert!(is_aligned, "redb reads and writes whole pages");
    let checksums =
        pages.chunks(PAGE_BYTES as usize).map(|page| crc32fast::hash(page).to_le_bytes());
    ((offset / PAGE_BYTES) as usize..).zip(checksums)
}
