//! Streams that are not sockets.

use std::io;
use std::task::{Poll, ready};

use super::Owned;
use crate::base::named::operation;
use crate::driver::os::{Descriptor, pipes};
use crate::driver::{Kind, Object, Release, Standard};
use crate::executor::Handle;
use crate::io::lending::lending_method;
use crate::io::stream::{object_methods, read_methods, write_methods};

/// A new pipe. Programs that you launch inherit neither end.
pub fn pair(handle: &Handle) -> io::Result<(PipeReader, PipeWriter)> {
    let [reader, writer] = pipes::pair()?.map(|end| attach(handle, end));
    Ok((PipeReader { object: reader? }, PipeWriter { object: writer? }))
}

fn attach(handle: &Handle, (descriptor, kind): (Descriptor, Kind)) -> io::Result<Object> {
    Object::new(&handle.core, descriptor, kind)
}

/// This process's standard input, whether it is a terminal, a pipe, a socket or a file.
///
/// It is read only while a read waits, so one that was cancelled or dropped neither delays the
/// program's exit nor takes later input from other readers. Its blocking mode is left alone. Calls
/// on one context give clones of one object, and what that has read ahead when it closes goes to the
/// next call, on any context.
///
/// These hold for all three standard streams:
///
/// - On Unix, a regular file is read and written on the calling thread. Use `fs::File` for slow storage.
/// - Linux reopens a standard pipe or terminal, so that no call can block. For sockets, without `/proc`
///   and on other Unix systems, Otus polls before each call. The call can still block if another
///   process takes the input or the room in between.
/// - On Windows, a handle that is not overlapped takes an internal thread while an operation waits, and
///   a waiting read holds 16 KiB. A console's bytes are in its code page. After a write to a pipe or
///   a console is cancelled, the reader may have up to 16 KiB more than was reported, so later writes fail.
/// - Windows cannot withdraw a read of the console, so one that was cancelled stays in place. Its line
///   goes to Otus's next read of the console, in any context, and not to `std::io::stdin` or a child process.
pub fn stdin(handle: &Handle) -> io::Result<PipeReader> {
    Ok(PipeReader { object: Standard::Input.open(&handle.core)? })
}

/// This process's standard output, past `std`'s buffer. Its blocking mode is left alone, and
/// neither a shutdown nor a close ends it for the rest of the process. Calls on one context give
/// clones of one object, so their writes keep their order.
pub fn stdout(handle: &Handle) -> io::Result<PipeWriter> {
    Ok(PipeWriter { object: Standard::Output.open(&handle.core)? })
}

/// This process's standard error, as [`stdout`] is its output.
pub fn stderr(handle: &Handle) -> io::Result<PipeWriter> {
    Ok(PipeWriter { object: Standard::Error.open(&handle.core)? })
}

/// The reading end of a pipe, or whatever stands in for one. Clones are the same end.
#[derive(Clone, Debug)]
pub struct PipeReader {
    object: Object,
}

/// The writing end of a pipe, or whatever stands in for one. Clones are the same end.
///
/// A [`shutdown`](Self::shutdown) closes a pipe, which is how its reader sees the end. With no
/// reader left, a write fails with [`BrokenPipe`](io::ErrorKind::BrokenPipe) and raises no signal.
#[derive(Clone, Debug)]
pub struct PipeWriter {
    object: Object,
}

/// Anything that can be read and written as a stream, such as a terminal or a tunnel device.
/// Clones are the same device.
///
/// Only a socket can tell its reader of a [`shutdown`](Self::shutdown). On anything else
/// that only waits for the earlier writes.
#[derive(Clone, Debug)]
pub struct Device {
    object: Object,
}

macro_rules! adoption_methods {
    ($($type:ty: $only_writes:literal),*) => {$(
        impl $type {
            /// Takes over something that is open, such as a child process's pipe, a `File` or a
            /// pipe from `std`. On Unix, it and its duplicates become non-blocking.
            ///
            /// A regular file is read and written on the calling thread on Unix, so use
            /// [`fs`](crate::fs) for one that may be slow.
            pub fn adopt(handle: &Handle, open: impl Into<Owned>) -> io::Result<Self> {
                Ok(Self { object: attach(handle, pipes::adopt(open.into(), $only_writes)?)? })
            }

            /// Takes the descriptor or handle out of the context, with the bytes that were read
            /// ahead from it, and on Unix in blocking mode. The call closes it for every clone; a
            /// dropped write is finished first.
            ///
            /// A cancel or a drop closes it.
            pub fn into_std(self) -> IntoStd {
                IntoStd::new(&self.object)
            }
        }

        object_methods!($type);
        lending_method!($type);
    )*};
}

adoption_methods!(PipeReader: false, PipeWriter: true, Device: false);
read_methods!(PipeReader);
write_methods!(PipeWriter);
read_methods!(Device);
write_methods!(Device);

/// The operation of the `into_std` of a pipe, a device or a serial port.
#[must_use = "dropping this closes the object"]
pub struct IntoStd {
    kind: Kind,
    release: Release,
}

impl IntoStd {
    pub(crate) fn new(object: &Object) -> Self {
        Self { kind: object.kind(), release: Release::new(object) }
    }
}

operation!(IntoStd => io::Result<(Owned, Vec<u8>)>, |this, cx| {
    let (descriptor, inbox) = ready!(this.release.poll(cx))?;
    Poll::Ready(Ok((pipes::give_back(descriptor, this.kind)?, inbox.into_bytes())))
});
