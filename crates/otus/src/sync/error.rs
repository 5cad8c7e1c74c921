//! The failure of a send.

use std::borrow::Borrow;
use std::ops::Deref;
use std::{error, fmt, io};

use crate::scope::ScopeError;

/// An [`io::Error`], with the message that was not sent. `?` turns it into the former.
///
/// Its kind is [`BrokenPipe`](io::ErrorKind::BrokenPipe) for a closed channel and
/// [`WouldBlock`](io::ErrorKind::WouldBlock) for a full one; or it comes from a cancel scope.
pub struct SendError<T> {
    error: io::Error,
    message: Option<T>,
}

impl<T> SendError<T> {
    pub(super) fn new(error: io::Error, message: T) -> Self {
        Self { error, message: Some(message) }
    }

    pub(super) fn closed(message: T) -> Self {
        Self::new(io::Error::new(io::ErrorKind::BrokenPipe, "the channel is closed"), message)
    }

    /// Takes the message back.
    ///
    /// # Panics
    /// If the error comes from no send, but from a cancel scope that had to drop a future of your own.
    #[track_caller]
    pub fn into_message(self) -> T {
        self.message.expect("a cancel scope dropped the future that held the message")
    }
}

impl<T> ScopeError for SendError<T> {
    fn from_scope(error: io::Error) -> Self {
        Self { error, message: None }
    }
}

impl<T> Deref for SendError<T> {
    type Target = io::Error;

    fn deref(&self) -> &io::Error {
        &self.error
    }
}

impl<T> Borrow<io::Error> for SendError<T> {
    fn borrow(&self) -> &io::Error {
        &self.error
    }
}

impl<T> From<SendError<T>> for io::Error {
    fn from(failure: SendError<T>) -> Self {
        failure.error
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> error::Error for SendError<T> {}
