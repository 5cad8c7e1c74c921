//! Reading a range of keys, a page at a time.

use super::{fault::Fallible, snapshot::Snapshot};
use crate::limits::{MAX_BATCH_EDITS, MAX_PAGE_BYTES};
use crate::{KeyRange, Record, ScanPage, ScanRequest};

/// Reading a key brings its value in from the disk, so large values end a page of keys early.
pub(super) const MAX_SCANNED_BYTES: usize = 32 << 20;

pub(super) fn page(data: &Snapshot, request: &ScanRequest) -> Fallible<ScanPage> {
    let ScanRequest { range, reverse, limit } = request;
    let (mut records, mut bytes) = (Vec::<Record>::new(), 0);
    for row in data.rows(range.start(), range.end().as_deref(), *reverse)? {
        let row = row?;
        if records.len() as u64 == *limit {
            break;
        }
        bytes += row.key().len() + row.value().len();
        if let Some(last) = records.last()
            && (records.len() == request.page_entries() || bytes > MAX_PAGE_BYTES)
        {
            let rest = range.clone();
            let rest = if *reverse { rest.to(&last.key) } else { rest.from(row.key()) };
            let next = ScanRequest::new(rest).reverse(*reverse).limit(limit - records.len() as u64);
            return Ok(ScanPage { records, next: Some(next) });
        }
        records.push(Record { key: row.key().into(), value: row.value().into() });
    }
    Ok(ScanPage { records, next: None })
}

/// The first keys of a range, as many as make a short write, and the rest of the range.
pub(super) fn first_keys(
    data: &Snapshot,
    range: &KeyRange,
) -> Fallible<(Vec<String>, Option<KeyRange>)> {
    let (mut keys, mut listed, mut scanned) = (Vec::new(), 0, 0);
    for row in data.rows(range.start(), range.end().as_deref(), false)? {
        let row = row?;
        if keys.len() == MAX_BATCH_EDITS || listed > MAX_PAGE_BYTES || scanned > MAX_SCANNED_BYTES {
            return Ok((keys, Some(range.clone().from(row.key()))));
        }
        listed += row.key().len();
        scanned += row.value().len();
        keys.push(row.key().to_owned());
    }
    Ok((keys, None))
}
