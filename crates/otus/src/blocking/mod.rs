//! Streams for synchronous code.
//!
//! [`Handle::wait_for`] makes a blocking call of any operation, such as a connect, an accept or a
//! timer's wait. [`Blocking`] builds [`std::io::Read`] and [`Write`] on it.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::executor::Handle;
use crate::io::{ReadStream, WriteStream};
use crate::scope::{FutureExt, Interruptible};

/// The most that one `write` copies.
const LONGEST_WRITE: usize = 256 * 1024;

/// A view of a stream through [`std::io::Read`] and [`Write`]. Nobody need be running the context.
///
/// The view holds no bytes: it reads what the stream has read ahead, and leaves the rest there, so
/// it can take turns with the stream's own operations.
///
/// ```
/// use otus::net::{TcpListener, TcpStream};
/// use otus::{IoContext, blocking::Blocking};
/// use std::io::{BufRead, BufReader, Write};
///
/// let ctx = IoContext::new()?;
/// let listener = TcpListener::bind(&ctx, ([127, 0, 0, 1], 0).into())?;
/// let client = ctx.wait_for(TcpStream::connect(&ctx, listener.local_addr()?))??;
/// let (server, _) = ctx.wait_for(listener.accept())??;
///
/// writeln!(Blocking::new(&ctx, client), "hoot")?;
/// let mut lines = BufReader::new(Blocking::new(&ctx, server)).lines();
/// assert_eq!(lines.next().unwrap()?, "hoot");
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Blocking<S> {
    handle: Handle,
    stream: S,
    read_timeout: Option<Duration>,
    write_timeout: Option<Duration>,
}

impl<S> Blocking<S> {
    /// A view of `stream`, which belongs to the context of `handle`, with no timeouts.
    pub fn new(handle: &Handle, stream: S) -> Self {
        Self { handle: handle.clone(), stream, read_timeout: None, write_timeout: None }
    }

    /// Has each `read` fail with [`TimedOut`](io::ErrorKind::TimedOut) after this long. That loses
    /// nothing.
    pub fn set_read_timeout(&mut self, timeout: Option<Duration>) {
        self.read_timeout = timeout;
    }

    /// Has each `write` return after this long with the count sent, or with
    /// [`TimedOut`](io::ErrorKind::TimedOut) if that is none.
    pub fn set_write_timeout(&mut self, timeout: Option<Duration>) {
        self.write_timeout = timeout;
    }

    /// The stream.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// Gives the stream back, with every byte that has not been read.
    pub fn into_inner(self) -> S {
        self.stream
    }

    fn wait<F: Interruptible>(
        &self,
        operation: F,
        timeout: Option<Duration>,
    ) -> io::Result<F::Output> {
        match timeout {
            Some(timeout) => self.handle.wait_for(operation.cancel_after(timeout)),
            None => self.handle.wait_for(operation),
        }
    }
}

impl<S: ReadStream> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let Some(mut rest) = self.wait(self.stream.recv(), self.read_timeout)?? else {
            return Ok(0);
        };
        let taken = rest.split_to(buffer.len());
        buffer[..taken.len()].copy_from_slice(&taken);
        if !rest.is_empty() {
            self.stream.unread(rest);
        }
        Ok(taken.len())
    }
}

impl<S: WriteStream> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let copy = bytes[..bytes.len().min(LONGEST_WRITE)].to_vec();
        match self.wait(self.stream.write_all(copy), self.write_timeout)? {
            Ok((sent, _)) => Ok(sent),
            // `Write` allows an error only if nothing was sent. The next call meets it again.
            Err(failure) if failure.transferred() > 0 => Ok(failure.transferred()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Does nothing, since a write holds nothing back.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
