//! tower-http's static files, on Otus's.
//!
//! A cached read goes straight into tower-http's buffer. Any other read owns its own buffer, since
//! the system may hold that for longer than a poll.
#![allow(unsafe_code)]

use std::error::Error;
use std::future::{Ready, ready};
use std::io::{self, SeekFrom};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{self, Context, Poll};
use std::time::SystemTime;

use tokio::io::{AsyncRead, AsyncSeek, ReadBuf};
use tower_http::services::fs::{self as tower, DefaultServeDirFallback, ServeDir};

use crate::executor::Handle;
use crate::fs::{self, File, Stat};

type Answer<T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send>>;

/// tower-http's [`ServeDir`] for the directory `path`, on the files of the context of `handle`. It needs
/// no tokio runtime, and on Linux a file that is in the cache involves no other thread.
///
/// ```
/// use otus::{Handle, compat::hyper::serve_dir};
///
/// fn app(io: &Handle) -> axum::Router {
///     axum::Router::new().nest_service("/assets", serve_dir(io, "public").precompressed_gzip())
/// }
/// ```
pub fn serve_dir(
    handle: &Handle,
    path: impl AsRef<Path>,
) -> ServeDir<DefaultServeDirFallback, Files> {
    ServeDir::with_backend(path, Files(handle.clone()))
}

/// The [`Backend`](tower::Backend) of [`serve_dir`].
#[derive(Clone, Debug)]
pub struct Files(Handle);

impl tower::Backend for Files {
    type File = OpenFile;
    type Metadata = Stat;
    type OpenFuture = Answer<OpenFile>;
    type MetadataFuture = Answer<Stat>;

    fn open(&self, path: PathBuf) -> Answer<OpenFile> {
        let open = File::open(&self.0, path);
        Box::pin(async {
            let file = open.await.map_err(bare)?;
            Ok(OpenFile { stat: file.stat().await?, file, offset: 0, read: None })
        })
    }

    fn metadata(&self, path: PathBuf) -> Answer<Stat> {
        let stat = fs::stat(&self.0, path);
        Box::pin(async { stat.await.map_err(bare) })
    }
}

/// The system's own error, without the path. tower-http tells some 404s by their number.
fn bare(error: io::Error) -> io::Error {
    let number = error.source().and_then(|it| it.downcast_ref::<io::Error>()?.raw_os_error());
    number.map_or(error, io::Error::from_raw_os_error)
}

impl tower::Metadata for Stat {
    fn is_dir(&self) -> bool {
        self.is_dir()
    }

    fn modified(&self) -> io::Result<SystemTime> {
        self.modified().ok_or_else(|| io::ErrorKind::Unsupported.into())
    }

    fn len(&self) -> u64 {
        self.len()
    }
}

/// It ends at the length that the response's head gives, even if the file grows.
#[allow(unreachable_pub, missing_debug_implementations)]
pub struct OpenFile {
    file: File,
    stat: Stat,
    offset: u64,
    read: Option<fs::Read<Vec<u8>>>,
}

impl tower::File for OpenFile {
    type Metadata = Stat;
    type MetadataFuture<'a> = Ready<io::Result<Stat>>;

    fn metadata(&self) -> Self::MetadataFuture<'_> {
        ready(Ok(self.stat.clone()))
    }
}

impl AsyncRead for OpenFile {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { file, stat, offset, read } = self.get_mut();
        let wanted = stat.len().saturating_sub(*offset).min(buffer.remaining() as u64) as usize;
        if wanted == 0 {
            return Poll::Ready(Ok(()));
        }
        // SAFETY: `read_cached` writes only initialised bytes.
        let room = unsafe { &mut buffer.unfilled_mut()[..wanted] };
        if read.is_none()
            && let Some(count) = file.object.open_file()?.read_cached(*offset, room)
        {
            // SAFETY: it has initialised that many.
            unsafe { buffer.assume_init(count) };
            buffer.advance(count);
            *offset += count as u64;
            return Poll::Ready(Ok(()));
        }
        let start = || file.read_some_at(Vec::with_capacity(wanted), *offset);
        let result = task::ready!(Pin::new(read.get_or_insert_with(start)).poll(cx));
        *read = None;
        let (count, bytes) = result?;
        let bytes = &bytes[..count.min(wanted)];
        buffer.put_slice(bytes);
        *offset += bytes.len() as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for OpenFile {
    fn start_seek(mut self: Pin<&mut Self>, from: SeekFrom) -> io::Result<()> {
        let offset = match from {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.stat.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        self.read = None;
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.offset))
    }
}
