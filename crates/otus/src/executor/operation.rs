//! The futures that `submit` accepts.

use std::any::type_name;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use super::trace;

/// A future whose first poll may run on any thread, so that
/// [`submit`](crate::Executor::submit) can start it inside the call: one of Otus's operations, a
/// cancel wrapper around one, or a [`Task`](crate::Task). Any other future goes through
/// [`compose`](crate::compose) or [`spawn`](crate::Executor::spawn).
///
/// Implement it for a future of your own if its first poll only starts something, and touches no
/// state that belongs to an executor.
pub trait Operation: Future<Output: Send + 'static> + Send + 'static {}

/// The task behind `submit`, whose first poll is made inside that call.
#[cfg_attr(feature = "tracing", track_caller)]
pub(super) fn with_handler<F: Future>(
    operation: F,
    handler: impl FnOnce(F::Output),
) -> impl Future<Output = ()> {
    trace::task("submit", Some(type_name::<F>()), complete_then_handle(operation, handler))
}

async fn complete_then_handle<F: Future>(operation: F, handler: impl FnOnce(F::Output)) {
    let mut inside_call = true;
    let output = {
        let mut operation = pin!(operation);
        poll_fn(|cx| {
            let poll = operation.as_mut().poll(cx);
            inside_call &= poll.is_ready();
            poll
        })
        .await
    };
    poll_fn(|cx| {
        if !std::mem::take(&mut inside_call) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    handler(output);
}
