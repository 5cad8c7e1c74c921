//! The jobs that are ready to run, in the order in which they will.
//!
//! Each lane has a run queue, and the global queue is two more. Dropping a job runs user code, so
//! nothing here drops one, and a queue that has jobs must not be dropped under a lock.

use std::collections::VecDeque;
use std::mem;

use crate::base::job::Job;

#[derive(Default)]
pub(super) struct RunQueue(VecDeque<Job>);

impl RunQueue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, job: Job) {
        self.0.push_back(job);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Job> {
        self.0.pop_front()
    }

    /// Moves all of `other`'s jobs behind this queue's.
    pub(super) fn append(&mut self, other: &mut Self) {
        let (to, from) = (&mut self.0, &mut other.0);
        if to.is_empty() && !from.is_empty() { mem::swap(to, from) } else { to.append(from) }
    }

    /// Moves all of `other`'s jobs ahead of this queue's.
    pub(super) fn prepend(&mut self, other: &mut Self) {
        other.append(self);
        self.append(other);
    }

    pub(super) fn shrink_to(&mut self, capacity: usize) {
        self.0.shrink_to(capacity);
    }
}
