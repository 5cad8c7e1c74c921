//! Reading what only format 1 has: a log inside the tree, and a file that names the last commit.
//!
//! Its other tables are those of format 2, so the tree is used as it is.

use super::engine::Opening;
use super::fault::Fallible;
use super::folder::Folder;
use super::log::{Appender, Entry, Group};
use super::schema::{FORMAT_1_LOG, decode};
use redb::{ReadableDatabase, ReadableTable};
use std::mem;
use std::sync::Arc;

/// The number of the last acknowledged write, and its CRC-32, on one line.
pub(super) const LAST_COMMIT_FILE: &str = "last-commit";

const GROUP_BYTES: usize = 1 << 20;
const SEGMENT_BYTES: u64 = 8 << 20;

/// Returns the tree's last write, or fails if a later one was acknowledged. After a crash, redb
/// takes a last commit that is damaged for one that was cut short, and falls back to the one before.
pub(super) fn check_last_commit(folder: &Folder, tree: &Opening) -> Fallible<u64> {
    let sequence = if tree.is_new()? { 0 } else { tree.snapshot()?.sequence() };
    let line =
        |number: u64| format!("{number:020} {:08x}\n", crc32fast::hash(&number.to_le_bytes()));
    let mut text = line(0).into_bytes();
    if folder.has(LAST_COMMIT_FILE)? {
        let file = folder.file(LAST_COMMIT_FILE)?;
        if file.len()? >= text.len() as u64 {
            file.read(0, &mut text)?;
        }
    }
    let number = str::from_utf8(&text).ok().and_then(|text| text.split(' ').next()?.parse().ok());
    // A file that is empty or torn promises nothing.
    match number.filter(|&number| line(number).as_bytes() == text) {
        Some(acknowledged) if acknowledged > sequence => Err(redb::Error::Corrupted(format!(
            "write {acknowledged} was acknowledged, but the data is sound only up to write \
             {sequence}: restore a backup, or remove the file {LAST_COMMIT_FILE} to go on without \
             the later writes"
        ))),
        _ => Ok(sequence),
    }
}

/// Starts the folder's log with the writes in the tree's, so that mirrors and watchers can resume.
pub(super) fn copy_log(folder: &Arc<Folder>, tree: &Opening, sequence: u64) -> Fallible<()> {
    let (data, txn) = (tree.snapshot()?, tree.database.begin_read()?);
    let table = txn.open_table(FORMAT_1_LOG)?;
    let mut after = table.first()?.map_or(sequence, |(first, _)| first.value() - 1);
    let (mut appender, mut group) = (Appender::create(folder, after)?, Group::default());
    for row in table.iter()? {
        let (number, changes) = row?;
        let (number, changes) = (number.value(), decode(changes.value())?);
        // The tree has these writes, so they are never replayed and their count of records is unused.
        group.push(&Entry { sequence: number, run: data.runs.run_of(number), changes, records: 0 });
        if group.bytes() >= GROUP_BYTES || number == sequence {
            appender.append(mem::replace(&mut after, number), &mem::take(&mut group))?;
            appender.end_segment_at(SEGMENT_BYTES)?;
        }
    }
    Ok(())
}
