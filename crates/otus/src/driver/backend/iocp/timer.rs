//! A timer finer than the system's tick, which wakes the monitor with a packet.
//!
//! It takes a high-resolution waitable timer (Windows 10, version 1803) and a *wait completion
//! packet*, whose functions are looked up at run time.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;
use std::{io, mem, ptr};

use windows_sys::Win32::Foundation::{
    GENERIC_ALL, HANDLE, NTSTATUS, RtlNtStatusToDosError, STATUS_PENDING,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{
    CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CreateWaitableTimerExW, SetWaitableTimer,
    TIMER_ALL_ACCESS,
};
use windows_sys::w;

use super::port::{Port, owned};

type Unknown = unsafe extern "system" fn() -> isize;
type Create = unsafe extern "system" fn(
    packet: *mut HANDLE,
    access: u32,
    attributes: *const c_void,
) -> NTSTATUS;
type Associate = unsafe extern "system" fn(
    packet: HANDLE,
    port: HANDLE,
    target: HANDLE,
    key: usize,
    overlapped: *const c_void,
    status: NTSTATUS,
    information: usize,
    was_signalled: *mut u8,
) -> NTSTATUS;
type Cancel = unsafe extern "system" fn(packet: HANDLE, even_if_queued: u8) -> NTSTATUS;

pub(super) struct Timer {
    packet: OwnedHandle,
    timer: OwnedHandle,
    associate: Associate,
    cancel: Cancel,
    is_set: bool,
}

impl Timer {
    pub(super) fn new() -> io::Result<Self> {
        // SAFETY: these are the signatures of the functions with these names.
        let (create, associate, cancel) = unsafe {
            (
                mem::transmute::<Unknown, Create>(find(c"NtCreateWaitCompletionPacket")?),
                mem::transmute::<Unknown, Associate>(find(c"NtAssociateWaitCompletionPacket")?),
                mem::transmute::<Unknown, Cancel>(find(c"NtCancelWaitCompletionPacket")?),
            )
        };
        let flags = CREATE_WAITABLE_TIMER_HIGH_RESOLUTION;
        // SAFETY: the attributes and the name may be null, and a handle that is not null is new.
        let timer = unsafe {
            owned(CreateWaitableTimerExW(ptr::null(), ptr::null(), flags, TIMER_ALL_ACCESS))
        }?;
        let mut packet = ptr::null_mut();
        // SAFETY: the attributes may be null, and a success leaves a new handle in `packet`.
        let packet = unsafe {
            match create(&mut packet, GENERIC_ALL, ptr::null()) {
                0.. => OwnedHandle::from_raw_handle(packet),
                status => {
                    return Err(io::Error::from_raw_os_error(RtlNtStatusToDosError(status) as i32));
                }
            }
        };
        Ok(Self { packet, timer, associate, cancel, is_set: false })
    }

    /// Replaces the last setting. It may fail to, so the wait needs a timeout of its own as well.
    pub(super) fn set(&mut self, port: &Port, timeout: Option<Duration>) {
        let (packet, timer) = (self.packet.as_raw_handle(), self.timer.as_raw_handle());
        // SAFETY: the handle is open.
        if self.is_set && unsafe { (self.cancel)(packet, 1) } == STATUS_PENDING {
            // The packet is on its way into the port, and will end this wait.
            return;
        }
        self.is_set = timeout.is_some_and(|timeout| {
            // In units of 100 ns; a negative time counts from now.
            let due = -i64::try_from(timeout.as_nanos().div_ceil(100)).unwrap_or(i64::MAX);
            // SAFETY: the handles are open, and no pointer is kept but the null `OVERLAPPED`.
            unsafe {
                SetWaitableTimer(timer, &due, 0, None, ptr::null(), 0) != 0
                    && (self.associate)(packet, port.handle(), timer, 0, ptr::null(), 0, 0, &mut 0)
                        >= 0
            }
        });
    }
}

fn find(name: &CStr) -> io::Result<Unknown> {
    // SAFETY: both names end in a null, and ntdll is loaded for as long as the process lives.
    let found = unsafe { GetProcAddress(GetModuleHandleW(w!("ntdll.dll")), name.as_ptr().cast()) };
    found.ok_or_else(|| {
        let message = format!("the system has no {}", name.to_string_lossy());
        io::Error::new(io::ErrorKind::Unsupported, message)
    })
}
