//! The non-blocking system calls, under the same names on every platform.

pub(crate) mod datagram;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Whether a call failed only because the system was short of memory just then.
pub(in crate::driver) fn is_shortage(error: &std::io::Error) -> bool {
    #[cfg(unix)]
    let no_buffers = libc::ENOBUFS;
    #[cfg(windows)]
    let no_buffers = windows_sys::Win32::Networking::WinSock::WSAENOBUFS;
    error.kind() == std::io::ErrorKind::OutOfMemory || error.raw_os_error() == Some(no_buffers)
}
