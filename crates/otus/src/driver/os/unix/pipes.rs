//! Finding out which calls a Unix descriptor takes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{FileType, fstat};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::termios::isatty;

use super::Descriptor;
use crate::driver::os::Kind;

/// The reading end, and the writing end.
pub(crate) fn pair() -> io::Result<[(Descriptor, Kind); 2]> {
    let (reader, writer) = io::pipe()?;
    Ok([adopt(reader.into(), false)?, adopt(writer.into(), true)?])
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

pub(crate) fn adopt(descriptor: OwnedFd, only_writes: bool) -> io::Result<(Descriptor, Kind)> {
    crate::base::thread::refuse_if_simulated("pipes or devices")?;
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
    let kind = match file_type(&descriptor)? {
        FileType::Directory => return Err(io::ErrorKind::IsADirectory.into()),
        FileType::RegularFile | FileType::BlockDevice => Kind::Unwatched,
        FileType::Fifo if only_writes => Kind::Pipe,
        FileType::Fifo if ends_silently(&descriptor) => Kind::Unwatched,
        FileType::Socket => {
            let socket = Descriptor::adopt_socket(descriptor)?;
            return socket.socket_kind(Kind::LocalStream).map(|kind| (socket, kind));
        }
        file_type if file_type == FileType::Fifo || isatty(&descriptor) => Kind::Device,
        _ => Kind::PacketDevice,
    };
    ioctl_fionbio(&descriptor, true)?;
    Ok((descriptor.into(), kind))
}

/// Leaves the stream's mode alone, since other processes have the same one.
pub(crate) fn share(stream: impl AsFd) -> io::Result<(Descriptor, Kind)> {
    let duplicate = stream.as_fd().try_clone_to_owned()?;
    let (descriptor, kind) = match file_type(&duplicate)? {
        FileType::Socket => (duplicate, Kind::Shared),
        FileType::Fifo if ends_silently(&duplicate) => (duplicate, Kind::Unwatched),
        file_type if file_type == FileType::Fifo || isatty(&duplicate) => {
            reopen(&duplicate).map_or((duplicate, Kind::Shared), |own| (own, Kind::Device))
        }
        _ => (duplicate, Kind::Unwatched),
    };
    Ok((descriptor.into(), kind))
}

/// The same pipe or terminal with a mode of its own, so that no call on it can block.
#[cfg(target_os = "linux")]
fn reopen(descriptor: &OwnedFd) -> Option<OwnedFd> {
    use rustix::event::PollFlags;
    use rustix::fs::{OFlags, fcntl_getfl};

    // Opening one of these, such as a pseudo-terminal's master, may give another terminal.
    const ALIASES: u32 = 5;
    if rustix::fs::major(fstat(descriptor).ok()?.st_rdev) == ALIASES {
        return None;
    }
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(descriptor));
    let access = fcntl_getfl(descriptor).ok()? & OFlags::RWMODE;
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let own = rustix::fs::open(path, flags, rustix::fs::Mode::empty()).ok()?;
    // Whoever opens a FIFO after its last writer has gone waits for the next, and sees no end.
    let original = super::device::poll_now(descriptor, PollFlags::empty()).ok()?;
    (!original.contains(PollFlags::HUP)).then_some(own)
}

#[cfg(not(target_os = "linux"))]
fn reopen(_: &OwnedFd) -> Option<OwnedFd> {
    None
}

/// Undoes `adopt` or `share`.
pub(crate) fn give_back(descriptor: Descriptor, kind: Kind) -> io::Result<OwnedFd> {
    if kind != Kind::Shared {
        ioctl_fionbio(&descriptor, false)?;
    }
    Ok(descriptor.into_owned())
}
