//! The signal behind `with_cancel`.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::broadcast::{Broadcast, Listener};

/// Cancels the operations inside every future that was wrapped by
/// [`with_cancel`](crate::FutureExt::with_cancel). Clones are the same token.
#[derive(Clone, Default)]
pub struct CancelToken(Broadcast<AtomicBool>);

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels the operations now waiting under this token, and all that start under it later.
    pub fn cancel(&self) {
        // Whoever has registered since the first cancel has seen it.
        if !self.0.swap(true, Release) {
            self.0.notify_all();
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called since the last [`reset`](Self::reset).
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Acquire)
    }

    /// Makes the token usable again. Await the cancelled futures first: one that has not yet
    /// noticed the cancel carries on.
    pub fn reset(&self) {
        self.0.store(false, Release);
    }

    pub(crate) fn listen(&self) -> TokenListener {
        self.0.listen()
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

/// One scope's place on a token.
pub(crate) type TokenListener = Listener<AtomicBool>;

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn only_the_first_cancel_since_a_reset_visits_the_listeners() {
        let token = CancelToken::new();
        let listener = token.listen();
        let is_visited_by_a_cancel = || {
            listener.register(Waker::noop());
            token.cancel();
            listener.register(Waker::noop())
        };
        assert!(is_visited_by_a_cancel());
        assert!(!is_visited_by_a_cancel());
        token.reset();
        assert!(is_visited_by_a_cancel());
    }
}
