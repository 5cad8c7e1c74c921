//! The reference to a task that takes its result.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::task::{Poll, Waker};

use super::TaskError;
use super::header::{Header, Pointer, proceed, wake_by_ref};
use super::state::{AWAITED, DONE};

/// The join handle. Dropping it detaches the task.
pub(crate) struct Join<T> {
    task: Pointer,
    output: PhantomData<T>,
}

// SAFETY: the handle reaches only the header and the output.
unsafe impl<T: Send> Send for Join<T> {}
// SAFETY: through `&self` it reaches only the header.
unsafe impl<T: Send> Sync for Join<T> {}
impl<T> Unpin for Join<T> {}

impl<T> Join<T> {
    /// # Safety
    /// The task's output must be `T`, and its state must count a join handle that does not exist yet.
    #[inline]
    pub(super) unsafe fn new(task: Pointer) -> Self {
        Self { task, output: PhantomData }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the handle holds a reference.
        unsafe { self.task.as_ref() }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.header().state.load().has(DONE)
    }

    pub(crate) fn holds_this_thread(&self) -> bool {
        // SAFETY: the handle holds a reference.
        unsafe { (self.header().actions.holds_this_thread)(self.task) }
    }

    pub(crate) fn cancel(&self) {
        // SAFETY: the handle holds a reference.
        unsafe { wake_by_ref(self.task, true) }
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<T, TaskError>> {
        let header = self.header();
        if !self.is_finished() {
            drop(header.replace_joiner(Some(waker.clone())));
            if !header.state.mark_awaited().has(DONE) {
                return Poll::Pending;
            }
        }
        let mut result: Option<Result<T, TaskError>> = None;
        // SAFETY: the task is done, and `T` is its output.
        unsafe { (header.actions.take_result)(self.task, Some(NonNull::from(&mut result).cast())) };
        Poll::Ready(result.expect("a task was polled after it gave its result"))
    }
}

impl<T> Drop for Join<T> {
    #[inline]
    fn drop(&mut self) {
        let Header { actions, state, .. } = self.header();
        // SAFETY: the handle holds a reference.
        if unsafe { (actions.runs_only_here)(self.task) } && state.detach_unstarted() {
            return;
        }
        if state.load().has(AWAITED) {
            drop(self.header().replace_joiner(None));
        }
        // SAFETY: `detach` decides what becomes of the handle's reference.
        unsafe { proceed(self.task, self.header().state.detach()) }
    }
}
