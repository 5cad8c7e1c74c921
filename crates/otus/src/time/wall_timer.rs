//! A timer for a time of day.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;
use std::{fmt, io};

use super::wall_clock::Lookout;
use super::{Timer, Wait, WallClock};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::named::operation;
use crate::driver::Alarm;
use crate::sync::waitlist::Listener;

/// A [`Timer`] whose expiry is a time on a [`WallClock`]. Clones are the same timer.
///
/// It never fires before the clock reads its expiry, even if the clock is set back. If the clock
/// is set forward, or the machine wakes from sleep, the timer follows within a second.
///
/// ```
/// use otus::time::{WallClock, WallTimer};
/// use std::time::Duration;
///
/// let ctx = otus::IoContext::new()?;
/// let clock = WallClock::new(&ctx);
/// let expiry = clock.now() + Duration::from_millis(1);
/// ctx.block_on(WallTimer::at(&clock, expiry).wait())??;
/// assert!(clock.now() >= expiry);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct WallTimer {
    clock: WallClock,
    expiry: Arc<Lock<SystemTime>>,
    cancels: Timer,
}

impl WallTimer {
    /// A timer that expires when `clock` reads `expiry`.
    pub fn at(clock: &WallClock, expiry: SystemTime) -> Self {
        let cancels = Timer::never(clock.handle());
        Self { clock: clock.clone(), expiry: Arc::new(Lock::new(expiry)), cancels }
    }

    /// When the timer expires.
    pub fn expiry(&self) -> SystemTime {
        *self.expiry.lock()
    }

    /// Waits for the expiry. A cancel ends the wait with an error; dropping it affects no other.
    pub fn wait(&self) -> WallWait {
        // In this order, a wait that misses a new expiry is cancelled by it.
        let cancel = self.cancels.wait();
        WallWait { cancel, clock: self.clock.clone(), expiry: self.expiry(), reckoning: None }
    }

    /// Cancels the unfinished waits, polled yet or not, and returns how many there were.
    pub fn cancel(&self) -> usize {
        self.cancels.cancel()
    }

    /// Cancels the oldest wait. Returns 1, or 0 if there was none.
    pub fn cancel_one(&self) -> usize {
        self.cancels.cancel_one()
    }

    /// Moves the expiry, and does what [`cancel`](Self::cancel) does.
    pub fn expire_at(&self, expiry: SystemTime) -> usize {
        *self.expiry.lock() = expiry;
        self.cancel()
    }
}

impl fmt::Debug for WallTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WallTimer").field("expiry", &self.expiry()).finish()
    }
}

/// The operation of [`WallTimer::wait`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct WallWait {
    cancel: Wait,
    clock: WallClock,
    expiry: SystemTime,
    reckoning: Option<Reckoning>,
}

struct Reckoning {
    lookout: Arc<Lookout>,
    alarm: Alarm,
    set_forward: Listener,
}

impl WallWait {
    fn has_expired(&mut self, cx: &mut Context<'_>) -> bool {
        loop {
            if let Some(Reckoning { alarm, set_forward, .. }) = &mut self.reckoning {
                match alarm.poll(cx.waker()) {
                    Poll::Ready(Ok(())) if self.clock.now() >= self.expiry => return true,
                    Poll::Ready(Ok(())) => {}
                    Poll::Pending if Pin::new(set_forward).poll(cx).is_ready() => {}
                    // `cancel` reports a dropped context.
                    Poll::Pending | Poll::Ready(Err(_)) => return false,
                }
            }
            let lookout =
                self.reckoning.take().map_or_else(|| self.clock.lookout(), |old| old.lookout);
            let (deadline, set_forward) = lookout.reckon(self.expiry);
            let alarm = Alarm::background(&self.clock.handle().core, deadline);
            self.reckoning = Some(Reckoning { lookout, alarm, set_forward });
        }
    }
}

operation!(WallWait => io::Result<()>, |this, cx| {
    let poll = if this.has_expired(cx) {
        // Whichever ends the alarm first decides, so a wait that a cancel has counted fails.
        Poll::Ready(match this.cancel.sleep.alarm.abort(Abort::Closed) {
            Err(Abort::Cancelled) => Err(Abort::Cancelled.into()),
            _ => Ok(()),
        })
    } else {
        this.cancel.sleep.wait(cx)
    };
    this.reckoning.take_if(|_| poll.is_ready());
    poll
});
