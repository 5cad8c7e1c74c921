//! The tasks that are waiting, so that teardown can drop them. A task is added when it first has
//! to wait; until then its job is in a queue, which teardown drops too.

use slab::Slab;

use super::TaskError;
use super::header::Reference;
use crate::base::primitives::Lock;
use crate::base::unwind::for_all;
use crate::scheduler::TaskView;
use crate::scheduler::trim::{Trimmer, shrink_table};

pub(crate) type PanicHook = Box<dyn Fn(TaskError) + Send + Sync>;

pub(in crate::scheduler) struct Tasks {
    /// `None` once closed.
    waiting: Lock<Option<Slab<Reference>>>,
    pub(super) panic_hook: Option<PanicHook>,
}

impl Tasks {
    pub(in crate::scheduler) fn new(panic_hook: Option<PanicHook>) -> Self {
        Self { waiting: Lock::new(Some(Slab::new())), panic_hook }
    }

    /// Returns the task's key, or `None` if the scheduler has shut down.
    pub(super) fn add(&self, task: impl FnOnce() -> Reference) -> Option<u32> {
        let key = self.waiting.lock().as_mut()?.insert(task());
        Some(u32::try_from(key).expect("fewer than 2^32 tasks"))
    }

    pub(super) fn remove(&self, key: u32, trimmer: &Trimmer) {
        let task = self.waiting.lock().as_mut().map(|waiting| {
            trimmer.note_table(waiting);
            waiting.remove(key as usize)
        });
        drop(task);
    }

    pub(in crate::scheduler) fn shrink(&self) {
        if let Some(waiting) = &mut *self.waiting.lock() {
            shrink_table(waiting);
        }
    }

    pub(in crate::scheduler) fn view(&self, now: u64) -> Vec<TaskView> {
        self.waiting.lock().iter().flatten().map(|(_, task)| task.view(now)).collect()
    }

    pub(in crate::scheduler) fn close(&self) {
        let waiting = self.waiting.lock().take();
        for_all(waiting.into_iter().flatten(), |(_, task)| task.abort());
    }
}
