//! Ways to end a future early.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::base::unwind::catch;
use crate::scheduler::task::TaskError;

/// Turns a panic into an error that holds a [`TaskError`].
pub(super) fn catching<T>(body: impl FnOnce() -> T) -> io::Result<T> {
    catch(body).map_err(|panic| {
        let error = TaskError::panicked(panic);
        // A test's assertions are often in a connection's function, and must not pass unseen.
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            process.report_panic(io::Error::other(error.to_string()));
        }
        error.into()
    })
}

/// Like [`catching`], for each poll of `future`.
pub(super) fn catching_polls<T>(
    mut future: Pin<&mut impl Future<Output = io::Result<T>>>,
) -> impl Future<Output = io::Result<T>> {
    poll_fn(move |cx| catching(|| future.as_mut().poll(cx))?)
}

/// The output of whichever ends first, which is `preferred` in a tie.
pub(crate) fn first<A: Future, B: Future<Output = A::Output>>(
    preferred: A,
    other: B,
) -> First<A, B> {
    First { preferred, other }
}

pin_project! {
    /// An `async fn` would have room for each future twice, in every connection's task.
    pub(crate) struct First<A, B> {
        #[pin]
        preferred: A,
        #[pin]
        other: B,
    }
}

impl<A: Future, B: Future<Output = A::Output>> Future for First<A, B> {
    type Output = A::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<A::Output> {
        let this = self.project();
        match this.preferred.poll(cx) {
            Poll::Pending => this.other.poll(cx),
            ready => ready,
        }
    }
}
