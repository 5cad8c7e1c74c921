//! Overlapped reads and writes of files.
//!
//! Files are tied to the port with a key of their own, and queue a packet even when a call succeeds
//! at once. A call that fails at once queues none, so its flight lands there and then.

use std::os::windows::io::AsRawHandle;
use std::sync::Arc;
use std::{fs, io, ptr};

use windows_sys::Win32::Foundation::{
    ERROR_HANDLE_EOF, ERROR_IO_PENDING, ERROR_MORE_DATA, ERROR_OPERATION_ABORTED,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType, ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{
    CancelIoEx, CreateIoCompletionPort, GetOverlappedResult, OVERLAPPED, OVERLAPPED_ENTRY,
};

use crate::driver::Core;
use crate::driver::engine::Engine;
use crate::driver::file::{Action, Flight, Raw};
use crate::driver::wakeups::Wakeups;

pub(super) const KEY: usize = 1;
/// As the offset of a write.
const END_OF_FILE: u64 = u64::MAX;

#[repr(C)] // A pointer to the first field is a pointer to the whole.
struct Packet {
    overlapped: OVERLAPPED,
    /// Taken when it lands, which must be before the packet's address can be reused.
    flight: Option<Flight>,
}

/// What it takes to cancel a flight that has not landed.
pub(in crate::driver) struct Receipt {
    raw: Arc<Raw>,
    packet: usize,
}

/// `file` must have been opened for overlapped I/O.
pub(in crate::driver) fn tie(core: &Core, file: &fs::File) -> io::Result<()> {
    let Engine::Iocp(iocp) = &core.poller.engine;
    // SAFETY: the handle is open.
    if unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_PIPE {
        return Err(io::Error::new(io::ErrorKind::NotSeekable, "it is a pipe, and not a file"));
    }
    // SAFETY: both handles are open.
    let port = unsafe { CreateIoCompletionPort(file.as_raw_handle(), iocp.port.handle(), KEY, 0) };
    if port.is_null() { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(in crate::driver) fn takes(flight: &Flight) -> bool {
    matches!(flight.request.action, Action::Read | Action::Write)
        && flight.raw.as_ref().is_some_and(|raw| raw.is_overlapped)
}

/// Gives the flight back, with its result recorded, if the call failed at once.
pub(in crate::driver) fn launch(mut flight: Flight) -> Result<Receipt, Flight> {
    let raw = flight.raw.clone().expect("the flight was taken");
    let request = &mut flight.request;
    let is_read = matches!(request.action, Action::Read);
    let offset = if raw.appends && !is_read { END_OF_FILE } else { request.offset };
    let bytes = if is_read {
        ptr::from_mut(request.room()) as *mut [u8]
    } else {
        ptr::from_ref(&*request.unwritten()[0]).cast_mut()
    };
    let mut overlapped = OVERLAPPED::default();
    overlapped.Anonymous.Anonymous.Offset = offset as u32;
    overlapped.Anonymous.Anonymous.OffsetHigh = (offset >> 32) as u32;
    let packet = Box::into_raw(Box::new(Packet { overlapped, flight: Some(flight) }));

    let (handle, start, len) = (raw.file.as_raw_handle(), bytes.cast(), bytes.len() as u32);
    // SAFETY: the packet keeps the handle open and the bytes in place until it is dequeued.
    let outcome = unsafe {
        match is_read {
            true => ReadFile(handle, start, len, ptr::null_mut(), packet.cast()),
            false => WriteFile(handle, start, len, ptr::null_mut(), packet.cast()),
        }
    };
    let error = io::Error::last_os_error();
    if outcome != 0 || matches!(code(&error), Some(ERROR_IO_PENDING | ERROR_MORE_DATA)) {
        return Ok(Receipt { raw, packet: packet.addr() });
    }
    // SAFETY: the system is done with the packet, and nobody else has seen it.
    let mut flight = unsafe { Box::from_raw(packet) }.flight.expect("it has not landed");
    flight.request.record(if code(&error) == Some(ERROR_HANDLE_EOF) { Ok(0) } else { Err(error) });
    Err(flight)
}

impl Receipt {
    pub(in crate::driver) fn cancel(&self) {
        // It fails only if the call has ended already.
        // SAFETY: the handle is open, and the address is only compared with those of its requests.
        unsafe { CancelIoEx(self.raw.file.as_raw_handle(), ptr::without_provenance(self.packet)) };
    }
}

/// # Safety
///
/// `entry` has the files' key and an `OVERLAPPED`, and was dequeued once.
pub(super) unsafe fn land(entry: &OVERLAPPED_ENTRY, wakeups: &mut Wakeups) {
    // SAFETY: only `launch` makes overlapped calls on files, and the system is done with this one.
    let mut packet = unsafe { Box::from_raw(entry.lpOverlapped.cast::<Packet>()) };
    let mut flight = packet.flight.take().expect("it has not landed");
    let handle = flight.raw.as_ref().expect("the flight was taken").file.as_raw_handle();
    let mut count = 0;
    // SAFETY: the handle is open, and the request was made on it.
    let result = if unsafe { GetOverlappedResult(handle, &packet.overlapped, &mut count, 0) } != 0 {
        if matches!(flight.request.action, Action::Read) {
            // SAFETY: the system has written that much of the room.
            unsafe { flight.request.filled(count as usize) };
        }
        Ok(count as usize)
    } else {
        let error = io::Error::last_os_error();
        match code(&error) {
            Some(ERROR_HANDLE_EOF) => Ok(0),
            // It is made again if it is still wanted.
            Some(ERROR_OPERATION_ABORTED) => Err(io::ErrorKind::Interrupted.into()),
            _ => Err(error),
        }
    };
    flight.land(result, wakeups);
}

fn code(error: &io::Error) -> Option<u32> {
    error.raw_os_error().map(|code| code as u32)
}
