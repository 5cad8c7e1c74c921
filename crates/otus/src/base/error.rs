//! The errors that Otus itself gives an operation, the same on every back end.

use std::{error, fmt, io};

/// Why an operation was ended from this side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Abort {
    Cancelled,
    Closed,
    ContextDropped,
    /// This is a forked child, and the context is its parent's.
    Inherited,
    TimedOut,
}

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "the operation was cancelled",
            Self::Closed => "the object was closed",
            Self::ContextDropped => "the context was dropped",
            Self::Inherited => "the context was made before a fork, and is the parent's",
            Self::TimedOut => "the operation timed out",
        })
    }
}

impl error::Error for Abort {}

impl From<Abort> for io::Error {
    fn from(abort: Abort) -> Self {
        match abort {
            Abort::TimedOut => io::ErrorKind::TimedOut.into(),
            _ => io::Error::other(abort),
        }
    }
}

/// Whether an operation ended because this program cancelled it, closed its object or dropped
/// its context. A passed deadline is [`io::ErrorKind::TimedOut`] instead.
///
/// A [`BufError`](crate::buf::BufError) can be passed as it is.
pub fn is_cancelled(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Abort>())
}

/// An error that [`is_cancelled`] recognises, for a stream, listener or operation of your own.
pub fn cancelled_error() -> io::Error {
    Abort::Cancelled.into()
}

/// Prefixes `error` with what was being done, keeping its kind.
pub(crate) fn while_doing(action: impl fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{action}: {error}"))
}
