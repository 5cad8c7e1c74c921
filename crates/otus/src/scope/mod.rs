//! Cancel scopes: wrappers that end the operations inside a future.

mod cancellable;
mod deadline;
mod interruptible;
mod shield;
mod token;
mod within;

use std::borrow::Borrow;
use std::io;
use std::pin::Pin;
use std::time::{Duration, Instant};

pub use cancellable::Cancellable;
pub use deadline::CancelAfter;
pub(crate) use interruptible::{Carrier, Cause, Outcome};
pub use interruptible::{Interruptible, ScopeError};
pub use shield::Shield;
pub use token::WithCancel;
pub use within::{Timed, Within};

use crate::base::token::CancelToken;

/// Opens a cancel scope around a future.
///
/// When a scope fires, each Otus operation that is polled inside it completes with an error, its
/// buffer and the count that moved, unless it had succeeded already. Operations that start later
/// fail at once. So the future unwinds through its own `?`, and gives its own output.
///
/// If the future waits for anything else, or keeps on looping, it is dropped, and the result is the
/// scope's error. So it must be [`Interruptible`]; [`time::timeout`](crate::time::timeout) takes any
/// future. Only a [`shield`](FutureExt::shield) makes a scope wait.
///
/// A scope does not reach into a spawned task, or into a combinator that polls with wakers of its
/// own, such as `FuturesUnordered` or `Shared`. It drops the wait for those.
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
    fn cancel_after(self, duration: Duration) -> CancelAfter<Self>
    where
        Self: Interruptible,
    {
        CancelAfter::after(self, duration)
    }

    /// Fires when `token` is cancelled, with an error that [`is_cancelled`](crate::is_cancelled)
    /// recognises.
    fn with_cancel(self, token: &CancelToken) -> WithCancel<Self>
    where
        Self: Interruptible,
    {
        WithCancel::new(self, token.clone())
    }

    /// Hides the scopes around this future from it, and has them wait for it. It is for clean-up
    /// that must not be cut short.
    fn shield(self) -> Shield<Self> {
        Shield::new(self)
    }

    /// Like [`cancel_after`](FutureExt::cancel_after), at `deadline`.
    fn cancel_at(self, deadline: Instant) -> CancelAfter<Self>
    where
        Self: Interruptible,
    {
        CancelAfter::at(self, deadline)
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
        Self: Future<Output = Result<T, E>> + Interruptible,
    {
        Within { scope: self.cancel_after(duration) }
    }

    /// Makes any future fail as an operation does when a scope around it fires: it is dropped, and
    /// gives the scope's error. The future that awaits it carries on, and so can clean up.
    /// Operations and shields inside it are dropped with it, and do not see the scope.
    ///
    /// In a scope that has fired already, the future is never polled. To keep it, wrap `&mut` it.
    ///
    /// ```
    /// use otus::{CancelToken, FutureExt, IoContext};
    ///
    /// let token = CancelToken::new();
    /// token.cancel();
    /// let wait = std::future::pending::<u32>().cancellable().with_cancel(&token);
    /// assert!(otus::is_cancelled(&IoContext::new()?.block_on(wait)?.unwrap_err()));
    /// # std::io::Result::Ok(())
    /// ```
    fn cancellable(self) -> Cancellable<Self> {
        Cancellable::new(self)
    }
}

impl<F: Future> FutureExt for F {}

fn running<F>(future: Pin<&mut Option<F>>) -> Pin<&mut F> {
    future.as_pin_mut().expect("a future was polled after it completed")
}

/// Drops a scope's future, and gives the output that says why.
#[cold]
fn interrupt<F: Interruptible>(mut future: Pin<&mut Option<F>>, cause: Cause) -> F::Output {
    let output = running(future.as_mut()).interrupt(cause);
    future.set(None);
    output
}
