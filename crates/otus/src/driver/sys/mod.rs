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

/// Lets the system have the whole pages within `memory` back, until they are next written.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(in crate::driver) fn release_pages(memory: &mut [std::mem::MaybeUninit<u8>]) {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    {
        let page = rustix::param::page_size();
        let skipped = memory.as_ptr().align_offset(page).min(memory.len());
        let pages = &mut memory[skipped..];
        let (start, len) = (pages.as_mut_ptr().cast(), pages.len() / page * page);
        // SAFETY: the pages are the caller's alone, and hold nothing. A failure leaves them as is.
        _ = unsafe { rustix::mm::madvise(start, len, rustix::mm::Advice::LinuxDontNeed) };
    }
}

/// How many bytes a read would find, as far as the system says.
#[cfg_attr(windows, expect(unused_variables))]
pub(in crate::driver) fn bytes_waiting(raw: &Raw) -> usize {
    cfg_select! {
        // No more than a socket can hold, though a regular file counts all its rest.
        unix => rustix::io::ioctl_fionread(raw).map_or(0, |count| count.min(1 << 25) as usize),
        _ => 0,
    }
}
