//! The number of the last acknowledged write, kept outside the database.
//!
//! After a crash, redb takes a last commit that fails its checksums for one that was cut short, and
//! falls back to the commit before. That is wrong if the commit was acknowledged and damaged later.
//! This file tells the two apart. It is written after each commit and never synced, so it costs no
//! wait for the disk. After a power cut it may be behind, but it is never ahead.

use super::device::Device;
use super::fault::Fallible;
use std::sync::Arc;
use std::{io, mem};

pub(super) const LAST_COMMIT_FILE: &str = "last-commit";

pub(super) struct LastCommit {
    device: Arc<dyn Device>,
    sequence: u64,
}

impl LastCommit {
    /// A file that is empty or torn promises nothing.
    pub(super) fn read(device: Arc<dyn Device>) -> io::Result<Self> {
        let mut text = line(0).into_bytes();
        if device.len()? >= text.len() as u64 {
            device.read(0, &mut text)?;
        }
        let number = str::from_utf8(&text).ok().and_then(|text| text.split_once(' '));
        let sequence = number.and_then(|(number, _checksum)| number.parse().ok());
        let sequence = sequence.filter(|&sequence| line(sequence).as_bytes() == text).unwrap_or(0);
        Ok(Self { device, sequence })
    }

    /// Fails if a database whose last write is `sequence` has lost acknowledged writes.
    pub(super) fn check(&self, sequence: u64) -> Fallible<()> {
        if sequence >= self.sequence {
            return Ok(());
        }
        Err(redb::Error::Corrupted(format!(
            "write {} was acknowledged, but the data is sound only up to write {sequence}: restore \
             a backup, or remove the file {LAST_COMMIT_FILE} to go on without the later writes",
            self.sequence
        )))
    }

    pub(super) fn record(&mut self, sequence: u64) {
        if mem::replace(&mut self.sequence, sequence) != sequence {
            // The commit is durable regardless, and a stale number only checks less.
            _ = self.device.write(0, line(sequence).as_bytes());
        }
    }
}

/// Always of one length, so that each overwrites the last in place.
fn line(sequence: u64) -> String {
    format!("{sequence:020} {:08x}\n", crc32fast::hash(&sequence.to_le_bytes()))
}
