//! Work that is not `Send`.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;

use super::operation::with_handler;
use super::traits::Through;
use super::{Handle, Operation, Task, trace};
use crate::base::job::Job;
use crate::scheduler::Priority;
use crate::scheduler::task::{self, Options, box_if_large};

/// The handle of a [`LocalContext`](crate::LocalContext) on its own thread, which also takes work
/// that is not `Send`. It derefs to the [`Handle`] that other threads can use.
///
/// It cannot leave that thread, and nor can a result that is not `Send`:
///
/// ```compile_fail,E0277
/// fn send(local: otus::LocalHandle) {
///     std::thread::spawn(move || drop(local));
/// }
/// ```
///
/// ```compile_fail,E0277
/// fn send(local: otus::LocalHandle) {
///     let task = local.spawn_local(async { std::rc::Rc::new(0) });
///     std::thread::spawn(move || drop(task));
/// }
/// ```
#[derive(Clone, Debug)]
pub struct LocalHandle {
    handle: Handle,
    stays_here: PhantomData<*const ()>,
}

// Only the owner runs a local scheduler's jobs, and drops them at teardown. A job posted after that
// is dropped by its poster, which here is the owner too.
impl LocalHandle {
    pub(crate) fn new(handle: Handle) -> Self {
        assert!(handle.core.is_owned_by_this_thread());
        Self { handle, stays_here: PhantomData }
    }

    /// Like [`Executor::post`](crate::Executor::post).
    #[inline]
    #[cfg_attr(feature = "tracing", track_caller)]
    pub fn post_local(&self, handler: impl FnOnce() + 'static) {
        let handler = trace::handler("post", handler);
        // SAFETY: this thread owns the scheduler.
        self.core.post(unsafe { Job::unchecked::<_, false>(handler) });
    }

    /// Like [`Executor::spawn`](crate::Executor::spawn).
    #[inline]
    #[track_caller]
    pub fn spawn_local<F: Future + 'static>(&self, future: F) -> Task<F::Output> {
        let options = Options { is_handler: false, is_local: true };
        box_if_large!(future: F => {
            let future = trace::task("spawn", None, future);
            // SAFETY: this thread owns the scheduler.
            Task::new(unsafe { task::spawn_unchecked(self.home(), future, options) })
        })
    }

    /// Like [`spawn_local`](Self::spawn_local), at a [priority](Handle::with_priority).
    #[track_caller]
    pub fn spawn_local_with_priority<F: Future + 'static>(
        &self,
        priority: Priority,
        future: F,
    ) -> Task<F::Output> {
        let home = Through::new(&self.with_priority(priority));
        let options = Options { is_handler: false, is_local: true };
        box_if_large!(future: F => {
            let future = trace::task("spawn", None, future);
            // SAFETY: this thread owns the scheduler, and the home gives its jobs to no other.
            Task::new(unsafe { task::spawn_unchecked(home, future, options) })
        })
    }

    /// Like [`Executor::submit`](crate::Executor::submit).
    #[inline]
    #[track_caller]
    pub fn submit_local<O: Operation>(
        &self,
        operation: O,
        handler: impl FnOnce(O::Output) + 'static,
    ) {
        let options = Options { is_handler: true, is_local: true };
        box_if_large!(operation: O => {
            let future = with_handler(operation, handler);
            // SAFETY: this thread owns the scheduler.
            unsafe { task::spawn_unchecked(self.home(), future, options) };
        });
    }
}

impl Deref for LocalHandle {
    type Target = Handle;

    #[inline]
    fn deref(&self) -> &Handle {
        &self.handle
    }
}
