//! Which line of writes a store's data comes from.
//!
//! Each start of a primary is a *run* with a random number, and a store lists where each run began.
//! Two stores that agree on the run of a write agree on all writes up to it. A restored or promoted
//! primary reuses sequence numbers but never runs, which is how a diverged mirror is recognised.

use super::engine::Snapshot;
use super::fault::Fallible;
use super::notes::Notes;
use super::schema::{Position, RUNS, STAGED, State};
use redb::{ReadableTable, WriteTransaction};
use serde::{Deserialize, Serialize};

/// The first sequence number of each run, and the run's number, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Runs(Vec<(u64, u64)>);

impl Runs {
    pub(super) fn read(data: &Snapshot) -> Fallible<Self> {
        let rows = data.runs.iter()?.map(|row| {
            let (first, run) = row?;
            Ok((first.value(), run.value()))
        });
        rows.collect::<Fallible<_>>().map(Self)
    }

    /// Replaces the stored runs with those that began by write `sequence`.
    pub(super) fn store(&self, txn: &WriteTransaction, sequence: u64) -> Fallible<()> {
        txn.delete_table(RUNS)?;
        let mut table = txn.open_table(RUNS)?;
        for (first, run) in self.0.iter().take_while(|(first, _)| *first <= sequence) {
            table.insert(first, run)?;
        }
        Ok(())
    }
}

/// The run that made write `sequence`.
pub(super) fn run_of(data: &Snapshot, sequence: u64) -> Fallible<u64> {
    let row = data.runs.range(..=sequence)?.next_back().transpose()?;
    Ok(row.map_or(0, |(_, run)| run.value()))
}

/// What a new primary starts from.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) position: Position,
    runs: Runs,
}

impl History {
    /// The history of the records that readers of `data` see. Where it is not known exactly, it
    /// errs towards refusing mirrors. `unused_run` is a run that made no write.
    pub(super) fn of(data: &Snapshot, unused_run: u64) -> Fallible<Self> {
        let mut position = data.state.position.clone();
        let mut runs = Runs::read(data)?;
        if position.copy_from.take().is_some() {
            // The position is that of the unfinished copy, and the records are of some earlier one.
            position.run = unused_run;
            runs.0.clear();
        }
        let (last_start, last_run) = runs.0.last().copied().unwrap_or_default();
        if last_run != position.run {
            // A mirror's folder from version 0.1.0 may have no runs, so this one's start is unknown.
            runs.0.push((last_start + 1, position.run));
        }
        Ok(Self { position, runs })
    }

    /// Makes the database a primary's, with this history and an empty log.
    pub(super) fn start_primary(&self, txn: &WriteTransaction, notes: &Notes) -> Fallible<State> {
        txn.delete_table(STAGED)?;
        self.runs.store(txn, self.position.sequence)?;
        let position = self.position.clone();
        let notes = Notes { forked_after: Some(position.sequence), ..notes.clone() }.into();
        Ok(State { is_mirror: false, is_whole: true, position, log_bytes: 0, notes })
    }
}
