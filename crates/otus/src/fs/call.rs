//! The one way in which every call on a path is made.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, io};

use crate::base::error::{is_cancelled, while_doing};
use crate::base::named::operation;
use crate::driver::{Core, blocking, file};
use crate::executor::Handle;

/// The operation of the functions of [`fs`](super), and of some of a [`File`](super::File)'s methods.
///
/// A call on a path follows the writes that were queued to the context's files before it, and its error
/// names the path. Calls run side by side, so await one before you start another that depends on it.
///
/// A cancel that comes in time changes nothing, and a later one gives the true result. After a drop,
/// the change may have been made.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Call<T>(Pin<Box<dyn Future<Output = io::Result<T>> + Send + Sync>>);

operation!(Call<T: Send> => io::Result<T>, |this, cx| this.0.as_mut().poll(cx));

impl<T> Call<T> {
    pub(super) fn new(steps: impl Future<Output = io::Result<T>> + Send + Sync + 'static) -> Self {
        Self(Box::pin(steps))
    }
}

/// A call that is yet to be made. `S` has its paths, and shows the words that follow "cannot".
#[derive(Clone)]
pub(super) struct PathCall<S = Subject> {
    core: Arc<Core>,
    subject: S,
    may_hang: bool,
}

/// What is to be done to a path, or to two.
#[derive(Clone)]
pub(super) struct Subject {
    verb: &'static str,
    pub(super) path: PathBuf,
    /// Empty for a call that has one path.
    pub(super) target: PathBuf,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, path, target } = self;
        match target.as_os_str().is_empty() {
            true => write!(f, "{verb} {path:?}"),
            false => write!(f, "{verb} {path:?} to {target:?}"),
        }
    }
}

impl PathCall {
    pub(super) fn new(handle: &Handle, verb: &'static str, path: impl AsRef<Path>) -> Self {
        Self::about(handle, Subject { verb, path: path.as_ref().into(), target: PathBuf::new() })
    }

    pub(super) fn to(mut self, target: impl AsRef<Path>) -> Self {
        self.subject.target = target.as_ref().into();
        self
    }
}

impl<S: fmt::Display + Send + Sync + 'static> PathCall<S> {
    pub(super) fn about(handle: &Handle, subject: S) -> Self {
        Self { core: handle.core.clone(), subject, may_hang: false }
    }

    /// Has a cancel end the wait at once, and leave the internal thread to finish by itself.
    pub(super) fn may_hang(self) -> Self {
        Self { may_hang: true, ..self }
    }

    /// Has an internal thread run `blocking`.
    pub(super) fn make<T: Send + 'static>(
        self,
        blocking: impl FnOnce(&S) -> io::Result<T> + Send + Sync + 'static,
    ) -> Call<T> {
        self.make_unless_cached(|_| None, blocking)
    }

    /// Like `make`, unless `cached` has the answer. That runs on the polling thread.
    pub(super) fn make_unless_cached<T: Send + 'static>(
        self,
        cached: impl FnOnce(&S) -> Option<io::Result<T>> + Send + Sync + 'static,
        blocking: impl FnOnce(&S) -> io::Result<T> + Send + Sync + 'static,
    ) -> Call<T> {
        Call::new(async move {
            file::queued_writes(&self.core).await?;
            if !self.core.clock.is_simulated()
                && let Some(answer) = cached(&self.subject)
            {
                return self.name_failure(answer);
            }
            self.hand_over(blocking).await
        })
    }

    pub(super) fn hand_over<T: Send + 'static>(
        self,
        blocking: impl FnOnce(&S) -> io::Result<T> + Send + 'static,
    ) -> blocking::Call<io::Result<T>> {
        let (core, may_hang) = (self.core.clone(), self.may_hang);
        let body = move || self.name_failure(blocking(&self.subject));
        match may_hang {
            true => blocking::Call::abandonable(&core, body).on_file_threads().simulable(),
            false => blocking::Call::owning(&core, |go| go.and_then(|()| body())).simulable(),
        }
    }

    /// A cancel is left as it is, so that `is_cancelled` knows it.
    pub(super) fn name_failure<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.map_err(|error| match is_cancelled(&error) {
            true => error,
            false => while_doing(format_args!("cannot {}", self.subject), error),
        })
    }
}
