//! Any future as an operation.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::Operation;
use crate::base::ambient;

/// Makes an [`Operation`] of `future`, such as an `async fn` that awaits several, so that it can be
/// [submitted](crate::Executor::submit).
///
/// `submit` runs it up to its first wait inside that call, on the caller's thread and not on the
/// executor. So its first operation keeps its order among those submitted before and after. The rest
/// runs on the executor, as does the handler.
///
/// ```
/// use otus::sync::{self, Receiver};
/// use otus::{Executor, IoContext};
///
/// async fn sum(numbers: Receiver<u32>) -> std::io::Result<u32> {
///     let mut sum = 0;
///     while let Some(number) = numbers.recv().await? {
///         sum += number;
///     }
///     Ok(sum)
/// }
///
/// let (ctx, (sender, receiver)) = (IoContext::new()?, sync::channel(2));
/// ctx.submit(otus::compose(sum(receiver)), |sum| assert_eq!(sum.unwrap(), 7));
/// sender.try_send(3)?;
/// sender.try_send(4)?;
/// drop(sender);
/// ctx.run()?;
/// # std::io::Result::Ok(())
/// ```
pub fn compose<F>(future: F) -> Composed<F>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Composed { future }
}

pin_project! {
    /// The operation of [`compose`].
    #[derive(Debug)]
    #[must_use = "operations do nothing unless polled or submitted"]
    pub struct Composed<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Composed<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        ambient::composing(|| self.project().future.poll(cx))
    }
}

impl<F: Future<Output: Send + 'static> + Send + 'static> Operation for Composed<F> {}
