//! Finding out which calls a Windows handle takes.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::{fs, io};

use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, SECURITY_IDENTIFICATION};

use crate::driver::sys::handle::PipeInstance;
use crate::driver::{Kind, Object, sys};
use crate::executor::Handle;

/// What can be adopted: an `OwnedFd` on Unix, and an `OwnedHandle` on Windows.
pub type Owned = OwnedHandle;

/// An anonymous pipe cannot be overlapped, so this is a named one that nobody could guess.
pub(super) fn pair(handle: &Handle) -> io::Result<(Object, Object)> {
    let name = format!(r"\\.\pipe\otus-{:016x}", RandomState::new().hash_one(std::process::id()));
    let reader = PipeInstance::first(name.as_ref())?.into();
    let writer = open_pipe(name.as_ref())?;
    Ok((
        Object::new(&handle.core, reader, Kind::Device)?,
        Object::new(&handle.core, writer, Kind::Pipe)?,
    ))
}

/// The server may learn who the client is, but may not act in its name.
pub(super) fn open_pipe(name: &OsStr) -> io::Result<sys::Raw> {
    let mut options = fs::File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED);
    Ok(OwnedHandle::from(options.security_qos_flags(SECURITY_IDENTIFICATION).open(name)?).into())
}

pub(super) fn adopt(handle: &Handle, open: OwnedHandle, only_writes: bool) -> io::Result<Object> {
    let raw = sys::handle::adopt(open)?;
    let kind = if only_writes && sys::handle::is_pipe(&raw) { Kind::Pipe } else { Kind::Device };
    Object::new(&handle.core, raw, kind)
}

/// Never ties the stream to the port, since other processes have the same one.
pub(super) fn share(handle: &Handle, stream: impl AsHandle) -> io::Result<Object> {
    if std::os::windows::io::AsRawHandle::as_raw_handle(&stream.as_handle()).is_null() {
        return Err(io::Error::new(
            io::ErrorKind::NotFound,
            "the process has no such standard stream",
        ));
    }
    let duplicate = stream.as_handle().try_clone_to_owned()?;
    Object::new(&handle.core, sys::Raw::blocking(duplicate), Kind::Shared)
}

/// Undoes `adopt` or `share`.
pub(super) fn give_back(raw: sys::Raw, _: Kind) -> io::Result<OwnedHandle> {
    Ok(raw.into_handle())
}
