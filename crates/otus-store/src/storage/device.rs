//! The files of an open store, behind a trait so that tests can supply a disk that fails.

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};
use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::sync::Arc;

/// One file. Reads and writes are whole, or they fail.
pub(super) trait Device: Debug + Send + Sync {
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes later reads show what is on the disk, rather than what the system has cached.
    fn evict_cache(&self) -> io::Result<()>;
}

/// All the files that a store uses. They stay open, so that it can recover from a failure while the
/// process has no descriptor to spare.
pub(super) struct Devices {
    pub(super) data: Arc<dyn Device>,
    pub(super) last_commit: Arc<dyn Device>,
    pub(super) reserve: Arc<dyn Device>,
}

/// A file of the operating system.
#[derive(Debug)]
pub(super) struct SystemFile {
    backend: FileBackend,
    #[cfg(target_os = "linux")]
    file: File,
}

impl SystemFile {
    pub(super) fn device(file: File) -> io::Result<Arc<dyn Device>> {
        Ok(Arc::new(Self {
            #[cfg(target_os = "linux")]
            file: file.try_clone()?,
            backend: FileBackend::new(file),
        }))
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
