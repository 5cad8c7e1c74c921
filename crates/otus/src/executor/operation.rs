//! The futures that `submit` accepts.

use std::any::type_name;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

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
    let stage = Stage::Waiting { operation };
    let future = WithHandler { stage, handler: Some(handler), is_inside_call: true };
    trace::task("submit", Some(type_name::<F>()), future)
}

pin_project! {
    /// Not an `async fn`, which would have room for the operation twice, and for its output besides.
    struct WithHandler<F: Future, H> {
        #[pin]
        stage: Stage<F>,
        handler: Option<H>,
        is_inside_call: bool,
    }
}

pin_project! {
    #[project = StageProjection]
    enum Stage<F: Future> {
        Waiting { #[pin] operation: F },
        // The output is kept here only while the handler waits for a job of its own.
        Completed { output: Option<F::Output> },
    }
}

impl<F: Future, H: FnOnce(F::Output)> Future for WithHandler<F, H> {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let is_inside_call = mem::take(this.is_inside_call);
        let output = match this.stage.as_mut().project() {
            StageProjection::Waiting { operation } => Some(ready!(operation.poll(cx))),
            StageProjection::Completed { output } => output.take(),
        };
        if is_inside_call {
            this.stage.set(Stage::Completed { output });
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        // The handler must not find the operation alive, with its hold on an object.
        this.stage.set(Stage::Completed { output: None });
        let (handler, output) = this.handler.take().zip(output).expect("a task ends only once");
        handler(output);
        Poll::Ready(())
    }
}
