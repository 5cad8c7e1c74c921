//! The two ways that a runner sleeps.

use std::sync::{Arc, PoisonError};
use std::task::Wake;
use std::time::Duration;

use crate::base::primitives::atomic::AtomicU8;
use crate::base::primitives::atomic::Ordering::AcqRel;
use crate::base::primitives::{Condvar, Mutex};

const QUIET: u8 = 0;
const ARMED: u8 = 1;
const RUNG: u8 = 2;

/// Wakes a runner that waits in the driver. A ring that comes early is kept, and costs no system
/// call.
pub(crate) struct Bell(AtomicU8);

impl Bell {
    pub(super) fn new() -> Self {
        Self(AtomicU8::new(QUIET))
    }

    /// Returns whether the caller may block. If so, the next ring interrupts the driver.
    pub(crate) fn arm(&self) -> bool {
        self.0.swap(ARMED, AcqRel) != RUNG
    }

    /// Called as soon as the wait is over.
    pub(crate) fn disarm(&self) {
        self.0.swap(QUIET, AcqRel);
    }

    /// Returns whether the driver must be interrupted.
    pub(super) fn ring(&self) -> bool {
        self.0.swap(RUNG, AcqRel) == ARMED
    }
}

/// Where a follower sleeps.
#[derive(Default)]
pub(super) struct Parker {
    woken: Mutex<bool>,
    signal: Condvar,
}

impl Parker {
    /// May return early.
    pub(super) fn park(&self, timeout: Option<Duration>) {
        let mut woken = self.woken.lock().unwrap_or_else(PoisonError::into_inner);
        if !*woken && timeout != Some(Duration::ZERO) {
            woken = match timeout {
                Some(timeout) => {
                    self.signal
                        .wait_timeout(woken, timeout)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => self.signal.wait(woken).unwrap_or_else(PoisonError::into_inner),
            };
        }
        *woken = false;
    }

    pub(super) fn unpark(&self) {
        *self.woken.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.signal.notify_one();
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}
