//! Listings, which show flat keys as if `/` separated folders.

use super::{engine::Snapshot, fault::Fallible, scan::MAX_SCANNED_BYTES};
use crate::limits::{MAX_PAGE_BYTES, MAX_PAGE_ENTRIES};
use crate::{Entry, ListRequest, Page};
use redb::ReadableTable;

pub(super) fn page(snapshot: &Snapshot, request: &ListRequest) -> Fallible<Page> {
    let ListRequest { prefix, recursive, start, limit } = request;
    let limit = (*limit as usize).clamp(1, MAX_PAGE_ENTRIES);
    let mut entries = Vec::new();
    let (mut listed, mut scanned) = (0, 0);
    let mut rows = snapshot.records.range(prefix.max(start).as_str()..)?;

    while let Some((key, value)) = rows.next().transpose()? {
        let (key, size) = (key.value(), value.value().len());
        let Some(rest) = key.strip_prefix(prefix) else { break };
        let entry = match rest.split_once('/') {
            Some((folder, _)) if !recursive => {
                // '0' follows '/', so this jumps over the folder, however much it holds.
                rows = snapshot.records.range(format!("{prefix}{folder}0").as_str()..)?;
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
