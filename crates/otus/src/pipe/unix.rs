//! Finding out which calls a Unix descriptor takes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{FileType, fstat};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::termios::isatty;

use crate::driver::{Kind, Object, sys};
use crate::executor::Handle;

/// What can be adopted: an `OwnedFd` on Unix, and an `OwnedHandle` on Windows.
pub type Owned = OwnedFd;

pub(super) fn pair(handle: &Handle) -> io::Result<(Object, Object)> {
    let (reader, writer) = io::pipe()?;
    Ok((adopt(handle, reader.into(), false)?, adopt(handle, writer.into(), true)?))
}

fn file_type(descriptor: &OwnedFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(descriptor)?.st_mode))
}

/// On Apple's systems, no event tells the reader of a pipe with a name that its writers have gone.
#[cfg(target_vendor = "apple")]
fn ends_silently(pipe: &OwnedFd) -> bool {
    use rustix::fs::{OFlags, fcntl_getfl, getpath};

    fcntl_getfl(pipe).is_ok_and(|flags| flags & OFlags::ACCMODE == OFlags::RDONLY)
        && getpath(pipe).is_ok()
}

#[cfg(not(target_vendor = "apple"))]
fn ends_silently(_: &OwnedFd) -> bool {
    false
}

pub(super) fn adopt(handle: &Handle, descriptor: OwnedFd, only_writes: bool) -> io::Result<Object> {
    let kind = match file_type(&descriptor)? {
        FileType::Directory => return Err(io::ErrorKind::IsADirectory.into()),
        FileType::RegularFile | FileType::BlockDevice => Kind::Unwatched,
        FileType::Fifo if only_writes => Kind::Pipe,
        FileType::Fifo if ends_silently(&descriptor) => Kind::Unwatched,
        FileType::Socket => Kind::LocalStream.or_by_type(&sys::as_socket(&descriptor))?,
        _ => Kind::Device,
    };
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
    let descriptor = if kind.is_connection() {
        sys::adopt(descriptor.into())?.into()
    } else {
        ioctl_fionbio(&descriptor, true)?;
        descriptor
    };
    Object::new(&handle.core, descriptor, kind)
}

/// Leaves the stream's mode alone, since other processes have the same one.
pub(super) fn share(handle: &Handle, stream: impl AsFd) -> io::Result<Object> {
    let duplicate = stream.as_fd().try_clone_to_owned()?;
    let (descriptor, kind) = match file_type(&duplicate)? {
        FileType::Socket => (duplicate, Kind::Shared),
        FileType::Fifo if ends_silently(&duplicate) => (duplicate, Kind::Unwatched),
        file_type if file_type == FileType::Fifo || isatty(&duplicate) => {
            reopen(&duplicate).map_or((duplicate, Kind::Shared), |own| (own, Kind::Device))
        }
        _ => (duplicate, Kind::Unwatched),
    };
    Object::new(&handle.core, descriptor, kind)
}

/// The same pipe or terminal with a mode of its own, so that no call on it can block.
#[cfg(target_os = "linux")]
fn reopen(descriptor: &OwnedFd) -> Option<OwnedFd> {
    use rustix::fs::{OFlags, fcntl_getfl};

    // Opening one of these, such as a pseudo-terminal's master, may give another terminal.
    const ALIASES: u32 = 5;
    if rustix::fs::major(fstat(descriptor).ok()?.st_rdev) == ALIASES {
        return None;
    }
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(descriptor));
    let access = fcntl_getfl(descriptor).ok()? & OFlags::RWMODE;
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, rustix::fs::Mode::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn reopen(_: &OwnedFd) -> Option<OwnedFd> {
    None
}

/// Undoes `adopt` or `share`.
pub(super) fn give_back(descriptor: sys::Raw, kind: Kind) -> io::Result<OwnedFd> {
    if kind != Kind::Shared {
        ioctl_fionbio(&descriptor, false)?;
    }
    Ok(descriptor)
}
