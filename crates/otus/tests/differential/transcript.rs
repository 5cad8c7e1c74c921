//! What the near side saw, and the record of it that the threads of one play share.

use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::{Condvar, Mutex, MutexGuard};

use crate::script::{Script, Transport, Writes, content};

pub(crate) type Ending = Result<(), ErrorKind>;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Transcript {
    pub(crate) bytes: Vec<u8>,
    /// The length of each message, on a transport that has them.
    pub(crate) messages: Vec<usize>,
    /// The device number of each descriptor that arrived.
    pub(crate) descriptors: Vec<u64>,
    /// Each end, with the number of bytes before it.
    pub(crate) ends: Vec<(usize, Ending)>,
    /// What the peer received.
    pub(crate) delivered: Vec<u8>,
    /// The error itself depends on whether a read or a write was told first.
    pub(crate) write_failed: bool,
    /// The result of `into_std`, if it was called.
    pub(crate) hand_back: Option<Ending>,
}

impl Transcript {
    /// Whether this is what the script meant. It keeps a wrong reference from passing as right.
    pub(crate) fn follows(&self, script: &Script) -> bool {
        let written = if let Writes::Bytes(count) = script.writes { count } else { 0 };
        self.bytes == content(script.len())
            && self.ends.len() == script.ends()
            && self.ends.iter().all(|(_, ending)| ending.is_ok() == script.ends_cleanly())
            && self.delivered.len() == written
            && self.write_failed == (script.writes == Writes::UntilFailure)
    }

    pub(crate) fn agrees_with(&self, reference: &Self) -> bool {
        let Some(hand_back) = self.hand_back else { return self == reference };
        let (got, expected) = (self.ends[0].1, reference.ends[0].1);
        match hand_back {
            // It has no way to return both an error and the bytes that were read ahead.
            Err(_) => reference.bytes.starts_with(&self.bytes) && got == expected,
            // An error that the system has reported cannot be put back into the socket, so Otus
            // disconnects it, and the reads fail for that reason.
            Ok(()) => {
                let stands_in = expected.is_err() && got == Err(ErrorKind::NotConnected);
                self.bytes == reference.bytes && (got == expected || stands_in)
            }
        }
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checksum = |bytes: &[u8]| {
            bytes.iter().fold(0u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
        };
        write!(
            f,
            "{} bytes (checksum {:x}) in {} messages with {} descriptors, ends {:?}, \
             {} bytes delivered (checksum {:x}), a write failed: {}",
            self.bytes.len(),
            checksum(&self.bytes),
            self.messages.len(),
            self.descriptors.len(),
            self.ends,
            self.delivered.len(),
            checksum(&self.delivered),
            self.write_failed,
        )
    }
}

#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) transcript: Transcript,
    /// How often the near side has begun to read up to an end.
    pub(crate) starts: usize,
    /// How the writes ended, once they have.
    pub(crate) writes: Option<Ending>,
}

#[derive(Default)]
pub(crate) struct Recorder {
    progress: Mutex<Progress>,
    changed: Condvar,
}

impl Recorder {
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        let result = change(&mut self.progress.lock().unwrap());
        self.changed.notify_all();
        result
    }

    pub(crate) fn wait_until(&self, holds: impl Fn(&Progress) -> bool) -> MutexGuard<'_, Progress> {
        self.changed.wait_while(self.progress.lock().unwrap(), |it| !holds(it)).unwrap()
    }

    pub(crate) fn transcript(&self) -> Transcript {
        self.progress.lock().unwrap().transcript.clone()
    }

    /// How many bytes have been read.
    pub(crate) fn offset(&self) -> usize {
        self.progress.lock().unwrap().transcript.bytes.len()
    }

    /// Records what one read gave.
    pub(crate) fn read(&self, transport: Transport, bytes: &[u8]) {
        self.update(|Progress { transcript, .. }| {
            transcript.bytes.extend_from_slice(bytes);
            if transport == Transport::Messages && !bytes.is_empty() {
                transcript.messages.push(bytes.len());
            }
        });
    }

    pub(crate) fn end(&self, ending: Ending) {
        self.update(|Progress { transcript, .. }| {
            transcript.ends.push((transcript.bytes.len(), ending));
        });
    }

    pub(crate) fn writes_ended(&self, result: io::Result<()>) {
        self.update(|progress| {
            progress.transcript.write_failed = result.is_err();
            progress.writes = Some(result.map_err(|error| error.kind()));
        });
    }
}
