//! Failures of the disk or the database, as opposed to refusals of a request.
//!
//! Code inside a transaction returns `Fallible<Result<T, Error>>`: the outer error ends the whole
//! transaction, while the inner one is the answer to a single request.

use crate::Error;
use std::io::{self, ErrorKind};

pub(super) type Fallible<T> = Result<T, redb::Error>;

pub(super) fn from_redb(fault: redb::Error) -> Error {
    match fault {
        redb::Error::Io(error) => from_io(error),
        redb::Error::Corrupted(detail) => Error::Damaged(detail),
        redb::Error::DatabaseAlreadyOpen => Error::FolderInUse,
        other => Error::Io(other.to_string()),
    }
}

pub(super) fn from_io(error: io::Error) -> Error {
    match error.kind() {
        kind if means_no_room(kind) => Error::DiskFull(error.to_string()),
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Error::Damaged(error.to_string()),
        _ => Error::Io(error.to_string()),
    }
}

pub(super) fn is_disk_full<T>(result: &Fallible<T>) -> bool {
    matches!(result, Err(redb::Error::Io(error)) if means_no_room(error.kind()))
}

fn means_no_room(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

/// For stored bytes that are not what was written. It reaches a client as [`Error::Damaged`].
pub(super) fn damaged(how: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, how)
}
