//! How a file is to be opened.

use std::path::Path;
use std::{fs, io};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) read: bool,
    pub(crate) write: bool,
    pub(crate) append: bool,
    pub(crate) truncate: bool,
    pub(crate) create: bool,
    pub(crate) create_new: bool,
    #[cfg(unix)]
    pub(crate) mode: Option<u32>,
    #[cfg(unix)]
    pub(crate) flags: i32,
}

impl Options {
    #[cfg(unix)]
    pub(in crate::driver) fn mode(&self) -> u32 {
        self.mode.unwrap_or(0o666)
    }

    /// Blocks, but not for the other end of a FIFO.
    pub(super) fn open(&self, path: &Path) -> io::Result<fs::File> {
        let mut options = fs::File::options();
        options.read(self.read).write(self.write).append(self.append);
        options.truncate(self.truncate).create(self.create).create_new(self.create_new);
        cfg_select! {
            unix => {
                use std::os::unix::fs::OpenOptionsExt;
                let flags = self.flags | libc::O_NOCTTY;
                match options.mode(self.mode()).custom_flags(flags | libc::O_NONBLOCK).open(path) {
                    // Somebody holds a lease on it, which the kernel will break.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        options.custom_flags(flags).open(path)
                    }
                    result => result,
                }
            }
            windows => {
                use std::os::windows::fs::OpenOptionsExt;
                use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_OVERLAPPED;
                options.custom_flags(FILE_FLAG_OVERLAPPED).open(path)
            }
        }
    }

    /// The flags that `open` would use, or `None` if it would refuse the combination.
    #[cfg(io_uring)]
    pub(in crate::driver) fn flags(&self) -> Option<i32> {
        let creates = self.truncate || self.create || self.create_new;
        let access = match (self.read, self.write || self.append) {
            _ if self.append && self.truncate => return None,
            (true, true) => libc::O_RDWR,
            (false, true) => libc::O_WRONLY,
            (true, false) if !creates => libc::O_RDONLY,
            (_, false) => return None,
        };
        let flag = |is_set: bool, flag: i32| if is_set { flag } else { 0 };
        Some(
            access
                | flag(self.append, libc::O_APPEND)
                | flag(self.truncate, libc::O_TRUNC)
                | flag(self.create, libc::O_CREAT)
                | flag(self.create_new, libc::O_CREAT | libc::O_EXCL)
                | (self.flags & !libc::O_ACCMODE)
                // A 32-bit kernel would refuse a file of 2 GiB.
                | libc::O_LARGEFILE
                | (libc::O_CLOEXEC | libc::O_NOCTTY | libc::O_NONBLOCK),
        )
    }
}
