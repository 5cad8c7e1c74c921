//! The jobs that are ready to run, and the order in which they will.
//!
//! A run queue has one first-in, first-out level for each [`Priority`]. The highest level that has
//! jobs goes first, but after [`STREAK`] jobs in a row it lets one job of a lower level through. A
//! job does not know its priority, so whatever moves jobs between queues must keep their levels.
//!
//! Each lane has a run queue, and the global queue is two more. Dropping a job runs user code, so
//! nothing here drops one, and a queue that has jobs must not be dropped under a lock.

use std::collections::VecDeque;
use std::mem;

use crate::base::job::Job;

/// The jobs that a level may run in a row while a lower one is waiting.
const STREAK: u8 = 16;

/// How soon a job runs, among the jobs that are ready. See
/// [`Handle::with_priority`](crate::Handle::with_priority).
///
/// ```
/// use otus::Priority;
///
/// assert!(Priority::Low < Priority::default() && Priority::default() < Priority::High);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// For work that can wait, such as compaction. It is slowed, and never starved.
    Low,
    /// The priority of a plain [`Handle`](crate::Handle).
    #[default]
    Normal,
    /// For short, urgent work, such as an alarm or a heartbeat.
    High,
}

#[derive(Default)]
pub(super) struct RunQueue {
    /// By priority, from low to high.
    levels: [VecDeque<Job>; 3],
    /// For each level, the jobs that it has run in a row while a lower one was waiting.
    streaks: [u8; 3],
    /// Set whenever there are jobs that are not `Normal`. Until then there is no choice to make.
    is_mixed: bool,
}

impl RunQueue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len_from(Priority::Low)
    }

    /// The number of jobs whose priority is at least `least`.
    #[inline]
    pub(super) fn len_from(&self, least: Priority) -> usize {
        self.levels[least as usize..].iter().map(VecDeque::len).sum()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, priority: Priority, job: Job) {
        if priority != Priority::Normal {
            self.is_mixed = true;
        }
        self.levels[priority as usize].push_back(job);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Job> {
        let level = if self.is_mixed {
            &mut self.levels[self.choose() as usize]
        } else {
            &mut self.levels[Priority::Normal as usize]
        };
        level.pop_front()
    }

    /// Like `pop`, for a job that is going to another queue.
    pub(super) fn pop_with_priority(&mut self) -> Option<(Priority, Job)> {
        let priority = self.choose();
        Some((priority, self.levels[priority as usize].pop_front()?))
    }

    /// Gives the level whose turn it is, and counts that turn.
    #[cold]
    fn choose(&mut self) -> Priority {
        self.is_mixed = self.len() > self.levels[Priority::Normal as usize].len();
        for priority in [Priority::High, Priority::Normal] {
            let level = priority as usize;
            let is_lower_waiting = self.len() > self.len_from(priority);
            let streak = mem::take(&mut self.streaks[level]);
            if !self.levels[level].is_empty() && (streak < STREAK || !is_lower_waiting) {
                self.streaks[level] = if is_lower_waiting { streak + 1 } else { 0 };
                return priority;
            }
        }
        Priority::Low
    }

    /// Moves all of `other`'s jobs behind this queue's jobs of the same priority.
    pub(super) fn append(&mut self, other: &mut Self) {
        self.is_mixed |= mem::take(&mut other.is_mixed);
        let levels = self.levels.iter_mut().zip(&mut other.levels);
        for (to, from) in levels.filter(|(_, from)| !from.is_empty()) {
            if to.is_empty() { mem::swap(to, from) } else { to.append(from) }
        }
    }

    /// Moves all of `other`'s jobs ahead of this queue's jobs of the same priority.
    pub(super) fn prepend(&mut self, other: &mut Self) {
        other.append(self);
        self.append(other);
    }

    pub(super) fn shrink_to(&mut self, capacity: usize) {
        self.levels.iter_mut().for_each(|level| level.shrink_to(capacity));
    }
}
