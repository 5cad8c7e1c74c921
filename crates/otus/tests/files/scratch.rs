//! Files for tests to work on.

use std::path::PathBuf;

use otus::Handle;
use otus::fs::File;
use tempfile::TempDir;

/// More than one system call moves.
pub(crate) const LARGE: usize = 2 * 1024 * 1024 + 17;

pub(crate) struct Scratch {
    pub(crate) folder: TempDir,
    pub(crate) path: PathBuf,
}

impl Scratch {
    pub(crate) fn new(contents: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("scratch");
        std::fs::write(&path, contents).unwrap();
        Self { folder, path }
    }

    pub(crate) fn open(&self, handle: &Handle) -> File {
        let open = File::options().read(true).write(true).open(handle, &self.path);
        handle.wait_for(open).unwrap().unwrap()
    }

    pub(crate) fn contents(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap()
    }

    /// Makes the next reads go to the disk, where the system can be asked to.
    pub(crate) fn evict(&self) {
        #[cfg(target_os = "linux")]
        {
            let file = std::fs::File::open(&self.path).unwrap();
            file.sync_data().unwrap();
            rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
    }
}
