//! Carrying on when user code panics.

use std::panic::{self, AssertUnwindSafe};

/// Calls `step` on every item, even if some calls panic, and then resumes the first panic.
#[inline]
pub(crate) fn for_all<T>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T)) {
    let mut first = None;
    for item in items {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| step(item))) {
            first.get_or_insert(payload);
        }
    }
    if let Some(payload) = first {
        panic::resume_unwind(payload);
    }
}

/// Takes every step, in order, as [`for_all`] does.
pub(crate) fn take_all<const N: usize>(steps: [&dyn Fn(); N]) {
    for_all(steps, |step| step());
}
