//! What the calls that maintain a store return.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The next bytes of a backup file, and how far the backup has come.
///
/// ```no_run
/// # fn save(client: &otus_store::BlockingClient) -> std::io::Result<()> {
/// use std::io::Write;
///
/// let mut file = std::fs::File::create_new("monday.backup")?;
/// for part in client.backup() {
///     file.write_all(&part?.bytes)?;
/// }
/// file.sync_all()
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackupPart {
    /// What to append to the file.
    pub bytes: Bytes,
    /// How many records the file has with these bytes.
    pub records_done: u64,
    /// How many it will have.
    pub records: u64,
    /// The number of the last write that it includes.
    pub sequence: u64,
}

/// What a compaction did to the length of the data file.
///
/// ```no_run
/// # fn tidy(client: &otus_store::BlockingClient) -> std::io::Result<()> {
/// let compaction = client.with_timeout(std::time::Duration::MAX).compact()?;
/// println!("{} bytes are left", compaction.bytes_after);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compaction {
    /// The length before.
    pub bytes_before: u64,
    /// The length after.
    pub bytes_after: u64,
}
