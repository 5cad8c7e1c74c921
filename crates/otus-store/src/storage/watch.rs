//! What a watcher gets from the log.

use super::fault::Fallible;
use super::schema::Change;
use super::snapshot::Snapshot;
use crate::{Edit, Error, WatchEvent};
use std::ops::ControlFlow;

/// A page stops growing once it covers this much of the log.
pub(super) const PAGE_BYTES: usize = 64 << 10;

/// The writes to a prefix within a stretch of the log.
#[derive(Debug)]
pub(crate) struct WatchPage {
    pub(crate) events: Vec<WatchEvent>,
    /// The last write of the stretch.
    pub(crate) last: u64,
}

/// Fails unless the log has every write after `after`.
pub(super) fn check_reach(data: &Snapshot, after: u64) -> Result<(), Error> {
    let (last, oldest) = (data.sequence(), data.log.oldest());
    if after > last {
        Err(Error::NoSuchWrite { asked: after, last })
    } else if after + 1 < oldest {
        Err(Error::TooFarBehind { after, oldest })
    } else {
        Ok(())
    }
}

/// Refuses to resume after write `after` unless the watcher surely saw the same write as the store.
pub(super) fn check_history(data: &Snapshot, after: u64, run: Option<u64>) -> Result<(), Error> {
    let is_reused = data.state.notes.forked_after.is_some_and(|fork| after > fork);
    match run {
        Some(run) if run != data.runs.run_of(after) => Err(Error::AnotherHistory(after)),
        None if is_reused => Err(Error::AmbiguousWrite(after)),
        _ => Ok(()),
    }
}

pub(super) fn event(data: &Snapshot, sequence: u64, edits: Vec<Edit>) -> WatchEvent {
    WatchEvent { sequence, run: data.runs.run_of(sequence), edits }
}

pub(super) fn page(
    data: &Snapshot,
    prefix: &str,
    after: u64,
    page_bytes: usize,
) -> Fallible<WatchPage> {
    let (mut page, mut scanned) = (WatchPage { events: Vec::new(), last: after }, 0);
    data.log.read(after, data.sequence(), |entry, size| {
        let edits = Vec::from_iter(entry.changes.into_iter().filter_map(|change| match change {
            Change::Record(edit) if edit.key().starts_with(prefix) => Some(edit),
            _ => None,
        }));
        if !edits.is_empty() {
            page.events.push(event(data, entry.sequence, edits));
        }
        page.last = entry.sequence;
        scanned += size_of::<WatchEvent>() + size;
        if scanned < page_bytes { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(page)
}
