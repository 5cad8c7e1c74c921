//! Lending a file's descriptor.

use std::io;
#[cfg(unix)]
use std::os::fd::BorrowedFd as Borrowed;
#[cfg(windows)]
use std::os::windows::io::BorrowedHandle as Borrowed;

use super::File;

impl File {
    /// Lends the descriptor or handle to `call`, for a call that has no method here.
    /// Do not read or write through it, or keep its number. Its position is not this file's.
    ///
    /// It fails if the file is closed. A close during the call takes full effect after it.
    pub fn with_descriptor<T>(
        &self,
        call: impl FnOnce(Borrowed<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        // Closing a duplicate would give up the process's record locks, so this is the original.
        let open = self.object.open_file()?;
        call(cfg_select! {
            unix => std::os::fd::AsFd::as_fd(open.file.real()?),
            windows => std::os::windows::io::AsHandle::as_handle(open.file.real()?),
        })
    }
}
