//! A value that is set once, and can be waited for.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

use crate::base::broadcast::Broadcast;

/// Unlike those of [`sync`](crate::sync), its wait ignores cancel scopes and cannot fail. Clones
/// are the same latch.
#[derive(Clone)]
pub(super) struct Latch<T>(Broadcast<OnceLock<T>>);

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self(Broadcast::default())
    }
}

impl<T: Copy> Latch<T> {
    /// Only the first call counts.
    pub(super) fn set(&self, value: T) {
        _ = self.0.set(value);
        self.0.notify_all();
    }

    pub(super) fn get(&self) -> Option<T> {
        self.0.get().copied()
    }

    pub(super) async fn wait(&self) -> T {
        let (listener, mut known) = (self.0.listen(), None::<Waker>);
        poll_fn(|cx| {
            // This is polled at every step of a connection's task, so it spares that the lock.
            if !known.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
                known = Some(cx.waker().clone());
                listener.register(cx.waker());
            }
            self.get().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
