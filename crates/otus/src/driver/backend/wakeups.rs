//! What was decided under a lock but may run user code, and so waits until the lock is released.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use crate::base::prefetch::prefetch;
use crate::base::table::KEPT_CAPACITY;
use crate::base::unwind::for_all;
use crate::scheduler::{Poller, Scheduler};

/// As much of a task as its wake and its next poll are likely to touch.
const TASK_BYTES: usize = 192;

#[derive(Default)]
pub(crate) struct Wakeups {
    /// Kept apart so that one wake allocates nothing.
    first: Option<Waker>,
    finished_work: usize,
    more: Option<Box<More>>,
}

#[derive(Default)]
#[expect(clippy::type_complexity, reason = "it is named nowhere else")]
struct More {
    wakers: Vec<Waker>,
    garbage: Vec<Box<dyn Send>>,
    steps: VecDeque<Box<dyn FnOnce(&mut Wakeups) + Send>>,
}

impl Wakeups {
    #[inline]
    pub(in crate::driver) fn wake(&mut self, waker: Waker) {
        prefetch(waker.data().addr(), TASK_BYTES);
        match self.first {
            None => self.first = Some(waker),
            Some(_) => self.more.get_or_insert_default().wakers.push(waker),
        }
    }

    #[inline]
    pub(in crate::driver) fn finish_work(&mut self) {
        self.finished_work += 1;
    }

    #[cold]
    pub(in crate::driver) fn discard(&mut self, value: impl Send + 'static) {
        self.more.get_or_insert_default().garbage.push(Box::new(value));
    }

    /// Stores `waker` in `slot`, where it counts as work until `end_wait`.
    #[inline]
    pub(in crate::driver) fn begin_wait(
        &mut self,
        core: &Scheduler<impl Poller>,
        slot: &mut Option<Waker>,
        waker: &Waker,
    ) {
        if slot.is_none() {
            core.work_started();
        }
        self.register(slot, waker);
    }

    /// Wakes a waiter that counts as work, if there is one.
    #[inline]
    pub(in crate::driver) fn end_wait(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.wake(waker);
            self.finish_work();
        }
    }

    /// Leaves `step`, which may take locks, until the caller has released its own.
    pub(in crate::driver) fn defer(&mut self, step: impl FnOnce(&mut Self) + Send + 'static) {
        self.more.get_or_insert_default().steps.push_back(Box::new(step));
    }

    #[inline]
    pub(in crate::driver) fn register(&mut self, slot: &mut Option<Waker>, waker: &Waker) {
        if !slot.as_ref().is_some_and(|known| known.will_wake(waker))
            && let Some(replaced) = slot.replace(waker.clone())
        {
            self.discard(replaced);
        }
    }

    /// Like `deliver`, but next to free when there is nothing to do.
    #[inline(always)]
    pub(in crate::driver) fn deliver_last(mut self, core: &Scheduler<impl Poller>) {
        if self.first.is_none() && self.finished_work == 0 && self.more.is_none() {
            mem::forget(self);
        } else {
            self.deliver(core);
        }
    }

    pub(in crate::driver) fn deliver(&mut self, core: &Scheduler<impl Poller>) {
        // A loop, since one step may defer the next, and so on without limit.
        while let Some(step) = self.more.as_mut().and_then(|more| more.steps.pop_front()) {
            step(self);
        }
        let _finished = core.finishing(mem::take(&mut self.finished_work));
        let Some(more) = &mut self.more else {
            return self.first.take().into_iter().for_each(Waker::wake);
        };
        for_all(self.first.take().into_iter().chain(more.wakers.drain(..)), Waker::wake);
        more.garbage.clear();
        // A lane uses its own again and again, and must not keep the room that a burst needed.
        let room = more.wakers.capacity().max(more.garbage.capacity()).max(more.steps.capacity());
        if room > KEPT_CAPACITY {
            self.more = None;
        }
    }
}
