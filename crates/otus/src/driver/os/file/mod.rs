//! An open file, and the plain system calls on it. They block.
#![allow(unsafe_code)]

mod excerpt;
mod opened;
mod options;
mod paths;
mod request;
mod stat;

use std::fs;
use std::io::{self, Seek};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use excerpt::Excerpt;
pub(in crate::driver) use excerpt::Part;
#[cfg(windows)]
pub(in crate::driver) use excerpt::ended_early;
pub(crate) use opened::Opened;
pub(crate) use options::Options;
pub(crate) use paths::{PathOperation, PathOutput};
pub(crate) use request::{Action, Opening, Request};
#[cfg(feature = "sim")]
pub(super) use stat::FileKind;
pub use stat::{DirEntry, Stat};

pub(crate) struct File {
    pub(crate) file: Opened,
    /// Every write goes to the end.
    pub(in crate::driver) appends: bool,
    /// The system can read what is cached and refuse the rest, as far as is known.
    pub(in crate::driver) reads_cache: AtomicBool,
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
            io::ErrorKind::NotSeekable => {
                io::Error::new(error.kind(), "it is a pipe, socket or terminal, and not a file")
            }
            _ => error,
        })?;
        let flags = fcntl_getfl(&file)?;
        if flags.contains(OFlags::NONBLOCK) {
            fcntl_setfl(&file, flags - OFlags::NONBLOCK)?;
        }
        // A direct read waits for the disk even when it is told not to wait.
        let reads_cache = cfg_select! {
            target_os = "linux" => !flags.contains(OFlags::DIRECT),
            _ => false,
        };
        let appends = flags.contains(OFlags::APPEND);
        Ok((Self { file: Opened::Real(file), appends, reads_cache: reads_cache.into() }, position))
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
                Err(rustix::io::Errno::SPIPE) if request.is_streamed => {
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
        Ok((
            Self {
                file: Opened::Real(file),
                appends: false,
                reads_cache: false.into(),
                is_overlapped: false,
            },
            position,
        ))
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
    /// Takes on the file of an [`Action::Open`].
    #[cfg_attr(all(unix, not(feature = "sim")), expect(unused_variables))]
    pub(crate) fn opened(file: Opened, options: &Options) -> io::Result<Self> {
        match file {
            #[cfg(unix)]
            Opened::Real(file) => Ok(Self::adopt(file)?.0),
            #[cfg(any(windows, feature = "sim"))]
            file => Ok(Self {
                file,
                appends: options.append,
                reads_cache: false.into(),
                #[cfg(windows)]
                is_overlapped: true,
            }),
        }
    }

    /// Reads into `room` without blocking, and gives a count that is not zero, or else `None`.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn read_cached(&self, offset: u64, room: &mut [MaybeUninit<u8>]) -> Option<usize> {
        #[cfg(target_os = "linux")]
        if self.reads_cache.load(Relaxed) && i64::try_from(offset).is_ok() {
            use std::os::fd::AsRawFd;

            let room = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
            // The kernel takes the offset in two words, and on 64 bits ignores the second.
            let (low, high) = (offset as libc::c_ulong, (offset >> 32) as libc::c_ulong);
            let (number, flags) = (
                self.file.real().ok()?.as_raw_fd() as libc::c_long,
                libc::RWF_NOWAIT as libc::c_long,
            );
            // SAFETY: the vector describes the room, which the call only writes. Not every C library
            // has a function for this call.
            let count = unsafe {
                libc::syscall(libc::SYS_preadv2, number, &raw const room, 1_usize, low, high, flags)
            };
            if count < 0 && io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock {
                self.reads_cache.store(false, Relaxed);
            }
            // No bytes are not believed: Linux 5.9 and 5.10 give them short of the end.
            return (count > 0).then_some(count as usize);
        }
        None
    }
}

impl Request {
    pub(in crate::driver) fn appends(&self) -> bool {
        self.file.as_ref().is_some_and(|open| open.appends)
    }

    pub(in crate::driver) fn may_be_cached(&self) -> bool {
        let reads_cache = |open: &File| open.reads_cache.load(Relaxed);
        matches!(self.action, Action::Read) && self.file.as_deref().is_some_and(reads_cache)
    }

    /// Reads as much as can be had without blocking.
    pub(in crate::driver) fn read_cached(&mut self) {
        let (open, offset) = (self.file.clone(), self.offset);
        if let Some(count) = open.and_then(|open| open.read_cached(offset, self.room())) {
            // SAFETY: the call has initialised that much.
            unsafe { self.filled(count) };
            self.record(Ok(count));
        }
    }

    /// Makes the next call, and blocks.
    pub(in crate::driver) fn perform(&mut self) -> io::Result<usize> {
        #[cfg(feature = "sim")]
        if let Some(process) = super::sim::Process::current() {
            return process.perform(self);
        }
        let open = self.file.clone();
        let open = || open.as_deref().expect("only an open has no file");
        match &mut self.action {
            Action::Read => return open().read(self),
            Action::Write => return open().write(self),
            Action::Sync { data_only: true } => open().file.real()?.sync_data()?,
            Action::Sync { data_only: false } => open().file.real()?.sync_all()?,
            Action::SetLen(len) => open().file.real()?.set_len(*len)?,
            Action::Seek(from) => self.offset = open().file.real()?.seek(*from)?,
            Action::Metadata(slot) => *slot = Some(open().file.real()?.metadata()?.into()),
            Action::Stat(slot) => {
                *slot = Some(Box::new(Stat::new(&open().file.real()?.metadata()?)))
            }
            Action::Open(opening) => {
                opening.file = Some(Opened::Real(opening.options.open(&opening.path)?))
            }
            Action::Flush => {}
        }
        Ok(0)
    }
}
