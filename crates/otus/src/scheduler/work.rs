//! The count of unfinished work, which decides when `run` returns.
//!
//! A runner draws credit from the shared count in bulk and keeps what finishes, so that jobs and
//! operations cost no atomic instruction. The count can thus be too high but never too low, and it
//! is exact once every runner has settled, which each does before it sleeps or leaves.

use super::runner::Runner;
use super::{Count, Poller, Scheduler};
use crate::base::primitives::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const CREDIT: usize = 256;

impl<P: Poller> Scheduler<P> {
    /// Counts an operation that has begun to wait.
    #[inline]
    pub(crate) fn work_started(&self) {
        self.with_runner(|runner| match runner {
            Some(runner) => {
                runner.lane.tally.add_alone(Count::WaitsStarted, 1);
                runner.work_started();
            }
            None => {
                self.tally.add(Count::WaitsStarted, 1);
                self.work.fetch_add(1, Relaxed);
            }
        });
    }

    /// Call this after waking whoever waited, so that the count never dips to zero in between.
    #[inline]
    pub(crate) fn work_finished(&self, count: usize) {
        self.with_runner(|runner| match runner {
            Some(runner) => {
                runner.lane.tally.add_alone(Count::WaitsFinished, count);
                runner.work_finished(count);
            }
            None => {
                self.tally.add(Count::WaitsFinished, count);
                self.release_work(count);
            }
        });
    }

    /// Counts work that is not an operation: a task, a guard or a `block_on`.
    #[inline]
    pub(crate) fn hold(&self) {
        self.with_runner(|runner| match runner {
            Some(runner) => runner.work_started(),
            None => drop(self.work.fetch_add(1, Relaxed)),
        });
    }

    #[inline]
    pub(crate) fn release(&self) {
        self.with_runner(|runner| match runner {
            Some(runner) => runner.work_finished(1),
            None => self.release_work(1),
        });
    }

    /// Calls [`Self::work_finished`] when the result is dropped, even by a waker's panic.
    #[inline]
    pub(crate) fn finishing(&self, count: usize) -> impl Sized {
        struct Finishing<'a, P: Poller>(&'a Scheduler<P>, usize);
        impl<P: Poller> Drop for Finishing<'_, P> {
            #[inline]
            fn drop(&mut self) {
                if self.1 > 0 {
                    self.0.work_finished(self.1);
                }
            }
        }
        Finishing(self, count)
    }

    fn release_work(&self, count: usize) {
        if count > 0 && self.work.fetch_sub(count, AcqRel) == count {
            self.wake_all();
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.work.load(Acquire) > 0
    }
}

impl<P: Poller> Runner<'_, P> {
    #[inline]
    pub(super) fn work_started(&self) {
        if self.credit.get() == 0 {
            self.scheduler.work.fetch_add(CREDIT, Relaxed);
            self.credit.set(CREDIT);
        }
        self.credit.set(self.credit.get() - 1);
    }

    #[inline]
    pub(super) fn work_finished(&self, count: usize) {
        self.credit.set(self.credit.get() + count);
    }

    pub(super) fn settle(&self) {
        self.scheduler.release_work(self.credit.take());
    }
}
