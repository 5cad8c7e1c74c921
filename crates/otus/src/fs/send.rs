//! Sending a file to a socket.

use bytes::Bytes;

use super::File;
use crate::base::named::operation;
use crate::buf::BufResult;
use crate::driver::file::{Excerpt, Sending};
use crate::driver::{Message, Write};
use crate::net;

/// What a stream's [`send_file`](net::TcpStream::send_file) sends: a header, part of a file, and a
/// trailer. It keeps the file open, and does not use its position.
#[derive(Clone, Debug)]
pub struct FileMessage(Excerpt);

impl FileMessage {
    /// The `len` bytes of `file` from `offset` on.
    pub fn new(file: &File, offset: u64, len: usize) -> Self {
        let (header, trailer) = Default::default();
        Self(Excerpt { header, file: file.object.clone(), offset, len, trailer })
    }

    /// Bytes to send before the file's.
    #[must_use]
    pub fn header(self, header: impl Into<Bytes>) -> Self {
        Self(Excerpt { header: header.into(), ..self.0 })
    }

    /// Bytes to send after the file's.
    #[must_use]
    pub fn trailer(self, trailer: impl Into<Bytes>) -> Self {
        Self(Excerpt { trailer: trailer.into(), ..self.0 })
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
                let message = Message::Custom(Box::new(Sending::new(message.0)));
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
    this.0.poll(cx).map(|outcome| outcome.with_buffer(|it: Sending| FileMessage(it.excerpt)))
});
