//! The completion port itself.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, WAIT_TIMEOUT};
use windows_sys::Win32::Storage::FileSystem::SetFileCompletionNotificationModes;
use windows_sys::Win32::System::IO::{
    CreateIoCompletionPort, GetQueuedCompletionStatusEx, OVERLAPPED, OVERLAPPED_ENTRY,
    PostQueuedCompletionStatus,
};
use windows_sys::Win32::System::Threading::INFINITE;
use windows_sys::Win32::System::WindowsProgramming::FILE_SKIP_COMPLETION_PORT_ON_SUCCESS;

use super::socket;
use crate::driver::os::Descriptor;

/// Room for the packets of one dequeue.
pub(super) type Batch = [MaybeUninit<OVERLAPPED_ENTRY>; 128];

/// A packet is the end of a request or, if it has no `OVERLAPPED`, a wake for the monitor.
pub(super) struct Port(OwnedHandle);

/// Takes what a call has just returned, which is null if it failed.
///
/// # Safety
///
/// A handle that is not null is open, and nobody else owns it.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: as the caller promises.
    let handle = unsafe { HandleOrNull::from_raw_handle(handle) };
    handle.try_into().map_err(|_| io::Error::last_os_error())
}

impl Port {
    pub(super) fn new() -> io::Result<Self> {
        // Any limit on threads would count those in handlers, and hold packets back from the monitor.
        // SAFETY: the call takes no pointer, and this is how it is asked for a new port.
        unsafe { owned(CreateIoCompletionPort(INVALID_HANDLE_VALUE, ptr::null_mut(), 0, u32::MAX)) }
            .map(Self)
    }

    pub(super) fn handle(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    pub(super) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub(super) fn tie(&self, descriptor: &Descriptor) -> io::Result<()> {
        if descriptor.is_blocking || descriptor.is_tied.swap(true, Relaxed) {
            return Ok(());
        }

        // SAFETY: both handles are open.
        if unsafe { CreateIoCompletionPort(descriptor.handle(), self.handle(), 0, 0) }.is_null() {
            return Err(io::Error::last_os_error());
        }
        // A layered provider may queue a packet whatever the mode says.
        if descriptor.as_socket().is_some_and(socket::is_kernel_handle) {
            let mode = FILE_SKIP_COMPLETION_PORT_ON_SUCCESS as u8;
            // SAFETY: the handle is open.
            let is_set =
                unsafe { SetFileCompletionNotificationModes(descriptor.handle(), mode) } != 0;
            descriptor.skips_port.store(is_set, Relaxed);
        }
        Ok(())
    }

    pub(super) fn post(&self, overlapped: *mut OVERLAPPED) {
        // SAFETY: the port is open, and only passes the pointer on.
        while unsafe { PostQueuedCompletionStatus(self.handle(), 0, 0, overlapped) } == 0 {
            // The kernel is out of memory. To give up would leave somebody waiting for good.
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The timeout is only as fine as the system's tick.
    pub(super) fn dequeue<'a>(
        &self,
        batch: &'a mut Batch,
        timeout: Option<Duration>,
    ) -> io::Result<&'a [OVERLAPPED_ENTRY]> {
        let milliseconds = timeout.map_or(INFINITE, |timeout| {
            timeout.as_nanos().div_ceil(1_000_000).min(u128::from(INFINITE - 1)) as u32
        });
        let (entries, room, mut count) = (batch.as_mut_ptr().cast(), batch.len() as u32, 0);
        // SAFETY: `entries` has room for that many.
        let found = unsafe {
            GetQueuedCompletionStatusEx(self.handle(), entries, room, &mut count, milliseconds, 0)
        };
        if found == 0 {
            let error = io::Error::last_os_error();
            let timed_out = error.raw_os_error() == Some(WAIT_TIMEOUT as i32);
            return if timed_out { Ok(&[]) } else { Err(error) };
        }
        // SAFETY: the call has filled in `count` entries.
        Ok(unsafe { batch[..count as usize].assume_init_ref() })
    }
}
