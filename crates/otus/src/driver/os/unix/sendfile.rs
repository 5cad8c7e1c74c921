//! Sending part of a file to a socket, with no copy if the system can.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use rustix::io::Errno;

use super::Descriptor;
use crate::driver::os::file::Part;

impl Descriptor {
    /// Never waits for the socket, but may wait for the disk.
    pub(in crate::driver::os) fn send_part(
        &self,
        file: &File,
        part: Part<'_>,
    ) -> io::Result<usize> {
        match part {
            // The header then shares a packet with the start of the file.
            #[cfg(target_os = "linux")]
            Part::Bytes { bytes, precedes_body: true } => Ok(rustix::net::send(
                self,
                bytes,
                super::NO_SIGPIPE | rustix::net::SendFlags::MORE,
            )?),
            Part::Bytes { bytes, .. } => self.send(bytes),
            Part::Body { offset, len } => send_body(self, file, offset, len),
        }
    }
}

fn send_body(socket: &Descriptor, file: &File, offset: u64, len: usize) -> io::Result<usize> {
    // The last two differ on Apple's systems.
    const REFUSALS: [Errno; 5] =
        [Errno::INVAL, Errno::NOSYS, Errno::NOTSOCK, Errno::OPNOTSUPP, Errno::NOTSUP];
    match send_without_copy(socket, file, offset, len) {
        // Either the system cannot do it with this kind of file or socket, or the connection is
        // over. The BSDs' `sendfile` then says only "not connected", where a plain send says why.
        Err(error) if REFUSALS.contains(&error) || error == Errno::NOTCONN => {
            let mut bytes = vec![0; len.min(crate::buf::BLOCK)];
            let count = rustix::io::pread(file, &mut bytes, offset)?;
            socket.send(&bytes[..count])
        }
        result => Ok(result?),
    }
}

#[cfg(target_os = "linux")]
fn send_without_copy(
    socket: &Descriptor,
    file: &File,
    mut offset: u64,
    len: usize,
) -> rustix::io::Result<usize> {
    super::device::without_sigpipe(len, || {
        rustix::fs::sendfile(socket, file, Some(&mut offset), len)
    })
}

#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
fn send_without_copy(
    socket: &Descriptor,
    file: &File,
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
        Some(code) => Err(Errno::from_raw_os_error(code)),
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple", target_os = "freebsd")))]
fn send_without_copy(_: &Descriptor, _: &File, _: u64, _: usize) -> rustix::io::Result<usize> {
    Err(Errno::NOSYS)
}
