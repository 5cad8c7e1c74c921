//! The failure of an operation that owns a buffer.

use std::borrow::Borrow;
use std::ops::Deref;
use std::{error, fmt, io};

/// The result of an operation that owns a buffer. The buffer comes back either way, and `?` turns
/// the error into an [`io::Error`].
pub type BufResult<T, B> = Result<(T, B), BufError<B>>;

/// An [`io::Error`], with the operation's buffer and the number of bytes that moved before it.
pub struct BufError<B> {
    error: io::Error,
    transferred: usize,
    buffer: Option<B>,
}

impl<B> BufError<B> {
    /// For streams of your own to report a failure.
    pub fn new(error: io::Error, transferred: usize, buffer: B) -> Self {
        Self { error, transferred, buffer: Some(buffer) }
    }

    pub(crate) fn without_buffer(error: io::Error) -> Self {
        Self { error, transferred: 0, buffer: None }
    }

    /// Whether the buffer is here, as it is in every error of an Otus operation. It is gone, with the
    /// count, if a [cancel scope](crate::FutureExt) had to drop a future of your own that held it.
    pub fn has_buffer(&self) -> bool {
        self.buffer.is_some()
    }

    /// The kind of the error.
    pub fn kind(&self) -> io::ErrorKind {
        self.error.kind()
    }

    /// The bytes sent, or appended to the buffer, before the failure.
    pub fn transferred(&self) -> usize {
        self.transferred
    }

    /// Takes the buffer back. It panics unless the error [has it](Self::has_buffer).
    #[track_caller]
    pub fn into_buffer(self) -> B {
        self.into_parts().1
    }

    /// Takes both the error and the buffer. It panics as [`into_buffer`](Self::into_buffer) does.
    #[track_caller]
    pub fn into_parts(self) -> (io::Error, B) {
        (self.error, self.buffer.expect("a cancel scope dropped the future that held the buffer"))
    }
}

impl<B> Deref for BufError<B> {
    type Target = io::Error;

    fn deref(&self) -> &io::Error {
        &self.error
    }
}

impl<B> Borrow<io::Error> for BufError<B> {
    fn borrow(&self) -> &io::Error {
        &self.error
    }
}

impl<B> From<BufError<B>> for io::Error {
    fn from(failure: BufError<B>) -> Self {
        failure.error
    }
}

impl<B> fmt::Debug for BufError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufError")
            .field("error", &self.error)
            .field("transferred", &self.transferred)
            .finish_non_exhaustive()
    }
}

impl<B> fmt::Display for BufError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (after {} bytes)", self.error, self.transferred)
    }
}

impl<B> error::Error for BufError<B> {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.error.source()
    }
}
