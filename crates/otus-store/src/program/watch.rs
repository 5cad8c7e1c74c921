//! `otus-store watch`: a line for each edit.

use crate::output::print;
use anyhow::{Context, Result, bail, ensure};
use otus_store::{BlockingClient, CallError, Edit, Error, WatchEvent, escape_key};
use std::io::{self, Write};
use std::time::Duration;

/// A live server sends an event every few seconds, even if nothing changes.
const SILENCE: Duration = Duration::from_secs(30);

pub(crate) fn run(
    client: &BlockingClient,
    prefix: &str,
    after: Option<u64>,
    run: Option<u64>,
) -> Result<()> {
    let mut events = client.watch(prefix, after);
    let mut seen = None;
    while let Some(event) = events.next_within(SILENCE) {
        let event = match (event, seen) {
            (Err(error @ CallError::Service(Error::TooFarBehind { .. })), _) => bail!(error),
            (event, Some((sequence, run))) => event.with_context(|| {
                format!("the watch ended (resume it with --after {sequence} --run {run})")
            })?,
            (event, None) => event?,
        };
        if seen.replace((event.sequence, event.run)).is_none() {
            ensure!(
                run.is_none_or(|run| run == event.run),
                "the server's write {} is of another run: it was restored or promoted, so start afresh",
                event.sequence
            );
            writeln!(io::stderr(), "watching after write {}", event.sequence)?;
        }
        print(describe(&event))?;
    }
    Ok(())
}

fn describe(WatchEvent { sequence, edits, .. }: &WatchEvent) -> String {
    let lines = edits.iter().map(|edit| match edit {
        Edit::Put { key, value } => {
            format!("{sequence}\tput\t{}\t{}\n", escape_key(key), escape_value(value))
        }
        edit => format!("{sequence}\tdelete\t{}\n", escape_key(edit.key())),
    });
    lines.collect()
}

/// Text is shown as keys are, and each byte that is not UTF-8 as `\xff` is.
fn escape_value(value: &[u8]) -> String {
    let chunks = value.utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", escape_key(chunk.valid()), chunk.invalid().escape_ascii()))
        .collect()
}
