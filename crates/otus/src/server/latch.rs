//! A value that is set once, and can be waited for.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

use crate::sync::waitlist::Waitlist;

/// Unlike those of [`sync`](crate::sync), its wait ignores cancel scopes and cannot fail.
pub(super) struct Latch<T> {
    value: OnceLock<T>,
    was_set: Waitlist,
}

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), was_set: Waitlist::default() }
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
        let (mut listener, mut known) = (self.was_set.listen(), None::<Waker>);
        poll_fn(|cx| {
            // This is polled at every step of a connection's task, so it spares that the lock.
            if !known.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
                known = Some(cx.waker().clone());
                _ = Pin::new(&mut listener).poll(cx);
            }
            self.get().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
