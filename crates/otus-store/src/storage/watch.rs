//! What a watcher gets from the log.

use super::engine::Snapshot;
use super::fault::Fallible;
use super::history::run_of;
use super::log;
use super::schema::{Change, decode};
use crate::{Edit, Error, WatchEvent};
use redb::ReadableTable;

/// How much of the log one page covers, unless its only write is larger.
pub(super) const PAGE_BYTES: usize = 64 << 10;

/// The writes to a prefix within a stretch of the log.
#[derive(Debug)]
pub(crate) struct WatchPage {
    pub(crate) events: Vec<WatchEvent>,
    /// The last write of the stretch.
    pub(crate) last: u64,
}

/// The first event of a watch. It fails unless the log has every write after `after`.
pub(super) fn start(data: &Snapshot, after: u64) -> Fallible<Result<WatchEvent, Error>> {
    let (sequence, oldest) = (data.state.position.sequence, log::oldest(data)?);
    Ok(if data.state.is_mirror {
        Err(Error::ReadOnly)
    } else if after > sequence {
        Err(Error::NoSuchWrite { asked: after, last: sequence })
    } else if after + 1 < oldest {
        Err(Error::TooFarBehind { after, oldest })
    } else {
        Ok(event(data, after, Vec::new())?)
    })
}

/// Refuses to resume after write `after` unless the watcher surely saw the same write as the store.
pub(super) fn check_history(
    data: &Snapshot,
    after: u64,
    run: Option<u64>,
) -> Fallible<Result<(), Error>> {
    let is_reused = data.state.notes.forked_after.is_some_and(|fork| after > fork);
    Ok(match run {
        Some(run) if run != run_of(data, after)? => Err(Error::AnotherHistory(after)),
        None if is_reused => Err(Error::AmbiguousWrite(after)),
        _ => Ok(()),
    })
}

pub(super) fn event(data: &Snapshot, sequence: u64, edits: Vec<Edit>) -> Fallible<WatchEvent> {
    Ok(WatchEvent { sequence, run: run_of(data, sequence)?, edits })
}

pub(super) fn page(
    data: &Snapshot,
    prefix: &str,
    after: u64,
    page_bytes: usize,
) -> Fallible<Result<WatchPage, Error>> {
    if let Err(refusal) = start(data, after)? {
        return Ok(Err(refusal));
    }
    let (mut events, mut last, mut scanned) = (Vec::new(), after, 0);
    for row in data.log.range(after + 1..)? {
        let (sequence, entry) = row?;
        scanned += size_of::<WatchEvent>() + entry.value().len();
        if scanned > page_bytes && last > after {
            break;
        }
        last = sequence.value();
        let changes: Vec<Change> = decode(entry.value())?;
        let edits = changes.into_iter().filter_map(|change| match change {
            Change::Record(edit) if edit.key().starts_with(prefix) => Some(edit),
            _ => None,
        });
        let edits: Vec<Edit> = edits.collect();
        if !edits.is_empty() {
            events.push(event(data, last, edits)?);
        }
    }
    Ok(Ok(WatchPage { events, last }))
}
