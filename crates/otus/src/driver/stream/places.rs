//! Places among an intake's readers that belong to no read. A file's writes and seeks take them, since
//! they share its position with its reads.
//!
//! These are called under the file's lock, so they leave their wakes to the caller.

use std::sync::Arc;
use std::task::Waker;

use super::intake::Intake;
use crate::driver::backend::Wakeups;

impl Intake {
    /// Adds a place behind the reads that have begun, unless `last` is behind them already.
    pub(in crate::driver) fn reserve_place(&self, last: Option<u32>) -> Option<u32> {
        let readers = &mut self.state.lock().readers;
        (last.is_none() || readers.last() != last).then(|| readers.push_place())
    }

    /// Once the reads before `place` are over, discards the input and gives its length. Until then,
    /// `waker` is woken when that may be so.
    ///
    /// It does not wait for a read that is no longer polled, or that a close has ended.
    pub(in crate::driver) fn take_turn(
        self: &Arc<Self>,
        place: u32,
        waker: impl FnOnce() -> Waker,
        wakeups: &mut Wakeups,
    ) -> Option<usize> {
        self.update_into(wakeups, |state, wakeups| {
            let may_begin = state.is_closed || state.readers.has_turn(place);
            let waiter = state.readers.member(place);
            if !may_begin && !waiter.is_stranded() {
                if waiter.waker.is_none() {
                    wakeups.begin_wait(&self.core, &mut waiter.waker, &waker());
                }
                return None;
            }
            waiter.note_progress(1, true);
            let input = state.inbox.take_all();
            let len = input.len();
            if input.is_holding() {
                wakeups.discard(input);
            }
            Some(len)
        })
    }

    /// Takes a place and the turn at once, if there is neither a read nor any input.
    pub(in crate::driver) fn take_turn_if_unused(&self) -> Option<u32> {
        let mut state = self.state.lock();
        (state.readers.is_empty() && !state.inbox.satisfies(1)).then(|| state.readers.push_place())
    }

    pub(in crate::driver) fn leave_place(self: &Arc<Self>, place: u32, wakeups: &mut Wakeups) {
        self.update_into(wakeups, |state, wakeups| {
            state.readers.leave(place, wakeups);
            state.awaits_supplier = false;
        });
    }
}
