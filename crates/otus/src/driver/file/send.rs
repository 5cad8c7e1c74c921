//! Part of a file as one message in a socket's queue, between a header and a trailer.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::Object;
use crate::driver::{Transfer, sys};

/// The most that one call sends. It may have to read that much from the disk.
const MOST_PER_CALL: usize = 256 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    pub(crate) header: Bytes,
    pub(crate) file: Object,
    pub(crate) offset: u64,
    pub(crate) len: usize,
    pub(crate) trailer: Bytes,
}

pub(crate) struct Sending {
    pub(crate) excerpt: Excerpt,
    /// Atomic only because a completion port reports through a shared reference.
    sent: AtomicUsize,
}

/// What the next call sends.
pub(in crate::driver) enum Part<'a> {
    Header(&'a [u8]),
    Body { offset: u64, len: usize },
    Trailer(&'a [u8]),
}

impl Sending {
    pub(crate) fn new(excerpt: Excerpt) -> Self {
        Self { excerpt, sent: AtomicUsize::new(0) }
    }

    pub(in crate::driver) fn next_part(&self) -> Part<'_> {
        let (Excerpt { header, offset, len, trailer, .. }, sent) =
            (&self.excerpt, self.sent.load(Relaxed));
        match sent.checked_sub(header.len()) {
            None => Part::Header(&header[sent..]),
            Some(done) if done < *len => {
                Part::Body { offset: offset + done as u64, len: (len - done).min(MOST_PER_CALL) }
            }
            Some(done) => Part::Trailer(&trailer[done - len..]),
        }
    }

    fn total(&self) -> Option<usize> {
        let Excerpt { header, len, trailer, .. } = &self.excerpt;
        len.checked_add(header.len())?.checked_add(trailer.len())
    }

    /// Refuses, before anything is sent, a message that could not be finished.
    fn check(&self) -> io::Result<()> {
        let Excerpt { file, offset, len, .. } = &self.excerpt;
        let end = self.total().and(offset.checked_add(*len as u64));
        let Some(end) = end.filter(|&end| i64::try_from(end).is_ok()) else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "no file is that long"));
        };
        let file = &file.raw()?.file;
        // Files that the kernel makes up have more bytes than their size says.
        let has_last_byte = cfg_select! {
            unix => || rustix::io::pread(file, &mut [0], end - 1) == Ok(1),
            windows => || false,
        };
        match file.metadata()? {
            metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            metadata if metadata.is_file() && metadata.len() < end && !has_last_byte() => {
                Err(ended_early())
            }
            _ => Ok(()),
        }
    }

    /// Takes the result of a call for the next part.
    pub(in crate::driver) fn record(
        &self,
        socket: &sys::Raw,
        result: io::Result<usize>,
    ) -> io::Result<usize> {
        let is_body = matches!(self.next_part(), Part::Body { .. });
        let error = match result {
            Ok(0) if is_body => ended_early(),
            Ok(count) => {
                self.sent.fetch_add(count, Relaxed);
                return Ok(count);
            }
            Err(error) => error,
        };
        let may_go_on =
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted);
        if is_body && !may_go_on && self.sent.load(Relaxed) > 0 {
            // The file has failed, if not the socket. No later message may pass for the rest.
            _ = sys::as_socket(socket).shutdown(std::net::Shutdown::Write);
        }
        Err(error)
    }
}

impl Transfer for Sending {
    fn attempt(&mut self, socket: &sys::Raw) -> io::Result<usize> {
        if *self.sent.get_mut() == 0 {
            self.check()?;
        }
        let result = match self.next_part() {
            // The header then shares a packet with the start of the file.
            #[cfg(target_os = "linux")]
            Part::Header(bytes) if self.excerpt.len > 0 => {
                let flags = sys::NO_SIGPIPE | rustix::net::SendFlags::MORE;
                rustix::net::send(socket, bytes, flags).map_err(io::Error::from)
            }
            Part::Header(bytes) | Part::Trailer(bytes) => sys::send(socket, bytes),
            Part::Body { offset, len } => {
                self.excerpt.file.raw().and_then(|raw| send_body(socket, &raw.file, offset, len))
            }
        };
        self.record(socket, result)
    }

    fn is_complete(&self) -> bool {
        Some(self.sent.load(Relaxed)) == self.total()
    }
}

fn ended_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends before the part to be sent does")
}

/// The call is always overlapped, so this only asks whether the socket may be written.
#[cfg(windows)]
fn send_body(socket: &sys::Raw, _: &std::fs::File, _: u64, _: usize) -> io::Result<usize> {
    sys::send(socket, &[]).and(Err(io::ErrorKind::WouldBlock.into()))
}

#[cfg(unix)]
fn send_body(
    socket: &sys::Raw,
    file: &std::fs::File,
    offset: u64,
    len: usize,
) -> io::Result<usize> {
    use rustix::io::Errno;

    // The last two differ on Apple's systems.
    const REFUSALS: [Errno; 5] =
        [Errno::INVAL, Errno::NOSYS, Errno::NOTSOCK, Errno::OPNOTSUPP, Errno::NOTSUP];
    match send_without_copy(socket, file, offset, len) {
        // Either the system cannot do it with this kind of file or socket, or the connection is
        // over. The BSDs' `sendfile` then says only "not connected", where a plain send says why.
        Err(error) if REFUSALS.contains(&error) || error == Errno::NOTCONN => {
            let mut bytes = vec![0; len.min(crate::buf::BLOCK)];
            let count = rustix::io::pread(file, &mut bytes, offset)?;
            sys::send(socket, &bytes[..count])
        }
        result => Ok(result?),
    }
}

#[cfg(target_os = "linux")]
fn send_without_copy(
    socket: &sys::Raw,
    file: &std::fs::File,
    mut offset: u64,
    len: usize,
) -> rustix::io::Result<usize> {
    sys::device::without_sigpipe(len, || rustix::fs::sendfile(socket, file, Some(&mut offset), len))
}

#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
fn send_without_copy(
    socket: &sys::Raw,
    file: &std::fs::File,
    offset: u64,
    len: usize,
) -> rustix::io::Result<usize> {
    use std::os::fd::AsRawFd;
    use std::ptr::null_mut;

    let (from, to, offset) = (file.as_raw_fd(), socket.as_raw_fd(), offset as libc::off_t);
    let mut sent = if cfg!(target_vendor = "apple") { len as libc::off_t } else { 0 };
    // SAFETY: both descriptors are open, and `sent` is used only during the call.
    let status = unsafe {
        cfg_select! {
            target_vendor = "apple" => libc::sendfile(from, to, offset, &mut sent, null_mut(), 0),
            _ => libc::sendfile(from, to, offset, len, null_mut(), &mut sent, 0),
        }
    };
    let code = io::Error::last_os_error().raw_os_error().filter(|_| status < 0);
    match code {
        None => Ok(sent as usize),
        // These can come with a part sent.
        Some(libc::EAGAIN | libc::EINTR) if sent > 0 => Ok(sent as usize),
        Some(code) => Err(rustix::io::Errno::from_raw_os_error(code)),
    }
}

#[cfg(all(unix, not(any(target_os = "linux", target_vendor = "apple", target_os = "freebsd"))))]
fn send_without_copy(
    _: &sys::Raw,
    _: &std::fs::File,
    _: u64,
    _: usize,
) -> rustix::io::Result<usize> {
    Err(rustix::io::Errno::NOSYS)
}
