//! An open file, and the plain system calls on it.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, Seek};
use std::sync::atomic::AtomicBool;

use super::{Action, Request};

pub(crate) struct Raw {
    pub(crate) file: fs::File,
    /// Every write goes to the end.
    pub(in crate::driver) appends: bool,
    /// The system can read what is cached and refuse the rest, as far as is known.
    pub(super) reads_cache: AtomicBool,
    /// It is tied to the completion port, so every read and write must go through that.
    #[cfg(windows)]
    pub(in crate::driver) is_overlapped: bool,
}

#[cfg(unix)]
impl Raw {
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
        Ok((Self { file, appends, reads_cache: reads_cache.into() }, position))
    }

    fn read(&self, request: &mut Request) -> io::Result<usize> {
        let offset = request.offset;
        let count = rustix::io::pread(&self.file, request.room(), offset)?.0.len();
        // SAFETY: the call has initialised that much.
        unsafe { request.filled(count) };
        Ok(count)
    }

    fn write(&self, request: &Request) -> io::Result<usize> {
        let bytes = request.unwritten();
        if !self.appends {
            match rustix::io::pwritev(&self.file, &bytes, request.offset) {
                // Many files in `/proc` can seek, and yet refuse a write that names its offset.
                // Streamed requests take turns, so no other moves the kernel's position meanwhile.
                Err(rustix::io::Errno::SPIPE) if request.is_queued => {
                    (&self.file).seek(io::SeekFrom::Start(request.offset))?;
                }
                result => return Ok(result?),
            }
        }
        Ok(rustix::io::writev(&self.file, &bytes)?)
    }
}

#[cfg(windows)]
impl Raw {
    /// Also gives the file's position. The handle must not be overlapped.
    pub(crate) fn adopt(mut file: fs::File) -> io::Result<(Self, u64)> {
        let position = file.stream_position()?;
        Ok((
            Self { file, appends: false, reads_cache: false.into(), is_overlapped: false },
            position,
        ))
    }

    fn read(&self, request: &mut Request) -> io::Result<usize> {
        use std::os::windows::fs::FileExt;

        let (offset, room) = (request.offset, request.room());
        room.fill(std::mem::MaybeUninit::new(0));
        // SAFETY: all of the room has just been initialised.
        unsafe {
            let count = self.file.seek_read(room.assume_init_mut(), offset)?;
            request.filled(count);
            Ok(count)
        }
    }

    fn write(&self, request: &Request) -> io::Result<usize> {
        std::os::windows::fs::FileExt::seek_write(
            &self.file,
            &request.unwritten()[0],
            request.offset,
        )
    }
}

impl Raw {
    /// Takes on the file of an [`Action::Open`].
    #[cfg_attr(unix, expect(unused_variables))]
    pub(crate) fn opened(
        core: &super::Core,
        file: fs::File,
        options: &super::Options,
    ) -> io::Result<Self> {
        cfg_select! {
            unix => Ok(Self::adopt(file)?.0),
            windows => {
                crate::driver::iocp::file::tie(core, &file)?;
                let (appends, reads_cache) = (options.append, false.into());
                Ok(Self { file, appends, reads_cache, is_overlapped: true })
            }
        }
    }

    /// Reads without blocking, or gives `None`.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(super) fn read_cached(&self, request: &mut Request) -> Option<usize> {
        #[cfg(target_os = "linux")]
        {
            use std::os::fd::AsRawFd;
            use std::sync::atomic::Ordering::Relaxed;

            let (offset, room) = (request.offset.try_into().ok()?, request.room());
            let room = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
            // SAFETY: the vector describes the room, which the call only writes.
            let count =
                unsafe { libc::preadv2(self.file.as_raw_fd(), &room, 1, offset, libc::RWF_NOWAIT) };
            if count > 0 {
                // SAFETY: the call has initialised that much.
                unsafe { request.filled(count as usize) };
                return Some(count as usize);
            }
            // No bytes are not believed: Linux 5.9 and 5.10 give them short of the end.
            if count < 0 && io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock {
                self.reads_cache.store(false, Relaxed);
            }
        }
        None
    }
}

/// Makes the next call of `request`, and blocks.
pub(super) fn perform(raw: Option<&Raw>, request: &mut Request) -> io::Result<usize> {
    let raw = || raw.expect("only an open has no descriptor");
    match &mut request.action {
        Action::Read => return raw().read(request),
        Action::Write => return raw().write(request),
        Action::Sync { data_only: true } => raw().file.sync_data()?,
        Action::Sync { data_only: false } => raw().file.sync_all()?,
        Action::SetLen(len) => raw().file.set_len(*len)?,
        Action::Seek(from) => request.offset = (&raw().file).seek(*from)?,
        Action::Metadata(slot) => *slot = Some(raw().file.metadata()?.into()),
        Action::Open(opening) => opening.file = Some(opening.options.open(&opening.path)?),
        Action::Flush | Action::Mourn => {}
    }
    Ok(0)
}
