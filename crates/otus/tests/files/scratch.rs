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
            otus::fs::write(io, &self.path, contents).await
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
        blocking(async |io| otus::fs::read(io, &self.path).await).unwrap()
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

/// Makes every write past `bytes` fail, as on a full disk. It is for a test in a process of its own.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(crate) fn limit_file_size(bytes: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let limit = Rlimit { current: Some(bytes as u64), ..getrlimit(Resource::Fsize) };
    setrlimit(Resource::Fsize, limit).unwrap();
}

#[cfg(unix)]
impl Scratch {
    /// Makes a FIFO beside the file, and gives its path.
    pub(crate) fn make_fifo(&self) -> PathBuf {
        let fifo = self.path.with_extension("fifo");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        fifo
    }
}
