//! Reading and moving a context's clock.

use std::io;
use std::time::{Duration, Instant};

use crate::executor::Handle;

/// The time that this context's timers follow: [`Instant::now`], unless its clock is
/// [manual](crate::Builder::manual_clock).
pub fn now(handle: &Handle) -> Instant {
    let clock = &handle.core.clock;
    clock.instant(clock.now())
}

/// Moves a [manual clock](crate::Builder::manual_clock) on. The timers that it passes fire, in the
/// order of their deadlines, when the context next runs.
///
/// ```
/// use otus::{Executor, IoContext, time};
/// use std::time::Duration;
///
/// let ctx = IoContext::builder().manual_clock().build()?;
/// let hour = Duration::from_secs(3600);
/// let nap = ctx.spawn(time::sleep(&ctx, hour));
/// time::advance(&ctx, hour)?;
/// ctx.poll()?;
/// assert!(nap.is_finished());
/// # std::io::Result::Ok(())
/// ```
///
/// # Errors
/// [`Unsupported`](io::ErrorKind::Unsupported) if the context follows real time.
pub fn advance(handle: &Handle, step: Duration) -> io::Result<()> {
    if !handle.core.clock.advance(step) {
        return Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "only a context built with `manual_clock` can be advanced",
        ));
    }
    handle.core.request_turn();
    Ok(())
}
