//! What one opening of the database sees as its file.
//!
//! A backend either passes changes on to the file, or *holds* them in memory, where only its own
//! reads see them. Holding serves two ends:
//!
//! - Opening a database repairs it. A backend starts out holding, so that a file which proves to
//!   be damaged stays as it was found, and one that cannot be written can still be read.
//! - Once redb has seen an error it refuses reads as well as writes. So when a change fails, the
//!   backend holds that one and all later ones, and reports success. The engine asks for the
//!   failure with [`Backend::check`] before it believes a commit.

use super::data_file::DataFile;
use redb::{BackendError, StorageBackend};
use std::io::{self, ErrorKind};
use std::sync::{Arc, RwLock};

/// Past this, redb is told of the failure after all.
const MAX_HELD_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(super) struct Backend {
    file: Arc<DataFile>,
    mode: Arc<RwLock<Mode>>,
}

#[derive(Debug)]
enum Mode {
    Direct,
    Holding(Held),
    Closed,
}

#[derive(Debug, Default)]
struct Held {
    steps: Vec<Step<Vec<u8>>>,
    bytes: usize,
    failure: Option<Arc<io::Error>>,
}

#[derive(Clone, Copy, Debug)]
enum Step<Data> {
    Write(u64, Data),
    SetLen(u64),
    Sync,
}

impl Backend {
    /// Holds all changes until [`attach`](Self::attach).
    pub(super) fn new(file: Arc<DataFile>) -> Self {
        Self { file, mode: Arc::new(RwLock::new(Mode::Holding(Held::default()))) }
    }

    /// Makes the held changes, in their order, and passes later ones on.
    pub(super) fn attach(&self) -> io::Result<()> {
        let mut mode = self.mode.write().unwrap();
        if let Mode::Holding(held) = &*mode {
            held.steps.iter().try_for_each(|step| step.apply(&self.file))?;
            *mode = Mode::Direct;
        }
        Ok(())
    }

    /// Fails unless every change so far has reached the file.
    pub(super) fn check(&self) -> io::Result<()> {
        match &*self.mode.read().unwrap() {
            Mode::Direct => Ok(()),
            Mode::Holding(held) => Err(held.error()),
            Mode::Closed => Err(closed()),
        }
    }

    /// Fails all further use, so that dropping the database leaves the file alone.
    pub(super) fn disconnect(&self) {
        *self.mode.write().unwrap() = Mode::Closed;
    }

    fn change(&self, step: Step<&[u8]>) -> Result<(), BackendError> {
        // The lock is not kept while the disk works, since readers need it.
        let is_direct = matches!(*self.mode.read().unwrap(), Mode::Direct);
        let failure = match is_direct.then(|| step.apply(&self.file)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(error)) => Some(Arc::new(error)),
            None => None,
        };
        let mut mode = self.mode.write().unwrap();
        if let Mode::Direct = *mode {
            *mode = Mode::Holding(Held { failure, ..Held::default() });
        }
        match &mut *mode {
            Mode::Holding(held) => Ok(held.push(step)?),
            _ => Err(closed().into()),
        }
    }
}

impl<Data: AsRef<[u8]>> Step<Data> {
    fn apply(&self, file: &DataFile) -> io::Result<()> {
        match self {
            Self::Write(offset, data) => file.write(*offset, data.as_ref()),
            Self::SetLen(len) => file.set_len(*len),
            Self::Sync => file.sync(),
        }
    }
}

impl Held {
    fn error(&self) -> io::Error {
        match &self.failure {
            Some(failure) => io::Error::new(failure.kind(), failure.clone()),
            None => io::Error::other("the data file cannot be written"),
        }
    }

    fn push(&mut self, step: Step<&[u8]>) -> io::Result<()> {
        let step = match step {
            Step::Write(_, data) if self.bytes + data.len() > MAX_HELD_BYTES => {
                return Err(self.error());
            }
            Step::Write(offset, data) => {
                self.bytes += data.len();
                Step::Write(offset, data.to_vec())
            }
            Step::SetLen(len) => Step::SetLen(len),
            Step::Sync => Step::Sync,
        };
        self.steps.push(step);
        Ok(())
    }

    fn len(&self, file_len: u64) -> u64 {
        self.steps.iter().fold(file_len, |len, step| match step {
            Step::SetLen(len) => *len,
            _ => len,
        })
    }

    /// Reads what the file would hold after the steps.
    fn read(&self, file: &DataFile, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let (file_len, end) = (file.len()?, offset + out.len() as u64);
        if end > self.len(file_len) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let index = |position: u64| (position.clamp(offset, end) - offset) as usize;
        let (stored, beyond) = out.split_at_mut(index(file_len));
        // A page that is held has never reached the file, where it would fail its checksum.
        let is_held = self.steps.iter().any(|step| {
            matches!(step, Step::Write(start, data) if *start <= offset && end <= start + data.len() as u64)
        });
        if !stored.is_empty() && !is_held {
            file.read(offset, stored)?;
        }
        beyond.fill(0);
        for step in &self.steps {
            match step {
                Step::Write(start, data) => {
                    let overlap = &mut out[index(*start)..index(start + data.len() as u64)];
                    if !overlap.is_empty() {
                        let skipped = offset.saturating_sub(*start) as usize;
                        overlap.copy_from_slice(&data[skipped..][..overlap.len()]);
                    }
                }
                Step::SetLen(len) => out[index(*len)..].fill(0),
                Step::Sync => {}
            }
        }
        Ok(())
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        let file_len = self.file.len()?;
        match &*self.mode.read().unwrap() {
            Mode::Holding(held) => Ok(held.len(file_len)),
            _ => Ok(file_len),
        }
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        match &*self.mode.read().unwrap() {
            Mode::Direct => Ok(self.file.read(offset, out)?),
            Mode::Holding(held) => Ok(held.read(&self.file, offset, out)?),
            Mode::Closed => Err(closed().into()),
        }
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.change(Step::SetLen(len))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(Step::Sync)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(Step::Write(offset, data))
    }
}

fn closed() -> io::Error {
    io::Error::other("the data file was opened again")
}
