//! The errors that Otus itself gives an operation, the same on every back end.

use std::{error, fmt, io};

/// Why an operation was ended from this side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Abort {
    Cancelled,
    /// The token of a scope around the operation was cancelled.
    TokenCancelled,
    Closed,
    ContextDropped,
    /// This is a forked child, and the context is its parent's.
    Inherited,
    TimedOut,
}

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled | Self::TokenCancelled => "the operation was cancelled",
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

/// The message tells it from the broken pipe of a peer that has left.
pub(crate) fn after_shutdown() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the stream has been shut down")
}

/// Whether an operation ended because this program cancelled it, closed its object or dropped
/// its context. A passed deadline is [`io::ErrorKind::TimedOut`] instead.
///
/// A [`BufError`](crate::buf::BufError) can be passed as it is.
pub fn is_cancelled(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Abort>())
}

/// What ended an operation whose error [`is_cancelled`] recognises. [`cancel_reason`] gives it,
/// and has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CancelReason {
    /// Its object's `cancel` was called, or its timer was set anew. The next operation can succeed.
    Object,
    /// A [token](crate::FutureExt::with_cancel) around it was cancelled, or its
    /// [group](crate::group) was decided. Later operations in that scope fail too.
    Scope,
    /// Its object was closed.
    Closed,
    /// Its context was dropped.
    ContextDropped,
    /// This process is a forked child, and the context is its parent's.
    Forked,
}

/// Why an operation was cancelled, or `None` if [`is_cancelled`] is false.
///
/// ```
/// use otus::{CancelReason, IoContext, cancel_reason, time::Timer};
/// use std::time::Duration;
///
/// let ctx = IoContext::new()?;
/// let watchdog = Timer::after(&ctx, Duration::from_secs(5));
/// let wait = watchdog.wait();
/// watchdog.expire_after(Duration::from_secs(5));
/// let error = ctx.block_on(wait)?.unwrap_err();
/// assert_eq!(cancel_reason(&error), Some(CancelReason::Object));
/// # std::io::Result::Ok(())
/// ```
pub fn cancel_reason(error: &io::Error) -> Option<CancelReason> {
    match error.get_ref()?.downcast_ref()? {
        Abort::Cancelled => Some(CancelReason::Object),
        Abort::TokenCancelled => Some(CancelReason::Scope),
        Abort::Closed => Some(CancelReason::Closed),
        Abort::ContextDropped => Some(CancelReason::ContextDropped),
        Abort::Inherited => Some(CancelReason::Forked),
        Abort::TimedOut => None,
    }
}

/// An error that [`is_cancelled`] recognises, for a stream, listener or operation of your own.
pub fn cancelled_error() -> io::Error {
    Abort::Cancelled.into()
}

/// Prefixes `error` with what was being done. The result has the same kind, and has `error`, with the
/// system's number, as its source.
pub(crate) fn while_doing(action: impl fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), Failure { action: action.to_string(), cause: error })
}

struct Failure {
    action: String,
    cause: io::Error,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.action, self.cause)
    }
}

/// This is what `main` prints of an error that it returns, so it is the message.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

impl error::Error for Failure {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}
