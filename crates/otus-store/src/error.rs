//! Why the store refused a request, or failed at it.

use crate::limits::{MAX_NAME_BYTES, MAX_USERS};
use crate::user::Role;
use serde::{Deserialize, Serialize};

/// Why the store refused a request, or failed at it.
///
/// A refused write changes nothing. After [`DiskFull`](Self::DiskFull), [`Io`](Self::Io) or
/// [`Damaged`](Self::Damaged) it has happened either whole or not at all.
// Variants cross the wire by position: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No record has this key.
    #[error("no record has the key {0:?}")]
    NotFound(String),
    /// A key was empty.
    #[error("a key must not be empty")]
    EmptyKey,
    /// The input is past one of the [`limits`](crate::limits).
    #[error("too many {what}: {size}, where the limit is {limit}")]
    TooLarge {
        /// What was counted, such as "bytes in the key".
        what: String,
        /// How many there were.
        size: u64,
        /// How many are allowed.
        limit: u64,
    },
    /// A user name was empty, too long, or had a character that names may not have.
    #[error("a user name is 1 to {MAX_NAME_BYTES} ASCII letters, digits or any of . _ - @")]
    InvalidName,
    /// A new password was empty.
    #[error("a password must not be empty")]
    EmptyPassword,
    /// No user has this name.
    #[error("there is no user {0:?}")]
    NoSuchUser(String),
    /// A user has this name already.
    #[error("there is already a user {0:?}")]
    UserExists(String),
    /// The store has as many users as it may.
    #[error("a store has at most {MAX_USERS} users")]
    TooManyUsers,
    /// The change would leave nobody who can manage users.
    #[error("the last admin cannot be removed or demoted")]
    LastAdmin,
    /// The user is unknown or the password is wrong; the error does not say which.
    #[error("wrong user name or password")]
    LoginFailed,
    /// The user was removed or given a new password after logging in.
    #[error("the user was removed or has a new password: log in again")]
    LoginRevoked,
    /// A mirror was asked for something that only a primary does.
    #[error("this is a read-only mirror: use its primary")]
    ReadOnly,
    /// The mirror has no whole copy to answer from yet.
    #[error("this mirror has not finished its first copy of the primary")]
    NotReady,
    /// The mirror belongs to another primary.
    #[error("the mirror belongs to store {expected}, but this primary is store {found}")]
    WrongPrimary {
        /// The identity of the mirror's own primary.
        expected: String,
        /// The identity of the primary that it reached.
        found: String,
    },
    /// The mirror holds changes that its primary has lost.
    #[error(
        "the mirror has changes that its primary lacks, as after restoring a backup or \
         promoting another mirror: to discard them, give the mirror an empty data folder"
    )]
    Diverged,
    /// The mirror was handed an update that does not start where it stands.
    #[error("the update does not start at the mirror's position")]
    OutOfOrder,
    /// A primary's data folder was opened as a mirror's.
    #[error("the data folder belongs to a primary, and cannot become a mirror")]
    FolderOfPrimary,
    /// A mirror's data folder was opened as a primary's.
    #[error("the data folder belongs to a mirror: serve it as one, or promote it first")]
    FolderOfMirror,
    /// Another server has the data folder open.
    #[error("the data folder is in use by another server")]
    FolderInUse,
    /// A later version of the store wrote the data folder.
    #[error("the data has format version {found}, but this program reads only up to {supported}")]
    NewerFormat {
        /// The data's format version.
        found: u32,
        /// The newest version that this program reads.
        supported: u32,
    },
    /// The disk, a quota or the limit on file size has no room for the write.
    #[error("the disk is full: {0}")]
    DiskFull(String),
    /// The stored data is not what the store wrote.
    #[error("the stored data is damaged: {0}")]
    Damaged(String),
    /// The operating system reported some other failure.
    #[error("storage failed: {0}")]
    Io(String),
    /// The connection has not logged in.
    #[error("log in first")]
    NotLoggedIn,
    /// The connection has logged in before.
    #[error("this connection has logged in already: open another")]
    AlreadyLoggedIn,
    /// The user's role does not allow the call.
    #[error("not allowed: this takes the role {needed}, and the user has the role {held}")]
    Forbidden {
        /// The least role that may make the call.
        needed: Role,
        /// The user's role.
        held: Role,
    },
    /// The connection or the server is closing.
    #[error("the server is closing the connection")]
    Closing,
    /// The record with this key is not as a conditional put expected.
    #[error("the record {0:?} is not as expected")]
    Conflict(String),
    /// The log no longer has the writes that a watch needs next. Start a new watch from now, and
    /// then read the records afresh.
    #[error("the watch is too far behind: it is at write {after}, and the log starts at {oldest}")]
    TooFarBehind {
        /// The last write that the watch passed.
        after: u64,
        /// The first write that the log has, or will have.
        oldest: u64,
    },
    /// A watch was to resume after a write that this store has not made.
    #[error("there is no write {asked} to resume after: the last is {last}")]
    NoSuchWrite {
        /// The write to resume after.
        asked: u64,
        /// The store's last write.
        last: u64,
    },
    /// The login waited too long behind others. Its password was not checked.
    #[error("too many logins are waiting: try again later")]
    TooManyLogins,
    /// The call could not be finished, for this reason. It is safe to make it again.
    #[error("interrupted: {0}")]
    Interrupted(String),
    /// A mirror of this server was promoted. A write that was waiting for that mirror is on this
    /// server's disk, but the new primary may lack it.
    #[error("this primary was replaced by a promoted mirror, and takes no writes: use the new one")]
    Replaced,
    /// A watch was to resume from a position that is not in this store's history. Start a new watch
    /// from now, and then read the records afresh.
    #[error(
        "the server's write {0} is not the one that the watch saw: it was restored or promoted, or \
         is another store, so start afresh"
    )]
    AnotherHistory(u64),
    /// A watch was to resume after a bare number, which more than one write has had.
    #[error(
        "the server was restored or promoted before write {0}, so that number may mean a lost \
         write: resume from a whole position, with its run"
    )]
    AmbiguousWrite(u64),
    /// A mirror was to be promoted in the middle of a full copy.
    #[error(
        "the mirror is in the middle of a full copy, and has only the older data that it was \
         serving: promote another mirror, or force the promotion to keep that data"
    )]
    CopyUnfinished,
    /// The primary knows of no mirror with this address.
    #[error("there is no mirror at {0:?}: `info` lists them")]
    NoSuchMirror(String),
}

impl Error {
    /// For a failure of the server's own machinery, such as a panic on a worker.
    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Io(cause.to_string())
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte);
    let valid = (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed);
    if valid { Ok(()) } else { Err(Error::InvalidName) }
}

pub(crate) fn check_limit(what: &str, size: usize, limit: usize) -> Result<(), Error> {
    if size > limit {
        return Err(Error::TooLarge { what: what.into(), size: size as u64, limit: limit as u64 });
    }
    Ok(())
}
