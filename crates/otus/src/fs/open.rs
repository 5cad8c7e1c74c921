//! Opening a file.

use std::io;
use std::path::Path;
use std::task::{Poll, ready};

use super::File;
use crate::base::error::{is_cancelled, while_doing};
use crate::base::named::operation;
use crate::driver::file::{Object, Operation};
use crate::driver::os::file::{self, Action, Opening, Options, Request};
use crate::executor::Handle;

/// How to open a [`File`]. The options mean what those of [`std::fs::OpenOptions`] do.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct OpenOptions(Options);

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: bool) -> Self {
            self.0.$name = $name;
            self
        }
    )*};
}

impl OpenOptions {
    /// Every option is off.
    pub fn new() -> Self {
        Self::default()
    }

    switches! {
        /// Allows reads.
        read;
        /// Allows writes.
        write;
        /// Allows streamed writes, which all go to the end and leave the position alone.
        append;
        /// Empties the file.
        truncate;
        /// Creates the file if it is missing.
        create;
        /// Creates the file, and fails if it exists.
        create_new;
    }

    /// The permissions of a new file, before the umask. The default is `0o666`.
    #[cfg(unix)]
    pub fn mode(mut self, mode: u32) -> Self {
        self.0.mode = Some(mode);
        self
    }

    /// More flags for `open`, such as `O_NOFOLLOW`.
    #[cfg(unix)]
    pub fn custom_flags(mut self, flags: i32) -> Self {
        self.0.flags = flags;
        self
    }

    /// Opens `path`. An error names it. What has no offsets, such as a FIFO, is refused.
    ///
    /// A cancel that comes too late gives the file. After a drop the file is closed, though it may
    /// have been created or emptied.
    pub fn open(self, handle: &Handle, path: impl AsRef<Path>) -> Open {
        let opening = Opening { path: path.as_ref().to_owned(), options: self.0, file: None };
        let request = Request::new(Action::Open(Box::new(opening)));
        Open(Operation::new(&Object::unopened(&handle.core), request), handle.clone())
    }
}

/// The operation of [`OpenOptions::open`], [`File::open`] and [`File::create`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Open(Operation, Handle);

operation!(Open => io::Result<File>, |this, cx| {
    let Request { action: Action::Open(opening), error, .. } = *ready!(this.0.poll(cx)) else {
        unreachable!("an operation gets back the request that it gave")
    };
    let (Opening { path, options, file }, core) = (*opening, &this.1.core);
    let object = file
        .ok_or_else(|| error.expect("an open gives a file or an error"))
        .and_then(|opened| file::File::opened(opened, &options))
        .and_then(|file| core.poller.attach_file(&file).and_then(|()| Object::new(core, file, 0)));
    Poll::Ready(match object {
        Ok(object) => Ok(File { object }),
        Err(error) if is_cancelled(&error) => Err(error),
        Err(error) => Err(while_doing(format_args!("cannot open {path:?}"), error)),
    })
});
