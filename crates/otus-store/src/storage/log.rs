//! A primary's log of recent writes, from which mirrors and watchers resume.

use super::engine::Snapshot;
use super::fault::Fallible;
use super::schema::{Change, LOG, State, encode};
use redb::{ReadableTable, Table, WriteTransaction};

/// The first write that the log has, or will have.
pub(super) fn oldest(data: &Snapshot) -> Fallible<u64> {
    let next = data.state.position.sequence + 1;
    Ok(data.log.first()?.map_or(next, |(sequence, _)| sequence.value()))
}

/// Logs the changes of the write that `state` has just reached.
pub(super) fn append(
    log: &mut Table<u64, &[u8]>,
    state: &mut State,
    changes: &[Change],
) -> Fallible<()> {
    let entry = encode(&changes);
    log.insert(state.position.sequence, &*entry)?;
    state.log_bytes += stored_size(&entry);
    Ok(())
}

/// Drops the oldest entries until the log has at most `max_bytes`, but none after `keep_after`.
pub(super) fn trim(
    txn: &WriteTransaction,
    state: &mut State,
    max_bytes: u64,
    keep_after: u64,
) -> Fallible<()> {
    if state.log_bytes <= max_bytes {
        return Ok(());
    }
    let mut log = txn.open_table(LOG)?;
    // The log has no gaps.
    let oldest = log.first()?.map_or(u64::MAX, |(sequence, _)| sequence.value());
    for _ in oldest..=keep_after {
        let Some((_, entry)) = log.pop_first()? else { break };
        state.log_bytes -= stored_size(entry.value());
        if state.log_bytes <= max_bytes {
            break;
        }
    }
    Ok(())
}

/// An entry with its sequence number and its length.
fn stored_size(entry: &[u8]) -> u64 {
    (size_of::<u64>() + size_of::<u32>() + entry.len()) as u64
}
