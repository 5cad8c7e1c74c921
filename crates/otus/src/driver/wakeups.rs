//! What was decided under a lock but may run user code, and so waits until the lock is released.

use std::any::Any;
use std::task::Waker;
use std::{iter, mem};

use super::Core;
use crate::base::unwind::for_all;

#[derive(Default)]
pub(super) struct Wakeups {
    /// Kept apart so that one wake allocates nothing.
    first: Option<Waker>,
    rest: Vec<Waker>,
    finished_work: usize,
    garbage: Vec<Box<dyn Any + Send>>,
}

impl Wakeups {
    #[inline]
    pub(super) fn wake(&mut self, waker: Waker) {
        match self.first {
            None => self.first = Some(waker),
            Some(_) => self.rest.push(waker),
        }
    }

    #[inline]
    pub(super) fn finish_work(&mut self) {
        self.finished_work += 1;
    }

    #[cold]
    pub(super) fn discard(&mut self, value: impl Any + Send) {
        self.garbage.push(Box::new(value));
    }

    /// Stores `waker` in `slot`. Returns whether the slot was empty.
    #[inline]
    pub(super) fn register(&mut self, slot: &mut Option<Waker>, waker: &Waker) -> bool {
        match slot {
            Some(known) if known.will_wake(waker) => false,
            _ => slot.replace(waker.clone()).map(|replaced| self.discard(replaced)).is_none(),
        }
    }

    #[inline]
    pub(super) fn deliver(&mut self, core: &Core) {
        let _finished = core.finishing(mem::take(&mut self.finished_work));
        match self.first.take() {
            Some(only) if self.rest.is_empty() => only.wake(),
            Some(first) => for_all(iter::once(first).chain(self.rest.drain(..)), Waker::wake),
            None => {}
        }
        if !self.garbage.is_empty() {
            self.garbage.clear();
        }
    }
}
