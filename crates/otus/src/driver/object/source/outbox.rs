//! A source's messages in the order of their first polls, and the futures that wait for them.
//!
//! An entry stays until its future takes the result. Only the first that is not done, the *active*
//! one, is being sent. The outbox makes no calls: `Output` does, and tells it what came of them.

use std::io;
use std::task::Waker;

use super::message::Message;
use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::wait_queue::WaitQueue;
use crate::driver::backend::Wakeups;

#[derive(Default)]
pub(super) struct Outbox {
    pub(super) active: Option<u32>,
    pub(super) entries: WaitQueue<Entry>,
}

pub(super) struct Entry {
    pub(super) message: Message,
    pub(super) sent: usize,
    pub(super) error: Option<io::Error>,
    pub(super) waker: Option<Waker>,
    pub(super) stage: Stage,
    /// It was started by `submit`, so it will be polled when it is woken.
    pub(super) has_handler: bool,
}

/// An entry counts as work until it is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Wanted,
    /// It will fail when its request ends, unless that completes it.
    Aborting(Abort),
    /// Its future was dropped. If it has begun, it is finished all the same.
    Abandoned,
    Done,
}

impl Entry {
    #[inline(always)]
    pub(super) fn new(message: Message, waker: Option<Waker>) -> Self {
        let has_handler = ambient::has_handler();
        Self { message, sent: 0, error: None, waker, stage: Stage::Wanted, has_handler }
    }

    #[inline]
    pub(super) fn wake(&mut self, wakeups: &mut Wakeups) {
        self.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
    }
}

impl Outbox {
    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry) -> u32 {
        let ticket = self.entries.push(entry);
        self.active.get_or_insert(ticket);
        ticket
    }

    /// Marks an entry that the system does not hold as done.
    #[inline]
    pub(super) fn finish(&mut self, ticket: u32, error: Option<io::Error>, wakeups: &mut Wakeups) {
        if self.active == Some(ticket) {
            let is_open = |&ticket: &u32| {
                self.entries.get(ticket).is_some_and(|entry| entry.stage != Stage::Done)
            };
            let next = self.entries.behind(ticket).find(is_open);
            self.active = next;
        }
        let entry = self.entries.member(ticket);
        (entry.stage, entry.error) = (Stage::Done, error);
        entry.wake(wakeups);
        wakeups.finish_work();
    }

    /// Whether a result may be taken. Successes reach their handlers in the order of the queue,
    /// however the threads that wake them race.
    #[inline]
    pub(super) fn is_deliverable(&self, ticket: u32) -> bool {
        let has_handler = |ticket| self.entries.get(ticket).is_some_and(|entry| entry.has_handler);
        self.entries.get(ticket).is_some_and(|entry| {
            entry.stage == Stage::Done
                && (!entry.has_handler
                    || entry.error.is_some()
                    || !self.entries.before(ticket).is_some_and(has_handler))
        })
    }

    /// Removes an entry that is done, and wakes the next if that was waiting only for this one.
    #[inline]
    pub(super) fn take(&mut self, ticket: u32, wakeups: &mut Wakeups) -> Entry {
        let next = self.entries.behind(ticket).next();
        if let Some(next) =
            next.map(|next| self.entries.member(next)).filter(|it| it.stage == Stage::Done)
        {
            next.wake(wakeups);
        }
        self.entries.remove(ticket)
    }
}
