//! What is known of a file. Unlike the types of `std`, these can be made without a system call.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::time::SystemTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    File,
    Directory,
    Symlink,
    /// A device, a socket or a FIFO.
    Other,
}

impl From<fs::FileType> for FileKind {
    fn from(kind: fs::FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_symlink() => Self::Symlink,
            _ => Self::Other,
        }
    }
}

/// A file's size, type and time of change, from [`stat`](crate::fs::stat) or
/// [`File::stat`](crate::fs::File::stat).
///
/// ```
/// let ctx = otus::IoContext::new()?;
/// let stat = ctx.block_on(otus::fs::stat(&ctx, "Cargo.toml"))??;
/// assert!(stat.is_file() && stat.len() > 0);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub(crate) kind: FileKind,
    pub(crate) len: u64,
    pub(crate) modified: Option<SystemTime>,
}

impl Stat {
    pub(crate) fn new(metadata: &fs::Metadata) -> Self {
        Self {
            kind: metadata.file_type().into(),
            len: metadata.len(),
            modified: metadata.modified().ok(),
        }
    }

    /// The size in bytes.
    #[expect(clippy::len_without_is_empty, reason = "it would mislead about a directory")]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it is a regular file.
    pub fn is_file(&self) -> bool {
        self.kind == FileKind::File
    }

    /// Whether it is a directory.
    pub fn is_dir(&self) -> bool {
        self.kind == FileKind::Directory
    }

    /// When the contents last changed, if the system records that.
    pub fn modified(&self) -> Option<SystemTime> {
        self.modified
    }
}

/// One name in a directory. [`read_dir`](crate::fs::read_dir) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub(crate) name: OsString,
    pub(crate) kind: FileKind,
}

impl DirEntry {
    /// The name, without the directory's path.
    pub fn file_name(&self) -> &OsStr {
        &self.name
    }

    /// Whether it is a regular file, and not a link to one.
    pub fn is_file(&self) -> bool {
        self.kind == FileKind::File
    }

    /// Whether it is a directory, and not a link to one.
    pub fn is_dir(&self) -> bool {
        self.kind == FileKind::Directory
    }

    /// Whether it is a symbolic link.
    pub fn is_symlink(&self) -> bool {
        self.kind == FileKind::Symlink
    }
}
