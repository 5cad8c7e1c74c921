//! Sending a file to a socket.

use bytes::Bytes;

use super::File;
use crate::base::named::operation;
use crate::buf::BufResult;
use crate::driver::os::file::Excerpt;
use crate::driver::{FileSend, Message, Write};
use crate::net;

/// What a stream's [`send_file`](net::TcpStream::send_file) sends: a header, part of a file, and a
/// trailer. It keeps the file open, and does not use its position.
#[derive(Clone, Debug)]
pub struct FileMessage {
    file: File,
    excerpt: Excerpt,
}

impl FileMessage {
    /// The `len` bytes of `file` from `offset` on.
    pub fn new(file: &File, offset: u64, len: usize) -> Self {
        Self { file: file.clone(), excerpt: Excerpt { offset, len, ..Excerpt::default() } }
    }

    /// Bytes to send before the file's.
    #[must_use]
    pub fn header(self, header: impl Into<Bytes>) -> Self {
        Self { excerpt: Excerpt { header: header.into(), ..self.excerpt }, ..self }
    }

    /// Bytes to send after the file's.
    #[must_use]
    pub fn trailer(self, trailer: impl Into<Bytes>) -> Self {
        Self { excerpt: Excerpt { trailer: trailer.into(), ..self.excerpt }, ..self }
    }
}

macro_rules! send_file_method {
    ($type:ty) => {
        impl $type {
            /// Sends `message` by the system's zero-copy call, and gives its whole length. It takes
            /// its turn among the writes, and a cancel or a drop does what it does to
            /// [`write_all`](Self::write_all).
            ///
            /// A file that is too short fails with
            /// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof), before anything is sent. If
            /// the file fails, shrinks or is closed midway, the writing side is shut down too.
            pub fn send_file(&self, message: FileMessage) -> SendFile {
                let message =
                    Message::File(Box::new(FileSend::new(message.file.object, message.excerpt)));
                SendFile(Write::new(&self.object, message))
            }
        }
    };
}

send_file_method!(net::TcpStream);
#[cfg(unix)]
send_file_method!(net::UnixStream);

/// The operation of a stream's [`send_file`](net::TcpStream::send_file).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct SendFile(Write);

operation!(SendFile => BufResult<usize, FileMessage>, |this, cx| {
    this.0.poll(cx).map(|outcome| outcome.with_buffer(|message| {
        let FileSend { file: object, excerpt, .. } = message.unbox();
        FileMessage { file: File { object }, excerpt }
    }))
});
