//! A value that is set once, and can be waited for.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

use crate::base::broadcast::{Broadcast, Listener};

/// Unlike those of [`sync`](crate::sync), its wait ignores cancel scopes and cannot fail. Clones
/// are the same latch.
pub(super) struct Latch<T> {
    value: Broadcast<OnceLock<T>>,
    /// The first task to wait through this clone stays registered. A connection's task is polled at
    /// every step, and may make a new wait for each message, and neither then takes a lock.
    regular: OnceLock<(Listener<OnceLock<T>>, Waker)>,
}

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self { value: Broadcast::default(), regular: OnceLock::new() }
    }
}

impl<T> Clone for Latch<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), regular: OnceLock::new() }
    }
}

impl<T: Copy> Latch<T> {
    /// Only the first call counts.
    pub(super) fn set(&self, value: T) {
        _ = self.value.set(value);
        self.value.notify_all();
    }

    pub(super) fn get(&self) -> Option<T> {
        self.value.get().copied()
    }

    pub(super) fn wait(&self) -> impl Future<Output = T> {
        let mut own = None;
        poll_fn(move |cx| {
            let (_, regular) = self.regular.get_or_init(|| {
                let listener = self.value.listen();
                listener.register(cx.waker());
                (listener, cx.waker().clone())
            });
            if !regular.will_wake(cx.waker()) {
                own.get_or_insert_with(|| self.value.listen()).register(cx.waker());
            }
            self.get().map_or(Poll::Pending, Poll::Ready)
        })
    }
}
