//! The memory of a task, and who may touch it.
//!
//! - `stage` belongs to the thread that set `RUNNING` until the task is done; then to the join
//!   handle, or to the finishing thread if the handle was gone.
//! - `key` belongs to the thread that set `RUNNING`.
//! - The cell is freed with its last reference.
//!
//! A local task's future is touched only by its scheduler's thread: no other runs its jobs, and a
//! job that another thread drops leaves the future to the registry, which teardown empties.
//! Should teardown ever miss one, another thread leaks it rather than drop it.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe, Location};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};

use scopeguard::defer;

use super::TaskError;
use super::header::{Actions, Header, Options, Pointer, Reference, Step, WAKER, proceed};
use super::home::Home;
use super::join::Join;
use super::state::{AWAITED, CANCELLED, JOINABLE, Next, REGISTERED};
use crate::base::ambient;
use crate::base::job::Job;
use crate::scheduler::{Count, Priority, entry};

#[repr(C)]
struct Cell<F: Future, H> {
    header: Header,
    home: H,
    stage: UnsafeCell<Stage<F>>,
}

enum Stage<F: Future> {
    Future(F),
    Result(Result<F::Output, TaskError>),
    Empty,
}

/// Starts a task. A handler's task gives no join handle.
#[inline]
#[track_caller]
pub(crate) fn spawn<F, H: Home>(home: H, future: F, options: Options) -> Option<Join<F::Output>>
where
    F: Future<Output: Send> + Send + 'static,
{
    // SAFETY: the future and its output are `Send`.
    unsafe { spawn_unchecked(home, future, options) }
}

/// # Safety
/// Unless `F` and its output are `Send`, `options.is_local` must be set, and `home` must give
/// its jobs to a local scheduler of this thread.
#[inline]
#[track_caller]
pub(crate) unsafe fn spawn_unchecked<F: Future + 'static, H: Home>(
    home: H,
    future: F,
    options: Options,
) -> Option<Join<F::Output>> {
    if let Some(scheduler) = home.scheduler().filter(|_| !options.is_handler) {
        scheduler.count(Count::TasksStarted);
    }
    let header = Header::new(&Cell::<F, H>::ACTIONS, options, Location::caller());
    let cell = Box::new(Cell { header, home, stage: UnsafeCell::new(Stage::Future(future)) });
    let task: Pointer = NonNull::from(Box::leak(cell)).cast();
    if options.is_handler {
        // SAFETY: the cell has this type, and the first job's reference is ours.
        ambient::for_handler(|| unsafe { Cell::<F, H>::step(task, false) });
        return None;
    }
    // SAFETY: as above, and so is the join handle's.
    unsafe {
        let join = Join::new(task);
        Cell::<F, H>::schedule(task);
        Some(join)
    }
}

// In each function here, `task` points to a live `Cell<F, H>` on which the caller holds a reference.
impl<F: Future + 'static, H: Home> Cell<F, H> {
    const ACTIONS: Actions = Actions {
        name: std::any::type_name::<F>,
        step: Self::step,
        schedule: Self::schedule,
        take_result: Self::take_result,
        free: Self::free,
        // SAFETY: as for the functions below.
        holds_this_thread: |task| unsafe { task.cast::<Self>().as_ref() }.home.holds_this_thread(),
        runs_only_here: |task| {
            // SAFETY: as above.
            let scheduler = unsafe { task.cast::<Self>().as_ref() }.home.own_scheduler();
            entry::with_runner_of(scheduler, |runner| runner.is_some_and(|runner| runner.is_sole()))
        },
    };

    #[inline]
    unsafe fn schedule(task: Pointer) {
        // SAFETY: used only while the job's reference, or the one added below, is held. No borrow
        // outlasts those, since another thread may then free the cell.
        let cell = move || unsafe { task.cast::<Self>().as_ref() };
        let step = Step(ManuallyDrop::new(Reference(task)));
        // SAFETY: the cell has this type.
        let run = move || unsafe { Self::step(step.into_task(), false) };
        // Each branch makes its own job, which then stays in registers on the first.
        entry::with_runner_of(cell().home.own_scheduler(), |runner| match runner {
            Some(runner) => runner.push(Priority::Normal, Job::new(run)),
            None => {
                // Another thread may finish the task while `execute` is still using its home.
                cell().header.state.acquire();
                let _alive = Reference(task);
                cell().home.execute(Job::new(run));
            }
        });
    }

    unsafe fn step(task: Pointer, cancel: bool) {
        let reference = Reference(task);
        // SAFETY: used only while `reference` is held.
        let cell = unsafe { task.cast::<Self>().as_ref() };
        let Some(state) = cell.header.state.start(cancel) else { return };
        let mut registered = state.has(REGISTERED);
        let mut result = Err(TaskError::CANCELLED);
        if !state.has(CANCELLED) {
            // SAFETY: this thread set `RUNNING`.
            match unsafe { cell.poll(task, registered) } {
                Poll::Ready(outcome) => result = outcome,
                // SAFETY: as above.
                Poll::Pending if unsafe { cell.register(task, &mut registered) } => {
                    match cell.header.state.pause() {
                        Next::Cancel => {}
                        next => {
                            mem::forget(reference);
                            // SAFETY: `pause` has decided what becomes of the reference.
                            return unsafe { proceed(task, next) };
                        }
                    }
                }
                Poll::Pending => {}
            }
        }
        // SAFETY: this thread still has `RUNNING`.
        unsafe { cell.finish(result, registered) }
    }

    /// Requires `RUNNING`.
    #[inline]
    unsafe fn poll(&self, task: Pointer, registered: bool) -> Poll<Result<F::Output, TaskError>> {
        // SAFETY: the waker borrows the job's reference, and is not dropped.
        let waker = ManuallyDrop::new(unsafe { Waker::new(task.as_ptr().cast(), &WAKER) });
        // SAFETY: `RUNNING` gives access to the stage.
        let Stage::Future(future) = (unsafe { &mut *self.stage.get() }) else {
            unreachable!("a task that is not done has its future")
        };
        // SAFETY: the cell never moves, and the future is dropped in place.
        let future = unsafe { Pin::new_unchecked(future) };
        let Header { options, place, waits, .. } = &self.header;
        // A handler's task is first polled within the job that submits it.
        let place = (registered || !options.is_handler).then_some(*place);
        let poll = || future.poll(&mut Context::from_waker(&waker));
        match panic::catch_unwind(AssertUnwindSafe(|| match self.home.scheduler() {
            Some(scheduler) => scheduler.poll_observed(place, waits, poll),
            None => poll(),
        })) {
            Ok(poll) => poll.map(Ok),
            Err(payload) => Poll::Ready(Err(TaskError::panicked(payload))),
        }
    }

    /// Returns false if the scheduler has shut down. Requires `RUNNING`.
    #[inline]
    unsafe fn register(&self, task: Pointer, registered: &mut bool) -> bool {
        let Some(scheduler) = self.home.scheduler().filter(|_| !*registered) else { return true };
        let Some(key) = scheduler.tasks.add(|| {
            self.header.state.register();
            Reference(task)
        }) else {
            return false;
        };
        // SAFETY: `RUNNING` gives access to the key.
        unsafe { *self.header.key.get() = key };
        *registered = true;
        true
    }

    /// Requires `RUNNING`.
    #[inline]
    unsafe fn finish(&self, mut result: Result<F::Output, TaskError>, registered: bool) {
        let scheduler = self.home.scheduler();
        defer! { scheduler.inspect(|scheduler| scheduler.release()); }
        let stage = self.stage.get();
        // SAFETY: `RUNNING` gives access to the stage, which is written again whatever happens.
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| unsafe { stage.drop_in_place() }));
        let superseded = dropped
            .err()
            .map(|payload| mem::replace(&mut result, Err(TaskError::panicked(payload))));
        // SAFETY: as above.
        unsafe { stage.write(Stage::Result(result)) };
        if registered && let Some(scheduler) = scheduler {
            // SAFETY: `RUNNING` gives access to the key.
            scheduler.tasks.remove(unsafe { *self.header.key.get() }, &scheduler.trimmer);
        }
        if let Some(scheduler) = scheduler.filter(|_| !self.header.options.is_handler) {
            scheduler.count(Count::TasksFinished);
        }
        let state = self.header.state.finish();
        if !state.has(JOINABLE) {
            // SAFETY: with no join handle, the result is this thread's.
            unsafe { self.discard_result() };
        } else if state.has(AWAITED) {
            self.header.replace_joiner(None).into_iter().for_each(Waker::wake);
        }
        drop(superseded);
    }

    /// Requires the right to the result.
    #[inline]
    unsafe fn discard_result(&self) {
        // SAFETY: the caller's promise. The future is gone, so nothing pinned moves.
        let error = match unsafe { self.stage.get().replace(Stage::Empty) } {
            Stage::Result(Err(error)) => error,
            #[cfg(feature = "sim")]
            Stage::Result(Ok(output)) => {
                return crate::sim::current::report_if_error(&output, self.header.place);
            }
            _ => return,
        };
        if self.header.options.is_handler {
            if let Some(payload) = error.into_panic() {
                panic::resume_unwind(payload);
            }
        } else if error.is_panic()
            && let Some(hook) =
                self.home.scheduler().and_then(|scheduler| scheduler.tasks.panic_hook.as_ref())
        {
            hook(error);
        }
    }

    unsafe fn take_result(task: Pointer, destination: Option<NonNull<()>>) {
        // SAFETY: the join handle calls this once the task is done, with a place of the right type.
        unsafe {
            let cell = task.cast::<Self>().as_ref();
            let Some(destination) = destination else { return cell.discard_result() };
            if let Stage::Result(result) = cell.stage.get().replace(Stage::Empty) {
                destination.cast().write(Some(result));
            }
        }
    }

    /// Requires the last reference.
    #[inline]
    unsafe fn has_future_of_another_thread(&self) -> bool {
        self.header.options.is_local
            // SAFETY: nobody else can reach the stage.
            && matches!(unsafe { &*self.stage.get() }, Stage::Future(_))
            && !self.home.scheduler().is_some_and(|scheduler| scheduler.is_owned_by_this_thread())
    }

    unsafe fn free(task: Pointer) {
        let cell = task.cast::<Self>();
        // SAFETY: the last reference is gone, and `spawn` made the cell as a box.
        unsafe {
            if cell.as_ref().has_future_of_another_thread() {
                // The memory stays too, because the future is pinned.
                return;
            }
            drop(Box::from_raw(cell.as_ptr()));
        }
    }
}
