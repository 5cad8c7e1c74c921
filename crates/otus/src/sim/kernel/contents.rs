//! A file's bytes: as reads see them, and as a crash would leave them.
//!
//! A change is seen at once, and is durable after the next sync. Until then the disk may have any
//! of its sectors, in any combination with those of the other changes.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::random::Random;

pub(crate) const PAGE: u64 = 4096;
/// The most that a disk writes whole or not at all.
const SECTOR: u64 = 512;

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) visible: Pages,
    durable: Pages,
    unsynced: Vec<Change>,
}

/// A page that is missing reads as zeros, so a file may have holes of any size.
#[derive(Clone, Default)]
pub(crate) struct Pages {
    pub(crate) len: u64,
    pages: BTreeMap<u64, Arc<[u8; PAGE as usize]>>,
}

pub(crate) enum Change {
    Write(u64, Vec<u8>),
    SetLen(u64),
}

/// Cuts `len` bytes from `offset` on at each multiple of `unit`. Gives each piece's offset in the
/// file, and its place among the bytes.
fn pieces(offset: u64, len: usize, unit: u64) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (start, at) = (done, offset + done as u64);
        done = len.min(done + (unit - at % unit) as usize);
        (start < len).then_some((at, start..done))
    })
}

impl Pages {
    /// The bytes that it takes on the disk.
    pub(crate) fn space(&self) -> u64 {
        self.pages.len() as u64 * PAGE
    }

    pub(crate) fn read(&self, offset: u64, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.len.saturating_sub(offset).min(most as u64) as usize];
        for (at, range) in pieces(offset, bytes.len(), PAGE) {
            if let Some(page) = self.pages.get(&(at / PAGE)) {
                bytes[range.clone()].copy_from_slice(&page[(at % PAGE) as usize..][..range.len()]);
            }
        }
        bytes
    }

    /// How many of `len` bytes can be written at `offset`, with `free` bytes left on the disk.
    pub(crate) fn fitting(&self, offset: u64, len: usize, free: u64) -> usize {
        let mut new_pages =
            pieces(offset, len, PAGE).filter(|(at, _)| !self.pages.contains_key(&(at / PAGE)));
        let allowed = usize::try_from(free / PAGE).unwrap_or(usize::MAX);
        new_pages.nth(allowed).map_or(len, |(_, range)| range.start)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) {
        for (at, range) in pieces(offset, bytes.len(), PAGE) {
            let page = self.pages.entry(at / PAGE).or_insert_with(|| Arc::new([0; _]));
            Arc::make_mut(page)[(at % PAGE) as usize..][..range.len()]
                .copy_from_slice(&bytes[range]);
        }
        self.len = self.len.max(offset + bytes.len() as u64);
    }

    fn set_len(&mut self, len: u64) {
        self.pages.split_off(&len.div_ceil(PAGE));
        if let Some(last) = self.pages.get_mut(&(len / PAGE)) {
            Arc::make_mut(last)[(len % PAGE) as usize..].fill(0);
        }
        self.len = len;
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::Write(offset, bytes) => self.write(*offset, bytes),
            Change::SetLen(len) => self.set_len(*len),
        }
    }
}

impl Contents {
    pub(crate) fn change(&mut self, change: Change) {
        self.visible.apply(&change);
        self.unsynced.push(change);
    }

    pub(crate) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| self.durable.apply(&change));
    }

    /// Makes some of the unsynced changes durable, and forgets the rest, which reads still see. That
    /// is what a failed sync does on Linux: the next one succeeds, and has nothing to write.
    pub(crate) fn sync_some(&mut self, random: &mut Random) {
        let changes = mem::take(&mut self.unsynced);
        let count = changes.len() as u64;
        // The changes that get through whole. Of the others: none, a start of the next, or any parts.
        let (whole, has_start, is_scattered) = match random.below(if count == 0 { 0 } else { 10 }) {
            0..3 => (0, false, false),
            3 => (count, false, false),
            4..6 => (random.below(count), false, false),
            6..8 => (random.below(count), true, false),
            _ => (0, false, true),
        };
        let (whole, rest) = changes.split_at(whole as usize);
        whole.iter().for_each(|change| self.durable.apply(change));
        if let Some(Change::Write(offset, bytes)) = rest.first().filter(|_| has_start) {
            let len = random.below(bytes.len() as u64) as usize;
            // A file can end anywhere, but old bytes are replaced by whole sectors.
            let is_appended = |at: u64| at >= self.durable.len;
            let end = offset + len as u64;
            let end = if is_appended(end) { end } else { end - end % SECTOR };
            if end > *offset {
                self.durable.write(*offset, &bytes[..(end - offset) as usize]);
            }
        }
        for change in rest.iter().filter(|_| is_scattered) {
            match change {
                Change::Write(offset, bytes) => pieces(*offset, bytes.len(), SECTOR)
                    .filter(|_| random.one_in(2))
                    .for_each(|(at, range)| self.durable.write(at, &bytes[range])),
                Change::SetLen(len) if random.one_in(2) => self.durable.set_len(*len),
                Change::SetLen(_) => {}
            }
        }
    }

    pub(crate) fn crash(&mut self, random: &mut Random) {
        self.sync_some(random);
        self.visible = self.durable.clone();
    }
}
