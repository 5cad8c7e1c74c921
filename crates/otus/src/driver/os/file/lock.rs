//! Advisory locks on whole files.

use std::{fs, io};

/// Fails with `WouldBlock` if another open file holds a lock that is in the way.
#[cfg(unix)]
pub(crate) fn try_lock(file: &fs::File, is_exclusive: bool) -> io::Result<()> {
    Ok(if is_exclusive { file.try_lock() } else { file.try_lock_shared() }?)
}

/// The call of `std` would queue a packet to the completion port that the file is tied to.
#[cfg(windows)]
#[allow(unsafe_code)]
pub(crate) fn try_lock(file: &fs::File, is_exclusive: bool) -> io::Result<()> {
    use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
    use std::ptr;

    use windows_sys::Win32::Foundation::{ERROR_IO_PENDING, ERROR_LOCK_VIOLATION};
    use windows_sys::Win32::Storage::FileSystem::{
        LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx,
    };
    use windows_sys::Win32::System::IO::{GetOverlappedResult, OVERLAPPED};
    use windows_sys::Win32::System::Threading::CreateEventW;

    // SAFETY: the call gives a new handle or null.
    let event =
        unsafe { HandleOrNull::from_raw_handle(CreateEventW(ptr::null(), 1, 0, ptr::null())) };
    let event = OwnedHandle::try_from(event).map_err(|_| io::Error::last_os_error())?;
    // The lowest bit of the event's handle keeps the packet from being queued.
    let event_handle = event.as_raw_handle().map_addr(|address| address | 1);
    let mut overlapped = OVERLAPPED { hEvent: event_handle, ..OVERLAPPED::default() };
    let flags = LOCKFILE_FAIL_IMMEDIATELY | if is_exclusive { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
    let failed_with = |code: u32| io::Error::last_os_error().raw_os_error() == Some(code as i32);
    let handle = file.as_raw_handle();
    // SAFETY: both handles are open, and the request has ended before `overlapped` is dropped.
    let is_locked = unsafe {
        LockFileEx(handle, flags, 0, u32::MAX, u32::MAX, &mut overlapped) != 0
            || failed_with(ERROR_IO_PENDING)
                && GetOverlappedResult(handle, &overlapped, &mut 0, 1) != 0
    };
    if is_locked {
        Ok(())
    } else if failed_with(ERROR_LOCK_VIOLATION) {
        Err(io::ErrorKind::WouldBlock.into())
    } else {
        Err(io::Error::last_os_error())
    }
}
