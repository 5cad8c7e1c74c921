//! Making and examining handles that are not sockets.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::ptr;

use windows_sys::Wdk::Storage::FileSystem::{
    FILE_SYNCHRONOUS_IO_ALERT, FILE_SYNCHRONOUS_IO_NONALERT, FileModeInformation,
    NtQueryInformationFile,
};
use windows_sys::Win32::Devices::Communication::{
    COMMTIMEOUTS, DCB, GetCommState, SetCommState, SetCommTimeouts,
};
use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, FILE_TYPE_DISK, FILE_TYPE_PIPE,
    GetFileType, PIPE_ACCESS_DUPLEX,
};
use windows_sys::Win32::System::Console::{ENABLE_PROCESSED_INPUT, GetConsoleMode, ReadConsoleA};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;
use windows_sys::Win32::System::Pipes::{
    CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
};

use super::Descriptor;

const PIPE_BUFFER: u32 = 64 * 1024;

/// The server's end of a named pipe, before a client has it.
#[derive(Debug)]
pub(crate) struct PipeInstance {
    pub(super) handle: OwnedHandle,
    /// Ends in a null.
    name: Vec<u16>,
}

impl PipeInstance {
    /// Fails if the name is in use.
    pub(crate) fn first(name: &OsStr) -> io::Result<Self> {
        if name.encode_wide().any(|unit| unit == 0) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the name has a null in it"));
        }
        Self::create(name.encode_wide().chain([0]).collect(), FILE_FLAG_FIRST_PIPE_INSTANCE)
    }

    pub(in crate::driver) fn next(&self) -> io::Result<Self> {
        Self::create(self.name.clone(), 0)
    }

    fn create(name: Vec<u16>, flags: u32) -> io::Result<Self> {
        // SAFETY: the name ends in a null, the attributes may be null, and a valid handle is new.
        let handle = unsafe {
            HandleOrInvalid::from_raw_handle(CreateNamedPipeW(
                name.as_ptr(),
                PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags,
                PIPE_REJECT_REMOTE_CLIENTS,
                PIPE_UNLIMITED_INSTANCES,
                PIPE_BUFFER,
                PIPE_BUFFER,
                0,
                ptr::null(),
            ))
        };
        Ok(Self { handle: handle.try_into().map_err(|_| io::Error::last_os_error())?, name })
    }
}

fn file_type(handle: HANDLE) -> u32 {
    // SAFETY: the call takes no pointer, and fails for a handle that is not a file's.
    unsafe { GetFileType(handle) }
}

pub(crate) fn is_pipe(descriptor: &Descriptor) -> bool {
    file_type(descriptor.handle()) == FILE_TYPE_PIPE
}

fn check(status: i32) -> io::Result<()> {
    if status == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Prepares a handle that was opened elsewhere.
pub(crate) fn adopt(owned: OwnedHandle) -> io::Result<Descriptor> {
    let (handle, mut mode, mut block) = (owned.as_raw_handle(), 0_u32, IO_STATUS_BLOCK::default());
    // SAFETY: the handle is open, and the second call is done with both values when it returns.
    let status = unsafe {
        check(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0))?;
        NtQueryInformationFile(handle, &mut block, (&raw mut mode).cast(), 4, FileModeInformation)
    };
    if status < 0 || mode & (FILE_SYNCHRONOUS_IO_ALERT | FILE_SYNCHRONOUS_IO_NONALERT) != 0 {
        Ok(Descriptor::blocking(owned))
    } else if file_type(handle) == FILE_TYPE_DISK {
        let cause = "a file that was opened for overlapped I/O has no position to stream from";
        Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
    } else {
        Ok(owned.into())
    }
}

fn console_mode(file: &File) -> io::Result<u32> {
    let mut mode = 0;
    // SAFETY: the handle is open, and the call fails for one that is not a console's.
    check(unsafe { GetConsoleMode(file.as_raw_handle(), &mut mode) }).map(|()| mode)
}

/// May block while another thread is in a call on the same handle.
pub(in crate::driver) fn is_console(file: &File) -> bool {
    console_mode(file).is_ok()
}

/// Blocks, and gives up to `room` bytes. A plain read would give none for Ctrl-C, as if that were
/// the end.
pub(in crate::driver) fn read_console(console: &File, room: usize) -> io::Result<Vec<u8>> {
    const CTRL_Z: u8 = 0x1a;
    let (mode, mut bytes, mut count) = (console_mode(console)?, vec![0; room], 0);
    let (handle, start) = (console.as_raw_handle(), bytes.as_mut_ptr().cast());
    // SAFETY: there is that much room, and the call is done with it when it returns.
    check(unsafe { ReadConsoleA(handle, start, room as u32, &mut count, ptr::null()) })?;
    bytes.truncate(count as usize);
    match bytes[..] {
        [] => Err(io::ErrorKind::Interrupted.into()),
        [CTRL_Z, ..] if mode & ENABLE_PROCESSED_INPUT != 0 => Ok(Vec::new()),
        _ => Ok(bytes),
    }
}

/// A serial port's settings.
pub(crate) fn comm_state(port: &impl AsRawHandle) -> io::Result<DCB> {
    let mut block = DCB { DCBlength: size_of::<DCB>() as u32, ..Default::default() };
    // SAFETY: the handle is open, and the call only fills the structure in.
    check(unsafe { GetCommState(port.as_raw_handle(), &mut block) }).map(|()| block)
}

pub(crate) fn set_comm_state(port: &impl AsRawHandle, block: &DCB) -> io::Result<()> {
    // SAFETY: the handle is open, and the call only reads the structure.
    check(unsafe { SetCommState(port.as_raw_handle(), block) })
}

/// Makes a serial port's reads end at the first byte, and its writes at the last.
pub(crate) fn lift_timeouts(port: &impl AsRawHandle) -> io::Result<()> {
    let timeouts = COMMTIMEOUTS {
        ReadIntervalTimeout: u32::MAX,
        ReadTotalTimeoutMultiplier: u32::MAX,
        ReadTotalTimeoutConstant: u32::MAX - 1,
        ..Default::default()
    };
    // SAFETY: the handle is open, and the call only reads the structure.
    check(unsafe { SetCommTimeouts(port.as_raw_handle(), &timeouts) })
}
