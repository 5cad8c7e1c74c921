//! An open file.

use std::io::{self, SeekFrom};
use std::path::Path;

use super::{Call, OpenOptions, Read, Write};
use crate::buf::{ReadBuf, WriteBuf};
use crate::driver::file::Object;
use crate::driver::os::file::{self, Action};
use crate::executor::Handle;
use crate::io::futures::Closed;
use crate::io::stream::{read_methods, write_methods};

/// An open file. Clones are the same file, with the same position.
///
/// It is a stream, whose reads, writes and seeks take turns in the order of their first polls. Bytes
/// that are put back count as not yet read, until a write or a seek discards them. A file has no
/// writing side to end, so `shutdown` is `flush`.
///
/// *Positioned* operations, whose names end in `_at`, run side by side and leave the position alone.
///
/// Only the write queue holds bytes back: a write that succeeds has reached the system. A cancel stops
/// an operation between calls, but may have to wait for one that the system has begun.
#[derive(Clone, Debug)]
pub struct File {
    pub(crate) object: Object,
}

impl File {
    /// Opens a file for reading, as [`OpenOptions::open`] does.
    pub fn open(handle: &Handle, path: impl AsRef<Path>) -> Call<Self> {
        Self::options().read(true).open(handle, path)
    }

    /// Creates or empties a file for writing, as [`OpenOptions::open`] does.
    pub fn create(handle: &Handle, path: impl AsRef<Path>) -> Call<Self> {
        Self::options().write(true).create(true).truncate(true).open(handle, path)
    }

    /// The same as [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Takes over a file, at its present position. On Windows it must not be overlapped, and its
    /// calls are made on the internal pool.
    pub fn from_std(handle: &Handle, file: std::fs::File) -> io::Result<Self> {
        crate::base::thread::refuse_if_simulated("real files")?;
        let (file, position) = file::File::adopt(file)?;
        Ok(Self { object: Object::new(&handle.core, file, None, position)? })
    }

    /// A duplicate of the descriptor, for calls that have no method here, such as `fadvise`. Its
    /// position is not this file's.
    #[cfg(unix)]
    pub fn try_clone_to_std(&self) -> io::Result<std::fs::File> {
        self.object.open_file()?.file.real()?.try_clone()
    }

    /// Appends bytes from `offset` on to `buffer`, up to its capacity, or growing it if it is full.
    /// Gives the count, which may be short but is 0 only at the end.
    ///
    /// A cancel that comes in time returns the buffer unchanged. A drop has no effect on the file.
    pub fn read_some_at<B: ReadBuf>(&self, buffer: B, offset: u64) -> Read<B> {
        Read::new(&self.object, buffer, None, offset)
    }

    /// Appends exactly `count` bytes from `offset` on to `buffer`, which grows as they are read, or
    /// fails with [`UnexpectedEof`](io::ErrorKind::UnexpectedEof).
    ///
    /// On a cancel or any other error, the buffer has the bytes read so far. A drop has no effect
    /// on the file.
    pub fn read_exact_at<B: ReadBuf>(&self, buffer: B, count: usize, offset: u64) -> Read<B> {
        Read::new(&self.object, buffer, Some(count), offset)
    }

    /// Writes at `offset` as much of `buffer` as the system takes in one call, and gives the count.
    ///
    /// A cancel that comes in time reports that nothing moved. After a drop, a part may have been
    /// written.
    pub fn write_some_at<B: WriteBuf>(&self, buffer: B, offset: u64) -> Write<B> {
        Write::new(&self.object, buffer, false, offset)
    }

    /// Writes all of `buffer` at `offset`. A cancel, an error and a drop are as for
    /// [`write_all`](Self::write_all).
    pub fn write_all_at<B: WriteBuf>(&self, buffer: B, offset: u64) -> Write<B> {
        Write::new(&self.object, buffer, true, offset)
    }

    /// Moves the position, and gives the new one. A cancel that comes in time leaves it where it was.
    /// After a drop, it may have moved.
    pub fn seek(&self, from: SeekFrom) -> Call<u64> {
        let seek = self.object.in_turn(Action::Seek(from));
        Call::new(async { Ok(seek.await?.offset) })
    }

    /// Does what [`flush`](Self::flush) does, and then waits until the data and metadata are on the
    /// disk. A cancel that comes too late gives the result. After a drop, its error goes to the next
    /// write, flush or sync.
    pub fn sync_all(&self) -> Call<()> {
        self.after_writes(Action::Sync { data_only: false })
    }

    /// Like [`sync_all`](Self::sync_all), without the metadata that a later read does not need.
    pub fn sync_data(&self) -> Call<()> {
        self.after_writes(Action::Sync { data_only: true })
    }

    /// Cuts the file short or extends it with zeros. The position stays.
    ///
    /// A cancel that comes too late reports success. After a drop, it may have been done.
    pub fn set_len(&self, len: u64) -> Call<()> {
        let set_len = self.object.in_turn(Action::SetLen(len));
        Call::new(async { set_len.await.map(drop) })
    }

    pub(super) fn after_writes(&self, action: Action) -> Call<()> {
        let operation = self.object.after_writes(action);
        Call::new(async { operation.await.map(drop) })
    }

    /// The context that this file belongs to.
    pub fn handle(&self) -> Handle {
        Handle { core: self.object.core().clone() }
    }

    /// Cancels every operation made before this call, polled yet or not. Each completes once, with
    /// its buffer and the count that moved, or with its result if it succeeded. The file stays
    /// usable.
    pub fn cancel(&self) {
        self.object.cancel();
    }

    /// Cancels as [`cancel`](Self::cancel) does, fails all later operations, and closes the
    /// descriptor for every clone, once queued and dropped writes are finished. Without this call, it is
    /// closed when the last clone and operation are gone.
    pub fn close(&self) {
        self.object.close();
    }

    /// Waits until the descriptor has been released. This operation alone does not keep the file
    /// open, and only a cancel scope can cancel it. Dropping it changes nothing.
    ///
    /// It fails if a queued or dropped write has failed and no other call has reported that. Otherwise
    /// the context's [hook](crate::Builder::on_error) is told.
    pub fn closed(&self) -> Closed {
        Closed(self.object.wait_closed())
    }
}

read_methods!(File);
write_methods!(File);
