//! A deadline that knows its own expiry.

use std::borrow::Borrow;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::{CancelAfter, Interruptible};
use crate::executor::Operation;

/// How a future that did not fail of itself ended [`within`](super::FutureExt::within) its time.
/// That method has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the time may have run out"]
pub enum Timed<T, E> {
    /// It succeeded.
    Done(T),
    /// Its own deadline ended it. This is the error that it gave, which has any buffer and count.
    Expired(E),
}

pin_project! {
    /// The future of [`FutureExt::within`](super::FutureExt::within).
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Within<F> {
        #[pin]
        pub(super) scope: CancelAfter<F>,
    }
}

impl<T, E: Borrow<io::Error>, F: Interruptible<Output = Result<T, E>>> Future for Within<F> {
    type Output = Result<Timed<T, E>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut scope = self.project().scope;
        let error = match ready!(scope.as_mut().poll(cx)) {
            Ok(output) => return Poll::Ready(Ok(Timed::Done(output))),
            Err(error) => error,
        };
        let is_own =
            error.borrow().kind() == io::ErrorKind::TimedOut && scope.has_fired_alone(cx.waker());
        Poll::Ready(if is_own { Ok(Timed::Expired(error)) } else { Err(error) })
    }
}

impl<O: Operation> Operation for Within<O> where Self: Future<Output: Send + 'static> {}
