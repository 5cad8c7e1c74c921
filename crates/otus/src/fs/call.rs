//! The one way in which every call on a path is made.

use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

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

/// What is to be done to a path, or to two.
#[derive(Clone)]
pub(super) struct PathCall {
    pub(super) core: Arc<Core>,
    /// The words between "cannot" and the path, in an error.
    verb: &'static str,
    pub(super) path: PathBuf,
    target: Option<PathBuf>,
    may_hang: bool,
}

impl PathCall {
    pub(super) fn new(handle: &Handle, verb: &'static str, path: impl AsRef<Path>) -> Self {
        let (core, path) = (handle.core.clone(), path.as_ref().into());
        Self { core, verb, path, target: None, may_hang: false }
    }

    pub(super) fn to(self, target: impl AsRef<Path>) -> Self {
        Self { target: Some(target.as_ref().into()), ..self }
    }

    pub(super) fn target(&self) -> &Path {
        self.target.as_deref().expect("a call on two paths is made with `to`")
    }

    /// Has a cancel end the wait at once, and leave the internal thread to finish by itself.
    pub(super) fn may_hang(self) -> Self {
        Self { may_hang: true, ..self }
    }

    /// The whole of a call that is one blocking step.
    pub(super) fn make<T: Send + 'static>(
        self,
        blocking: impl FnOnce(&Self) -> io::Result<T> + Send + Sync + 'static,
    ) -> Call<T> {
        Call::new(async move {
            file::queued_writes(&self.core).await?;
            self.hand_over(blocking).await
        })
    }

    /// The first step of a call that the system's caches may answer, on the polling thread.
    pub(super) async fn ask_cache<T>(
        &self,
        cached: impl FnOnce(&Path) -> Option<io::Result<T>>,
    ) -> io::Result<Option<T>> {
        file::queued_writes(&self.core).await?;
        if self.core.clock.is_simulated() {
            return Ok(None);
        }
        self.name_failure(cached(&self.path).transpose())
    }

    /// Has an internal thread take a step that blocks.
    pub(super) fn hand_over<T: Send + 'static>(
        self,
        blocking: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> blocking::Call<io::Result<T>> {
        let (core, may_hang) = (self.core.clone(), self.may_hang);
        let body = move || self.name_failure(blocking(&self));
        match may_hang {
            true => blocking::Call::abandonable(&core, body).on_file_threads().simulable(),
            false => blocking::Call::owning(&core, |go| go.and_then(|()| body())).simulable(),
        }
    }

    /// A cancel is left as it is, so that `is_cancelled` knows it.
    pub(super) fn name_failure<T>(&self, result: io::Result<T>) -> io::Result<T> {
        let Self { verb, path, target, .. } = self;
        result.map_err(|error| match (is_cancelled(&error), target) {
            (true, _) => error,
            (_, Some(target)) => {
                while_doing(format_args!("cannot {verb} {path:?} to {target:?}"), error)
            }
            (_, None) => while_doing(format_args!("cannot {verb} {path:?}"), error),
        })
    }
}
