//! The signal behind `with_cancel`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;
use std::{fmt, mem};

use slab::Slab;

use super::lock::Lock;
use super::unwind::for_all;

/// Cancels the operations inside every future that was wrapped by
/// [`with_cancel`](crate::FutureExt::with_cancel). Clones are the same token.
#[derive(Clone, Default)]
pub struct CancelToken(Arc<Signal>);

#[derive(Default)]
struct Signal {
    /// Changes only under the lock.
    fired: AtomicBool,
    listeners: Lock<Slab<Option<Waker>>>,
}

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels the operations now waiting under this token, and all that start under it later.
    pub fn cancel(&self) {
        let mut listeners = self.0.listeners.lock();
        if self.0.fired.swap(true, Release) {
            // Whoever has registered since the first cancel has seen it.
            return;
        }
        let wakers: Vec<Waker> =
            listeners.iter_mut().filter_map(|(_, waker)| waker.take()).collect();
        drop(listeners);
        for_all(wakers, Waker::wake);
    }

    /// Whether [`cancel`](Self::cancel) has been called since the last [`reset`](Self::reset).
    pub fn is_cancelled(&self) -> bool {
        self.0.fired.load(Acquire)
    }

    /// Makes the token usable again. Await the cancelled futures first: one that has not yet
    /// noticed the cancel carries on.
    pub fn reset(&self) {
        let _listeners = self.0.listeners.lock();
        self.0.fired.store(false, Release);
    }

    pub(crate) fn listen(&self) -> Listener {
        Listener { token: self.clone(), key: self.0.listeners.lock().insert(None) }
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

/// One operation's place on a token.
pub(crate) struct Listener {
    token: CancelToken,
    key: usize,
}

impl Listener {
    pub(crate) fn is_on(&self, token: &CancelToken) -> bool {
        Arc::ptr_eq(&self.token.0, &token.0)
    }

    /// Asks for a wake at the next cancel. Check the token afterwards.
    pub(crate) fn register(&self, waker: &Waker) {
        let waker = Some(waker.clone());
        let replaced = mem::replace(&mut self.token.0.listeners.lock()[self.key], waker);
        drop(replaced);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let waker = self.token.0.listeners.lock().remove(self.key);
        drop(waker);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_cancel_since_a_reset_visits_the_listeners() {
        let token = CancelToken::new();
        let listener = token.listen();
        let is_visited_by_a_cancel = || {
            listener.register(Waker::noop());
            token.cancel();
            token.0.listeners.lock()[listener.key].is_none()
        };
        assert!(is_visited_by_a_cancel());
        assert!(!is_visited_by_a_cancel());
        token.reset();
        assert!(is_visited_by_a_cancel());
    }
}
