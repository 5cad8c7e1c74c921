//! Where a task runs: on a scheduler directly, or through any executor.

use std::ptr;
use std::sync::Arc;

use crate::base::job::Job;
use crate::scheduler::{Poller, Scheduler};

pub(crate) trait Home: Send + Sync + 'static {
    type Poller: Poller;
    /// Whether `execute` is the scheduler's own `post`.
    const IS_SCHEDULER: bool;

    /// The scheduler on which the maker of this home has started the work that the task finishes.
    fn scheduler(&self) -> Option<&Arc<Scheduler<Self::Poller>>>;
    fn execute(&self, job: Job);

    /// The scheduler whose queues take the task's jobs directly, or null.
    #[inline]
    fn own_scheduler(&self) -> *const Scheduler<Self::Poller> {
        self.scheduler().filter(|_| Self::IS_SCHEDULER).map_or(ptr::null(), Arc::as_ptr)
    }

    /// Whether the task's jobs may need this thread, so that blocking it could deadlock.
    fn holds_this_thread(&self) -> bool {
        self.scheduler().is_some_and(|scheduler| {
            scheduler.is_owned_by_this_thread() || scheduler.running_in_this_thread()
        })
    }
}
