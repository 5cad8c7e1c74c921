//! The data folder: its lock, its format version and its permissions.
//!
//! The version has a file of its own because opening a database writes to it, and data of a newer
//! format must stay untouched. That file is also the lock, which thus holds while the database is
//! being reopened.

use super::fault::{Fallible, from_io, from_redb};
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

/// A data folder that no other server can open until this is dropped.
pub(super) struct Folder {
    path: PathBuf,
    version_file: File,
}

impl Folder {
    /// Locks the folder, creating it and an empty database if they are missing.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let path = path::absolute(path).map_err(from_io)?;
        create_private_folder(&path).map_err(from_io)?;
        let version_file = private_file().open(path.join(VERSION_FILE)).map_err(from_io)?;
        version_file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::FolderInUse,
            TryLockError::Error(error) => from_io(error),
        })?;
        let folder = Self { path, version_file };

        let has_data = folder.data_file().try_exists().map_err(from_io)?;
        let version = io::read_to_string(&folder.version_file).map_err(from_io)?;
        match version.trim().parse() {
            Ok(FORMAT_VERSION) => {}
            Ok(found) if found > FORMAT_VERSION => {
                return Err(Error::NewerFormat { found, supported: FORMAT_VERSION });
            }
            _ if version.is_empty() && !has_data => folder.write_version().map_err(from_io)?,
            _ => return Err(Error::Damaged(format!("{VERSION_FILE} holds no version number"))),
        }
        if !has_data {
            folder.create_database().map_err(from_redb)?;
        }
        Ok(folder)
    }

    pub(super) fn data_file(&self) -> PathBuf {
        self.path.join(DATA_FILE)
    }

    fn write_version(&self) -> io::Result<()> {
        (&self.version_file).write_all(format!("{FORMAT_VERSION}\n").as_bytes())?;
        self.version_file.sync_all()?;
        sync_folder(&self.path)
    }

    /// Works under another name, so that a crash never leaves half a database under the real one.
    fn create_database(&self) -> Fallible<()> {
        let draft = self.data_file().with_extension("new");
        let file = private_file().truncate(true).open(&draft)?;
        redb::Builder::new()
            .create_with_backend(redb::backends::FileBackend::new(file))?
            .close()?;
        fs::rename(draft, self.data_file())?;
        Ok(sync_folder(&self.path)?)
    }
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
