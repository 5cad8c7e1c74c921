//! What was decided under a lock but may run user code, and so waits until the lock is released.

use std::any::Any;
use std::mem;
use std::task::Waker;

use super::Core;
use crate::base::prefetch::prefetch;
use crate::base::unwind::for_all;

/// As much of a task as its wake and its next poll are likely to touch.
const TASK_BYTES: usize = 192;

#[derive(Default)]
pub(super) struct Wakeups {
    /// Kept apart so that one wake allocates nothing.
    first: Option<Waker>,
    finished_work: usize,
    more: Option<Box<More>>,
}

#[derive(Default)]
struct More {
    wakers: Vec<Waker>,
    garbage: Vec<Box<dyn Any + Send>>,
}

impl Wakeups {
    #[inline]
    pub(super) fn wake(&mut self, waker: Waker) {
        prefetch(waker.data().addr(), TASK_BYTES);
        match self.first {
            None => self.first = Some(waker),
            Some(_) => self.more.get_or_insert_default().wakers.push(waker),
        }
    }

    #[inline]
    pub(super) fn finish_work(&mut self) {
        self.finished_work += 1;
    }

    #[cold]
    pub(super) fn discard(&mut self, value: impl Any + Send) {
        self.more.get_or_insert_default().garbage.push(Box::new(value));
    }

    /// Stores `waker` in `slot`. Returns whether the slot was empty.
    #[inline]
    pub(super) fn register(&mut self, slot: &mut Option<Waker>, waker: &Waker) -> bool {
        match slot {
            None => {
                *slot = Some(waker.clone());
                return true;
            }
            Some(known) if known.will_wake(waker) => {}
            Some(known) => self.discard(mem::replace(known, waker.clone())),
        }
        false
    }

    /// Like `deliver`, but next to free when there is nothing to do.
    #[inline(always)]
    pub(super) fn deliver_last(mut self, core: &Core) {
        if self.first.is_none() && self.finished_work == 0 && self.more.is_none() {
            mem::forget(self);
        } else {
            self.deliver(core);
        }
    }

    pub(super) fn deliver(&mut self, core: &Core) {
        let _finished = core.finishing(mem::take(&mut self.finished_work));
        let Some(more) = &mut self.more else {
            return self.first.take().into_iter().for_each(Waker::wake);
        };
        for_all(self.first.take().into_iter().chain(more.wakers.drain(..)), Waker::wake);
        more.garbage.clear();
    }
}
