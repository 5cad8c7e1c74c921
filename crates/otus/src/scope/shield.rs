//! The future that scopes neither reach nor drop.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::base::ambient::{self, Protection};
use crate::executor::Operation;

pin_project! {
    /// The future of [`shield`](super::FutureExt::shield).
    #[must_use = "futures do nothing unless polled"]
    pub struct Shield<F> {
        #[pin]
        future: F,
        protections: Vec<Arc<Protection>>,
    }
}

impl<F> Shield<F> {
    pub(super) fn new(future: F) -> Self {
        Self { future, protections: Vec::new() }
    }
}

impl<F: Future> Future for Shield<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let poll = ambient::shielded(|| this.future.poll(cx));
        *this.protections =
            if poll.is_pending() { ambient::protect(cx.waker()) } else { Vec::new() };
        poll
    }
}

impl<O: Operation> Operation for Shield<O> {}

impl<F> fmt::Debug for Shield<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shield").finish_non_exhaustive()
    }
}
