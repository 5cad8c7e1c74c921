//! All that the storage asks of the system, behind traits so that tests can supply a disk that
//! fails, and random numbers that repeat.

use crate::Error;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The names on a disk. A change to them is durable only once its folder has been synced.
pub(crate) trait FileSystem: Debug + Send + Sync {
    fn exists(&self, path: &Path) -> io::Result<bool>;
    /// The names in a folder, apart from those that are not UTF-8.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// Opens a file, or creates it for the current user alone.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn Device>>;
    /// Like `open`, but fails with `WouldBlock` while the result of another such call lives.
    fn open_locked(&self, path: &Path) -> io::Result<Arc<dyn Device>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Creates a folder and its missing parents, for the current user alone.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
}

/// One file. Reads and writes are whole, or they fail.
pub(crate) trait Device: Debug + Send + Sync {
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Gives the disk back the room of bytes that are no longer needed, and says if the system can.
    fn discard(&self, _range: Range<u64>) -> bool {
        false
    }
    /// Makes later reads show what is on the disk, rather than what the system has cached.
    fn evict_cache(&self) -> io::Result<()>;
}

/// The source of identities, runs and salts.
pub(crate) trait Random: Debug + Send + Sync {
    fn fill(&self, bytes: &mut [u8]) -> io::Result<()>;
}

impl dyn Random {
    pub(super) fn bytes<const N: usize>(&self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map_err(|error| Error::Io(error.to_string()))?;
        Ok(bytes)
    }
}
