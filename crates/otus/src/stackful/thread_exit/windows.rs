//! Windows says when a thread begins to exit, which is before any thread-local is destroyed.

use crate::driver::os::thread_exit;

/// A moment at which a coroutine's references to thread-locals were good.
#[derive(Clone, Copy)]
pub(in crate::stackful) struct Epoch {
    /// The coroutine began among the destructors, which is the rare case that this cannot judge.
    was_exiting: bool,
}

impl Epoch {
    /// Call it when a coroutine is first suspended.
    pub(in crate::stackful) fn begin() -> Self {
        thread_exit::watch();
        Self { was_exiting: thread_exit::has_begun() }
    }

    /// Whether thread-locals may have been destroyed since.
    pub(in crate::stackful) fn has_ended(self) -> bool {
        !self.was_exiting && thread_exit::has_begun()
    }
}
