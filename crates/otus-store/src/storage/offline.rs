//! Making a primary's folder out of a backup or a mirror's, while no server has it open.

use super::fault::{from_io, from_redb};
use super::folder::{DATA_FILE, Folder};
use super::history::History;
use super::space::Effect;
use super::{Options, Storage, backup};
use crate::Error;
use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

/// Makes a primary's data folder from a [backup](crate::Client::backup), and returns the number of
/// its last write. This call blocks.
///
/// It refuses a backup that is damaged in any way, and a folder that is in use or holds data. After
/// a failure the folder is as it was.
///
/// ```no_run
/// otus_store::restore(std::fs::File::open("monday.backup")?, "primary")?;
/// # std::io::Result::Ok(())
/// ```
pub fn restore(backup: impl Read, folder: impl AsRef<Path>) -> io::Result<u64> {
    restore_with(backup, folder.as_ref(), &Options::default())
}

pub(super) fn restore_with(backup: impl Read, folder: &Path, options: &Options) -> io::Result<u64> {
    let backup = io::BufReader::new(backup);
    Folder::restore(&options.files, folder, |database| backup::restore(backup, database))
        .map_err(|error| in_folder(folder, error))?
}

/// Turns a stopped mirror's data folder into a primary's, and returns the number of its last write.
/// This call blocks.
///
/// Other mirrors of the old primary can follow the new one, unless they have writes that it lacks.
///
/// ```no_run
/// otus_store::promote("copy")?;
/// # std::io::Result::Ok(())
/// ```
pub fn promote(folder: impl AsRef<Path>) -> io::Result<u64> {
    let (folder, options) = (folder.as_ref(), Options { mirror: true, ..Options::default() });
    let has_data = options.files.exists(&folder.join(DATA_FILE));
    if !has_data.map_err(|error| in_folder(folder, from_io(error)))? {
        return Err(in_folder(folder, format_args!("there is no {DATA_FILE} to promote")));
    }
    let mirror = Storage::open(folder, &options);
    mirror.and_then(Storage::promote).map_err(|error| match error {
        Error::FolderOfPrimary => in_folder(folder, "the data folder is a primary's already"),
        error => in_folder(folder, error),
    })
}

impl Storage {
    pub(crate) fn promote(self) -> Result<u64, Error> {
        let history = self.read(|data| History::of(data, self.run))?;
        if self.position().is_copying() {
            tracing::warn!(
                "the mirror was in the middle of a full copy: it keeps the older data that it was \
                 serving, and other mirrors need empty folders to follow it"
            );
        }
        let promoted = self.space.write(&self.engine, Effect::OnlyRemoves, |txn, state| {
            *state = history.start_primary(txn)?;
            Ok(state.position.sequence)
        });
        promoted.map_err(from_redb)
    }
}

pub(crate) fn in_folder(folder: &Path, error: impl Display) -> io::Error {
    io::Error::other(format!("{}: {error}", folder.display()))
}
