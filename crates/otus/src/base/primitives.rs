//! The primitives of the scheduler, tasks and strands, which loom replaces in model tests.

#[cfg(not(all(test, otus_loom)))]
pub(crate) use {
    super::lock::Lock,
    std::sync::{Condvar, Mutex, atomic},
};

#[cfg(all(test, otus_loom))]
pub(crate) use loom::sync::{Condvar, Mutex, atomic};

#[cfg(all(test, otus_loom))]
use loom::thread::LocalKey;
use std::cell::Cell;
#[cfg(not(all(test, otus_loom)))]
use std::thread::LocalKey;

/// A thread-local `Cell` whose value has no destructor.
pub(crate) struct ThreadCell<T: 'static>(pub(crate) &'static LocalKey<Cell<T>>);

impl<T> ThreadCell<T> {
    /// `LocalKey::with` is not marked for inlining. In a build without LTO, each use of it would be
    /// a call that copies the whole value.
    #[inline(always)]
    pub(crate) fn with<R>(&self, access: impl FnOnce(&Cell<T>) -> R) -> R {
        self.0.try_with(access).unwrap_or_else(|_| unreachable!("it is never destroyed"))
    }
}

/// Declares a [`ThreadCell`].
macro_rules! thread_cell {
    ($name:ident: $type:ty = $value:expr) => {
        const $name: $crate::base::primitives::ThreadCell<$type> = {
            #[cfg(not(all(test, otus_loom)))]
            std::thread_local!(static KEY: std::cell::Cell<$type> = const { std::cell::Cell::new($value) });
            #[cfg(all(test, otus_loom))]
            loom::thread_local!(static KEY: std::cell::Cell<$type> = std::cell::Cell::new($value));
            $crate::base::primitives::ThreadCell(&KEY)
        };
    };
}
pub(crate) use thread_cell;

#[cfg(all(test, otus_loom))]
#[derive(Default)]
pub(crate) struct Lock<T>(Mutex<T>);

#[cfg(all(test, otus_loom))]
impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}
