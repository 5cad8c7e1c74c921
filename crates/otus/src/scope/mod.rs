//! Cancel scopes: wrappers that end the operations inside a future.

mod cancellable;
mod within;

use std::borrow::Borrow;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

pub use cancellable::Cancellable;
use pin_project_lite::pin_project;
pub use within::{Timed, Within};

use crate::base::ambient::{self, Deadline, Trigger};
use crate::base::token::CancelToken;
use crate::executor::Operation;
use crate::scheduler::Clock;

/// Opens a cancel scope around any future.
///
/// When a scope fires, each Otus operation that is polled inside it completes with an error, its
/// buffer and the count that moved, unless it had succeeded already. Operations that start later
/// fail at once. So the future unwinds through its own `?`, and gives its own output.
///
/// Nothing else is interrupted, unless it is made [`cancellable`](FutureExt::cancellable). A scope does
/// not reach into a spawned task or any other job.
///
/// ```
/// use otus::{FutureExt, IoContext, time};
/// use std::{io::ErrorKind, time::Duration};
///
/// let ctx = IoContext::new()?;
/// let nap = time::sleep(&ctx, Duration::MAX).cancel_after(Duration::from_millis(1));
/// assert_eq!(ctx.block_on(nap)?.unwrap_err().kind(), ErrorKind::TimedOut);
/// # std::io::Result::Ok(())
/// ```
pub trait FutureExt: Future + Sized {
    /// Fires `duration` after the first poll, with [`TimedOut`](std::io::ErrorKind::TimedOut).
    fn cancel_after(self, duration: Duration) -> CancelAfter<Self> {
        CancelAfter { future: self, duration, deadline: None }
    }

    /// Fires when `token` is cancelled, with an error that [`is_cancelled`](crate::is_cancelled)
    /// recognises.
    fn with_cancel(self, token: &CancelToken) -> WithCancel<Self> {
        WithCancel { future: self, token: token.clone() }
    }

    /// Hides the scopes around this future from it, for clean-up that must not be cut short.
    fn shield(self) -> Shield<Self> {
        Shield { future: self }
    }

    /// Like [`cancel_after`](FutureExt::cancel_after), at `deadline`.
    fn cancel_at(self, deadline: Instant) -> CancelAfter<Self> {
        let deadline = Some(Deadline::new(deadline, None));
        CancelAfter { future: self, duration: Duration::ZERO, deadline }
    }

    /// Like [`cancel_after`](FutureExt::cancel_after), but this deadline's own expiry is
    /// [`Timed::Expired`] and no error. Once a scope around it has fired too, it is an error again,
    /// so a loop that retries after each expiry still ends through `?`.
    ///
    /// ```
    /// use otus::scope::Timed;
    /// use otus::{FutureExt, IoContext, sync};
    /// use std::{io, time::Duration};
    ///
    /// async fn next_reading(readings: sync::Receiver<u16>) -> io::Result<Option<u16>> {
    ///     loop {
    ///         match readings.recv().within(Duration::from_millis(1)).await? {
    ///             Timed::Done(reading) => return Ok(reading),
    ///             Timed::Expired(_) => println!("the device is silent"),
    ///         }
    ///     }
    /// }
    ///
    /// let (_device, readings) = sync::channel(1);
    /// let reading = next_reading(readings).cancel_after(Duration::from_millis(5));
    /// assert_eq!(IoContext::new()?.block_on(reading)?.unwrap_err().kind(), io::ErrorKind::TimedOut);
    /// # io::Result::Ok(())
    /// ```
    fn within<T, E: Borrow<io::Error>>(self, duration: Duration) -> Within<Self>
    where
        Self: Future<Output = Result<T, E>>,
    {
        Within { scope: self.cancel_after(duration) }
    }

    /// Makes a future that is no Otus operation, such as a [`Task`](crate::Task) or another crate's
    /// wait, obey the scopes around it. When one fires, the future is dropped and the scope's error
    /// is the result. Operations inside it are dropped with it, and do not see the scope.
    ///
    /// In a scope that has fired already, the future is never polled. To keep it, wrap `&mut` it.
    ///
    /// ```
    /// use otus::{Executor, FutureExt, IoContext};
    /// use std::{future, io::ErrorKind, time::Duration};
    ///
    /// let ctx = IoContext::new()?;
    /// let task = ctx.spawn(future::pending::<()>());
    /// let result = ctx.block_on(task.cancellable().cancel_after(Duration::from_millis(1)))?;
    /// assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
    /// # std::io::Result::Ok(())
    /// ```
    fn cancellable(self) -> Cancellable<Self> {
        Cancellable::new(self)
    }
}

impl<F: Future> FutureExt for F {}

pin_project! {
    /// The future of [`FutureExt::cancel_after`] and [`FutureExt::cancel_at`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct CancelAfter<F> {
        #[pin]
        future: F,
        duration: Duration,
        deadline: Option<Deadline>,
    }
}

impl<F: Future> Future for CancelAfter<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let start = || Clock::start_deadline(*this.duration);
        ambient::scoped(Trigger::Deadline(this.deadline.get_or_insert_with(start)), || {
            this.future.poll(cx)
        })
    }
}

pin_project! {
    /// The future of [`FutureExt::with_cancel`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct WithCancel<F> {
        #[pin]
        future: F,
        token: CancelToken,
    }
}

impl<F: Future> Future for WithCancel<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        ambient::scoped(Trigger::Token(this.token), || this.future.poll(cx))
    }
}

pin_project! {
    /// The future of [`FutureExt::shield`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Shield<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Shield<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        ambient::shielded(|| self.project().future.poll(cx))
    }
}

impl<O: Operation> Operation for CancelAfter<O> {}
impl<O: Operation> Operation for WithCancel<O> {}
impl<O: Operation> Operation for Shield<O> {}
