//! Keeping `run` from returning.

use std::fmt;
use std::sync::Arc;

use crate::driver::Core;

/// Counts as work on a context until it is dropped, so that `run` waits instead of returning.
#[must_use = "the guard is released when it is dropped"]
pub struct WorkGuard(Arc<Core>);

impl WorkGuard {
    pub(super) fn new(core: &Arc<Core>) -> Self {
        core.hold();
        Self(core.clone())
    }

    pub(super) fn core(&self) -> &Arc<Core> {
        &self.0
    }

    /// Leaves it to the caller to finish the guard's work.
    pub(super) fn into_core(self) -> Arc<Core> {
        self.0.hold();
        self.0.clone()
    }
}

impl Clone for WorkGuard {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl fmt::Debug for WorkGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkGuard").finish_non_exhaustive()
    }
}
