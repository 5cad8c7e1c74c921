//! A reference to a scheduler that costs its runners no atomic instruction.
//!
//! All leases share one `Arc` reference, which exists while their count is above zero. A runner
//! draws on that count in bulk, and keeps what is dropped on its thread until it leaves.
#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use super::runner::Runner;
use super::{Poller, Scheduler, entry};
use crate::base::primitives::atomic::Ordering::AcqRel;

const BULK: usize = 1 << 12;

pub(crate) struct Lease<P: Poller>(ManuallyDrop<Arc<Scheduler<P>>>);

impl<P: Poller> Lease<P> {
    #[inline]
    pub(crate) fn new(scheduler: &Arc<Scheduler<P>>) -> Self {
        scheduler.with_runner(|runner| match runner {
            Some(runner) => {
                if runner.leases.get() == 0 {
                    runner.leases.set(draw(scheduler, BULK));
                }
                runner.leases.set(runner.leases.get() - 1);
            }
            None => _ = draw(scheduler, 1),
        });
        // SAFETY: the copy is counted in `leases`, which keeps the shared reference for it.
        Self(ManuallyDrop::new(unsafe { ptr::read(scheduler) }))
    }
}

/// Until the shared reference has been made, the caller's own keeps the scheduler alive.
#[inline(never)]
fn draw<P: Poller>(scheduler: &Arc<Scheduler<P>>, count: usize) -> usize {
    match scheduler.leases.fetch_add(count, AcqRel) {
        0 => mem::forget(scheduler.clone()),
        before if before > isize::MAX as usize => std::process::abort(),
        _ => {}
    }
    count
}

/// # Safety
/// `count` must have been drawn, and be in use no more.
#[inline(never)]
unsafe fn give_back<P: Poller>(scheduler: *const Scheduler<P>, count: usize) {
    // SAFETY: what was drawn keeps the scheduler alive, and the last to give back owns the reference.
    unsafe {
        if (*scheduler).leases.fetch_sub(count, AcqRel) == count {
            Arc::decrement_strong_count(scheduler);
        }
    }
}

impl<P: Poller> Deref for Lease<P> {
    type Target = Arc<Scheduler<P>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<P: Poller> Drop for Lease<P> {
    #[inline]
    fn drop(&mut self) {
        let scheduler = Arc::as_ptr(&self.0);
        entry::with_runner_of(scheduler, |runner| match runner {
            Some(runner) => {
                // Leases made on other threads would otherwise pile up here until the count overflows.
                if runner.leases.get() > 2 * BULK {
                    runner.return_leases();
                }
                runner.leases.set(runner.leases.get() + 1);
            }
            // SAFETY: this lease was drawn.
            None => unsafe { give_back(scheduler, 1) },
        });
    }
}

impl<P: Poller> Runner<'_, P> {
    #[cold]
    pub(super) fn return_leases(&self) {
        if let count @ 1.. = self.leases.take() {
            // SAFETY: each was drawn in bulk or by a lease that is gone.
            unsafe { give_back(Arc::as_ptr(self.scheduler), count) }
        }
    }
}
