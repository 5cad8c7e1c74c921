//! Records as a client sees them: edits to them, and listings of them.

use crate::error::{Error, check_limit};
use crate::limits::{MAX_KEY_BYTES, MAX_PAGE_ENTRIES, MAX_VALUE_BYTES};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::num::ParseIntError;
use std::str::FromStr;

/// One step of an atomic batch.
// Variants are stored by position: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Edit {
    /// Creates or replaces a record.
    Put {
        /// The record's key.
        key: String,
        /// Its new value.
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
    /// Removes a record, if there is one.
    Delete {
        /// The record's key.
        key: String,
    },
}

impl Edit {
    /// The key of the record that it changes.
    pub fn key(&self) -> &str {
        match self {
            Self::Put { key, .. } | Self::Delete { key } => key,
        }
    }

    /// The bytes of its key and value.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Put { key, value } => key.len() + value.len(),
            Self::Delete { key } => key.len(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Put { key, value } => check_record(key, value),
            Self::Delete { key } => check_key(key),
        }
    }
}

/// One write, as a [watch](crate::Client::watch) sees it.
///
/// ```no_run
/// # fn follow(client: &otus_store::BlockingClient) -> std::io::Result<()> {
/// for event in client.watch("plant/", None) {
///     let event = event?;
///     for edit in &event.edits {
///         println!("write {} changed {}", event.sequence, edit.key());
///     }
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WatchEvent {
    /// The write's number.
    pub sequence: u64,
    /// Identifies the start of a primary that made the write. A restored or promoted primary uses
    /// the numbers of lost writes again, but never their runs.
    pub run: u64,
    /// The write's edits to keys with the prefix, in order. There are none in a watch's first
    /// event, nor in the one that follows each five seconds without a change.
    pub edits: Vec<Edit>,
}

impl WatchEvent {
    /// A watch that [resumes](crate::Client::resume_watch) from here misses nothing and repeats
    /// nothing.
    pub fn position(&self) -> WatchPosition {
        WatchPosition { sequence: self.sequence, run: self.run }
    }
}

/// A place in a store's history, from which a watch can [resume](crate::Client::resume_watch).
///
/// As text it is a write's number and its run:
///
/// ```
/// let position: otus_store::WatchPosition = "42@7017".parse()?;
/// assert_eq!(position.to_string(), "42@7017");
/// # Ok::<(), std::num::ParseIntError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct WatchPosition {
    pub(crate) sequence: u64,
    pub(crate) run: u64,
}

impl Display for WatchPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.sequence, self.run)
    }
}

impl FromStr for WatchPosition {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (sequence, run) = text.trim().split_once('@').unwrap_or((text, ""));
        Ok(Self { sequence: sequence.parse()?, run: run.parse()? })
    }
}

/// Asks for one page of the keys that start with a prefix, in the order of their bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListRequest {
    /// What the keys start with. It need not end in `/`.
    pub prefix: String,
    /// Lists every key. Otherwise, keys with a `/` after the prefix fold into an [`Entry::Folder`].
    pub recursive: bool,
    /// Skips the keys before this one: [`Page::next`] of the page before, or empty.
    pub start: String,
    /// The most entries wanted, taken as at least 1 and at most [`MAX_PAGE_ENTRIES`].
    pub limit: u32,
}

impl ListRequest {
    /// Asks for the first page of the records and folders directly under `prefix`.
    pub fn new(prefix: impl Into<String>) -> Self {
        let limit = MAX_PAGE_ENTRIES as u32;
        Self { prefix: prefix.into(), recursive: false, start: String::new(), limit }
    }
}

/// Part of a listing. Each page shows one moment; later pages may show later ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// The entries, which may be fewer than were asked for even when more follow.
    pub entries: Vec<Entry>,
    /// The [`ListRequest::start`] of the next page, if there is one.
    pub next: Option<String>,
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Entry {
    /// A record.
    Record {
        /// Its whole key.
        key: String,
        /// The bytes in its value.
        size: u64,
    },
    /// Stands for all the records whose keys start alike.
    Folder {
        /// What they start with, up to and including a `/`.
        prefix: String,
    },
}

impl Entry {
    /// The record's key, or the folder's prefix.
    pub fn name(&self) -> &str {
        match self {
            Self::Record { key: name, .. } | Self::Folder { prefix: name } => name,
        }
    }
}

/// Shows a key on one line of a log or a terminal, with unprintable characters, quotes and
/// backslashes escaped as in Rust source.
///
/// ```
/// let shown = otus_store::escape_key("größe\n\x1b[2J\u{202e}\\n").to_string();
/// assert_eq!(shown, r"größe\n\u{1b}[2J\u{202e}\\n");
/// ```
pub fn escape_key(key: &str) -> impl Display {
    key.escape_debug()
}

pub(crate) fn check_key(key: &str) -> Result<(), Error> {
    if key.is_empty() {
        return Err(Error::EmptyKey);
    }
    check_limit("bytes in the key", key.len(), MAX_KEY_BYTES)
}

pub(crate) fn check_record(key: &str, value: &[u8]) -> Result<(), Error> {
    check_key(key)?;
    check_limit("bytes in the value", value.len(), MAX_VALUE_BYTES)
}
