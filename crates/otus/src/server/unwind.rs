//! Ways to end a future early.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Poll;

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
pub(crate) async fn first<T>(
    preferred: impl Future<Output = T>,
    other: impl Future<Output = T>,
) -> T {
    let (mut preferred, mut other) = (pin!(preferred), pin!(other));
    poll_fn(|cx| match preferred.as_mut().poll(cx) {
        Poll::Pending => other.as_mut().poll(cx),
        ready => ready,
    })
    .await
}
