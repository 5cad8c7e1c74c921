//! Which line of writes a store's data comes from.
//!
//! Each start of a primary is a *run* with a random number, and a store lists where each run began.
//! Two stores that agree on the run of a write agree on all writes up to it. A restored or promoted
//! primary reuses sequence numbers but never runs, which is how a diverged mirror is recognised.

use super::fault::Fallible;
use super::notes::Notes;
use super::schema::{Position, RUNS, STAGED, State};
use redb::{ReadTransaction, ReadableTable, WriteTransaction};
use serde::{Deserialize, Serialize};

/// The first sequence number of each run, and the run's number, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runs(Vec<(u64, u64)>);

impl Runs {
    pub(super) fn read(txn: &ReadTransaction) -> Fallible<Self> {
        let table = txn.open_table(RUNS)?;
        let rows = table.iter()?.map(|row| {
            let (first, run) = row?;
            Ok((first.value(), run.value()))
        });
        rows.collect::<Fallible<_>>().map(Self)
    }

    /// Replaces the stored runs.
    pub(super) fn store(&self, txn: &WriteTransaction) -> Fallible<()> {
        txn.delete_table(RUNS)?;
        let mut table = txn.open_table(RUNS)?;
        for (first, run) in &self.0 {
            table.insert(first, run)?;
        }
        Ok(())
    }

    /// Those that began by write `sequence`.
    pub(super) fn up_to(&self, sequence: u64) -> Self {
        Self(self.0[..self.count_up_to(sequence)].to_vec())
    }

    /// The run that made write `sequence`.
    pub(super) fn run_of(&self, sequence: u64) -> u64 {
        self.0[..self.count_up_to(sequence)].last().map_or(0, |(_, run)| *run)
    }

    pub(super) fn begin(&mut self, first: u64, run: u64) {
        self.0.push((first, run));
    }

    fn count_up_to(&self, sequence: u64) -> usize {
        self.0.partition_point(|(first, _)| *first <= sequence)
    }
}

/// What a new primary starts from.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) position: Position,
    runs: Runs,
}

impl History {
    /// The history of the records that the readers of a store at `position` see. Where it is not
    /// known exactly, it errs towards refusing mirrors. `unused_run` is a run that made no write.
    pub(super) fn of(position: &Position, runs: &Runs, unused_run: u64) -> Self {
        let (mut position, mut runs) = (position.clone(), runs.clone());
        if position.copy_from.take().is_some() {
            // The position is that of the unfinished copy, and the records are of some earlier one.
            position.run = unused_run;
            runs.0.clear();
        }
        let (last_start, last_run) = runs.0.last().copied().unwrap_or_default();
        if last_run != position.run {
            // A mirror's folder from version 0.1.0 may have no runs, so this one's start is unknown.
            runs.begin(last_start + 1, position.run);
        }
        Self { position, runs }
    }

    /// Makes the tree a primary's, with this history.
    pub(super) fn start_primary(&self, txn: &WriteTransaction, notes: &Notes) -> Fallible<State> {
        txn.delete_table(STAGED)?;
        self.runs.up_to(self.position.sequence).store(txn)?;
        let position = self.position.clone();
        let notes = Notes { forked_after: Some(position.sequence), ..notes.clone() }.into();
        Ok(State { is_mirror: false, is_whole: true, position, notes })
    }
}
