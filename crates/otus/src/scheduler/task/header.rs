//! The part of a task that is the same for every future, and the references that keep it alive.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::state::{Next, REGISTERED, State};
use crate::base::primitives::Lock;
use crate::base::waits::Waits;
use crate::scheduler::{Place, TaskView};

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    /// The task wraps a handler: it is first polled inside `spawn`, has no join handle, and its
    /// panic unwinds out of its job.
    pub(crate) is_handler: bool,
    pub(crate) is_local: bool,
}

pub(super) struct Header {
    pub(super) state: State,
    pub(super) actions: &'static Actions,
    joiner: UnsafeCell<Option<Waker>>,
    /// Apart from what it guards, so that it shares a word with the fields below.
    joiner_lock: Lock<()>,
    pub(super) key: UnsafeCell<u32>,
    pub(super) options: Options,
    pub(super) place: Place,
    pub(super) waits: Waits,
}

impl Header {
    #[inline]
    pub(super) fn new(actions: &'static Actions, options: Options, place: Place) -> Self {
        Self {
            state: State::new(!options.is_handler),
            actions,
            joiner: UnsafeCell::new(None),
            joiner_lock: Lock::new(()),
            key: UnsafeCell::new(0),
            options,
            place,
            waits: Waits::default(),
        }
    }

    /// The caller wakes or drops what it gets, outside the lock.
    pub(super) fn replace_joiner(&self, joiner: Option<Waker>) -> Option<Waker> {
        let _guard = self.joiner_lock.lock();
        // SAFETY: the lock is held.
        unsafe { self.joiner.get().replace(joiner) }
    }
}

pub(super) type Pointer = NonNull<Header>;

pub(super) struct Actions {
    /// Gives the name of the future's type.
    pub(super) name: fn() -> &'static str,
    /// Uses up a reference. With `true`, drops the future instead of polling it.
    pub(super) step: unsafe fn(Pointer, bool),
    /// Uses up a reference.
    pub(super) schedule: unsafe fn(Pointer),
    /// Moves the result to an `Option<Result<T, TaskError>>`, or discards it if there is none.
    pub(super) take_result: unsafe fn(Pointer, Option<NonNull<()>>),
    pub(super) free: unsafe fn(Pointer),
    pub(super) holds_this_thread: unsafe fn(Pointer) -> bool,
    /// Whether this thread is the only one that runs the task.
    pub(super) runs_only_here: unsafe fn(Pointer) -> bool,
}

/// # Safety
/// `next` must come from a change of this task's state that used up a reference.
#[inline]
pub(super) unsafe fn proceed(task: Pointer, next: Next) {
    // SAFETY: in each case that reads the task, a reference is left to the caller, or it was the last.
    unsafe {
        match next {
            Next::Schedule => (task.as_ref().actions.schedule)(task),
            Next::Free => (task.as_ref().actions.free)(task),
            Next::Discard => {
                let _reference = Reference(task);
                (task.as_ref().actions.take_result)(task, None);
            }
            Next::Nothing | Next::Cancel => {}
        }
    }
}

/// One counted reference.
pub(super) struct Reference(pub(super) Pointer);

// SAFETY: the header is thread-safe, and the rules in `cell` keep a local future on its thread.
unsafe impl Send for Reference {}

impl Reference {
    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the reference keeps the cell alive.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn view(&self, now: u64) -> TaskView {
        let Header { actions, place, state, waits, .. } = self.header();
        let (activity, waiting) = (state.load().activity(), waits.read(now));
        TaskView { name: (actions.name)(), place: Some(place), activity, waiting }
    }

    /// Drops the future here, or leaves that to the thread that is polling it.
    pub(super) fn abort(self) {
        let this = ManuallyDrop::new(self);
        let step = this.header().actions.step;
        // SAFETY: the reference is handed over.
        unsafe { step(this.0, true) }
    }
}

impl Drop for Reference {
    #[inline]
    fn drop(&mut self) {
        if self.header().state.release() {
            // SAFETY: that was the last reference.
            unsafe { proceed(self.0, Next::Free) }
        }
    }
}

/// The content of a task's job. Dropping it cancels the task.
pub(super) struct Step(pub(super) ManuallyDrop<Reference>);

impl Step {
    #[inline]
    pub(super) fn into_task(self) -> Pointer {
        ManuallyDrop::new(self).0.0
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        let reference = Reference(self.0.0);
        let header = reference.header();
        if !(header.options.is_local && header.state.load().has(REGISTERED)) {
            reference.abort();
        }
    }
}

// Each waker holds a reference, or borrows its job's.
pub(super) static WAKER: RawWakerVTable = RawWakerVTable::new(
    |task| {
        // SAFETY: see above.
        unsafe { pointer(task).as_ref() }.state.acquire();
        RawWaker::new(task, &WAKER)
    },
    // SAFETY: see above.
    |task| unsafe { proceed(pointer(task), pointer(task).as_ref().state.wake()) },
    // SAFETY: see above.
    |task| unsafe { wake_by_ref(pointer(task), false) },
    |task| drop(Reference(pointer(task))),
);

#[inline]
fn pointer(task: *const ()) -> Pointer {
    NonNull::new(task.cast_mut().cast()).expect("a waker points to its task")
}

/// # Safety
/// The caller must hold a reference.
#[inline]
pub(super) unsafe fn wake_by_ref(task: Pointer, cancel: bool) {
    // SAFETY: the caller's reference keeps the cell alive, and the job gets a new one.
    unsafe {
        if task.as_ref().state.wake_by_ref(cancel) {
            proceed(task, Next::Schedule);
        }
    }
}
