//! Moving bytes from one socket to another through a pipe, without copying them. Only Linux can.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Descriptor;
use crate::base::lock::Lock;

pub(in crate::driver) const CAN_SPLICE: bool = cfg!(target_os = "linux");
/// What one pipe holds. Linux lets an unprivileged user have 64 MiB in all.
#[cfg(target_os = "linux")]
const CAPACITY: usize = 256 * 1024;
const MOST_SPARE: usize = 8;
/// A stalled copy keeps its pipe, and so two descriptors. Beyond this many in the process, copies use
/// ordinary reads and writes.
#[cfg(target_os = "linux")]
const MOST_PIPES: usize = 32;

static OPEN_PIPES: AtomicUsize = AtomicUsize::new(0);

struct Pipe {
    reader: PipeReader,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    writer: PipeWriter,
}

impl Pipe {
    #[cfg(target_os = "linux")]
    fn open() -> Option<Self> {
        let (reader, writer) = (OPEN_PIPES.load(Relaxed) < MOST_PIPES).then(io::pipe)?.ok()?;
        OPEN_PIPES.fetch_add(1, Relaxed);
        // A pipe that cannot grow still works, in smaller steps.
        _ = rustix::pipe::fcntl_setpipe_size(&reader, CAPACITY);
        Some(Self { reader, writer })
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        OPEN_PIPES.fetch_sub(1, Relaxed);
    }
}

/// Empty pipes. A pipe is taken only while it holds bytes, so an idle connection has none.
#[derive(Default)]
pub(in crate::driver) struct PipePool(Lock<Vec<Pipe>>);

/// Bytes that have been taken from a socket, and are still in the kernel.
pub(crate) struct Spliced {
    pool: Arc<PipePool>,
    /// `None` only while it is being dropped.
    pipe: Option<Pipe>,
    len: usize,
}

impl Spliced {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Copies out what has not been sent.
    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        let mut bytes = vec![0; std::mem::take(&mut self.len)];
        let Pipe { reader, .. } = self.pipe.as_mut().expect("it has its pipe");
        reader.read_exact(&mut bytes).expect("nobody else reads the pipe");
        bytes
    }
}

#[cfg(target_os = "linux")]
impl Spliced {
    const FLAGS: rustix::pipe::SpliceFlags = rustix::pipe::SpliceFlags::NONBLOCK;

    /// Gives `None` if it moved nothing for any reason but the connection's failure, which the
    /// system reports only once.
    pub(in crate::driver) fn receive(
        pool: &Arc<PipePool>,
        socket: &Descriptor,
    ) -> io::Result<Option<Self>> {
        use rustix::io::Errno;

        let spare = pool.0.lock().pop();
        let Some(pipe) = spare.or_else(Pipe::open) else { return Ok(None) };
        let result = rustix::pipe::splice(socket, None, &pipe.writer, None, CAPACITY, Self::FLAGS);
        let spliced = Self { pool: pool.clone(), pipe: Some(pipe), len: result.unwrap_or(0) };
        match result {
            Ok(1..) => Ok(Some(spliced)),
            Ok(0)
            | Err(
                Errno::AGAIN
                | Errno::INTR
                | Errno::NOMEM
                | Errno::INVAL
                | Errno::NOSYS
                | Errno::PERM
                | Errno::NOTCONN,
            ) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(in crate::driver) fn send(&mut self, socket: &Descriptor) -> io::Result<usize> {
        let (Pipe { reader, .. }, len) = (self.pipe.as_ref().expect("it has its pipe"), self.len);
        let count = super::without_sigpipe(len, || {
            rustix::pipe::splice(reader, None, socket, None, len, Self::FLAGS)
        })?;
        self.len -= count;
        Ok(count)
    }
}

#[cfg(not(target_os = "linux"))]
impl Spliced {
    pub(in crate::driver) fn receive(
        _: &Arc<PipePool>,
        _: &Descriptor,
    ) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub(in crate::driver) fn send(&mut self, _: &Descriptor) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Drop for Spliced {
    fn drop(&mut self) {
        let mut spare = self.pool.0.lock();
        if self.len == 0 && spare.len() < MOST_SPARE {
            spare.extend(self.pipe.take());
        }
    }
}
