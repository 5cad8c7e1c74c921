//! `otus-store watch`: a line for each edit.

use crate::output::print;
use crate::text::{escape, show_key};
use anyhow::{Context, Result, bail};
use otus_store::{BlockingClient, CallError, Edit, Error, WatchEvent};
use std::io::{self, Write};
use std::time::Duration;

/// A live server sends an event every few seconds, even if nothing changes.
const SILENCE: Duration = Duration::from_secs(30);

/// `after` is a position, or a write's number.
pub(crate) fn run(client: &BlockingClient, prefix: &str, after: Option<&str>) -> Result<()> {
    let expected = "--after takes a position as a watch prints it, or a write's number";
    let mut events = match after.map(str::trim) {
        Some(text) if text.contains('@') => {
            client.resume_watch(prefix, text.parse().context(expected)?)
        }
        number => client.watch(prefix, number.map(str::parse).transpose().context(expected)?),
    };
    let mut seen = None;
    while let Some(event) = events.next_within(SILENCE) {
        let event = match (event, seen) {
            (Err(error @ CallError::Service(Error::TooFarBehind { .. })), _) => bail!(error),
            (event, Some(position)) => event
                .with_context(|| format!("the watch ended (resume it with --after {position})"))?,
            (event, None) => event?,
        };
        if seen.replace(event.position()).is_none() {
            writeln!(io::stderr(), "watching after write {}", event.position())?;
        }
        print(describe(&event))?;
    }
    Ok(())
}

fn describe(event: &WatchEvent) -> String {
    let position = event.position();
    let lines = event.edits.iter().map(|edit| match edit {
        Edit::Put { key, value } => {
            format!("{position}\tput\t{}\t{}\n", show_key(key), escape(value))
        }
        edit => format!("{position}\tdelete\t{}\n", show_key(edit.key())),
    });
    lines.collect()
}
