//! A value that is set once, and can be waited for.

use std::sync::OnceLock;

use event_listener::Event;

/// Unlike those of [`sync`](crate::sync), its wait ignores cancel scopes and cannot fail.
pub(super) struct Latch<T> {
    value: OnceLock<T>,
    was_set: Event,
}

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), was_set: Event::new() }
    }
}

impl<T: Copy> Latch<T> {
    /// Only the first call counts.
    pub(super) fn set(&self, value: T) {
        _ = self.value.set(value);
        self.was_set.notify(usize::MAX);
    }

    pub(super) fn get(&self) -> Option<T> {
        self.value.get().copied()
    }

    pub(super) async fn wait(&self) -> T {
        loop {
            let was_set = self.was_set.listen();
            match self.get() {
                Some(value) => return value,
                None => was_set.await,
            }
        }
    }
}
