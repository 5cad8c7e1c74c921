//! A reference to a scheduler that costs its runners no atomic instruction.
//!
//! All such references share one `Arc` reference, which exists while the scheduler's count of them
//! is above zero. A runner holds [`Credit`](super::credit::Credit) on that count until it leaves.
#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use super::credit::BULK;
use super::runner::Runner;
use super::{Poller, Scheduler, entry};
use crate::base::primitives::atomic::Ordering::AcqRel;

pub(crate) struct SchedulerRef<P: Poller>(ManuallyDrop<Arc<Scheduler<P>>>);

impl<P: Poller> SchedulerRef<P> {
    #[inline]
    pub(crate) fn new(scheduler: &Arc<Scheduler<P>>) -> Self {
        scheduler.with_runner(|runner| match runner {
            Some(runner) => runner.references.spend(|count| draw(scheduler, count)),
            None => draw(scheduler, 1),
        });
        // SAFETY: the copy is counted in `references`, which keeps the shared reference for it.
        Self(ManuallyDrop::new(unsafe { ptr::read(scheduler) }))
    }
}

/// Until the shared reference has been made, the caller's own keeps the scheduler alive.
#[inline(never)]
fn draw<P: Poller>(scheduler: &Arc<Scheduler<P>>, count: usize) {
    match scheduler.references.fetch_add(count, AcqRel) {
        0 => mem::forget(scheduler.clone()),
        before if before > isize::MAX as usize => std::process::abort(),
        _ => {}
    }
}

/// # Safety
/// `count` must have been drawn, and be in use no more.
#[inline(never)]
unsafe fn give_back<P: Poller>(scheduler: *const Scheduler<P>, count: usize) {
    // SAFETY: what was drawn keeps the scheduler alive, and the last to give back owns the reference.
    unsafe {
        if count > 0 && (*scheduler).references.fetch_sub(count, AcqRel) == count {
            Arc::decrement_strong_count(scheduler);
        }
    }
}

#[cold]
pub(super) fn give_back_credit<P: Poller>(runner: &Runner<'_, P>) {
    // SAFETY: the credit was drawn in bulk, or by references that are gone.
    unsafe { give_back(Arc::as_ptr(runner.scheduler), runner.references.take()) }
}

impl<P: Poller> Deref for SchedulerRef<P> {
    type Target = Arc<Scheduler<P>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<P: Poller> Drop for SchedulerRef<P> {
    #[inline]
    fn drop(&mut self) {
        let scheduler = Arc::as_ptr(&self.0);
        entry::with_runner_of(scheduler, |runner| match runner {
            Some(runner) => {
                // Those made on other threads would otherwise pile up here until the count overflows.
                if runner.references.refund(1) > 2 * BULK {
                    give_back_credit(runner);
                }
            }
            // SAFETY: this reference was drawn.
            None => unsafe { give_back(scheduler, 1) },
        });
    }
}
