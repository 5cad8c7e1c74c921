//! Part of a file between a header and a trailer, as one message for a socket.

use std::io;
use std::mem::MaybeUninit;

use bytes::Bytes;

use super::{File, Opened};
use crate::driver::os::Descriptor;

/// The most that one call sends. It may have to read that much from the disk.
const MOST_PER_CALL: usize = 256 * 1024;
/// Calls made in a row, before a cancel has its chance.
const MOST_CALLS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct Excerpt {
    pub(crate) header: Bytes,
    pub(crate) offset: u64,
    pub(crate) len: usize,
    pub(crate) trailer: Bytes,
}

/// What one call sends.
#[derive(Clone, Copy)]
pub(in crate::driver) enum Part<'a> {
    Bytes {
        bytes: &'a [u8],
        #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
        precedes_body: bool,
    },
    Body {
        offset: u64,
        len: usize,
    },
}

impl Excerpt {
    /// The part that follows the first `sent` bytes.
    pub(in crate::driver) fn part(&self, sent: usize) -> Part<'_> {
        match sent.checked_sub(self.header.len()) {
            None => Part::Bytes { bytes: &self.header[sent..], precedes_body: self.len > 0 },
            Some(done) if done < self.len => {
                let len = (self.len - done).min(MOST_PER_CALL);
                Part::Body { offset: self.offset + done as u64, len }
            }
            Some(done) => {
                Part::Bytes { bytes: &self.trailer[done - self.len..], precedes_body: false }
            }
        }
    }

    pub(in crate::driver) fn total(&self) -> Option<usize> {
        self.len.checked_add(self.header.len())?.checked_add(self.trailer.len())
    }

    /// Whether one call can send the file's part, and most likely without the disk. If so, the
    /// message would also pass `check`.
    pub(in crate::driver) fn is_small_and_cached(&self, file: &File) -> bool {
        let is_cached = |offset| file.read_cached(offset, &mut [MaybeUninit::uninit()]) == Some(1);
        (1..=MOST_PER_CALL).contains(&self.len)
            && is_cached(self.offset.saturating_add(self.len as u64 - 1))
            && is_cached(self.offset)
    }

    /// Refuses a message that could not be finished.
    pub(in crate::driver) fn check(&self, file: &File) -> io::Result<()> {
        let end = self.total().and(self.offset.checked_add(self.len as u64));
        let Some(end) = end.filter(|&end| i64::try_from(end).is_ok()) else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "no file is that long"));
        };
        #[cfg(feature = "sim")]
        if let Some(file) = file.file.simulated() {
            return match file.stat()? {
                stat if stat.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
                stat if stat.len() < end => Err(ended_early()),
                _ => Ok(()),
            };
        }
        let file = file.file.real()?;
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

    /// Sends what follows the first `sent` bytes, and adds to that count, until the socket is full
    /// or a fair amount has gone. It may wait for the disk. Without a socket, it would block.
    pub(in crate::driver) fn send(
        &self,
        file: &File,
        socket: Option<&Descriptor>,
        sent: &mut usize,
    ) -> io::Result<()> {
        for _ in 0..MOST_CALLS {
            if Some(*sent) == self.total() {
                break;
            }
            let socket = socket.ok_or(io::ErrorKind::WouldBlock)?;
            let count = match (&file.file, self.part(*sent)) {
                #[cfg(feature = "sim")]
                (Opened::Simulated(_), Part::Bytes { bytes, .. }) => socket.send(bytes)?,
                #[cfg(feature = "sim")]
                (Opened::Simulated(file), Part::Body { offset, len }) => {
                    socket.send(&file.read(offset, len)?)?
                }
                (Opened::Real(file), part) => socket.send_part(file, part)?,
            };
            match count {
                0 => return Err(ended_early()),
                count => *sent += count,
            }
        }
        Ok(())
    }
}

pub(in crate::driver) fn ended_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends before the part to be sent does")
}
