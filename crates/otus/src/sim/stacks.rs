//! The stacks of simulated threads, and switching between them.

use std::cell::RefCell;
use std::sync::Arc;
use std::{io, mem, thread};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use super::current::{self, Process, Thread};
use crate::base::unwind::catch;
use crate::base::{ambient, grace};
use crate::executor::presence;
use crate::scheduler::task::TaskError;

/// As much as `std` gives a thread. Only the pages that are used take memory.
const STACK_BYTES: usize = 2 << 20;
const MOST_SPARE_STACKS: usize = 64;

thread_local! {
    /// Mapping a stack, and touching its pages, would take most of a short simulation's time.
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// The threads that have started and not ended, by their numbers.
#[derive(Default)]
pub(super) struct Stacks(Vec<Option<Coroutine<bool, (), (), DefaultStack>>>);

/// Runs `body` with none of the state that Otus keeps for each thread, and then puts that back. All
/// switches of stacks are made inside this, so no thread ever sees another's.
pub(super) fn set_aside<R>(body: impl FnOnce() -> R) -> R {
    let body = || grace::suspended(body);
    current::set_aside(|| {
        crate::scheduler::set_aside(|| presence::set_aside(|| ambient::set_aside(body)))
    })
}

/// Runs a part of a test or of a host's program, and gives its panic as an error.
pub(super) fn attempt<T>(body: impl FnOnce() -> T) -> io::Result<T> {
    catch(body).map_err(|panic| io::Error::other(TaskError::panicked(panic)))
}

impl Stacks {
    pub(super) fn add(
        &mut self,
        process: Arc<Process>,
        id: usize,
        body: impl FnOnce() + 'static,
    ) -> io::Result<()> {
        let spare = SPARE_STACKS.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let stack = spare.map_or_else(|| DefaultStack::new(STACK_BYTES), Ok)?;
        let coroutine = Coroutine::with_stack(stack, move |yielder, _| {
            let suspend = || set_aside(|| yielder.suspend(()));
            current::run_as(&Thread { process: process.clone(), id }, &suspend, || {
                if let Err(error) = attempt(body) {
                    process.fail(error);
                }
            });
        });
        if self.0.len() <= id {
            self.0.resize_with(id + 1, || None);
        }
        self.0[id] = Some(coroutine);
        Ok(())
    }

    /// False if the thread has yet to be chosen, or if there was no memory for its stack.
    pub(super) fn has(&self, id: usize) -> bool {
        self.0.get(id).is_some_and(Option::is_some)
    }

    /// Runs a thread until it waits. Returns whether it has ended.
    #[inline(always)]
    pub(super) fn resume(&mut self, id: usize) -> bool {
        let slot = &mut self.0[id];
        let coroutine = slot.as_mut().expect("the thread has a stack");
        let CoroutineResult::Return(()) = coroutine.resume(thread::panicking()) else {
            return false;
        };
        let stack = slot.take().expect("it was just resumed").into_stack();
        _ = SPARE_STACKS.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            (spare.len() < MOST_SPARE_STACKS).then(|| spare.push(stack))
        });
        true
    }

    /// Has a thread of a crashed process unwind. Returns false if a destructor waits for another.
    pub(super) fn unwind(&mut self, id: usize) -> bool {
        self.0[id].take_if(|coroutine| !coroutine.started()).is_some() || self.resume(id)
    }

    /// Gives up on a thread whose destructors will never finish.
    pub(super) fn leak(&mut self, id: usize) {
        mem::forget(self.0[id].take());
        current::note_leak();
    }
}
