//! The data folder: its files, its lock and its format version.
//!
//! The version has a file of its own because opening a database writes to it, and data of a newer
//! format must stay untouched. That file is also the lock.

use super::Options;
use super::device::{Device, FileSystem, Random};
use super::fault::from_io;
use crate::Error;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

/// Goes up with any change to what is stored that an older program would misread.
pub(super) const FORMAT_VERSION: u32 = 2;
pub(super) const VERSION_FILE: &str = "format-version";
pub(super) const DATA_FILE: &str = "data.redb";
pub(super) const CHECKSUM_FILE: &str = "data.checksums";
pub(super) const RESERVE_FILE: &str = "reserve";

const MAX_VERSION_BYTES: u64 = 1024;

/// A data folder that no other server can open until this is dropped.
pub(super) struct Folder {
    files: Arc<dyn FileSystem>,
    pub(super) random: Arc<dyn Random>,
    path: PathBuf,
    version_file: Arc<dyn Device>,
}

impl Folder {
    /// Locks the folder, which is created if it is missing.
    pub(super) fn lock(path: &Path, options: &Options) -> Result<Arc<Self>, Error> {
        let (files, random) = (options.files.clone(), options.random.clone());
        files.create_folder(path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::Io("this is a file, and not a folder".into()),
            _ => from_io(error),
        })?;
        let version_file =
            files.open_locked(&path.join(VERSION_FILE)).map_err(|error| match error.kind() {
                ErrorKind::WouldBlock => Error::FolderInUse,
                _ => from_io(error),
            })?;
        Ok(Arc::new(Self { files, random, path: path.into(), version_file }))
    }

    /// Fails for a version that this program does not know.
    pub(super) fn version(&self) -> Result<Option<u32>, Error> {
        let len = self.version_file.len().map_err(from_io)?.min(MAX_VERSION_BYTES);
        let mut version = vec![0; len as usize];
        self.version_file.read(0, &mut version).map_err(from_io)?;
        match String::from_utf8_lossy(&version).trim().parse() {
            Ok(known @ 1..=FORMAT_VERSION) => Ok(Some(known)),
            Ok(found) if found > FORMAT_VERSION => {
                Err(Error::NewerFormat { found, supported: FORMAT_VERSION })
            }
            // A power cut can leave a new file with its length and none of its bytes.
            _ if version.iter().all(|&byte| byte == 0) => Ok(None),
            _ => Err(no_version()),
        }
    }

    /// Durably gives the folder this program's version.
    pub(super) fn write_version(&self) -> io::Result<()> {
        let version = format!("{FORMAT_VERSION}\n");
        self.version_file.write(0, version.as_bytes())?;
        self.version_file.set_len(version.len() as u64)?;
        self.version_file.sync()
    }

    /// Makes the version durable, the names of the files, and those of all the folders above them.
    /// Any of these may be only in the cache, after a start that failed or was killed.
    pub(super) fn confirm(&self) -> io::Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        self.write_version()?;
        self.sync()?;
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

    pub(super) fn names(&self) -> io::Result<Vec<String>> {
        self.files.list(&self.path)
    }

    pub(super) fn has(&self, name: &str) -> io::Result<bool> {
        self.files.exists(&self.path.join(name))
    }

    /// Opens a file, or creates it.
    pub(super) fn file(&self, name: &str) -> io::Result<Arc<dyn Device>> {
        self.files.open(&self.path.join(name))
    }

    pub(super) fn emptied_file(&self, name: &str) -> io::Result<Arc<dyn Device>> {
        let file = self.file(name)?;
        file.set_len(0)?;
        Ok(file)
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.files.rename(&self.path.join(from), &self.path.join(to))
    }

    /// The file need not exist.
    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        match self.files.remove(&self.path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub(super) fn remove_durably(&self, name: &str) -> io::Result<()> {
        self.remove(name)?;
        self.sync()
    }

    /// Makes the names of the files durable.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.files.sync_folder(&self.path)
    }
}

pub(super) fn no_version() -> Error {
    Error::Damaged(format!("{VERSION_FILE} holds no version number"))
}
