//! Disk space that is set aside for deletes. In a copy-on-write tree a delete writes new pages
//! before it frees any, so on a disk with no room at all nothing could be deleted.

use super::device::Device;
use std::io::{self, ErrorKind};
use std::sync::Arc;

const MAX_BYTES: u64 = 16 << 20;
const STEP_BYTES: u64 = 64 << 10;

pub(super) struct Reserve {
    device: Arc<dyn Device>,
    held: u64,
    min_bytes: u64,
}

impl Reserve {
    pub(super) fn new(device: Arc<dyn Device>, min_bytes: u64) -> io::Result<Self> {
        // A longer file was left by a crash during `allows_file_of`, and has holes.
        let held = Some(device.len()?).filter(|&len| len <= MAX_BYTES).unwrap_or(0);
        device.set_len(held)?;
        Ok(Self { device, held, min_bytes })
    }

    /// Takes what a data file of `data_len` bytes should have in reserve, or as much of it as there
    /// is. It fails if that is less than half.
    pub(super) fn fill(&mut self, data_len: u64) -> io::Result<()> {
        let target = self.target(data_len);
        match self.grow_to(target) {
            // A limit on each file's size leaves the disk itself with room.
            Err(error) if self.held < target / 2 && error.kind() != ErrorKind::FileTooLarge => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Gives all the space to the disk.
    pub(super) fn release(&mut self) {
        self.shrink_to(0);
    }

    /// Whether the disk has room for the reserve, and for as much again.
    pub(super) fn has_room_to_spare(&mut self, data_len: u64) -> bool {
        let has_room = self.grow_to(2 * self.target(data_len)).is_ok();
        self.shrink_to(self.target(data_len));
        has_room
    }

    /// Whether `len` is within the limit on the size of a file. It takes no space to find out.
    pub(super) fn allows_file_of(&self, len: u64) -> bool {
        let outcome = self.device.set_len(len.max(self.held));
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
        let len = len.min(self.held);
        // If the space stays taken, the write that needed it reports the full disk.
        if self.device.set_len(len).is_ok() {
            self.held = len;
        }
    }

    fn target(&self, data_len: u64) -> u64 {
        (data_len / 32).clamp(self.min_bytes, MAX_BYTES)
    }
}
