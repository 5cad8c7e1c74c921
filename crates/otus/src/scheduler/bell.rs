//! The flag that ends a runner's wait in the driver.
//!
//! It is `ARMED` while the runner is blocked in the system, and only then does waking the runner
//! need a system call. A wake that comes earlier leaves it `RUNG`, and the runner does not block.
//! The lane's runner arms and disarms it, and any thread may ring it.

use crate::base::primitives::atomic::AtomicU8;
use crate::base::primitives::atomic::Ordering::AcqRel;

const QUIET: u8 = 0;
const ARMED: u8 = 1;
const RUNG: u8 = 2;

#[derive(Default)]
pub(crate) struct Bell(AtomicU8);

impl Bell {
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
