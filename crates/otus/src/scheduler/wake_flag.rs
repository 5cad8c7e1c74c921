//! The flag that ends a runner's wait in the driver.
//!
//! It is `ARMED` while the runner is blocked in the system, and only then does waking the runner
//! need a system call. A wake that comes earlier leaves it `NOTIFIED`, and the runner does not block.
//! The lane's runner arms and disarms it, and any thread may notify it.

use crate::base::primitives::atomic::AtomicU8;
use crate::base::primitives::atomic::Ordering::AcqRel;

const QUIET: u8 = 0;
const ARMED: u8 = 1;
const NOTIFIED: u8 = 2;

#[derive(Default)]
pub(crate) struct WakeFlag(AtomicU8);

impl WakeFlag {
    /// Returns whether the caller may block. If so, the next `notify` interrupts the driver.
    pub(crate) fn arm(&self) -> bool {
        self.0.swap(ARMED, AcqRel) != NOTIFIED
    }

    /// Called as soon as the wait is over.
    pub(crate) fn disarm(&self) {
        self.0.swap(QUIET, AcqRel);
    }

    /// Returns whether the driver must be interrupted.
    pub(super) fn notify(&self) -> bool {
        self.0.swap(NOTIFIED, AcqRel) == ARMED
    }
}
