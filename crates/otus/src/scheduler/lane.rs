//! One runner's queue and share of the driver, kept where the others can reach them.

use std::collections::VecDeque;

use super::Poller;
use super::bell::{Bell, Parker};
use super::tally::Tally;
use crate::base::job::Job;
use crate::base::primitives::Lock;
use crate::base::primitives::atomic::Ordering::{Acquire, Relaxed};
use crate::base::primitives::atomic::{AtomicBool, AtomicUsize};

#[repr(align(128))] // Keeps two runners' hot words off one cache line.
pub(super) struct Lane<P: Poller> {
    pub(super) index: usize,
    pub(super) io: P::Lane,
    pub(super) bell: Bell,
    pub(super) parker: Parker,
    pub(super) tally: Tally,
    /// Changes only under the scheduler's `idle` lock.
    pub(super) claimed: AtomicBool,
    /// Only the lane's runner adds to the queue.
    jobs: Lock<VecDeque<Job>>,
    len: AtomicUsize,
    /// Set by a patrol and cleared by the runner between batches: still set at the next patrol, it
    /// means that the runner is stuck.
    pub(super) suspected: AtomicBool,
}

impl<P: Poller> Lane<P> {
    pub(super) fn new(index: usize, io: P::Lane) -> Self {
        Self {
            index,
            io,
            bell: Bell::new(),
            parker: Parker::default(),
            tally: Tally::default(),
            claimed: AtomicBool::new(false),
            jobs: Lock::new(VecDeque::new()),
            len: AtomicUsize::new(0),
            suspected: AtomicBool::new(false),
        }
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.claimed.load(Acquire)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline]
    pub(super) fn with_jobs<R>(&self, change: impl FnOnce(&mut VecDeque<Job>) -> R) -> R {
        let mut jobs = self.jobs.lock();
        let result = change(&mut jobs);
        self.len.store(jobs.len(), Relaxed);
        result
    }
}
