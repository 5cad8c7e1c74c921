//! Listings, which show flat keys as if `/` separated folders.

use super::{fault::Fallible, scan::MAX_SCANNED_BYTES, snapshot::Snapshot};
use crate::limits::{MAX_PAGE_BYTES, MAX_PAGE_ENTRIES};
use crate::{Entry, KeyRange, ListRequest, Page};

pub(super) fn page(snapshot: &Snapshot, request: &ListRequest) -> Fallible<Page> {
    let ListRequest { prefix, recursive, start, limit } = request;
    let limit = (*limit as usize).clamp(1, MAX_PAGE_ENTRIES);
    let mut entries = Vec::new();
    let (mut listed, mut scanned) = (0, 0);
    let end = KeyRange::new(prefix).end();
    let mut rows = snapshot.rows(prefix.max(start), end.as_deref(), false)?;

    while let Some(row) = rows.next().transpose()? {
        let (key, size) = (row.key(), row.value().len());
        let entry = match key[prefix.len()..].split_once('/') {
            Some((folder, _)) if !recursive => {
                // '0' follows '/', so this jumps over the folder, however much it holds.
                rows = snapshot.rows(&format!("{prefix}{folder}0"), end.as_deref(), false)?;
                Entry::Folder { prefix: format!("{prefix}{folder}/") }
            }
            _ => Entry::Record { key: key.to_owned(), size: size as u64 },
        };
        listed += entry.name().len();
        scanned += size;
        if entries.len() == limit || listed > MAX_PAGE_BYTES || scanned > MAX_SCANNED_BYTES {
            return Ok(Page { entries, next: Some(entry.name().to_owned()) });
        }
        entries.push(entry);
    }
    Ok(Page { entries, next: None })
}
