//! The scope that fires when a token is cancelled.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::{Cause, Interruptible, interrupt, running};
use crate::base::ambient::{self, Patience, Trigger};
use crate::base::token::{CancelToken, TokenListener};
use crate::executor::Operation;

pin_project! {
    /// The future of [`with_cancel`](super::FutureExt::with_cancel).
    #[must_use = "futures do nothing unless polled"]
    pub struct WithCancel<F> {
        #[pin]
        future: Option<F>,
        token: CancelToken,
        listener: Option<TokenListener>,
        patience: Patience,
    }
}

impl<F> WithCancel<F> {
    pub(super) fn new(future: F, token: CancelToken) -> Self {
        Self { future: Some(future), token, listener: None, patience: Patience::default() }
    }

    pub(crate) fn inner(self: Pin<&mut Self>) -> Pin<&mut F> {
        running(self.project().future)
    }
}

impl<F: Interruptible> Future for WithCancel<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let (trigger, waker) = (Trigger::Token(this.token), cx.waker());
        let output = loop {
            let fired = trigger.cause();
            let poll = || running(this.future.as_mut()).poll(cx);
            let (poll, wait) = ambient::scoped(trigger, this.patience, waker, poll);
            if let Poll::Ready(output) = poll {
                break output;
            }
            this.listener.get_or_insert_with(|| this.token.listen()).register(waker);
            match fired {
                // Its operations may have looked just before it fired, so they are polled again.
                None if this.token.is_cancelled() => {}
                Some(cause) if this.patience.has_run_out(wait, waker) => {
                    break interrupt(this.future, Cause(cause));
                }
                _ => return Poll::Pending,
            }
        };
        *this.listener = None;
        Poll::Ready(output)
    }
}

impl<O: Operation + Interruptible> Operation for WithCancel<O> {}

impl<F> fmt::Debug for WithCancel<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithCancel").field("token", &self.token).finish_non_exhaustive()
    }
}
