//! Making any future obey the scopes around it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use pin_project_lite::pin_project;

use crate::base::ambient;
use crate::executor::Operation;
use crate::sync::gate::AnyContextGate;

pin_project! {
    /// The future of [`FutureExt::cancellable`](super::FutureExt::cancellable).
    #[must_use = "futures do nothing unless polled"]
    pub struct Cancellable<F> {
        #[pin]
        future: Option<F>,
        gate: AnyContextGate,
    }
}

impl<F> Cancellable<F> {
    pub(super) fn new(future: F) -> Self {
        Self { future: Some(future), gate: AnyContextGate::default() }
    }
}

impl<F: Future> Future for Cancellable<F> {
    type Output = io::Result<F::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut future = super::running(this.future.as_mut());
        let result = ready!(this.gate.poll(cx, |verdict| {
            verdict?;
            // The shield makes a scope end the future in one way, whatever it is waiting for.
            ambient::shielded(|| future.as_mut().poll(&mut Context::from_waker(cx.waker()))).map(Ok)
        }));
        this.future.set(None);
        Poll::Ready(result)
    }
}

impl<O: Operation> Operation for Cancellable<O> {}

impl<F> fmt::Debug for Cancellable<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancellable").finish_non_exhaustive()
    }
}
