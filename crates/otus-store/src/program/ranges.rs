//! `otus-store scan`, `export` and `delete-range`.

use crate::arguments::Bounds;
use crate::output::{print, progress_bar};
use crate::text::{escape, show_cell, show_key};
use anyhow::{Context, Result, ensure};
use otus_store::{BlockingClient, KeyRange, Record, ScanRequest};
use std::io::{self, IsTerminal, Write};

/// A bound such as `2027-01`, given for `plant/boiler/2027-01`, would take in all of the prefix or
/// none of it. So each must start with the prefix.
pub(crate) fn range(prefix: Option<String>, bounds: Bounds) -> Result<KeyRange> {
    let (prefix, Bounds { from, to }) = (prefix.unwrap_or_default(), bounds);
    for (flag, key) in [("--from", &from), ("--to", &to)] {
        let Some(key) = key else { continue };
        ensure!(
            key.starts_with(&prefix),
            "{flag} takes a whole key, which starts with the prefix, such as {}",
            show_key(&format!("{prefix}{key}"))
        );
    }
    let range = KeyRange::new(prefix).from(from.unwrap_or_default());
    Ok(match to {
        Some(to) => range.to(to),
        None => range,
    })
}

pub(crate) fn scan(client: &BlockingClient, request: ScanRequest) -> Result<()> {
    for_each_page(client, request, |records| {
        let line = |it: &Record| format!("{}\t{}\n", show_key(&it.key), escape(&it.value));
        print(records.iter().map(line).collect::<String>())
    })
}

pub(crate) fn export(client: &BlockingClient, range: KeyRange) -> Result<()> {
    let progress = progress_bar("{spinner} {human_pos} records");
    // Without the byte-order mark, a spreadsheet may take the text for another encoding than UTF-8.
    print("\u{feff}key,value\n")?;
    for_each_page(client, ScanRequest::new(range), |records| {
        // A spreadsheet may split at semicolons, and would then run what follows one.
        let mut rows = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        for Record { key, value, .. } in records {
            rows.write_record([&*show_cell(key.as_bytes()), &*show_cell(value)])?;
        }
        if !io::stdout().is_terminal() {
            progress.inc(records.len() as u64);
        }
        print(rows.into_inner()?)
    })
}

fn for_each_page(
    client: &BlockingClient,
    first: ScanRequest,
    mut visit: impl FnMut(&[Record]) -> Result<()>,
) -> Result<()> {
    let mut next = Some(first);
    while let Some(request) = next {
        let page = client.scan(request)?;
        visit(&page.records)?;
        next = page.next;
    }
    Ok(())
}

pub(crate) fn delete(client: &BlockingClient, range: KeyRange) -> Result<()> {
    ensure!(range != KeyRange::new(""), "this would delete every record: give a prefix or a bound");
    let (progress, mut rest) = (progress_bar("{spinner} {human_pos} records"), Some(range));
    while let Some(range) = rest {
        let page = client.delete_page(range);
        let page =
            page.with_context(|| format!("stopped after {} records", progress.position()))?;
        progress.inc(page.records);
        rest = page.rest;
    }
    progress.finish_and_clear();
    Ok(writeln!(io::stderr(), "deleted {} records", progress.position())?)
}
