//! Overlapped reads and writes of files.
//!
//! Files are tied to the port with a key of their own, and queue a packet even when a call succeeds
//! at once. A call that fails at once queues none.

use std::os::windows::io::AsRawHandle;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::{fs, io, ptr};

use windows_sys::Win32::Foundation::{
    ERROR_HANDLE_EOF, ERROR_IO_PENDING, ERROR_MORE_DATA, ERROR_OPERATION_ABORTED,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType, ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{
    CancelIoEx, CreateIoCompletionPort, GetOverlappedResult, OVERLAPPED, OVERLAPPED_ENTRY,
};

use super::boxes::Boxes;
use super::port::Port;
use crate::driver::backend::contract::Submission;
use crate::driver::backend::{OwnedOp, Wakeups};
use crate::driver::os::file::Action;

pub(super) type Calls = Arc<Boxes<FileCall>>;

pub(super) const KEY: usize = 1;
/// As the offset of a write.
const END_OF_FILE: u64 = u64::MAX;

#[repr(C)] // A pointer to the first field is a pointer to the whole.
pub(super) struct FileCall {
    overlapped: OVERLAPPED,
    /// Taken when it finishes, which must be before the box is reclaimed. Until then a cancel may
    /// name its address.
    operation: Option<Box<dyn OwnedOp>>,
}

// SAFETY: the only pointers in an `OVERLAPPED` are an event's handle and a view of its offset.
unsafe impl Send for FileCall {}

/// `file` must have been opened for overlapped I/O.
pub(super) fn tie(port: &Port, file: &fs::File) -> io::Result<()> {
    // SAFETY: the handle is open.
    if unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_PIPE {
        return Err(io::Error::new(io::ErrorKind::NotSeekable, "it is a pipe, and not a file"));
    }
    // SAFETY: both handles are open.
    let port = unsafe { CreateIoCompletionPort(file.as_raw_handle(), port.handle(), KEY, 0) };
    if port.is_null() { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn submit(
    calls: &Calls,
    mut operation: Box<dyn OwnedOp>,
    wakeups: &mut Wakeups,
) -> Submission {
    let transfer =
        operation.native().filter(|it| matches!(it.action, Action::Read | Action::Write));
    let Some((open, request)) =
        transfer.and_then(|it| Some((it.file.clone().filter(|open| open.is_overlapped)?, it)))
    else {
        return Submission::Declined(operation);
    };
    let is_read = matches!(request.action, Action::Read);
    let offset = if open.appends && !is_read { END_OF_FILE } else { request.offset };
    let bytes = if is_read {
        ptr::from_mut(request.room()) as *mut [u8]
    } else {
        ptr::from_ref(&*request.unwritten()[0]).cast_mut()
    };
    let mut overlapped = OVERLAPPED::default();
    overlapped.Anonymous.Anonymous.Offset = offset as u32;
    overlapped.Anonymous.Anonymous.OffsetHigh = (offset >> 32) as u32;
    let call = calls.lend(FileCall { overlapped, operation: Some(operation) });

    let (handle, start, len) =
        (open.file.attached().as_raw_handle(), bytes.cast(), bytes.len() as u32);
    // SAFETY: the box keeps the handle open and the bytes in place until its packet is dequeued.
    let outcome = unsafe {
        match is_read {
            true => ReadFile(handle, start, len, ptr::null_mut(), call.cast()),
            false => WriteFile(handle, start, len, ptr::null_mut(), call.cast()),
        }
    };
    let error = io::Error::last_os_error();
    if outcome == 0 && !matches!(code(&error), Some(ERROR_IO_PENDING | ERROR_MORE_DATA)) {
        // SAFETY: the system is done with the box, and nobody else has seen it.
        unsafe { finish(calls, call, Err(error), wakeups) };
    }
    Submission::Taken(handle.expose_provenance(), call.addr() as u64)
}

/// Takes what `submit` gave, for an operation that has not finished and so keeps its file open.
pub(super) fn cancel(handle: usize, call: u64) {
    // It fails only if the call has ended already.
    // SAFETY: the handle is open, and the address is only compared with those of its requests.
    unsafe {
        CancelIoEx(ptr::with_exposed_provenance_mut(handle), ptr::without_provenance(call as usize))
    };
}

/// # Safety
///
/// `entry` names a box that `calls` has lent, and was dequeued once.
pub(super) unsafe fn complete(calls: &Calls, entry: &OVERLAPPED_ENTRY, wakeups: &mut Wakeups) {
    let place = entry.lpOverlapped.cast::<FileCall>();
    // SAFETY: `submit` filled the box, and the system is done with it.
    let call = unsafe { &mut *place };
    let request = call.operation.as_mut().and_then(|it| it.native()).expect("it is in flight");
    let (handle, mut count) =
        (request.file.as_ref().expect("it was taken").file.attached().as_raw_handle(), 0);
    // SAFETY: the handle is open, and the request was made on it.
    let result = if unsafe { GetOverlappedResult(handle, &call.overlapped, &mut count, 0) } != 0 {
        if matches!(request.action, Action::Read) {
            // SAFETY: the system has written that much of the room.
            unsafe { request.filled(count as usize) };
        }
        Ok(count as usize)
    } else {
        Err(io::Error::last_os_error())
    };
    // SAFETY: this was its one packet.
    unsafe { finish(calls, place, result, wakeups) };
}

/// # Safety
///
/// `calls` has lent `call`, and nothing else will use it again.
unsafe fn finish(
    calls: &Calls,
    call: *mut FileCall,
    result: io::Result<usize>,
    wakeups: &mut Wakeups,
) {
    let result = result.or_else(|error| match code(&error) {
        Some(ERROR_HANDLE_EOF) => Ok(0),
        // It is made again if it is still wanted.
        Some(ERROR_OPERATION_ABORTED) => Err(io::ErrorKind::Interrupted.into()),
        _ => Err(error),
    });
    // SAFETY: the caller has given the box up.
    let operation = unsafe { (*call).operation.take() }.expect("it is in flight");
    let (calls, call) = (calls.clone(), AtomicPtr::new(call));
    wakeups.defer(move |wakeups| {
        operation.finish(result, wakeups);
        // SAFETY: as above.
        drop(unsafe { calls.reclaim(call.into_inner()) });
    });
}

fn code(error: &io::Error) -> Option<u32> {
    error.raw_os_error().map(|code| code as u32)
}
