//! Carrying on when user code panics.

use std::any::Any;
use std::mem;
use std::panic::{self, AssertUnwindSafe};

/// A panic that was caught. Its payload is the user's, and may panic again as it is dropped. That
/// second panic stops here, so that it cannot skip the work for which the first was caught.
pub(crate) struct Panic(Box<dyn Any + Send>);

impl Panic {
    pub(crate) fn payload(&self) -> &(dyn Any + Send) {
        &*self.0
    }

    pub(crate) fn into_payload(mut self) -> Box<dyn Any + Send> {
        self.take()
    }

    pub(crate) fn resume(self) -> ! {
        panic::resume_unwind(self.into_payload())
    }

    fn take(&mut self) -> Box<dyn Any + Send> {
        mem::replace(&mut self.0, Box::new(()))
    }
}

impl From<Box<dyn Any + Send>> for Panic {
    fn from(payload: Box<dyn Any + Send>) -> Self {
        Self(payload)
    }
}

impl Drop for Panic {
    fn drop(&mut self) {
        let payload = self.take();
        // The next payload could do the same, and so on without end. Plain messages cannot.
        if let Err(next) = panic::catch_unwind(AssertUnwindSafe(|| drop(payload)))
            && !(next.is::<&str>() || next.is::<String>())
        {
            mem::forget(next);
        }
    }
}

/// Runs user code, and holds its panic back.
#[inline]
pub(crate) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, Panic> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(Panic)
}

/// Calls `step` on every item, even if some calls panic, and then resumes the first panic.
#[inline]
pub(crate) fn for_all<T>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T)) {
    let mut first = None;
    for item in items {
        if let Err(panic) = catch(|| step(item)) {
            first.get_or_insert(panic);
        }
    }
    if let Some(panic) = first {
        panic.resume();
    }
}

/// Takes every step, in order, as [`for_all`] does.
pub(crate) fn take_all<const N: usize>(steps: [&dyn Fn(); N]) {
    for_all(steps, |step| step());
}
