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

/// Whether a write's failure is that of its whole connection. The system reports such a failure to
/// one call only, and shows later reads a clean end.
#[cfg_attr(windows, expect(unused_variables))]
pub(in crate::driver) fn has_broken_connection(raw: &Raw, error: &std::io::Error) -> bool {
    use std::io::ErrorKind;

    match error.kind() {
        ErrorKind::ConnectionReset | ErrorKind::TimedOut => true,
        // It follows a shutdown, or a clean end of the peer's.
        ErrorKind::BrokenPipe => false,
        _ => cfg_select! {
            unix => device::is_hung_up(raw),
            _ => false,
        },
    }
}

/// Keeps a close from blocking for the time of `SO_LINGER`. The system then sends what is left in
/// the background. A time of zero, which asks for a reset, stays.
pub(in crate::driver) fn forgo_linger(raw: &Raw) {
    let socket = as_socket(raw);
    if socket.linger().is_ok_and(|linger| linger.is_some_and(|time| !time.is_zero())) {
        // It fails only if the connection is over, and then a close has nothing to wait for.
        _ = socket.set_linger(None);
    }
}
