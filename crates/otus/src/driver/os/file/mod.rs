//! An open file, and the plain system calls on it. They block.
#![allow(unsafe_code)]

#[cfg_attr(not(target_os = "linux"), path = "uncached.rs")]
pub(crate) mod cached;
mod excerpt;
mod lock;
mod opened;
mod options;
pub(crate) mod paths;
mod request;
mod stat;
pub(crate) mod whole;

use std::fs;
use std::io::{self, Seek};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use excerpt::Excerpt;
pub(in crate::driver) use excerpt::Part;
#[cfg(windows)]
pub(in crate::driver) use excerpt::ended_early;
pub(crate) use lock::try_lock;
pub(crate) use opened::Opened;
pub(crate) use options::Options;
pub(crate) use request::{Action, Request};
#[cfg(feature = "sim")]
pub(super) use stat::FileKind;
pub use stat::{DirEntry, Stat};

use super::{Descriptor, Kind};

/// Whether opening `path` would wait for a process at its other end.
pub(crate) fn is_fifo(path: &Path) -> bool {
    cfg!(unix)
        && !crate::base::thread::is_simulated()
        && fs::metadata(path).is_ok_and(|found| describes_fifo(&found))
}

#[cfg_attr(windows, expect(unused_variables))]
fn describes_fifo(metadata: &fs::Metadata) -> bool {
    cfg_select! {
        unix => std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type()),
        _ => false,
    }
}

fn not_seekable() -> io::Error {
    io::Error::new(io::ErrorKind::NotSeekable, "it is a pipe, socket or terminal, and not a file")
}

/// What is known of the file system that a regular file is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
enum Mount {
    /// Even an open or a `stat` may wait for a server, and a read may wait for ever. Devices count as this.
    Other,
    /// A container's layers, which hold plain files but may be anywhere.
    Overlay,
    Disk,
    /// A ring writes to its cache with no help from a kernel thread.
    DiskWithAsyncWrites,
    /// It is tmpfs, whose only disk is swap.
    Memory,
}

impl Mount {
    /// As [`cached`] means that.
    fn is_local(self) -> bool {
        !matches!(self, Self::Other | Self::Overlay)
    }
}

pub(crate) struct File {
    pub(crate) file: Opened,
    /// Every write goes to the end.
    pub(in crate::driver) appends: bool,
    /// It bypasses the cache, so its reads and writes must be aligned.
    is_direct: bool,
    /// It is a pipe or a terminal, and so has no offsets.
    is_pipe: bool,
    mount: Mount,
    /// The system can read what is cached and refuse the rest, as far as is known.
    reads_cache: AtomicBool,
    /// It is tied to the completion port, so every read and write must go through that.
    #[cfg(windows)]
    pub(in crate::driver) is_overlapped: bool,
}

#[cfg(unix)]
impl File {
    /// Also gives the file's position.
    pub(crate) fn adopt(mut file: fs::File) -> io::Result<(Self, u64)> {
        use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

        let position = file.stream_position().map_err(|error| match error.kind() {
            io::ErrorKind::NotSeekable => not_seekable(),
            _ => error,
        })?;
        let flags = fcntl_getfl(&file)?;
        if flags.contains(OFlags::NONBLOCK) {
            fcntl_setfl(&file, flags - OFlags::NONBLOCK)?;
        }
        let mount = cached::mount_of(&file);
        Ok((Self::real(file, flags, mount), position))
    }

    fn real(file: fs::File, flags: rustix::fs::OFlags, mount: Mount) -> Self {
        let is_direct = flags.intersects(options::DIRECT);
        Self {
            file: Opened::Real(file),
            appends: flags.contains(rustix::fs::OFlags::APPEND),
            is_direct,
            is_pipe: false,
            mount,
            // A direct read waits for the disk even when it is told not to wait.
            reads_cache: (cfg!(target_os = "linux") && !is_direct).into(),
        }
    }

    fn read(&self, request: &mut Request) -> io::Result<usize> {
        let offset = request.offset;
        let count = rustix::io::pread(self.file.real()?, request.room(), offset)?.0.len();
        // SAFETY: the call has initialised that much.
        unsafe { request.filled(count) };
        Ok(count)
    }

    fn write(&self, request: &Request) -> io::Result<usize> {
        let bytes = request.unwritten();
        if !self.appends {
            match rustix::io::pwritev(self.file.real()?, &bytes, request.offset) {
                // Many files in `/proc` can seek, and yet refuse a write that names its offset.
                // Streamed requests take turns, so no other moves the kernel's position meanwhile.
                Err(rustix::io::Errno::SPIPE) if request.lent.is_some() => {
                    self.file.real()?.seek(io::SeekFrom::Start(request.offset))?;
                }
                result => return Ok(result?),
            }
        }
        Ok(rustix::io::writev(self.file.real()?, &bytes)?)
    }
}

#[cfg(windows)]
impl File {
    /// Also gives the file's position. The handle must not be overlapped.
    pub(crate) fn adopt(mut file: fs::File) -> io::Result<(Self, u64)> {
        let position = file.stream_position()?;
        let file = Self::uncached(Opened::Real(file), &Options::default());
        Ok((Self { is_overlapped: false, ..file }, position))
    }

    fn read(&self, request: &mut Request) -> io::Result<usize> {
        use std::os::windows::fs::FileExt;

        let (offset, room) = (request.offset, request.room());
        room.fill(MaybeUninit::new(0));
        // SAFETY: all of the room has just been initialised.
        unsafe {
            let count = self.file.real()?.seek_read(room.assume_init_mut(), offset)?;
            request.filled(count);
            Ok(count)
        }
    }

    fn write(&self, request: &Request) -> io::Result<usize> {
        std::os::windows::fs::FileExt::seek_write(
            self.file.real()?,
            &request.unwritten()[0],
            request.offset,
        )
    }
}

impl File {
    pub(crate) fn open(path: &Path, options: &Options) -> io::Result<Self> {
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            let file = Opened::Simulated(Box::new(process.open(path, options)?));
            return Ok(Self::uncached(file, options));
        }
        let file = options.open(path)?;
        #[cfg(unix)]
        if (&file).stream_position().is_err() && !file.metadata()?.is_file() {
            let file = Self::real(file, rustix::fs::OFlags::empty(), Mount::Other);
            return Ok(Self { is_pipe: true, reads_cache: false.into(), ..file });
        }
        cached::learn_mount_of(&file);
        cfg_select! {
            unix => Ok(Self::adopt(file)?.0),
            windows => Ok(Self::uncached(Opened::Real(file), options)),
        }
    }

    #[cfg(any(windows, feature = "sim"))]
    fn uncached(file: Opened, options: &Options) -> Self {
        Self {
            file,
            appends: options.append,
            is_direct: options.direct,
            is_pipe: false,
            mount: Mount::Other,
            reads_cache: false.into(),
            #[cfg(windows)]
            is_overlapped: true,
        }
    }

    /// If it is a pipe or a terminal, a duplicate whose calls never block.
    pub(in crate::driver) fn as_pipe(&self) -> io::Result<Option<(Descriptor, Kind)>> {
        if !self.is_pipe {
            return Ok(None);
        }
        super::pipes::adopt(self.file.real()?.try_clone()?.into(), false).map(Some)
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.mount == Mount::Memory
    }

    /// Whether `copy_range` is worth a try.
    pub(in crate::driver) fn can_copy_ranges(&self) -> bool {
        cfg!(target_os = "linux") && !self.appends && !self.is_direct && self.file.real().is_ok()
    }

    /// Copies some bytes inside the kernel, moves both offsets, and gives the count. That is 0 at the
    /// end, and after any failure.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(in crate::driver) fn copy_range(
        &self,
        offset: &mut u64,
        to: &Self,
        to_offset: &mut u64,
    ) -> usize {
        #[cfg(target_os = "linux")]
        if let (Ok(from), Ok(to)) = (self.file.real(), to.file.real()) {
            let most = whole::COPY_STEP as usize;
            return rustix::fs::copy_file_range(from, Some(offset), to, Some(to_offset), most)
                .unwrap_or(0);
        }
        0
    }

    /// Reads into `room` and gives the count, unless that would have to wait.
    pub(crate) fn read_cached(&self, offset: u64, room: &mut [MaybeUninit<u8>]) -> Option<usize> {
        if !self.reads_cache.load(Relaxed) || i64::try_from(offset).is_err() {
            return None;
        }
        match cached::read_at(self, offset, room) {
            // Linux 5.9 and 5.10 give no bytes short of the end. No mount counts as local there.
            Ok(count) => (count > 0 || self.mount.is_local()).then_some(count),
            Err(error) => {
                if error.kind() != io::ErrorKind::WouldBlock {
                    self.reads_cache.store(false, Relaxed);
                }
                None
            }
        }
    }

    /// Where the last write to a file that appends has ended.
    fn end_of_append(&self) -> io::Result<u64> {
        #[cfg(feature = "sim")]
        if let Some(file) = self.file.simulated() {
            return Ok(file.stat()?.len);
        }
        cfg_select! {
            unix => self.file.real()?.stream_position(),
            // An overlapped handle has no position.
            windows => Ok(self.file.real()?.metadata()?.len()),
        }
    }
}

impl Request {
    pub(in crate::driver) fn appends(&self) -> bool {
        self.file.as_ref().is_some_and(|open| open.appends)
    }

    /// Does as much as can be done without waiting.
    pub(in crate::driver) fn perform_cached(&mut self) {
        let Some(open) = self.file.clone().filter(|_| !self.is_over()) else { return };
        match self.action {
            Action::Read if open.reads_cache.load(Relaxed) => {
                if let Some(count) = open.read_cached(self.offset, self.room()) {
                    // SAFETY: the call has initialised that much.
                    unsafe { self.filled(count) };
                    self.record(Ok(count));
                }
            }
            Action::Metadata(_) | Action::Stat(_) if open.mount.is_local() => {
                let result = self.perform();
                self.record(result);
            }
            _ => {}
        }
    }

    /// Makes the next call, and blocks.
    pub(in crate::driver) fn perform(&mut self) -> io::Result<usize> {
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            return process.perform(self);
        }
        let open = self.file.clone().expect("a request that has begun has its file");
        let mut file = open.file.real()?;
        match &mut self.action {
            Action::Read => return open.read(self),
            Action::Write => return open.write(self),
            Action::Sync { data_only: true } => file.sync_data()?,
            Action::Sync { data_only: false } => file.sync_all()?,
            Action::SetLen(len) => file.set_len(*len)?,
            Action::Seek(from) => self.offset = file.seek(*from)?,
            Action::Metadata(slot) => *slot = Some(file.metadata()?.into()),
            Action::Stat(slot) => *slot = Some(Box::new(Stat::new(&file.metadata()?))),
            Action::Std(call) => call(file)?,
            Action::Flush => {}
        }
        Ok(0)
    }
}
