//! The unit of work: a closure that runs once or is dropped, stored inline when it is small.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::ambient;

type Word = MaybeUninit<*mut ()>;
type Storage = [Word; 3];

/// A handler, or one step of a task, on its way through an [`Executor`](crate::Executor).
///
/// Dropping a job drops its handler unrun, or cancels its task.
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    actions: &'static Actions,
    /// Separate words, so that a job moves in registers. Copied as one block just after it was
    /// written in parts, it would stall the processor.
    first: Word,
    second: Word,
    third: Word,
}

// SAFETY: a handler is `Send`, or its maker has promised that the job stays on its thread.
unsafe impl Send for Job {}
// SAFETY: a shared reference does not reach the handler.
unsafe impl Sync for Job {}

struct Actions {
    run: unsafe fn(Word, Word, Word),
    discard: unsafe fn(Word, Word, Word),
    is_continuation: bool,
}

impl Job {
    /// Wraps `handler`.
    #[inline]
    pub fn new(handler: impl FnOnce() + Send + 'static) -> Self {
        // SAFETY: the handler is `Send`.
        unsafe { Self::unchecked::<_, false>(handler) }
    }

    #[inline]
    pub(crate) fn continuation(handler: impl FnOnce() + Send + 'static) -> Self {
        // SAFETY: the handler is `Send`.
        unsafe { Self::unchecked::<_, true>(handler) }
    }

    /// # Safety
    /// Unless `F` is `Send`, the job must be run or dropped on this thread.
    #[inline]
    pub(crate) unsafe fn unchecked<F: FnOnce() + 'static, const CONTINUES: bool>(f: F) -> Self {
        if fits::<F>() {
            Self::inline::<_, CONTINUES>(f)
        } else {
            Self::inline::<_, CONTINUES>(Box::new(f))
        }
    }

    #[inline]
    fn inline<F: FnOnce() + 'static, const CONTINUES: bool>(f: F) -> Self {
        assert!(fits::<F>());
        let mut storage: Storage = [Word::uninit(); 3];
        // SAFETY: `F` fits the storage in size and alignment.
        unsafe { storage.as_mut_ptr().cast::<F>().write(f) };
        let actions = const {
            &Actions {
                // SAFETY: the storage holds an `F`, and a job calls just one of its actions, once.
                run: |a, b, c| unsafe { [a, b, c].as_ptr().cast::<F>().read()() },
                // SAFETY: as above.
                discard: |a, b, c| drop(unsafe { [a, b, c].as_ptr().cast::<F>().read() }),
                is_continuation: CONTINUES,
            }
        };
        let [first, second, third] = storage;
        Self { actions, first, second, third }
    }

    /// Runs the job on this thread, outside any cancel scope that the caller is in.
    #[inline(always)]
    pub fn run(self) {
        let job = ManuallyDrop::new(self);
        // SAFETY: the actions match the storage, and `Drop` will not use it again.
        ambient::isolated(|| unsafe { (job.actions.run)(job.first, job.second, job.third) });
    }

    /// Whether the job carries on from the one that queued it (it came from
    /// [`defer`](crate::Executor::defer)), so that waking another thread for it gains nothing.
    pub fn is_continuation(&self) -> bool {
        self.actions.is_continuation
    }
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
}

impl Drop for Job {
    fn drop(&mut self) {
        // SAFETY: the actions match the storage, which `run` has not consumed.
        unsafe { (self.actions.discard)(self.first, self.second, self.third) }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("is_continuation", &self.is_continuation()).finish()
    }
}
