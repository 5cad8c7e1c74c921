//! Work on a data folder that no server has open.

use super::fault::{from_io, from_redb};
use super::folder::DATA_FILE;
use super::history::History;
use super::writer::Effect;
use super::{Options, Storage, Write, backup, setup};
use crate::Error;
use std::fmt::Display;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

/// Makes a primary's data folder from a [backup](crate::Client::backup), and returns the number of
/// its last write. This call blocks.
///
/// It refuses a backup that is damaged in any way, and a folder that is in use or holds data. The
/// folder is then as it was.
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
    setup::restore(folder, options, |database| backup::restore(backup, database))
        .map_err(|error| in_folder(folder, error))?
}

/// Turns a stopped mirror's data folder into a primary's, and returns the number of its last write.
/// This call blocks.
///
/// Other mirrors of the old primary can follow the new one, unless they have writes that it lacks.
/// Once it is served, it tells the old primary to take no more writes. A mirror that is in the
/// middle of a full copy is refused.
///
/// ```no_run
/// otus_store::promote("copy")?;
/// # std::io::Result::Ok(())
/// ```
pub fn promote(folder: impl AsRef<Path>) -> io::Result<u64> {
    promote_folder(folder.as_ref(), false)
}

/// Like [`promote`], but it accepts a loss. A mirror in the middle of a full copy keeps the older
/// data that it was serving, and a primary that was replaced takes writes again.
pub fn force_promote(folder: impl AsRef<Path>) -> io::Result<u64> {
    promote_folder(folder.as_ref(), true)
}

fn promote_folder(folder: &Path, is_forced: bool) -> io::Result<u64> {
    let promoted = match open_existing(folder, &Options { mirror: true, ..Options::default() }) {
        Err(Error::FolderOfPrimary) if is_forced => {
            open_existing(folder, &Options::default()).and_then(Storage::reinstate)
        }
        mirror => mirror.and_then(|mirror| mirror.promote(is_forced)),
    };
    promoted.map_err(|error| match error {
        Error::FolderOfPrimary => in_folder(folder, "the data folder is a primary's already"),
        error => in_folder(folder, error),
    })
}

/// Gives a user of a stopped primary another password, without asking for the old one. Its mirrors
/// get the change as they get any write. This call blocks.
///
/// ```no_run
/// otus_store::reset_password("primary", "admin", "choose another")?;
/// # std::io::Result::Ok(())
/// ```
pub fn reset_password(folder: impl AsRef<Path>, name: &str, password: &str) -> io::Result<()> {
    let folder = folder.as_ref();
    let reset = open_existing(folder, &Options::default()).and_then(|storage| {
        let write = Write::SetPassword { name: name.into(), hash: storage.hash(password)? };
        storage.commit(vec![write]).remove(0)
    });
    reset.map(drop).map_err(|error| in_folder(folder, error))
}

/// Reads and checks all the data of a stopped primary or mirror, which a start does not, and returns
/// how many records it has. This call blocks.
///
/// If only the file of checksums is damaged or missing, it makes that afresh.
///
/// ```no_run
/// println!("{} records are sound", otus_store::verify("primary")?);
/// # std::io::Result::Ok(())
/// ```
pub fn verify(folder: impl AsRef<Path>) -> io::Result<u64> {
    verify_with(folder.as_ref(), &Options::default())
        .map_err(|error| in_folder(folder.as_ref(), error))
}

/// Like [`verify`], but a log that is damaged is no failure. The store keeps the writes up to the
/// first that it has lost, and starts a new log. Mirrors that have later writes are refused.
pub fn verify_accepting_loss(folder: impl AsRef<Path>) -> io::Result<u64> {
    let options = Options { accepts_loss: true, ..Options::default() };
    verify_with(folder.as_ref(), &options).map_err(|error| in_folder(folder.as_ref(), error))
}

pub(super) fn verify_with(path: &Path, options: &Options) -> Result<u64, Error> {
    check_exists(path, options)?;
    let folder = setup::open(path, options)?;
    let tree = setup::check_tree(&folder).map_err(from_redb)?;
    if tree.is_new().map_err(from_redb)? {
        return Ok(0);
    }
    let mirror = tree.snapshot().map_err(from_redb)?.state.is_mirror;
    tree.abandon();
    setup::write_checksums(&folder, DATA_FILE).map_err(from_io)?;
    // However long the log is, none of it is to be dropped unchecked.
    let storage =
        Storage::open_in(folder, &Options { mirror, log_bytes: u64::MAX, ..options.clone() })?;
    let data = storage.engine.snapshot();
    if options.accepts_loss {
        storage.change_notes(|notes| notes.forked_after = Some(data.sequence()))?;
        storage.with_writer(|writer| writer.empty_log()).map_err(from_redb)?;
    } else if !mirror {
        let read =
            data.log.read(data.log.oldest() - 1, data.sequence(), |_, _| ControlFlow::Continue(()));
        read.map_err(|error| match from_io(error) {
            Error::Damaged(how) => Error::Damaged(format!(
                "{how}, which only mirrors and watchers need: `verify --accept-loss` drops the log"
            )),
            other => other,
        })?;
    }
    Ok(storage.engine.snapshot().records)
}

/// Unlike a server's start, this makes no new store out of a mistyped path.
fn open_existing(folder: &Path, options: &Options) -> Result<Storage, Error> {
    check_exists(folder, options)?;
    // The size that the server gives its log is not known here, so none of the log is dropped.
    Storage::open(folder, &Options { log_bytes: u64::MAX, ..options.clone() })
}

fn check_exists(folder: &Path, options: &Options) -> Result<(), Error> {
    if options.files.exists(&folder.join(DATA_FILE)).map_err(from_io)? {
        Ok(())
    } else {
        Err(Error::Io(format!("there is no {DATA_FILE} in this folder")))
    }
}

impl Storage {
    pub(crate) fn promote(self, is_forced: bool) -> Result<u64, Error> {
        let history =
            self.read(|data| Ok(History::of(&data.state.position, &data.runs, self.run)))?;
        if self.position().is_copying() && !is_forced {
            return Err(Error::CopyUnfinished);
        }
        let promoted = self.with_writer(|writer| {
            writer.write(Effect::OnlyRemoves, |writer| {
                // A mirror's log joins writes together, so it is of no use to a primary's readers.
                writer.empty_log()?;
                self.engine.write(|txn, state| {
                    *state = history.start_primary(txn, &state.notes)?;
                    Ok(state.position.sequence)
                })
            })
        });
        promoted.map_err(from_redb)
    }

    fn reinstate(self) -> Result<u64, Error> {
        if !self.notes().is_replaced {
            return Err(Error::FolderOfPrimary);
        }
        self.change_notes(|notes| {
            notes.is_replaced = false;
            // The server that replaced it is among them, and could do so again.
            notes.mirrors.clear();
        })?;
        Ok(self.position().sequence)
    }
}

pub(crate) fn in_folder(folder: &Path, error: impl Display) -> io::Error {
    io::Error::other(format!("{}: {error}", folder.display()))
}
