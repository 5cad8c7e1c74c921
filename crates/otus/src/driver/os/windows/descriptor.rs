//! An open socket or handle, with what its completion port needs to remember of it.
#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, AsRawSocket, OwnedHandle};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::{fmt, io, ptr};

use socket2::{SockRef, Socket};
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_COMPLETION_INFORMATION, FileReplaceCompletionInformation, NtSetInformationFile,
};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::IO::{IO_STATUS_BLOCK, OVERLAPPED};

use super::handle::PipeInstance;
#[cfg(feature = "sim")]
use {crate::driver::os::sim, std::os::windows::io::BorrowedSocket};

/// An open descriptor. Its notes change only under the descriptor's lock.
pub(crate) struct Descriptor {
    owned: Owned,
    /// It takes no overlapped calls, so a thread makes them.
    pub(in crate::driver) is_blocking: bool,
    pub(in crate::driver) is_tied: AtomicBool,
    /// A request that succeeds at once queues no packet.
    pub(in crate::driver) skips_port: AtomicBool,
    /// Names each side's latest request, for a cancel.
    pub(in crate::driver) requests: [AtomicPtr<OVERLAPPED>; 2],
    /// A send was cancelled, so nobody knows where the stream of bytes stopped.
    pub(in crate::driver) is_torn: AtomicBool,
}

#[derive(Debug)]
pub(super) enum Owned {
    Socket(Socket),
    Handle(OwnedHandle),
    PipeInstance(Box<PipeInstance>),
    #[cfg(feature = "sim")]
    Simulated(Box<sim::Socket>),
}

/// What a simulated socket shows the real system. Handles are multiples of four, and far smaller.
#[cfg(feature = "sim")]
// SAFETY: no system can open this number, so every call refuses it.
static NEVER_OPEN: BorrowedSocket<'_> = unsafe { BorrowedSocket::borrow_raw(0x7fff_fff1) };

#[cfg(feature = "sim")]
impl Descriptor {
    pub(in crate::driver::os) fn simulating(socket: sim::Socket) -> Self {
        Self::new(Owned::Simulated(Box::new(socket)))
    }

    #[inline]
    pub(in crate::driver) fn simulated(&self) -> Option<&sim::Socket> {
        if let Owned::Simulated(socket) = &self.owned { Some(socket) } else { None }
    }
}

impl Descriptor {
    fn new(owned: Owned) -> Self {
        Self {
            owned,
            is_blocking: false,
            is_tied: AtomicBool::new(false),
            skips_port: AtomicBool::new(false),
            requests: Default::default(),
            is_torn: AtomicBool::new(false),
        }
    }

    pub(crate) fn blocking(handle: OwnedHandle) -> Self {
        Self { is_blocking: true, ..handle.into() }
    }

    pub(in crate::driver) fn pipe_instance(&self) -> Option<&PipeInstance> {
        match &self.owned {
            Owned::PipeInstance(instance) => Some(instance),
            _ => None,
        }
    }

    /// Only for objects that are not made from sockets, as is `into_handle`.
    pub(crate) fn try_clone(&self) -> io::Result<OwnedHandle> {
        match &self.owned {
            Owned::Handle(handle) => handle.try_clone(),
            Owned::PipeInstance(instance) => instance.handle.try_clone(),
            _ => unreachable!("the descriptor is a handle"),
        }
    }

    pub(crate) fn into_handle(self) -> OwnedHandle {
        match if self.is_blocking { self.owned } else { self.release() } {
            Owned::Handle(handle) => handle,
            Owned::PipeInstance(instance) => instance.handle,
            _ => unreachable!("the descriptor is a handle"),
        }
    }

    /// Only for objects that are made from sockets.
    pub(in crate::driver) fn socket(&self) -> SockRef<'_> {
        if_simulated!(self, _ => SockRef::from(&NEVER_OPEN));
        self.as_socket().expect("the descriptor is a socket").into()
    }

    pub(in crate::driver) fn as_socket(&self) -> Option<&Socket> {
        match &self.owned {
            Owned::Socket(socket) => Some(socket),
            _ => None,
        }
    }

    pub(in crate::driver) fn handle(&self) -> HANDLE {
        match &self.owned {
            Owned::Socket(socket) => socket.as_raw_socket() as HANDLE,
            Owned::Handle(handle) => handle.as_raw_handle(),
            Owned::PipeInstance(instance) => instance.handle.as_raw_handle(),
            #[cfg(feature = "sim")]
            Owned::Simulated(_) => NEVER_OPEN.as_raw_socket() as HANDLE,
        }
    }

    /// Fails if a cancelled write has left it unknown where the stream of bytes stopped.
    #[inline]
    pub(in crate::driver) fn check_whole(&self) -> io::Result<()> {
        if self.is_torn.load(Relaxed) {
            let cause = "an earlier write was cancelled, and Windows does not say how much it sent";
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, cause));
        }
        Ok(())
    }

    /// Unties it from its port, so that another can take it on.
    pub(super) fn release(self) -> Owned {
        let no_port = FILE_COMPLETION_INFORMATION { Port: ptr::null_mut(), Key: ptr::null_mut() };
        // If this fails it stays tied, which calls that are not overlapped never notice.
        // SAFETY: the handle is open, and the call is done with both structures when it returns.
        unsafe {
            NtSetInformationFile(
                self.handle(),
                &mut IO_STATUS_BLOCK::default(),
                (&raw const no_port).cast(),
                size_of_val(&no_port) as u32,
                FileReplaceCompletionInformation,
            )
        };
        self.owned
    }
}

impl From<Socket> for Descriptor {
    fn from(socket: Socket) -> Self {
        Self::new(Owned::Socket(socket))
    }
}

impl From<PipeInstance> for Descriptor {
    fn from(instance: PipeInstance) -> Self {
        Self::new(Owned::PipeInstance(Box::new(instance)))
    }
}

/// The handle must have been opened for overlapped I/O.
impl From<OwnedHandle> for Descriptor {
    fn from(handle: OwnedHandle) -> Self {
        Self::new(Owned::Handle(handle))
    }
}

impl fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.owned.fmt(f)
    }
}
