//! The data folder: its lock, its format version and its permissions.
//!
//! The version has a file of its own because opening a database writes to it, and data of a newer
//! format must stay untouched. That file is also the lock.
//!
//! A database is made under another name and renamed once the version is written. So a folder that
//! has a version but neither of those files has lost its data, and is never taken for a new one.

use super::device::{Devices, SystemFile};
use super::fault::{Fallible, from_io, from_redb};
use super::last_commit::LAST_COMMIT_FILE;
use crate::Error;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

/// Goes up with any change to what `schema` stores that an older program would misread.
pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const VERSION_FILE: &str = "format-version";
pub(super) const DATA_FILE: &str = "data.redb";
pub(super) const RESERVE_FILE: &str = "reserve";
const NEW_DATA_FILE: &str = "data.new";
const RESTORED_DATA_FILE: &str = "restore.new";

const DRAFT_CACHE_BYTES: usize = 16 << 20;

/// A data folder that no other server can open until this is dropped.
pub(super) struct Folder {
    path: PathBuf,
    version_file: File,
}

impl Folder {
    /// Locks the folder, and creates it with an empty database if it has never had one.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let folder = Self::lock(path)?;
        let has_version = folder.has_version()?;
        if folder.has(DATA_FILE)? {
            if !has_version {
                return Err(no_version());
            }
            if fs::metadata(folder.path.join(DATA_FILE)).map_err(from_io)?.len() == 0 {
                return Err(Error::Damaged(format!("{DATA_FILE} is empty")));
            }
        } else if folder.has(RESTORED_DATA_FILE)? {
            return Err(Error::Damaged("a restore was cut short: run it again".into()));
        } else if folder.has(LAST_COMMIT_FILE)? || has_version && !folder.has(NEW_DATA_FILE)? {
            return Err(Error::Damaged(format!(
                "{DATA_FILE} is missing: put it back, restore a backup, or empty the folder to \
                 start a new store"
            )));
        } else {
            folder.create_database().map_err(from_redb)?;
        }
        Ok(folder)
    }

    /// Gives a folder that has no database the one that `fill` writes. If either error comes, the
    /// folder is left as it was.
    pub(super) fn restore<T>(
        path: &Path,
        fill: impl FnOnce(&redb::Database) -> Fallible<io::Result<T>>,
    ) -> Result<io::Result<T>, Error> {
        let is_new = !path.try_exists().map_err(from_io)?;
        let folder = Self::lock(path)?;
        let has_version = folder.has_version()?;
        if folder.has(DATA_FILE)? {
            let cause =
                format!("{} holds a store already: restore into an empty folder", path.display());
            return Ok(Err(io::Error::new(io::ErrorKind::AlreadyExists, cause)));
        }
        let restored = folder.start_draft(RESTORED_DATA_FILE).and_then(|database| {
            let filled = fill(&database)?;
            if filled.is_ok() {
                database.close()?;
                // It tells of the data that was lost, which may have been newer.
                private_file()
                    .truncate(true)
                    .open(folder.path.join(LAST_COMMIT_FILE))?
                    .sync_all()?;
                folder.adopt_draft(RESTORED_DATA_FILE)?;
            }
            Ok(filled)
        });
        if !matches!(restored, Ok(Ok(_))) {
            // Leftovers are harmless: a server refuses them, and the next restore replaces them.
            _ = fs::remove_file(folder.path.join(RESTORED_DATA_FILE));
            if !has_version && folder.has(DATA_FILE) == Ok(false) {
                _ = fs::remove_file(folder.path.join(VERSION_FILE));
            }
            if is_new {
                _ = fs::remove_dir(&folder.path);
            }
        }
        restored.map_err(from_redb)
    }

    fn lock(path: &Path) -> Result<Self, Error> {
        let path = path::absolute(path).map_err(from_io)?;
        create_private_folder(&path).map_err(from_io)?;
        let version_file = private_file().open(path.join(VERSION_FILE)).map_err(from_io)?;
        version_file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::FolderInUse,
            TryLockError::Error(error) => from_io(error),
        })?;
        Ok(Self { path, version_file })
    }

    /// Fails for any version but this program's.
    fn has_version(&self) -> Result<bool, Error> {
        let version = io::read_to_string(&self.version_file).map_err(from_io)?;
        match version.trim().parse() {
            Ok(FORMAT_VERSION) => Ok(true),
            Ok(found) if found > FORMAT_VERSION => {
                Err(Error::NewerFormat { found, supported: FORMAT_VERSION })
            }
            _ if version.is_empty() => Ok(false),
            _ => Err(no_version()),
        }
    }

    fn has(&self, name: &str) -> Result<bool, Error> {
        self.path.join(name).try_exists().map_err(from_io)
    }

    pub(super) fn devices(&self) -> io::Result<Devices> {
        let open = |name| SystemFile::device(private_file().open(self.path.join(name))?);
        Ok(Devices {
            data: open(DATA_FILE)?,
            last_commit: open(LAST_COMMIT_FILE)?,
            reserve: open(RESERVE_FILE)?,
        })
    }

    fn create_database(&self) -> Fallible<()> {
        self.start_draft(NEW_DATA_FILE)?.close()?;
        Ok(self.adopt_draft(NEW_DATA_FILE)?)
    }

    /// Works under another name, so that a crash never leaves half a database under the real one.
    fn start_draft(&self, name: &str) -> Fallible<redb::Database> {
        let file = private_file().truncate(true).open(self.path.join(name))?;
        sync_folder(&self.path)?;
        let mut builder = redb::Builder::new();
        builder.set_cache_size(DRAFT_CACHE_BYTES);
        Ok(builder.create_with_backend(redb::backends::FileBackend::new(file))?)
    }

    fn adopt_draft(&self, name: &str) -> io::Result<()> {
        if self.version_file.metadata()?.len() == 0 {
            (&self.version_file).write_all(format!("{FORMAT_VERSION}\n").as_bytes())?;
            self.version_file.sync_all()?;
        }
        fs::rename(self.path.join(name), self.path.join(DATA_FILE))?;
        sync_folder(&self.path)
    }
}

fn no_version() -> Error {
    Error::Damaged(format!("{VERSION_FILE} holds no version number"))
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while a child process being spawned shares the descriptor.
        let _ = self.version_file.unlock();
    }
}

fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// Makes the names in a folder durable. Windows has no such call.
fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
