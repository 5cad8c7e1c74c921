//! Why a call has no result.

use crate::fault::Fault;
use std::convert::Infallible;
use std::io;

/// Why a call has no result. `E` is the service's own error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError<E = Infallible> {
    /// The service refused the call, or failed at it.
    #[error("{0}")]
    Service(E),
    /// The server could not give a result.
    #[error("{0}")]
    Fault(Fault),
    /// The deadline passed. The handler may have run, wholly or in part.
    #[error("the call timed out")]
    TimedOut,
    /// A token cancelled the call. The handler may have run, wholly or in part.
    #[error("the call was cancelled")]
    Cancelled,
    /// The connection ended for this reason. The handler may have run.
    #[error("the connection was lost: {0}")]
    Disconnected(io::Error),
    /// The arguments are too long or have no CDR form, so nothing was sent.
    #[error("the call cannot be sent: {0}")]
    BadArguments(String),
    /// The reply is not what this client's declaration says.
    #[error("the reply cannot be read: {0}")]
    BadReply(String),
}

impl<E> otus::scope::ScopeError for CallError<E> {
    fn from_scope(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::TimedOut { Self::TimedOut } else { Self::Cancelled }
    }
}

/// [`otus::is_cancelled`] recognises a cancel. Any other result holds the `CallError`.
impl<E: std::error::Error + Send + Sync + 'static> From<CallError<E>> for io::Error {
    fn from(error: CallError<E>) -> Self {
        let kind = match &error {
            CallError::Cancelled => return otus::cancelled_error(),
            CallError::TimedOut => io::ErrorKind::TimedOut,
            CallError::Disconnected(cause) => cause.kind(),
            CallError::BadArguments(_) => io::ErrorKind::InvalidInput,
            CallError::BadReply(_) => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
