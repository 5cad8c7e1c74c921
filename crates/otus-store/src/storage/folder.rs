//! The data folder: its files, its lock and its format version.
//!
//! The version has a file of its own because opening a database writes to it, and data of a newer
//! format must stay untouched. That file is also the lock.
//!
//! A database is made under another name and renamed once the version is written. So a folder that
//! has a version but neither of those files has lost its data, and is never taken for a new one.

use super::device::{Device, Devices, FileSystem};
use super::fault::{Fallible, from_io, from_redb};
use super::last_commit::LAST_COMMIT_FILE;
use crate::Error;
use redb::{BackendError, StorageBackend};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

/// Goes up with any change to what `schema` stores that an older program would misread.
pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const VERSION_FILE: &str = "format-version";
pub(super) const DATA_FILE: &str = "data.redb";
pub(super) const RESERVE_FILE: &str = "reserve";
const NEW_DATA_FILE: &str = "data.new";
const RESTORED_DATA_FILE: &str = "restore.new";

const MAX_VERSION_BYTES: u64 = 1024;
const DRAFT_CACHE_BYTES: usize = 16 << 20;

/// A data folder that no other server can open until this is dropped.
pub(super) struct Folder {
    files: Arc<dyn FileSystem>,
    path: PathBuf,
    version_file: Arc<dyn Device>,
}

impl Folder {
    /// Locks the folder, and creates it with an empty database if it has never had one.
    pub(super) fn open(files: &Arc<dyn FileSystem>, path: &Path) -> Result<Self, Error> {
        let folder = Self::lock(files, path)?;
        let has_version = folder.has_version()?;
        if folder.has(DATA_FILE)? {
            if !has_version {
                return Err(no_version());
            }
            if folder.file(DATA_FILE).and_then(|file| file.len()).map_err(from_io)? == 0 {
                return Err(Error::Damaged(format!("{DATA_FILE} is empty")));
            }
            // Before the first write, no start is known to have got as far as syncing.
            if !folder.has_recorded_commit()? {
                folder.sync_names().map_err(from_io)?;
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
        files: &Arc<dyn FileSystem>,
        path: &Path,
        fill: impl FnOnce(&redb::Database) -> Fallible<io::Result<T>>,
    ) -> Result<io::Result<T>, Error> {
        let is_new = !files.exists(path).map_err(from_io)?;
        let folder = Self::lock(files, path)?;
        let has_version = folder.has_version()?;
        if folder.has(DATA_FILE)? {
            let cause =
                format!("{} holds a store already: restore into an empty folder", path.display());
            return Ok(Err(io::Error::new(ErrorKind::AlreadyExists, cause)));
        }
        let restored = folder.start_draft(RESTORED_DATA_FILE).and_then(|database| {
            let filled = fill(&database)?;
            if filled.is_ok() {
                database.close()?;
                // It tells of the data that was lost, which may have been newer.
                folder.emptied_file(LAST_COMMIT_FILE)?.sync()?;
                folder.adopt_draft(RESTORED_DATA_FILE)?;
            }
            Ok(filled)
        });
        if !matches!(restored, Ok(Ok(_))) {
            // Leftovers are harmless: a server refuses them, and the next restore replaces them.
            _ = files.remove(&path.join(RESTORED_DATA_FILE));
            if !has_version && folder.has(DATA_FILE) == Ok(false) {
                _ = files.remove(&path.join(VERSION_FILE));
            }
            if is_new {
                _ = files.remove_folder(path);
            }
        }
        restored.map_err(from_redb)
    }

    fn lock(files: &Arc<dyn FileSystem>, path: &Path) -> Result<Self, Error> {
        files.create_folder(path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::Io("this is a file, and not a folder".into()),
            _ => from_io(error),
        })?;
        let version_file =
            files.open_locked(&path.join(VERSION_FILE)).map_err(|error| match error.kind() {
                ErrorKind::WouldBlock => Error::FolderInUse,
                _ => from_io(error),
            })?;
        Ok(Self { files: files.clone(), path: path.into(), version_file })
    }

    /// Fails for any version but this program's.
    fn has_version(&self) -> Result<bool, Error> {
        let len = self.version_file.len().map_err(from_io)?.min(MAX_VERSION_BYTES);
        let mut version = vec![0; len as usize];
        self.version_file.read(0, &mut version).map_err(from_io)?;
        match String::from_utf8_lossy(&version).trim().parse() {
            Ok(FORMAT_VERSION) => Ok(true),
            Ok(found) if found > FORMAT_VERSION => {
                Err(Error::NewerFormat { found, supported: FORMAT_VERSION })
            }
            // A power cut can leave a new file with its length and none of its bytes.
            _ if version.iter().all(|&byte| byte == 0) => Ok(false),
            _ => Err(no_version()),
        }
    }

    fn has(&self, name: &str) -> Result<bool, Error> {
        self.files.exists(&self.path.join(name)).map_err(from_io)
    }

    fn has_recorded_commit(&self) -> Result<bool, Error> {
        let len = || self.file(LAST_COMMIT_FILE).and_then(|file| file.len()).map_err(from_io);
        Ok(self.has(LAST_COMMIT_FILE)? && len()? > 0)
    }

    fn file(&self, name: &str) -> io::Result<Arc<dyn Device>> {
        self.files.open(&self.path.join(name))
    }

    fn emptied_file(&self, name: &str) -> io::Result<Arc<dyn Device>> {
        let file = self.file(name)?;
        file.set_len(0)?;
        Ok(file)
    }

    pub(super) fn devices(&self) -> io::Result<Devices> {
        Ok(Devices {
            data: self.file(DATA_FILE)?,
            last_commit: self.file(LAST_COMMIT_FILE)?,
            reserve: self.file(RESERVE_FILE)?,
        })
    }

    fn create_database(&self) -> Fallible<()> {
        self.start_draft(NEW_DATA_FILE)?.close()?;
        Ok(self.adopt_draft(NEW_DATA_FILE)?)
    }

    /// Works under another name, so that a crash never leaves half a database under the real one.
    fn start_draft(&self, name: &str) -> Fallible<redb::Database> {
        let draft = Draft(self.emptied_file(name)?);
        self.files.sync_folder(&self.path)?;
        Ok(redb::Builder::new().set_cache_size(DRAFT_CACHE_BYTES).create_with_backend(draft)?)
    }

    fn adopt_draft(&self, name: &str) -> io::Result<()> {
        // A version that is there already may be only in the cache, after a sync that failed.
        let version = format!("{FORMAT_VERSION}\n");
        self.version_file.write(0, version.as_bytes())?;
        self.version_file.set_len(version.len() as u64)?;
        self.version_file.sync()?;
        self.files.rename(&self.path.join(name), &self.path.join(DATA_FILE))?;
        self.sync_names()
    }

    /// Makes the names of the files durable, and those of all the folders above them, since nothing
    /// shows which of those an earlier try has made.
    fn sync_names(&self) -> io::Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        self.files.sync_folder(&self.path)?;
        for parent in path::absolute(&self.path)?.ancestors().skip(1) {
            match self.files.sync_folder(parent).map_err(|error| (error.kind(), error)) {
                // One that this user may not read, or that has no syncs, is not of the store's making.
                Ok(())
                | Err((PermissionDenied | InvalidInput | ReadOnlyFilesystem | Unsupported, _)) => {}
                Err((_, error)) => return Err(error),
            }
        }
        Ok(())
    }
}

fn no_version() -> Error {
    Error::Damaged(format!("{VERSION_FILE} holds no version number"))
}

/// A new database's file. It needs no recovery, since any failure discards it.
#[derive(Debug)]
struct Draft(Arc<dyn Device>);

impl StorageBackend for Draft {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.len()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write(offset, data)?)
    }
}
