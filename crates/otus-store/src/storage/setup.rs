//! Giving a folder the files of a store: a new one, a restored one, or one of an earlier format.
//!
//! A tree is made under another name, and renamed once the other files and the version are durable.
//! So a folder that has any of those but no tree, under either name, has lost its data, and is never
//! taken for a new one.

use super::Options;
use super::checksums::Checksums;
use super::data_file::DataFile;
use super::device::Device;
use super::engine::Opening;
use super::fault::{Fallible, from_io, from_redb, is_disk_full};
use super::folder::{CHECKSUM_FILE, DATA_FILE, Folder, RESERVE_FILE, VERSION_FILE, no_version};
use super::log::{self, Appender};
use super::migration::{self, LAST_COMMIT_FILE};
use crate::Error;
use redb::{BackendError, StorageBackend};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

const NEW_DATA_FILE: &str = "data.new";
const RESTORED_DATA_FILE: &str = "restore.new";
const DRAFT_CACHE_BYTES: usize = 16 << 20;

/// Locks the folder, and leaves a store of the present format in it. That is a new one only if the
/// folder has never had another.
pub(super) fn open(path: &Path, options: &Options) -> Result<Arc<Folder>, Error> {
    let folder = Folder::lock(path, options)?;
    let (version, names) = (folder.version()?, folder.names().map_err(from_io)?);
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if has(DATA_FILE) {
        let version = version.ok_or_else(no_version)?;
        if folder.file(DATA_FILE).and_then(|file| file.len()).map_err(from_io)? == 0 {
            return Err(Error::Damaged(format!("{DATA_FILE} is empty")));
        }
        if version == 1 {
            tracing::info!("migrating {} from format 1, which reads all its data", path.display());
            migrate(&folder).map_err(from_redb)?;
        } else if has(LAST_COMMIT_FILE) {
            // A migration was cut short at its very end. The file does no harm if it stays.
            _ = folder.remove(LAST_COMMIT_FILE);
        }
        return Ok(folder);
    }
    let was_begun = version.is_some() || names.iter().any(|name| log::parse_name(name).is_some());
    if has(RESTORED_DATA_FILE) {
        Err(Error::Damaged("a restore was cut short: run it again".into()))
    } else if has(RESERVE_FILE) || has(LAST_COMMIT_FILE) || was_begun && !has(NEW_DATA_FILE) {
        Err(Error::Damaged(format!(
            "{DATA_FILE} is missing: put it back, restore a backup, or empty the folder to start a \
             new store"
        )))
    } else {
        let draft = start_draft(&folder, NEW_DATA_FILE).map_err(from_redb)?;
        adopt_draft(&folder, NEW_DATA_FILE, draft, 0).map_err(from_redb)?;
        Ok(folder)
    }
}

/// Gives a folder that has no tree the one that `fill` writes, which returns its last write. If the
/// inner error comes, the folder is left as it was.
pub(super) fn restore(
    path: &Path,
    options: &Options,
    fill: impl FnOnce(&redb::Database) -> Fallible<io::Result<u64>>,
) -> Result<io::Result<u64>, Error> {
    let is_new = !options.files.exists(path).map_err(from_io)?;
    let folder = Folder::lock(path, options)?;
    let version = folder.version()?;
    if folder.has(DATA_FILE).map_err(from_io)? {
        let cause =
            format!("{} holds a store already: restore into an empty folder", path.display());
        return Ok(Err(io::Error::new(ErrorKind::AlreadyExists, cause)));
    }
    let restored = start_draft(&folder, RESTORED_DATA_FILE).and_then(|draft| {
        let filled = fill(&draft)?;
        if let Ok(sequence) = filled {
            adopt_draft(&folder, RESTORED_DATA_FILE, draft, sequence)?;
        }
        Ok(filled)
    });
    if !matches!(restored, Ok(Ok(_))) {
        // Leftovers are harmless: a server refuses them, and the next restore replaces them.
        _ = folder.remove(RESTORED_DATA_FILE);
        if version.is_none() && folder.has(DATA_FILE).is_ok_and(|has_data| !has_data) {
            _ = folder.remove(VERSION_FILE);
        }
        if is_new {
            _ = options.files.remove_folder(path);
        }
    }
    restored.map_err(from_redb)
}

/// Has redb check the whole tree by its own checksums. The file is not changed.
pub(super) fn check_tree(folder: &Folder) -> Fallible<Opening> {
    Opening::checked(&Arc::new(DataFile::new(folder.file(DATA_FILE)?, None)?))
}

/// Makes the checksums afresh, for a tree that is known to be sound.
pub(super) fn write_checksums(folder: &Folder, tree_file: &str) -> io::Result<()> {
    Checksums::rebuild(folder.file(CHECKSUM_FILE)?, &*folder.file(tree_file)?)?;
    folder.sync()
}

/// Changes no data until the version changes, which is one step. So wherever this is cut short,
/// the folder is still whole in format 1, or else whole in the new format.
fn migrate(folder: &Arc<Folder>) -> Fallible<()> {
    let tree = check_tree(folder)?;
    // Otherwise the tree was migrated and used before, and the log beside it is the real one.
    let needs_log = tree.is_new()? || tree.has_format_1_log()?;
    let sequence = needs_log.then(|| migration::check_last_commit(folder, &tree)).transpose()?;
    let add_files = |copies_log: bool| {
        if let Some(sequence) = sequence {
            remove_log(folder)?;
            if copies_log && !tree.is_new()? {
                migration::copy_log(folder, &tree, sequence)?;
            } else {
                Appender::create(folder, sequence)?;
            }
        }
        Ok(write_checksums(folder, DATA_FILE)?)
    };
    let mut added = add_files(true);
    if is_disk_full(&added) {
        // A store on a full disk must start, since only then can anything be deleted.
        tracing::warn!(
            "the disk is full, so mirrors and watches that are behind must start afresh"
        );
        folder.emptied_file(RESERVE_FILE)?;
        added = add_files(false);
    }
    tree.abandon();
    added?;
    folder.write_version()?;
    Ok(folder.remove(LAST_COMMIT_FILE)?)
}

/// Works under another name, so that a crash never leaves half a tree under the real one.
fn start_draft(folder: &Folder, name: &str) -> Fallible<redb::Database> {
    let draft = Draft(folder.emptied_file(name)?);
    folder.sync()?;
    Ok(redb::Builder::new().set_cache_size(DRAFT_CACHE_BYTES).create_with_backend(draft)?)
}

/// Makes a store of a draft whose last write is `sequence`.
fn adopt_draft(
    folder: &Arc<Folder>,
    name: &str,
    draft: redb::Database,
    sequence: u64,
) -> Fallible<()> {
    draft.close()?;
    // These tell of data that was lost, which may have been newer.
    folder.remove(LAST_COMMIT_FILE)?;
    remove_log(folder)?;
    Appender::create(folder, sequence)?;
    write_checksums(folder, name)?;
    folder.write_version()?;
    folder.rename(name, DATA_FILE)?;
    Ok(folder.confirm()?)
}

fn remove_log(folder: &Folder) -> io::Result<()> {
    for name in folder.names()?.iter().filter(|name| log::parse_name(name).is_some()) {
        folder.remove(name)?;
    }
    Ok(())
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
