//! Finding out which calls a Windows handle takes.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::{fs, io};

use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, SECURITY_IDENTIFICATION};

use super::Descriptor;
use super::handle::{self, PipeInstance};
use crate::driver::os::Kind;

/// The reading end, and the writing end. An anonymous pipe cannot be overlapped, so this is a named
/// one that nobody could guess.
pub(crate) fn pair() -> io::Result<[(Descriptor, Kind); 2]> {
    let name = format!(r"\\.\pipe\otus-{:016x}", RandomState::new().hash_one(std::process::id()));
    let reader = PipeInstance::first(name.as_ref())?.into();
    Ok([(reader, Kind::Device), (connect(name.as_ref())?, Kind::Pipe)])
}

/// Fails with `WouldBlock` while the server is busy. It may learn who the client is, but may not
/// act in its name.
pub(crate) fn connect(name: &OsStr) -> io::Result<Descriptor> {
    let mut options = fs::File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED);
    match options.security_qos_flags(SECURITY_IDENTIFICATION).open(name) {
        Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
            Err(io::ErrorKind::WouldBlock.into())
        }
        opened => {
            Some(OwnedHandle::from(opened?).into()).filter(handle::is_pipe).ok_or_else(|| {
                io::Error::new(io::ErrorKind::InvalidInput, "the name is not that of a pipe")
            })
        }
    }
}

pub(crate) fn adopt(open: OwnedHandle, only_writes: bool) -> io::Result<(Descriptor, Kind)> {
    let descriptor = handle::adopt(open)?;
    let kind = if only_writes && handle::is_pipe(&descriptor) { Kind::Pipe } else { Kind::Device };
    Ok((descriptor, kind))
}

/// Never ties the stream to the port, since other processes have the same one.
pub(crate) fn share(stream: impl AsHandle) -> io::Result<(Descriptor, Kind)> {
    if std::os::windows::io::AsRawHandle::as_raw_handle(&stream.as_handle()).is_null() {
        let cause = "the process has no such standard stream";
        return Err(io::Error::new(io::ErrorKind::NotFound, cause));
    }
    Ok((Descriptor::blocking(stream.as_handle().try_clone_to_owned()?), Kind::Shared))
}

/// Undoes `adopt` or `share`.
pub(crate) fn give_back(descriptor: Descriptor, _: Kind) -> io::Result<OwnedHandle> {
    Ok(descriptor.into_handle())
}
