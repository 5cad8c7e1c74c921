//! Files for tests to work on.

use std::path::{Path, PathBuf};

use otus::Handle;
use otus::fs::File;
use tempfile::TempDir;

use crate::support::is_simulated;
use crate::support::simulator::blocking;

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
        let scratch = Self { folder, path };
        scratch.write(contents);
        scratch
    }

    pub(crate) fn write(&self, contents: &[u8]) {
        if !is_simulated() {
            return std::fs::write(&self.path, contents).unwrap();
        }
        let write = async |io: &Handle| {
            otus::fs::create_dir_all(io, self.folder.path()).await?;
            Ok(File::create(io, &self.path).await?.write_all(contents.to_vec()).await?)
        };
        blocking(write).unwrap();
    }

    pub(crate) fn open(&self, handle: &Handle) -> File {
        let open = File::options().read(true).write(true).open(handle, &self.path);
        handle.wait_for(open).unwrap().unwrap()
    }

    pub(crate) fn contents(&self) -> Vec<u8> {
        if !is_simulated() {
            return std::fs::read(&self.path).unwrap();
        }
        let read = async |io: &Handle| {
            let file = File::open(io, &self.path).await?;
            Ok(file.read_exact(Vec::new(), file.stat().await?.len() as usize).await?.1)
        };
        blocking(read).unwrap()
    }

    /// Makes the next reads go to the disk, where the system can be asked to.
    pub(crate) fn evict(&self) {
        #[cfg(target_os = "linux")]
        if !is_simulated() {
            let file = std::fs::File::open(&self.path).unwrap();
            file.sync_data().unwrap();
            rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
    }
}

/// Whether there is a directory at `path`, or `None` if there is nothing.
pub(crate) fn is_dir(path: &Path) -> Option<bool> {
    match is_simulated() {
        true => blocking(async |io| otus::fs::stat(io, path).await).ok().map(|it| it.is_dir()),
        false => path.metadata().ok().map(|it| it.is_dir()),
    }
}

pub(crate) fn exists(path: &Path) -> bool {
    is_dir(path).is_some()
}
