//! How a file is to be opened.

use std::path::Path;
use std::{fs, io};

/// The flag that bypasses the cache, where the system has one.
#[cfg(unix)]
pub(super) const DIRECT: rustix::fs::OFlags = cfg_select! {
    any(target_os = "linux", target_os = "freebsd", target_os = "netbsd") => rustix::fs::OFlags::DIRECT,
    _ => rustix::fs::OFlags::empty(),
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Options {
    pub(crate) read: bool,
    pub(crate) write: bool,
    pub(crate) append: bool,
    pub(crate) truncate: bool,
    pub(crate) create: bool,
    pub(crate) create_new: bool,
    pub(crate) direct: bool,
    /// The path names a FIFO, and the open is to wait for its other end.
    pub(crate) awaits_peer: bool,
    #[cfg(unix)]
    pub(crate) mode: Option<u32>,
    #[cfg(unix)]
    pub(crate) flags: i32,
}

impl Options {
    /// Blocks, but not for the carrier of a serial line.
    pub(super) fn open(&self, path: &Path) -> io::Result<fs::File> {
        let mut options = fs::File::options();
        options.read(self.read).write(self.write).append(self.append);
        options.truncate(self.truncate).create(self.create).create_new(self.create_new);
        cfg_select! {
            unix => {
                use std::os::unix::fs::OpenOptionsExt;
                let direct = if self.direct { DIRECT.bits().cast_signed() } else { 0 };
                let flags = self.flags | libc::O_NOCTTY | direct;
                options.mode(self.mode.unwrap_or(0o666));
                let nonblocking = if self.awaits_peer { 0 } else { libc::O_NONBLOCK };
                let file = match options.custom_flags(flags | nonblocking).open(path) {
                    // Somebody holds a lease on it, which the kernel will break.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        options.custom_flags(flags).open(path)?
                    }
                    result => result?,
                };
                #[cfg(target_vendor = "apple")]
                if self.direct {
                    rustix::fs::fcntl_nocache(&file, true)?;
                }
                Ok(file)
            }
            windows => {
                use std::os::windows::fs::OpenOptionsExt;
                use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_NO_BUFFERING, FILE_FLAG_OVERLAPPED};
                let buffering = if self.direct { FILE_FLAG_NO_BUFFERING } else { 0 };
                options.custom_flags(FILE_FLAG_OVERLAPPED | buffering).open(path)
            }
        }
    }
}
