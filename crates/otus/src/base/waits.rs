//! What each task of a simulated host waits for, so that a deadlock can be explained.
//!
//! Tasks and operations are named by their types. Without the feature `sim`, all of this vanishes.

use std::task::Poll;

#[cfg(feature = "sim")]
use {
    super::lock::Lock,
    crate::sim::current::{is_inside, with_pending_operations},
    smallvec::SmallVec,
    std::any::type_name,
    std::collections::BTreeMap,
    std::{iter, ptr},
};

/// Polls an operation of the type `O`.
#[inline(always)]
#[cfg_attr(not(feature = "sim"), expect(clippy::extra_unused_type_parameters))]
pub(crate) fn operation<O, T>(poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
    #[cfg(feature = "sim")]
    let start = with_pending_operations(|pending, _| pending.len());
    let outcome = poll();
    #[cfg(feature = "sim")]
    if let Some(start) = start {
        note_operation(start, outcome.is_pending().then_some(type_name::<O>()));
    }
    outcome
}

/// Like [`operation`], for one that is made of no others and has been polled already.
#[inline(always)]
pub(crate) fn simple_operation<O, T>(outcome: Poll<T>) -> Poll<T> {
    if outcome.is_pending() {
        _ = operation::<O, ()>(|| Poll::Pending);
    }
    outcome
}

/// Polls a task, or a future that a thread blocks on, of the type `F`. `id` tells it from the others.
#[inline(always)]
#[cfg_attr(not(feature = "sim"), expect(unused_variables, clippy::extra_unused_type_parameters))]
pub(crate) fn task<F, T>(id: usize, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
    #[cfg(feature = "sim")]
    let start = with_pending_operations(|pending, _| pending.len());
    let outcome = poll();
    #[cfg(feature = "sim")]
    if let Some(start) = start {
        note_task(id, start, outcome.is_pending().then_some(type_name::<F>()));
    }
    outcome
}

/// Called for a task that is dropped before it has ended.
#[inline(always)]
#[cfg_attr(not(feature = "sim"), expect(unused_variables))]
pub(crate) fn forget(id: usize) {
    #[cfg(feature = "sim")]
    if is_inside() {
        note_task(id, usize::MAX, None);
    }
}

/// An operation stands for the ones that it is made of, which have been noted since `start`.
#[cfg(feature = "sim")]
#[inline]
fn note_operation(start: usize, name: Option<&'static str>) {
    with_pending_operations(|pending, _| {
        pending.truncate(start);
        if let Some(name) = name {
            pending.push(name);
        }
    });
}

#[cfg(feature = "sim")]
#[inline(never)]
fn note_task(id: usize, start: usize, name: Option<&'static str>) {
    with_pending_operations(|pending, tasks| {
        let (mut tasks, operations) = (tasks.0.lock(), pending.get(start..).unwrap_or_default());
        // A task mostly waits for the same thing again, which the addresses of the names show.
        let is_same = |task: &WaitingTask, name| {
            ptr::eq(task.name, name)
                && task.operations.len() == operations.len()
                && iter::zip(&task.operations, operations).all(|(old, new)| ptr::eq(*old, *new))
        };
        match name {
            Some(name) if tasks.get(&id).is_some_and(|task| is_same(task, name)) => {}
            Some(name) => _ = tasks.insert(id, WaitingTask { name, operations: operations.into() }),
            None => _ = tasks.remove(&id),
        }
        pending.truncate(start);
    });
}

#[cfg(feature = "sim")]
#[derive(Default)]
pub(crate) struct WaitingTasks(Lock<BTreeMap<usize, WaitingTask>>);

#[cfg(feature = "sim")]
#[derive(Clone)]
pub(crate) struct WaitingTask {
    pub(crate) name: &'static str,
    /// Those that were pending at its last poll.
    pub(crate) operations: SmallVec<[&'static str; 2]>,
}

#[cfg(feature = "sim")]
impl WaitingTasks {
    /// In no particular order.
    pub(crate) fn all(&self) -> Vec<WaitingTask> {
        self.0.lock().values().cloned().collect()
    }
}
