//! Why a task has no result.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{error, fmt, io};

use crate::base::error::Abort;
use crate::base::unwind::Panic;

/// A task was cancelled, or panicked.
// The mutex only makes the payload `Sync`.
pub struct TaskError(Option<Box<Mutex<Panic>>>);

impl TaskError {
    pub(crate) const CANCELLED: Self = Self(None);

    pub(crate) fn panicked(panic: impl Into<Panic>) -> Self {
        Self(Some(Box::new(Mutex::new(panic.into()))))
    }

    /// Whether the task's future was dropped unfinished: by a cancel, with its context, or by an
    /// executor that dropped its job.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.0.is_some()
    }

    /// The panic's payload, for [`std::panic::resume_unwind`]; `None` if the task was cancelled.
    pub fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        self.0
            .map(|panic| panic.into_inner().unwrap_or_else(PoisonError::into_inner).into_payload())
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(panic) = &self.0 else { return f.write_str("the task was cancelled") };
        let panic = panic.lock().unwrap_or_else(PoisonError::into_inner);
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
        if error.is_cancelled() { Abort::Cancelled.into() } else { io::Error::other(error) }
    }
}
