//! What an operation asks of a file, and how far it has got.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, IoSlice, SeekFrom};
use std::mem::{self, MaybeUninit};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::BytesMut;
use smallvec::SmallVec;

use super::{File, Mount, Stat, not_seekable};
use crate::base::error::while_doing;
use crate::buf::{AlignedBuf, BLOCK, Payload};

/// The most that one call moves, so that a cancel is soon noticed and a buffer grows as it fills.
const MOST_PER_CALL: usize = 1024 * 1024;

/// An append is one call however long it is, or another writer's bytes could land in the middle of it.
/// This is about the most that any system takes.
const MOST_PER_APPEND: usize = i32::MAX as usize;

type StdCall = Box<dyn Fn(&fs::File) -> io::Result<()> + Send + Sync>;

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
    /// A call that only a real file has, and no back end.
    Std(StdCall),
    /// Only waits for its turn.
    Flush,
}

pub(crate) struct Request {
    pub(crate) action: Action,
    /// Keeps the file open while a call is in flight.
    pub(in crate::driver) file: Option<Arc<File>>,
    /// Its calls are left to a thread, since a back end has given it up or would be slower.
    pub(in crate::driver) needs_thread: bool,
    /// The message of a streamed write, which stays in its outbox, and how much of it is written.
    pub(in crate::driver) lent: Option<(Arc<Payload>, usize)>,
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
        Self::transfer(action, Payload::Static(&[]), 0, 0, false)
    }

    /// A read or a write.
    pub(crate) fn transfer(
        action: Action,
        buffer: Payload,
        offset: u64,
        most: usize,
        is_exact: bool,
    ) -> Box<Self> {
        Box::new(Self {
            action,
            file: None,
            needs_thread: false,
            lent: None,
            offset,
            buffer,
            most,
            is_exact,
            moved: 0,
            is_over: false,
            error: None,
        })
    }

    /// One call that writes what follows the first `sent` bytes of `message`.
    pub(in crate::driver) fn streamed_write(
        message: Arc<Payload>,
        sent: usize,
        offset: u64,
    ) -> Box<Self> {
        let most = message.len() - sent;
        let mut request = Self::transfer(Action::Write, Payload::Static(&[]), offset, most, false);
        request.lent = Some((message, sent));
        request
    }

    /// One call that reads into a new buffer.
    pub(in crate::driver) fn fill(file: Arc<File>, offset: u64, most: usize) -> Box<Self> {
        // It is `room` that aligns the former.
        let buffer = if file.is_direct {
            Payload::BytesMut(BytesMut::new())
        } else {
            Payload::Vec(Vec::new())
        };
        let mut request = Self::transfer(Action::Read, buffer, offset, most, false);
        request.begin(file);
        request
    }

    /// Gives it its file, and fails it if that cannot do what it asks.
    pub(in crate::driver) fn begin(&mut self, file: Arc<File>) {
        let is_write = matches!(self.action, Action::Write);
        if file.is_pipe && (is_write || matches!(self.action, Action::Read | Action::Seek(_))) {
            self.error = Some(not_seekable());
        } else if is_write && file.appends && self.lent.is_none() {
            self.refuse("a file that appends cannot be written at an offset");
        }
        self.check_offset();
        self.file = Some(file);
    }

    /// Ends a seek that needs no call. `None` is a position before the start.
    pub(in crate::driver) fn end_at(&mut self, position: Option<u64>) {
        match position {
            Some(position) => self.offset = position,
            None => self.refuse("the position would be before the start"),
        }
        self.check_offset();
        self.is_over = true;
    }

    /// No system has larger offsets, and to some a larger one means something else.
    fn check_offset(&mut self) {
        if i64::try_from(self.offset).is_err() {
            self.refuse("the offset is larger than any file");
        }
    }

    fn refuse(&mut self, reason: &str) {
        self.error = Some(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }

    /// Called if the file has no other request. Where a file system cannot do without waiting, a ring gives
    /// each call to a kernel thread, and both sides sleep for every one. With an internal thread they
    /// [spin](crate::base::spin).
    pub(in crate::driver) fn note_alone(&mut self) {
        // Only a ring can cancel a call that waits for a device or a server.
        let is_plain = |open: &&Arc<File>| !open.is_direct && open.mount != Mount::Other;
        let Some(open) = self.file.as_ref().filter(is_plain) else { return };
        let ring_needs_thread = match self.action {
            Action::Read => !open.reads_cache.load(Relaxed),
            Action::Write => open.mount != Mount::DiskWithAsyncWrites,
            _ => false,
        };
        self.needs_thread |= ring_needs_thread && self.most <= BLOCK;
    }

    /// Whether its failure may mean that written bytes were lost.
    pub(in crate::driver) fn answers_for_writes(&self) -> bool {
        matches!(self.action, Action::Write | Action::Sync { .. })
    }

    pub(crate) fn into_result(self: Box<Self>) -> io::Result<Box<Self>> {
        match self.error {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }

    pub(in crate::driver) fn is_transfer(&self) -> bool {
        matches!(self.action, Action::Read | Action::Write)
    }

    pub(in crate::driver) fn is_over(&self) -> bool {
        self.is_over
            || self.error.is_some()
            || self.is_transfer() && (self.moved == self.most || self.moved > 0 && !self.is_exact)
    }

    /// Where the next read puts its bytes. It stays in place until `filled` is called.
    pub(in crate::driver) fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        let len = (self.most - self.moved).min(MOST_PER_CALL);
        let is_direct = self.is_direct();
        let spare = match &mut self.buffer {
            Payload::Vec(buffer) => {
                buffer.reserve(len);
                buffer.spare_capacity_mut()
            }
            Payload::BytesMut(buffer) => {
                if is_direct && buffer.capacity() - buffer.len() < len {
                    let mut aligned = AlignedBuf::from(mem::take(buffer));
                    aligned.reserve(len);
                    *buffer = aligned.into();
                }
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

    #[cfg(feature = "sim")]
    pub(in crate::driver::os) fn append(&mut self, bytes: &[u8]) {
        match &mut self.buffer {
            Payload::Vec(buffer) => buffer.extend_from_slice(bytes),
            Payload::BytesMut(buffer) => buffer.extend_from_slice(bytes),
            _ => unreachable!("no other buffer can be read into"),
        }
    }

    /// What the next write sends.
    pub(in crate::driver) fn unwritten(&self) -> SmallVec<[IoSlice<'_>; 8]> {
        let most = if self.appends() { MOST_PER_APPEND } else { MOST_PER_CALL };
        match &self.lent {
            Some((message, sent)) => message.slices(*sent, most),
            None => self.buffer.slices(self.moved, most),
        }
    }

    /// Takes the result of one call. An interrupted call is made again.
    pub(in crate::driver) fn record(&mut self, result: io::Result<usize>) {
        match (result, &self.action) {
            (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
            (Err(error), Action::Read | Action::Write)
                if error.kind() == io::ErrorKind::InvalidInput && self.is_direct() =>
            {
                self.error = Some(self.explain_misalignment(error))
            }
            (Err(error), _) => self.error = Some(error),
            (Ok(0), Action::Read) if self.is_exact => {
                self.error = Some(io::ErrorKind::UnexpectedEof.into())
            }
            (Ok(0), Action::Write) => self.error = Some(io::ErrorKind::WriteZero.into()),
            (Ok(0), _) => self.is_over = true,
            (Ok(count), action) => {
                self.moved += count;
                self.offset += count as u64;
                if matches!(action, Action::Write)
                    && let Some(open) = self.file.as_ref().filter(|open| open.appends)
                    && let Ok(end) = open.end_of_append()
                {
                    self.offset = end;
                }
            }
        }
    }

    fn is_direct(&self) -> bool {
        self.file.as_ref().is_some_and(|open| open.is_direct)
    }

    /// Disks differ in the alignment that they need, so it is looked at only once one has refused.
    fn explain_misalignment(&mut self, error: io::Error) -> io::Error {
        let (address, len) = match self.action {
            Action::Read => (self.room().as_ptr().addr(), self.room().len()),
            _ => self.unwritten().first().map_or((0, 0), |it| (it.as_ptr().addr(), it.len())),
        };
        let size = AlignedBuf::ALIGNMENT;
        let part = if !self.offset.is_multiple_of(size as u64) {
            format!("the offset {}", self.offset)
        } else if !len.is_multiple_of(size) {
            format!("the length {len}")
        } else if !address.is_multiple_of(size) {
            "the buffer (use an `AlignedBuf`)".to_owned()
        } else {
            return error;
        };
        while_doing(format_args!("{part} is not aligned to {size} bytes for direct I/O"), error)
    }
}
