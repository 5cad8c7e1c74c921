//! The primitives of the scheduler, tasks and strands, which loom replaces in model tests.

#[cfg(not(all(test, otus_loom)))]
pub(crate) use {
    super::lock::Lock,
    std::sync::{Condvar, Mutex, atomic},
};

#[cfg(all(test, otus_loom))]
pub(crate) use loom::sync::{Condvar, Mutex, atomic};

/// Declares a thread-local `Cell`.
macro_rules! thread_cell {
    ($name:ident: $type:ty = $value:expr) => {
        #[cfg(not(all(test, otus_loom)))]
        std::thread_local!(static $name: std::cell::Cell<$type> = const { std::cell::Cell::new($value) });
        #[cfg(all(test, otus_loom))]
        loom::thread_local!(static $name: std::cell::Cell<$type> = std::cell::Cell::new($value));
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
