//! Opening a file.

use std::io;
use std::path::Path;

use super::call::PathCall;
use super::{Call, File};
use crate::driver::file::Object;
use crate::driver::os::file::{self, Options, cached};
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
        /// Allows streamed writes, which all go to the end and leave the position there.
        append;
        /// Empties the file.
        truncate;
        /// Creates the file if it is missing.
        create;
        /// Creates the file, and fails if it exists.
        create_new;
        /// Bypasses the system's cache. Each read and write then needs an
        /// [`AlignedBuf`](crate::buf::AlignedBuf), and an offset and a length that are multiples of the
        /// disk's block size. The error of one that has not says what is misaligned.
        direct;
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

    /// Opens `path`. An error names it. For a FIFO, it waits until the other end is opened.
    ///
    /// A cancel that comes too late gives the file. After a drop the file is closed, though it may
    /// have been created or emptied.
    pub fn open(self, handle: &Handle, path: impl AsRef<Path>) -> Call<File> {
        let (options, call) = (self.0, PathCall::new(handle, "open", path));
        Call::new(async move {
            let file = match call.ask_cache(|path| cached::open(path, &options)).await? {
                Some(file) => file,
                None => open_on_a_thread(&call, options).await?,
            };
            let attached = call.core.poller.attach_file(&file);
            let path = Some(call.path.clone());
            let object = attached.and_then(|()| Object::new(&call.core, file, path, 0));
            Ok(File { object: call.name_failure(object)? })
        })
    }
}

/// A cancel waits to learn whether a file was created, but it cannot wait for a FIFO's other end.
async fn open_on_a_thread(call: &PathCall, options: Options) -> io::Result<file::File> {
    let open_unless_fifo = call.clone().hand_over(move |it| {
        (!file::is_fifo(&it.path)).then(|| file::File::open(&it.path, &options)).transpose()
    });
    if let Some(file) = open_unless_fifo.await? {
        return Ok(file);
    }
    let options = Options { awaits_peer: true, ..options };
    call.clone().may_hang().hand_over(move |it| file::File::open(&it.path, &options)).await
}
