//! Disk space that is set aside, so that a full disk can still be given room.
//!
//! A delete is appended to the log, and the tree writes new pages before it frees any. So on a disk
//! with no room at all nothing could be deleted. The reserve has a *base* for that, and beyond it
//! room for the tree to take the writes that have been acknowledged.

use super::device::Device;
use std::io::{self, ErrorKind};
use std::sync::Arc;

const MAX_BASE_BYTES: u64 = 16 << 20;
const STEP_BYTES: u64 = 64 << 10;

pub(super) struct Reserve {
    device: Arc<dyn Device>,
    held: u64,
    min_bytes: u64,
}

impl Reserve {
    pub(super) fn new(device: Arc<dyn Device>, min_bytes: u64) -> io::Result<Self> {
        // A file of an odd length was left by a crash during `allows_file_of`, and has holes.
        let held = Some(device.len()?).filter(|len| len % 2 == 0).unwrap_or(0);
        Ok(Self { device, held, min_bytes })
    }

    /// Takes what a data file of `data_len` bytes with a `backlog` should have in reserve, or as
    /// much of it as there is. It fails if more than half of the base is lacking.
    pub(super) fn fill(&mut self, data_len: u64, backlog: u64) -> io::Result<()> {
        // The tree's pages may be only half full.
        let (base, for_backlog) = (self.base(data_len), 2 * backlog);
        match self.grow_to(base + for_backlog) {
            // A limit on each file's size leaves the disk itself with room.
            Err(error)
                if self.held < base / 2 + for_backlog
                    && error.kind() != ErrorKind::FileTooLarge =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Takes half of the base, or as much of that as there is.
    pub(super) fn take_minimum(&mut self, data_len: u64) {
        _ = self.grow_to(self.base(data_len) / 2);
    }

    /// Gives all the space to the disk.
    pub(super) fn release(&mut self) {
        self.shrink_to(0);
    }

    /// Gives up what it has beyond the need of `backlog`.
    pub(super) fn give_back_excess(&mut self, data_len: u64, backlog: u64) {
        self.shrink_to(self.base(data_len) + 2 * backlog);
    }

    /// Gives the disk room for a few more appends, and says whether half of the base is left.
    pub(super) fn release_some(&mut self, data_len: u64) -> bool {
        let base = self.base(data_len);
        self.shrink_to(self.held.saturating_sub(base / 4));
        self.held >= base / 2
    }

    /// Whether the disk has room for the reserve, and for its base again.
    pub(super) fn has_room_to_spare(&mut self, data_len: u64, backlog: u64) -> bool {
        let (base, held) = (self.base(data_len), self.held);
        let kept = held.max(base + 2 * backlog);
        let has_room = self.grow_to(kept + base).is_ok();
        self.shrink_to(if has_room { kept } else { held.max(base) });
        has_room
    }

    /// Whether `len` is within the limit on the size of a file. It takes no space to find out.
    pub(super) fn allows_file_of(&self, len: u64) -> bool {
        let outcome = self.device.set_len(len.max(self.held) | 1);
        _ = self.device.set_len(self.held);
        !outcome.is_err_and(|error| error.kind() == ErrorKind::FileTooLarge)
    }

    fn grow_to(&mut self, target: u64) -> io::Result<()> {
        while self.held < target {
            // Zeros would take no space on a file system that compresses.
            let mut filler = vec![0; STEP_BYTES as usize];
            fastrand::Rng::with_seed(self.held).fill(&mut filler);
            self.device.write(self.held, &filler)?;
            self.held += STEP_BYTES;
        }
        Ok(())
    }

    fn shrink_to(&mut self, len: u64) {
        let len = len.min(self.held) / 2 * 2;
        // If the space stays taken, the write that needed it reports the full disk.
        if self.device.set_len(len).is_ok() {
            self.held = len;
        }
    }

    fn base(&self, data_len: u64) -> u64 {
        (data_len / 32).clamp(self.min_bytes, MAX_BASE_BYTES)
    }
}
