//! The database's file, and how it is taken back to its last successful sync.
//!
//! A failed sync cannot be retried. Linux marks the pages clean and keeps them in its cache, so the
//! next sync succeeds without writing them, and reads show a commit that the disk lacks. Anything
//! built on that commit would be lost with the cache.
//!
//! redb never overwrites a page that its last commit uses, apart from the header at the start of
//! the file. So putting back the header of the last successful sync discards everything since, as a
//! power cut would, and leaves the doubtful pages unused until they are written again.

use super::device::Device;
use std::io;
use std::sync::{Arc, Mutex};

/// Covers redb's header, which fits in a sector so that it is written atomically.
const HEADER_BYTES: u64 = 512;

#[derive(Debug)]
pub(super) struct DataFile {
    pub(super) device: Arc<dyn Device>,
    synced: Mutex<Checkpoint>,
}

#[derive(Debug)]
struct Checkpoint {
    header: Vec<u8>,
    len: u64,
}

impl Checkpoint {
    fn of(device: &dyn Device) -> io::Result<Self> {
        let len = device.len()?;
        let mut header = vec![0; len.min(HEADER_BYTES) as usize];
        device.read(0, &mut header)?;
        Ok(Self { header, len })
    }
}

impl DataFile {
    /// Starts from what is on the disk. An earlier process may have left writes unsynced, or have
    /// ended straight after a sync that failed.
    pub(super) fn new(device: Arc<dyn Device>) -> io::Result<Self> {
        // If this fails, the eviction discards those writes, none of which was acknowledged.
        _ = device.sync();
        device.evict_cache()?;
        Ok(Self { synced: Mutex::new(Checkpoint::of(&*device)?), device })
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.device.sync()?;
        *self.synced.lock().unwrap() = Checkpoint::of(&*self.device)?;
        Ok(())
    }

    /// Durably discards what was written after the last successful sync.
    pub(super) fn roll_back(&self) -> io::Result<()> {
        let synced = self.synced.lock().unwrap();
        self.device.write(0, &synced.header)?;
        self.device.sync()?;
        // Only now is the header on the disk known not to claim the greater length.
        if self.device.len()? > synced.len {
            self.device.set_len(synced.len)?;
            self.device.sync()?;
        }
        Ok(())
    }
}
