//! Reading, writing and copying a whole file in one call.

use std::future::poll_fn;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::{io, mem};

use bytes::{Bytes, BytesMut};

use super::call::PathCall;
use super::operations::Read;
use super::{Call, File};
use crate::buf::Chunk;
use crate::driver::file::Object;
use crate::driver::os::file::whole::{self, Copied};
use crate::driver::os::file::{self, cached};
use crate::driver::{Backend, Core, Gate};
use crate::executor::Handle;

/// Reads a whole file. A cancel ends the wait at once.
///
/// ```
/// use otus::fs;
///
/// # let folder = tempfile::tempdir()?;
/// # let (settings, spare) = (folder.path().join("settings"), folder.path().join("spare"));
/// otus::run(async |io| {
///     fs::write(&io, &settings, "speed = 9600\n").await?;
///     fs::copy(&io, &settings, &spare).await?;
///     assert_eq!(fs::read(&io, &spare).await?, b"speed = 9600\n");
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub fn read(handle: &Handle, path: impl AsRef<Path>) -> Call<Vec<u8>> {
    read_as(handle, path.as_ref(), Ok)
}

/// Like [`read`], but fails with [`InvalidData`](io::ErrorKind::InvalidData) unless the file is
/// UTF-8.
pub fn read_to_string(handle: &Handle, path: impl AsRef<Path>) -> Call<String> {
    read_as(handle, path.as_ref(), |bytes| {
        String::from_utf8(bytes)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error.utf8_error()))
    })
}

fn read_as<T: Send + 'static>(
    handle: &Handle,
    path: &Path,
    convert: fn(Vec<u8>) -> io::Result<T>,
) -> Call<T> {
    // The path may name a pipe, whose writer can take any time.
    let call = PathCall::new(handle, "read", path).may_hang();
    Call::new(async move {
        match call.ask_cache(cached::read).await? {
            Some((bytes, None)) => call.name_failure(convert(bytes)),
            Some((mut bytes, Some(file))) => {
                let is_cold = bytes.is_empty() && !file.is_in_memory();
                let file = if is_cold && call.core.poller.backend() == Backend::IoUring {
                    match call.name_failure(read_start(&call.core, file, &mut bytes).await)? {
                        Some(file) => file,
                        None => return call.name_failure(convert(bytes)),
                    }
                } else {
                    Arc::new(file)
                };
                call.hand_over(move |_| convert(whole::read_rest(&file, bytes)?)).await
            }
            None => call.hand_over(move |it| convert(whole::read(&it.path)?)).await,
        }
    })
}

/// Has a ring fill `bytes`, and gives the file back unless that was all of it. The ring waits for the
/// disk with one sleep, where an internal thread takes three.
async fn read_start(
    core: &Arc<Core>,
    file: file::File,
    bytes: &mut Vec<u8>,
) -> io::Result<Option<Arc<file::File>>> {
    let object = Object::new(core, file, None, 0)?;
    let mut read = Read::new(&object, mem::take(bytes), None, 0);
    // The buffer is not the caller's, so a cancel need not wait until the disk lets go of it.
    let read = poll_fn(|cx| match Pin::new(&mut read).poll(cx) {
        Poll::Ready(result) => Poll::Ready(result.map_err(io::Error::from)),
        Poll::Pending => Gate::poll_scopes(cx).map(|cause| Err(cause.into())),
    });
    let count;
    (count, *bytes) = read.await?;
    (!whole::finish_if_ended(bytes, count)).then(|| object.open_file()).transpose()
}

/// Creates or empties a file, and writes `contents` to it. A crash or an error can leave a part of
/// them; [`rename`](super::rename) shows how to replace a file safely, and [`read`] has an example.
pub fn write(handle: &Handle, path: impl AsRef<Path>, contents: impl IntoContents) -> Call<()> {
    let (contents, create) = (contents.into_contents(), File::create(handle, &path));
    let call = PathCall::new(handle, "write", path);
    // The bytes come back even after a failure, since their owner's drop must not run on an internal
    // thread.
    let write_unless_fifo = call.clone().make(|it| {
        Ok(((!file::is_fifo(&it.path)).then(|| whole::write(&it.path, &contents)), contents))
    });
    Call::new(async move {
        call.name_failure(match write_unless_fifo.await? {
            (Some(result), _) => result,
            (None, contents) => {
                create.await?.write_all(contents).await.map(drop).map_err(Into::into)
            }
        })
    })
}

/// Copies a file's contents and permissions, and gives its length. It replaces what `to` held, but
/// refuses a FIFO, and to copy a file onto itself. [`read`] has an example.
///
/// On Linux a long file is copied in steps, which keep its holes. A cancel or a drop between two steps
/// leaves a part of the copy.
pub fn copy(handle: &Handle, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Call<u64> {
    let call = PathCall::new(handle, "copy", from).to(to);
    Call::new(async move {
        let mut copied = call.clone().make(|it| whole::copy(&it.path, it.target())).await?;
        loop {
            match copied {
                Copied::All(len) => return Ok(len),
                Copied::Part(rest) => copied = call.clone().hand_over(|_| rest.step()).await?,
            }
        }
    })
}

/// What [`write()`] takes: an owned buffer, which is written from where it is, or a reference to any
/// bytes, which are copied first. [`read`] has an example.
pub trait IntoContents {
    /// The bytes to write.
    fn into_contents(self) -> Bytes;
}

impl<T: AsRef<[u8]> + ?Sized> IntoContents for &T {
    fn into_contents(self) -> Bytes {
        Bytes::copy_from_slice(self.as_ref())
    }
}

impl<const N: usize> IntoContents for [u8; N] {
    fn into_contents(self) -> Bytes {
        Bytes::copy_from_slice(&self)
    }
}

macro_rules! owned_contents {
    ($($type:ty),*) => {$(
        impl IntoContents for $type {
            fn into_contents(self) -> Bytes {
                self.into()
            }
        }
    )*};
}

owned_contents!(Vec<u8>, Box<[u8]>, String, Bytes, BytesMut, Chunk);
