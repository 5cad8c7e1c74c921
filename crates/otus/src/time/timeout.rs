//! A deadline for any future.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{error, fmt, io};

use pin_project_lite::pin_project;

use crate::base::error::{Abort, is_cancelled};
use crate::base::{grace, waits};
use crate::driver::Alarm;
use crate::executor::{Handle, Operation};
use crate::scheduler::NEVER;
use crate::scope::ScopeError;

/// Runs `future` until `duration` after this call, and drops it if it has not ended by then, or if
/// the context is dropped first.
///
/// Input that came before the deadline is read first, however long the thread was held up.
/// A dropped read loses no data, but its buffer is gone.
/// [`cancel_after`](crate::FutureExt::cancel_after) gives the buffer back.
pub fn timeout<F: IntoFuture>(
    handle: &Handle,
    duration: Duration,
    future: F,
) -> Timeout<F::IntoFuture> {
    Timeout {
        future: Some(future.into_future()),
        has_passed: false,
        alarm: Alarm::new(&handle.core, handle.core.clock.after(duration)),
    }
}

pin_project! {
    /// The future of [`timeout`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Timeout<F> {
        #[pin]
        future: Option<F>,
        alarm: Alarm,
        has_passed: bool,
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        waits::combinator::<Self, _>(|| self.poll_until_deadline(cx))
    }
}

impl<F: Future> Timeout<F> {
    fn poll_until_deadline(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Elapsed>> {
        let mut this = self.project();
        let mut future =
            this.future.as_mut().as_pin_mut().expect("a timeout was polled after it completed");
        let mut poll = if *this.has_passed { Poll::Pending } else { future.as_mut().poll(cx) };
        if poll.is_pending() && ready!(this.alarm.poll(cx.waker())).is_ok() {
            *this.has_passed = true;
            let deadline = this.alarm.scheduler().clock.instant(this.alarm.deadline());
            poll = match grace::poll_after(deadline, || future.poll(cx)) {
                (Poll::Pending, true) => return Poll::Pending,
                (poll, _) => poll,
            };
        }
        let result = if let Poll::Ready(output) = poll {
            Ok(output)
        } else {
            Err(Elapsed { is_cancelled: false })
        };
        this.future.set(None);
        this.alarm.reset(NEVER);
        Poll::Ready(result)
    }
}

impl<O: Operation> Operation for Timeout<O> {}

impl<F> fmt::Debug for Timeout<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout").finish_non_exhaustive()
    }
}

/// A [`timeout`] ran out. `?` turns it into [`io::ErrorKind::TimedOut`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Elapsed {
    /// A token around the timeout dropped it first.
    is_cancelled: bool,
}

impl ScopeError for Elapsed {
    fn from_scope(error: io::Error) -> Self {
        Self { is_cancelled: is_cancelled(&error) }
    }
}

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_cancelled {
            "the wait was cancelled"
        } else {
            "the deadline passed"
        })
    }
}

impl error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> Self {
        if elapsed.is_cancelled { Abort::TokenCancelled } else { Abort::TimedOut }.into()
    }
}
