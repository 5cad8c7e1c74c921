//! The operating system's files and random numbers. No other part of the library reaches either.

use super::device::{Device, FileSystem, Random};
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};
use std::fs::{self, DirBuilder, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

#[derive(Debug)]
pub(super) struct System;

impl Random for System {
    fn fill(&self, bytes: &mut [u8]) -> io::Result<()> {
        getrandom::fill(bytes).map_err(|error| io::Error::other(error.to_string()))
    }
}

impl FileSystem for System {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        path.try_exists()
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(path)? {
            names.extend(entry?.file_name().into_string());
        }
        Ok(names)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        Ok(Arc::new(SystemFile::open(path)?))
    }

    fn open_locked(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        let mut opened = SystemFile::open(path)?;
        opened.file.try_lock()?;
        opened.is_locked = true;
        Ok(Arc::new(opened))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    /// Windows has no such call.
    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
    }
}

#[derive(Debug)]
struct SystemFile {
    /// Reads and writes at an offset, which each system spells differently.
    backend: FileBackend,
    file: File,
    is_locked: bool,
}

impl SystemFile {
    fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true);
        #[cfg(unix)]
        options.mode(0o600);
        let file = options.open(path)?;
        Ok(Self { backend: FileBackend::new(file.try_clone()?), file, is_locked: false })
    }
}

impl Drop for SystemFile {
    fn drop(&mut self) {
        if self.is_locked {
            // Closing is not enough while a child process being spawned shares the descriptor.
            _ = self.file.unlock();
        }
    }
}

impl Device for SystemFile {
    fn len(&self) -> io::Result<u64> {
        self.backend.len().map_err(to_io)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.backend.set_len(len).map_err(to_io)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.backend.read(offset, out).map_err(to_io)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.backend.write(offset, data).map_err(to_io)
    }

    fn sync(&self) -> io::Result<()> {
        self.backend.sync_data().map_err(to_io)
    }

    #[cfg(target_os = "linux")]
    fn discard(&self, range: std::ops::Range<u64>) -> bool {
        use rustix::fs::{FallocateFlags, fallocate};

        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fallocate(&self.file, hole, range.start, range.end - range.start).is_ok()
    }

    /// Linux is the system that keeps a page in its cache, as clean, after failing to write it.
    fn evict_cache(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
    }
}

fn to_io(error: BackendError) -> io::Error {
    match error {
        BackendError::Io(error) => error,
        other => io::Error::other(other.to_string()),
    }
}
