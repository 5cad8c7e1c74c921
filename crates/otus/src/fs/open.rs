//! Opening a file.

use std::path::Path;

use super::call::{PathCall, Subject};
use super::{Call, File};
use crate::driver::file::Object;
use crate::driver::os::file::{self, Options, cached};
use crate::executor::Handle;

/// The operation of [`OpenOptions::open`], [`File::open`] and [`File::create`].
pub type Open = Call<File>;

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
    pub fn open(self, handle: &Handle, path: impl AsRef<Path>) -> Open {
        let (options, core) = (self.0, handle.core.clone());
        let attach = move |file: file::File, path: &Path| {
            core.poller.attach_file(&file)?;
            Ok(File { object: Object::new(&core, file, Some(path.to_owned()), 0)? })
        };
        let (attach_later, attach_fifo) = (attach.clone(), attach.clone());
        let call = PathCall::new(handle, "open", path);
        let open_unless_fifo = call.clone().make_unless_cached(
            move |it| {
                Some(
                    cached::open(&it.path, &options)?
                        .and_then(|file| attach(file, &it.path))
                        .map(Some),
                )
            },
            move |it| match file::is_fifo(&it.path) {
                true => Ok(None),
                false => file::File::open(&it.path, &options)
                    .and_then(|file| attach_later(file, &it.path))
                    .map(Some),
            },
        );
        Call::new(async move {
            if let Some(file) = open_unless_fifo.await? {
                return Ok(file);
            }
            let options = Options { awaits_peer: true, ..options };
            let open = move |it: &Subject| {
                file::File::open(&it.path, &options).and_then(|file| attach_fifo(file, &it.path))
            };
            call.may_hang().hand_over(open).await
        })
    }
}
