//! A source's messages in the order of their first polls, and the futures that wait for them.
//!
//! An entry stays until its future takes the result. Only the first that is not done, the *active*
//! one, is being sent. The outbox makes no calls: `Output` does, and tells it what came of them.
//!
//! Queued writes are entries too, which is how they keep their order among the others. They outlive
//! their futures, and a quota bounds their bytes.

use std::io::{self, IoSlice};
use std::task::Waker;

use smallvec::SmallVec;

use super::message::{Extent, Message};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::wait_queue::WaitQueue;
use crate::buf::Payload;
use crate::driver::backend::Wakeups;
use crate::driver::object::quota::{FULL_BATCH, Offer, Quota, Refusal};
use crate::driver::os::MOST_PER_CALL;

/// The most entries that share one vectored call.
const MOST_GATHERED: usize = 256;
/// Room for more entries than this is not kept once the outbox is empty.
const MOST_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Outbox {
    pub(super) active: Option<u32>,
    pub(super) entries: WaitQueue<Entry>,
    /// Present only while anything is queued, or a limit is set.
    pub(super) quota: Option<Box<Quota>>,
}

pub(super) struct Entry {
    pub(super) message: Message,
    pub(super) extent: Extent,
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
    /// The queue has taken it, and its future has yet to learn that.
    Accepted,
    /// The queue has taken it, and it has no future.
    Queued,
    Done,
}

impl Entry {
    #[inline(always)]
    pub(super) fn new(message: Message, extent: Extent, waker: Option<Waker>) -> Self {
        let has_handler = ambient::has_handler();
        Self { message, extent, sent: 0, error: None, waker, stage: Stage::Wanted, has_handler }
    }

    pub(super) fn is_queued(&self) -> bool {
        matches!(self.stage, Stage::Accepted | Stage::Queued)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.message.is_completed_by(self.sent, self.extent)
    }

    fn awaits_room(&self) -> bool {
        self.stage == Stage::Wanted && self.extent == Extent::Queued
    }

    /// The bytes of its payload that are still to be sent.
    pub(super) fn unsent(&self) -> Option<usize> {
        self.message.payload().map(|payload| payload.len() - self.sent)
    }

    /// Drops it here if that can run no user's code, and otherwise once the lock is released.
    pub(super) fn discard(self, wakeups: &mut Wakeups) {
        if !matches!((&self.message, &self.waker), (Message::Bytes(Payload::Vec(_)), None)) {
            wakeups.discard(self);
        }
    }

    #[inline]
    pub(super) fn wake(&mut self, wakeups: &mut Wakeups) {
        self.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
    }
}

impl Outbox {
    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry, wakeups: &mut Wakeups) -> u32 {
        let awaits_room = entry.awaits_room();
        let ticket = self.push_plain(entry);
        if awaits_room {
            self.quota.get_or_insert_default().first_waiter.get_or_insert(ticket);
            self.accept_waiters(wakeups);
        }
        ticket
    }

    /// Like `push`, for an entry that does not wait for room.
    #[inline(always)]
    pub(super) fn push_plain(&mut self, entry: Entry) -> u32 {
        let ticket = self.entries.push(entry);
        self.active.get_or_insert(ticket);
        ticket
    }

    /// Takes a message into the queue, unless it would have to wait. With `may_merge` it is copied
    /// into the last batch, if it fits and `in_flight` is not that batch's ticket. Returns whether
    /// it became an entry of its own.
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        offer: Offer<'_>,
        may_merge: bool,
        in_flight: Option<u32>,
    ) -> Result<bool, Refusal> {
        self.quota.get_or_insert_default().reserve(offer.len())?;
        let last = self.entries.back().filter(|&last| may_merge && Some(last) != in_flight);
        if let Some(Entry { message: Message::Bytes(batch), stage: Stage::Queued, .. }) =
            last.map(|last| self.entries.member(last))
            && offer.append_to(batch)
        {
            return Ok(false);
        }
        let entry = Entry::new(Message::Bytes(offer.into_payload(may_merge)), Extent::Queued, None);
        self.push_plain(Entry { stage: Stage::Queued, has_handler: false, ..entry });
        Ok(true)
    }

    /// The usual case of `enqueue`, for an outbox of which the system holds nothing: there is one
    /// batch, and the message fits it without filling it. Otherwise this does nothing.
    #[inline(always)]
    pub(super) fn extend_lone_batch(&mut self, offer: &Offer<'_>) -> bool {
        if let (
            Some(quota),
            Some(Entry { message: Message::Bytes(batch), stage: Stage::Queued, .. }),
        ) = (&mut self.quota, self.entries.only())
            && let queued = quota.queued + offer.len()
            && queued <= quota.limit.min(FULL_BATCH - 1)
            && offer.append_to(batch)
        {
            quota.queued = queued;
            return true;
        }
        false
    }

    /// Takes the first entry if it has succeeded, and its removal concerns nobody else.
    #[inline(always)]
    pub(super) fn take_if_sent(&mut self, ticket: u32) -> Option<Entry> {
        let is_sent = |entry: &Entry| {
            entry.stage == Stage::Done && entry.error.is_none() && entry.waker.is_none()
        };
        if !self.entries.is_front(ticket) || !self.entries.front().is_some_and(is_sent) {
            return None;
        } else if self.entries.only().is_some() {
            let entry = self.entries.take_only();
            self.entries.shrink_if_empty(MOST_KEPT);
            return Some(entry);
        }
        let needs_no_wake = |next: &Entry| next.waker.is_none() || next.stage != Stage::Done;
        let next = self.entries.get(self.entries.next(ticket)?);
        next.is_some_and(needs_no_wake).then(|| self.entries.remove(ticket))
    }

    pub(super) fn queued(&self) -> usize {
        self.quota.as_ref().map_or(0, |quota| quota.queued)
    }

    /// Takes the messages that wait for room into the queue, in order, for as long as they fit.
    pub(super) fn accept_waiters(&mut self, wakeups: &mut Wakeups) {
        let Some(quota) = &mut self.quota else { return };
        while let Some(ticket) = quota.first_waiter {
            let entry = self.entries.member(ticket);
            if let Some(len) = entry.unsent().filter(|_| entry.awaits_room()) {
                if !quota.has_room_for(len) {
                    return;
                }
                quota.queued += len;
                (entry.stage, entry.has_handler) = (Stage::Accepted, false);
                entry.wake(wakeups);
            }
            quota.first_waiter = self
                .entries
                .behind(ticket)
                .find(|&next| self.entries.get(next).is_some_and(Entry::awaits_room));
        }
        self.quota.take_if(|quota| quota.is_unused());
    }

    /// Adds to the count of what the active entry has sent.
    pub(super) fn count_sent(&mut self, ticket: u32, count: usize, wakeups: &mut Wakeups) {
        let entry = self.entries.member(ticket);
        entry.sent += count;
        if let Some(quota) = self.quota.as_mut().filter(|_| entry.is_queued()) {
            quota.queued -= count;
            self.accept_waiters(wakeups);
        }
    }

    /// The bytes of the active entry and of those behind it, if several can share a vectored call.
    pub(super) fn gather(&self, active: u32) -> Option<SmallVec<[IoSlice<'_>; 32]>> {
        self.entries.behind(active).next()?;
        let (mut slices, mut room, mut count) = (SmallVec::new(), MOST_PER_CALL, 0);
        for entry in self.entries.iter_from(active).filter(|entry| entry.stage != Stage::Done) {
            let Some(payload) = entry.message.payload().filter(|_| !entry.awaits_room()) else {
                break;
            };
            let before = slices.len();
            room -= payload.add_slices(&mut slices, entry.sent, room);
            if slices.len() == before || slices.len() > MOST_GATHERED {
                slices.truncate(before);
                break;
            }
            count += 1;
        }
        (count > 1).then_some(slices)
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
        let forgone = entry.unsent().filter(|_| entry.is_queued());
        (entry.stage, entry.error) = (Stage::Done, error);
        entry.wake(wakeups);
        wakeups.finish_work();
        if let Some(quota) = &mut self.quota {
            quota.queued -= forgone.unwrap_or(0);
            self.accept_waiters(wakeups);
        }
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
        let entry = self.entries.remove(ticket);
        // Ordinary writes may soon overlap again, and a steady load of them must not allocate.
        let is_ordinary = entry.extent != Extent::Queued
            && !matches!(entry.message, Message::Flush | Message::Shutdown);
        self.entries.shrink_if_empty(if is_ordinary { MOST_KEPT } else { 0 });
        entry
    }
}
