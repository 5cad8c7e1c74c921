//! The tasks that are waiting, so that teardown can drop them. A task is added when it first has
//! to wait; until then its job is in a queue, which teardown drops too.

use std::sync::Arc;

use super::TaskError;
use super::header::Reference;
use crate::base::primitives::Lock;
use crate::base::table::Table;
use crate::base::unwind::for_all;
use crate::scheduler::TaskView;
use crate::scheduler::trim::Trimmer;

pub(crate) type PanicHook = Arc<dyn Fn(TaskError) + Send + Sync>;

pub(in crate::scheduler) struct Tasks {
    /// `None` once closed.
    waiting: Lock<Option<Table<Reference>>>,
    pub(super) panic_hook: Option<PanicHook>,
}

impl Tasks {
    pub(in crate::scheduler) fn new(panic_hook: Option<PanicHook>) -> Self {
        Self { waiting: Lock::new(Some(Table::default())), panic_hook }
    }

    /// Returns the task's key, or `None` if the scheduler has shut down.
    pub(super) fn add(&self, task: impl FnOnce() -> Reference) -> Option<u32> {
        Some(self.waiting.lock().as_mut()?.insert(task()))
    }

    pub(super) fn remove(&self, key: u32, trimmer: &Trimmer) {
        let task = self.waiting.lock().as_mut().map(|waiting| {
            trimmer.note_table(waiting);
            waiting.remove(key)
        });
        drop(task);
    }

    pub(in crate::scheduler) fn shrink(&self) {
        if let Some(waiting) = &mut *self.waiting.lock() {
            waiting.shrink();
        }
    }

    pub(in crate::scheduler) fn view(&self, now: u64) -> Vec<TaskView> {
        self.waiting.lock().iter().flat_map(Table::iter).map(|(_, task)| task.view(now)).collect()
    }

    pub(in crate::scheduler) fn close(&self) {
        let waiting = self.waiting.lock().take();
        for_all(waiting.into_iter().flat_map(Table::into_values), |task| task.abort());
    }
}
