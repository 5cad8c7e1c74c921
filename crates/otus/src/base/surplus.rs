//! The signal that a context holds more than an idle one needs, and so should be trimmed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whatever grows notes it here. Each trim clears it, and whatever is still large notes it again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Surplus(Arc<AtomicBool>);

impl Surplus {
    pub(crate) fn note(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn clear(&self) {
        self.0.store(false, Relaxed);
    }

    #[inline]
    pub(crate) fn exists(&self) -> bool {
        self.0.load(Relaxed)
    }
}
