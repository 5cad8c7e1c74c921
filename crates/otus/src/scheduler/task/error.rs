//! Why a task has no result.

use std::any::Any;
use std::{error, fmt, io};

use crate::base::error::Abort;
use crate::base::mutex::Mutex;
use crate::base::unwind::Panic;

/// A task was cancelled or panicked, or a cancel scope ended the wait for it.
pub struct TaskError(Option<Box<Reason>>);

enum Reason {
    /// The mutex only makes the payload `Sync`.
    Panic(Mutex<Panic>),
    Scope(io::Error),
}

impl TaskError {
    pub(crate) const CANCELLED: Self = Self(None);

    pub(crate) fn panicked(panic: impl Into<Panic>) -> Self {
        Self(Some(Box::new(Reason::Panic(Mutex::new(panic.into())))))
    }

    pub(crate) fn interrupted(error: io::Error) -> Self {
        Self(Some(Box::new(Reason::Scope(error))))
    }

    /// Whether the task's future was dropped unfinished: by a cancel, with its context, or by an
    /// executor that dropped its job. It is also true if only the wait was
    /// [interrupted](Self::is_interrupted).
    pub fn is_cancelled(&self) -> bool {
        !self.is_panic()
    }

    /// Whether a cancel scope ended the wait, and the task runs on. `?` then gives the scope's own
    /// error, such as [`TimedOut`](io::ErrorKind::TimedOut).
    pub fn is_interrupted(&self) -> bool {
        matches!(self.0.as_deref(), Some(Reason::Scope(_)))
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0.as_deref(), Some(Reason::Panic(_)))
    }

    /// The panic's payload, for [`std::panic::resume_unwind`]; `None` if the task was cancelled.
    pub fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        let Reason::Panic(panic) = *self.0? else { return None };
        Some(panic.into_inner().into_payload())
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let panic = match self.0.as_deref() {
            None => return f.write_str("the task was cancelled"),
            Some(Reason::Scope(error)) => return write!(f, "waiting for a task: {error}"),
            Some(Reason::Panic(panic)) => panic.lock(),
        };
        let payload = panic.payload();
        let text = payload.downcast_ref::<String>().map(String::as_str);
        match text.or_else(|| payload.downcast_ref::<&str>().copied()) {
            Some(message) => write!(f, "the task panicked: {message}"),
            None => f.write_str("the task panicked"),
        }
    }
}

impl fmt::Debug for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TaskError").field(&self.to_string()).finish()
    }
}

impl error::Error for TaskError {}

impl From<TaskError> for io::Error {
    fn from(error: TaskError) -> Self {
        let Some(reason) = error.0 else { return Abort::Cancelled.into() };
        match *reason {
            Reason::Scope(error) => error,
            Reason::Panic(_) => io::Error::other(TaskError(Some(reason))),
        }
    }
}
