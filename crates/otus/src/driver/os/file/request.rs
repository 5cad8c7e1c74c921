//! What an operation asks of a file, and how far it has got.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, IoSlice, SeekFrom};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{File, Opened, Options, Stat};
use crate::buf::Payload;

/// The most that one call moves, so that a cancel is soon noticed and a buffer grows as it fills.
const MOST_PER_CALL: usize = 1024 * 1024;

pub(crate) enum Action {
    Read,
    Write,
    Sync {
        data_only: bool,
    },
    SetLen(u64),
    /// Leaves the new position in `offset`.
    Seek(SeekFrom),
    Metadata(Option<Box<fs::Metadata>>),
    Stat(Option<Box<Stat>>),
    Open(Box<Opening>),
    /// Only waits for its turn.
    Flush,
}

pub(crate) struct Opening {
    pub(crate) path: PathBuf,
    pub(crate) options: Options,
    /// Closes itself if nobody comes for it.
    pub(crate) file: Option<Opened>,
}

pub(crate) struct Request {
    pub(crate) action: Action,
    /// Keeps the file open while a call is in flight. An open has none.
    pub(in crate::driver) file: Option<Arc<File>>,
    /// A back end has given the request up, so its calls are left to a thread.
    #[cfg_attr(not(io_uring), expect(dead_code))]
    pub(in crate::driver) needs_thread: bool,
    /// It waits for its turn among the streamed operations.
    pub(in crate::driver) is_streamed: bool,
    /// It is a write that ends for its future as soon as the file's queue has room for it.
    pub(in crate::driver) is_queued: bool,
    /// Where the next call starts.
    pub(crate) offset: u64,
    pub(crate) buffer: Payload,
    pub(in crate::driver) most: usize,
    /// Whether fewer than `most` bytes are a failure.
    is_exact: bool,
    pub(crate) moved: usize,
    is_over: bool,
    pub(crate) error: Option<io::Error>,
}

impl Request {
    /// A request that moves no bytes.
    pub(crate) fn new(action: Action) -> Box<Self> {
        let offset = matches!(action, Action::Open(_)).then_some(0);
        Self::transfer(action, Payload::Static(&[]), offset, 0, false)
    }

    /// A read or a write, which is streamed if it has no offset.
    pub(crate) fn transfer(
        action: Action,
        buffer: Payload,
        offset: Option<u64>,
        most: usize,
        is_exact: bool,
    ) -> Box<Self> {
        Box::new(Self {
            action,
            file: None,
            needs_thread: false,
            is_streamed: offset.is_none(),
            is_queued: false,
            offset: offset.unwrap_or(0),
            buffer,
            most,
            is_exact,
            moved: 0,
            is_over: false,
            error: None,
        })
    }

    pub(in crate::driver) fn queued_write(buffer: Payload) -> Box<Self> {
        let len = buffer.len();
        let mut request = Self::transfer(Action::Write, buffer, None, len, true);
        request.is_queued = true;
        request
    }

    pub(crate) fn into_result(self: Box<Self>) -> io::Result<Box<Self>> {
        match self.error {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }

    pub(in crate::driver) fn is_over(&self) -> bool {
        let is_transfer = matches!(self.action, Action::Read | Action::Write);
        self.is_over
            || self.error.is_some()
            || is_transfer && (self.moved == self.most || self.moved > 0 && !self.is_exact)
    }

    /// Where the next read puts its bytes. It stays in place until `filled` is called.
    pub(in crate::driver) fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        let len = (self.most - self.moved).min(MOST_PER_CALL);
        let spare = match &mut self.buffer {
            Payload::Vec(buffer) => {
                buffer.reserve(len);
                buffer.spare_capacity_mut()
            }
            Payload::BytesMut(buffer) => {
                buffer.reserve(len);
                buffer.spare_capacity_mut()
            }
            _ => unreachable!("no other buffer can be read into"),
        };
        &mut spare[..len]
    }

    /// # Safety
    /// The first `count` bytes of the last `room` must have been initialised.
    pub(in crate::driver) unsafe fn filled(&mut self, count: usize) {
        // SAFETY: the room is the start of the spare capacity.
        unsafe {
            match &mut self.buffer {
                Payload::Vec(buffer) => buffer.set_len(buffer.len() + count),
                Payload::BytesMut(buffer) => buffer.set_len(buffer.len() + count),
                _ => unreachable!("no other buffer can be read into"),
            }
        }
    }

    /// Serves a read from bytes that were put back.
    pub(in crate::driver) fn supply(&mut self, bytes: &[u8]) {
        self.append(bytes);
        self.moved += bytes.len();
    }

    pub(in crate::driver::os) fn append(&mut self, bytes: &[u8]) {
        match &mut self.buffer {
            Payload::Vec(buffer) => buffer.extend_from_slice(bytes),
            Payload::BytesMut(buffer) => buffer.extend_from_slice(bytes),
            _ => unreachable!("no other buffer can be read into"),
        }
    }

    /// What the next write sends.
    pub(in crate::driver) fn unwritten(&self) -> SmallVec<[IoSlice<'_>; 8]> {
        self.buffer.slices(self.moved, MOST_PER_CALL)
    }

    /// Takes the result of one call. An interrupted call is made again.
    pub(in crate::driver) fn record(&mut self, result: io::Result<usize>) {
        match (result, &self.action) {
            (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
            (Err(error), _) => self.error = Some(error),
            (Ok(0), Action::Read) if self.is_exact => {
                self.error = Some(io::ErrorKind::UnexpectedEof.into())
            }
            (Ok(0), Action::Write) => self.error = Some(io::ErrorKind::WriteZero.into()),
            (Ok(0), _) => self.is_over = true,
            (Ok(count), _) => {
                self.moved += count;
                self.offset += count as u64;
            }
        }
    }
}
