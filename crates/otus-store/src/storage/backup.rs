//! The backup file.
//!
//! It is a line that names the format, and then blocks. Each block is its length, that many bytes
//! of a [`Block`] in postcard's encoding, and the CRC-32 of all the file's lines, lengths and
//! blocks so far. Lengths and checksums have four bytes, little-endian. So a block that is damaged,
//! missing or out of place is noticed before it is used.

use super::engine::{commit, create_tables};
use super::fault::Fallible;
use super::history::History;
use super::notes::Notes;
use super::schema::{Change, Contents, RECORDS, changes_for, encode};
use super::snapshot::Snapshot;
use crate::{BackupPart, Edit, Error};
use redb::{Database, ReadableTableMetadata};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

const FIRST_LINE: &[u8] = b"otus-store backup 1\n";

/// A block of records stops growing at this size. Its last record may take it further.
const BLOCK_BYTES: usize = 256 << 10;
const MAX_BLOCK_BYTES: u32 = 16 << 20;

// Variants are stored by position.
#[derive(Serialize, Deserialize)]
enum Block {
    /// Users or records.
    Changes(Vec<Change>),
    End {
        history: History,
        records: u64,
    },
}

/// Makes a backup of one snapshot, a part at a time.
pub(crate) struct Backup {
    snapshot: Arc<Snapshot>,
    unused_run: u64,
    next: Next,
    checksum: crc32fast::Hasher,
    records_done: u64,
}

enum Next {
    Users,
    RecordsFrom(String),
    End,
    Nothing,
}

impl Backup {
    pub(super) fn new(snapshot: Arc<Snapshot>, unused_run: u64) -> Self {
        Self { snapshot, unused_run, next: Next::Users, checksum: <_>::default(), records_done: 0 }
    }

    pub(crate) fn next_part(&mut self) -> Result<Option<BackupPart>, Error> {
        let part = self.snapshot.clone().try_read(|data| self.read_part(data));
        let reopened =
            || Error::Interrupted("the data was compacted or recovered meanwhile".into());
        part.ok_or_else(reopened)?.map_err(super::fault::from_redb)
    }

    fn read_part(&mut self, data: &Snapshot) -> Fallible<Option<BackupPart>> {
        let mut bytes = Vec::new();
        let (block, next) = match &self.next {
            Next::Users => {
                bytes.extend(FIRST_LINE);
                (
                    Block::Changes(changes_for(&data.users).collect()),
                    Next::RecordsFrom(String::new()),
                )
            }
            Next::RecordsFrom(start) => {
                let (records, next) = read_records(data, start)?;
                self.records_done += records.len() as u64;
                (Block::Changes(records), next)
            }
            Next::End => {
                let history = History::of(&data.state.position, &data.runs, self.unused_run);
                (Block::End { history, records: self.records_done }, Next::Nothing)
            }
            Next::Nothing => return Ok(None),
        };
        self.next = next;
        let block = encode(&block);
        bytes.extend((block.len() as u32).to_le_bytes());
        bytes.extend(block);
        self.checksum.update(&bytes);
        bytes.extend(self.checksum.clone().finalize().to_le_bytes());
        Ok(Some(BackupPart {
            bytes: bytes.into(),
            records_done: self.records_done,
            records: data.records,
            sequence: data.state.position.sequence,
        }))
    }
}

fn read_records(data: &Snapshot, start: &str) -> Fallible<(Vec<Change>, Next)> {
    let (mut records, mut size) = (Vec::new(), 0);
    for row in data.rows(start, None, false)? {
        let row = row?;
        let key = row.key().to_owned();
        if size >= BLOCK_BYTES {
            return Ok((records, Next::RecordsFrom(key)));
        }
        let edit = Edit::Put { key, value: row.value().to_vec() };
        size += size_of::<Change>() + edit.size();
        records.push(Change::Record(edit));
    }
    Ok((records, Next::End))
}

/// Fills a new database from a backup, and returns the number of its last write. The outer error
/// is the database's, and the inner one the backup's.
pub(super) fn restore(backup: impl Read, database: &Database) -> Fallible<io::Result<u64>> {
    let mut blocks = match Blocks::new(backup) {
        Ok(blocks) => blocks,
        Err(error) => return Ok(Err(error)),
    };
    let txn = database.begin_write()?;
    create_tables(&txn)?;
    let mut contents = Contents::open(&txn, RECORDS)?;
    let history = loop {
        match blocks.next() {
            Ok(Block::Changes(changes)) => contents.apply(&changes)?,
            Ok(Block::End { history, records }) if records == contents.records.len()? => {
                break history;
            }
            Ok(Block::End { .. }) => return Ok(Err(damaged("it has the wrong number of records"))),
            Err(error) => return Ok(Err(error)),
        }
    };
    drop(contents);
    let state = history.start_primary(&txn, &Notes::default())?;
    commit(txn, &state)?;
    Ok(Ok(state.position.sequence))
}

/// Reads a whole backup, and returns the [identity](crate::Info::store) of the store that it is of.
pub fn store_of_backup(backup: impl Read) -> io::Result<String> {
    let mut blocks = Blocks::new(io::BufReader::new(backup))?;
    loop {
        if let Block::End { history, .. } = blocks.next()? {
            return Ok(history.position.store.map(|id| id.to_string()).unwrap_or_default());
        }
    }
}

/// The records in a backup, without making a store of them.
#[cfg(test)]
pub(crate) fn records_of_backup(backup: &[u8]) -> io::Result<Vec<(String, Vec<u8>)>> {
    let (mut blocks, mut records) = (Blocks::new(backup)?, Vec::new());
    while let Block::Changes(changes) = blocks.next()? {
        for change in changes {
            if let Change::Record(Edit::Put { key, value }) = change {
                records.push((key, value));
            }
        }
    }
    Ok(records)
}

struct Blocks<R> {
    file: R,
    offset: u64,
    checksum: crc32fast::Hasher,
}

impl<R: Read> Blocks<R> {
    fn new(file: R) -> io::Result<Self> {
        let mut blocks = Self { file, offset: 0, checksum: <_>::default() };
        let line = blocks.read_up_to(FIRST_LINE.len() as u32)?;
        if line != FIRST_LINE {
            let is_backup =
                line.starts_with(b"otus-store backup ") && line.len() == FIRST_LINE.len();
            return Err(if is_backup {
                let cause =
                    "the backup is of a later format than this program reads, or is damaged";
                io::Error::new(ErrorKind::Unsupported, cause)
            } else {
                let cause = "this is not a backup of otus-store, or its start is damaged";
                io::Error::new(ErrorKind::InvalidData, cause)
            });
        }
        blocks.checksum.update(&line);
        Ok(blocks)
    }

    fn next(&mut self) -> io::Result<Block> {
        let start = self.offset;
        let bad_block = || damaged(&format!("the block at byte {start} fails its checksum"));
        let len = self.read_number()?;
        if len > MAX_BLOCK_BYTES {
            return Err(bad_block());
        }
        let block = self.read_up_to(len)?;
        self.checksum.update(&len.to_le_bytes());
        self.checksum.update(&block);
        if self.read_number()? != self.checksum.clone().finalize() {
            return Err(bad_block());
        }
        let block = postcard::from_bytes(&block).map_err(|error| damaged(&error.to_string()))?;
        if matches!(block, Block::End { .. }) && !self.read_up_to(1)?.is_empty() {
            return Err(damaged("something follows its end"));
        }
        Ok(block)
    }

    fn read_number(&mut self) -> io::Result<u32> {
        let bytes = self.read_up_to(4)?.try_into().map_err(|_| damaged("it is cut short"))?;
        Ok(u32::from_le_bytes(bytes))
    }

    fn read_up_to(&mut self, len: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.offset += (&mut self.file).take(len.into()).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }
}

fn damaged(how: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the backup is damaged: {how}"))
}
