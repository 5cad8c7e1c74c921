//! A stream's messages in the order of their first polls, and what a failure, a cancel or a drop
//! does to each.
//!
//! An entry stays until its future takes the result. Only the first that is not done, the *active*
//! one, is being sent. The outbox makes no calls: its owner does, and tells it what came of them.
//! The owner also says whether the active entry is *held*, which means that the system may be using
//! it, or may have sent more of it than is known.
//!
//! A cancelled write stops where it is, and reports its count. A dropped one is withdrawn if it has
//! sent nothing. Otherwise it is finished, so that half a message is never left in front of the
//! next. Queued messages are entries too, which is how they keep their order among the others. They
//! outlive their futures, and a limit bounds their bytes. The failure of an entry that has no future
//! is *owed* to the next one, and is a loss if the stream ends first.

use std::io::{self, IoSlice};
use std::task::Waker;

use smallvec::SmallVec;

use super::offer::{DEFAULT_QUEUE_LIMIT, FULL_BATCH, Offer, Refusal};
use super::write::Outcome;
use crate::base::ambient;
use crate::base::error::{Abort, CancelReason, cancel_reason, is_cancelled};
use crate::base::primitives::thread_cell;
use crate::base::wait_queue::WaitQueue;
use crate::buf::Payload;
use crate::driver::backend::{Core, Wakeups};

/// The most slices that several entries may bring to one vectored call.
const MOST_GATHERED: usize = 256;
/// Room for more entries than this is not kept once the outbox is empty.
const MOST_KEPT: usize = 64;
/// A longer outbox is not checked in debug builds, where that would make each change slow.
const MOST_CHECKED: usize = 32;

thread_cell!(FINISHES_WRITES: bool = false);

/// Runs `body` such that a write which it drops is finished as if queued, even if it has not begun.
pub(crate) fn finishing_writes(body: impl FnOnce()) {
    let outer = FINISHES_WRITES.with(|cell| cell.replace(true));
    scopeguard::defer! { FINISHES_WRITES.with(|cell| cell.set(outer)); }
    body();
}

/// What an outbox needs to know of its owner's messages.
pub(crate) trait Content: Send + 'static {
    fn from_payload(payload: Payload) -> Self;
    fn payload(&self) -> Option<&Payload>;
    fn payload_mut(&mut self) -> Option<&mut Payload>;
    /// Asked after a call has succeeded.
    fn is_completed_by(&self, sent: usize, extent: Extent) -> bool;
}

/// When the future that writes a payload is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// After one call, however much that took.
    Some,
    All,
    /// As soon as the queue has room for it.
    Queued,
}

pub(crate) struct Outbox<M> {
    active: Option<u32>,
    entries: WaitQueue<Entry<M>>,
    /// The unsent bytes of the entries that the queue has taken.
    queued: usize,
    /// Boxed, since an ordinary connection never needs any of it.
    extras: Option<Box<Extras>>,
}

#[derive(Default)]
struct Extras {
    limit: Option<usize>,
    /// The first entry that waits for room in the queue. Later ones wait behind it.
    first_waiter: Option<u32>,
    owed_error: Option<io::Error>,
    /// A close has stopped an entry that has no future.
    has_dropped_bytes: bool,
    /// A close has stopped an entry in the middle.
    is_torn: bool,
}

pub(crate) struct Entry<M> {
    pub(in crate::driver) message: M,
    pub(in crate::driver) sent: usize,
    pub(in crate::driver) stage: Stage,
    extent: Extent,
    error: Option<io::Error>,
    waker: Option<Waker>,
    /// It was started by `submit`, so it will be polled when it is woken.
    has_handler: bool,
}

/// An entry counts as work until it is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Wanted,
    /// It is held, and will fail when that ends, unless it is complete by then.
    Aborting(Abort),
    /// Its future was dropped. If it has begun, it is finished all the same.
    Abandoned,
    /// The queue has taken it, and its future has yet to learn that.
    Accepted,
    /// The queue has taken it, and it has no future.
    Queued,
    Done,
}

impl<M: Content> Entry<M> {
    #[inline(always)]
    pub(in crate::driver) fn new(message: M, extent: Extent, waker: Option<Waker>) -> Self {
        let has_handler = ambient::has_handler();
        Self { message, extent, sent: 0, error: None, waker, stage: Stage::Wanted, has_handler }
    }

    pub(in crate::driver) fn is_queued(&self) -> bool {
        matches!(self.stage, Stage::Accepted | Stage::Queued)
    }

    pub(in crate::driver) fn is_complete(&self) -> bool {
        self.message.is_completed_by(self.sent, self.extent)
    }

    fn awaits_room(&self) -> bool {
        self.stage == Stage::Wanted && self.extent == Extent::Queued
    }

    /// The bytes of its payload that are still to be sent.
    pub(in crate::driver) fn unsent(&self) -> Option<usize> {
        self.message.payload().map(|payload| payload.len() - self.sent)
    }

    /// Its share of the outbox's `queued`.
    fn queued(&self) -> usize {
        self.unsent().filter(|_| self.is_queued()).unwrap_or(0)
    }

    /// Drops it here if that can run no user's code, and otherwise once the lock is released.
    fn discard(self, wakeups: &mut Wakeups) {
        if !matches!((self.message.payload(), &self.waker), (Some(Payload::Vec(_)), None)) {
            wakeups.discard(self);
        }
    }

    #[inline]
    fn wake(&mut self, wakeups: &mut Wakeups) {
        if let Some(waker) = self.waker.take() {
            wakeups.wake(waker);
        }
    }
}

impl<M> Default for Outbox<M> {
    fn default() -> Self {
        Self { active: None, entries: WaitQueue::default(), queued: 0, extras: None }
    }
}

/// For futures, and for calls that queue.
impl<M: Content> Outbox<M> {
    /// Whether a new message would have nothing ahead of it, not even an error.
    #[inline(always)]
    pub(in crate::driver) fn is_clear(&self) -> bool {
        self.entries.is_empty() && self.extras.as_ref().is_none_or(|it| it.owed_error.is_none())
    }

    #[inline]
    pub(in crate::driver) fn queued(&self) -> usize {
        self.queued
    }

    pub(in crate::driver) fn set_limit(&mut self, limit: usize, wakeups: &mut Wakeups) {
        self.extras().limit = Some(limit);
        self.accept_waiters(wakeups);
    }

    /// Adds the entry of a future, and gives its ticket.
    #[inline(always)]
    pub(in crate::driver) fn push(
        &mut self,
        core: &Core,
        entry: Entry<M>,
        wakeups: &mut Wakeups,
    ) -> u32 {
        let awaits_room = entry.awaits_room();
        let ticket = self.push_plain(core, entry);
        if awaits_room {
            self.extras().first_waiter.get_or_insert(ticket);
            self.accept_waiters(wakeups);
        }
        ticket
    }

    /// Like `push`, for an entry that does not wait for room.
    #[inline(always)]
    pub(in crate::driver) fn push_plain(&mut self, core: &Core, entry: Entry<M>) -> u32 {
        core.work_started();
        let ticket = self.entries.push(entry);
        self.active.get_or_insert(ticket);
        ticket
    }

    /// Takes a message into the queue, unless it would have to wait. With `may_merge`, a small one is
    /// copied into the last batch, if that has room and is not held.
    #[inline]
    pub(in crate::driver) fn offer(
        &mut self,
        core: &Core,
        offer: Offer<'_>,
        may_merge: bool,
        is_held: bool,
    ) -> Result<(), Refusal> {
        let len = offer.len();
        if let Some(error) = self.take_owed_error() {
            return Err(Refusal::Failed(error));
        } else if len == 0 {
            // As an entry it would take memory that no limit counts.
            return Ok(());
        } else if self.first_waiter().is_some() || !self.has_room_for(len) {
            return Err(Refusal::NotNow);
        }
        self.queued += len;
        let held = self.active.filter(|_| is_held);
        let last = self.entries.back().filter(|&last| may_merge && Some(last) != held);
        let last = last.map(|last| self.entries.member(last));
        let batch = last.filter(|it| it.stage == Stage::Queued);
        if !batch.and_then(|it| it.message.payload_mut()).is_some_and(|it| offer.append_to(it)) {
            let message = M::from_payload(offer.into_payload(may_merge));
            let entry = Entry::new(message, Extent::Queued, None);
            self.push_plain(core, Entry { stage: Stage::Queued, has_handler: false, ..entry });
        }
        self.check();
        Ok(())
    }

    /// The usual case of `offer`, for an outbox of which nothing is held: there is one batch, and the
    /// message fits it without filling it. Otherwise this does nothing.
    #[inline(always)]
    pub(in crate::driver) fn extend_lone_batch(&mut self, offer: &Offer<'_>) -> bool {
        let queued = self.queued + offer.len();
        let fits = queued < FULL_BATCH && queued <= self.limit();
        if fits
            && let Some(Entry { message, stage: Stage::Queued, .. }) = self.entries.only()
            && message.payload_mut().is_some_and(|batch| offer.append_to(batch))
        {
            self.queued = queued;
            return true;
        }
        false
    }

    /// Whether no future waits for the last entry to be sent, so that more may soon join it.
    pub(in crate::driver) fn ends_with_queued(&self) -> bool {
        self.entries.back().and_then(|last| self.entries.get(last)).is_some_and(Entry::is_queued)
    }

    /// Takes the result if it may be delivered, and otherwise has `waker` woken when it may.
    pub(super) fn collect(
        &mut self,
        ticket: u32,
        waker: &Waker,
        wakeups: &mut Wakeups,
    ) -> Option<Outcome<M>> {
        if let stage @ Stage::Accepted = &mut self.entries.member(ticket).stage {
            *stage = Stage::Queued;
            return Some(Outcome { message: None, sent: 0, error: None });
        } else if !self.is_deliverable(ticket) {
            wakeups.register(&mut self.entries.member(ticket).waker, waker);
            return None;
        }
        let Entry { message, sent, error, waker, .. } = self.take(ticket, wakeups);
        if let Some(waker) = waker {
            wakeups.discard(waker);
        }
        Some(Outcome { message: Some(message), sent, error })
    }

    /// The usual case of `collect`: the only entry has succeeded. Otherwise this does nothing.
    #[inline(always)]
    pub(in crate::driver) fn collect_only(&mut self) -> Option<Outcome<M>> {
        let entry = self.entries.only()?;
        if entry.stage != Stage::Done || entry.error.is_some() || entry.waker.is_some() {
            return None;
        }
        let Entry { message, sent, .. } = self.entries.take_only();
        self.entries.shrink_if_empty(MOST_KEPT);
        Some(Outcome { message: Some(message), sent, error: None })
    }

    /// Stops the entry of a future. One that has none is spared, since nobody could be told how far
    /// it had got.
    pub(super) fn abort(
        &mut self,
        ticket: u32,
        cause: Abort,
        is_held: bool,
        wakeups: &mut Wakeups,
    ) {
        let is_held = is_held && self.active == Some(ticket);
        match &mut self.entries.member(ticket).stage {
            stage @ Stage::Wanted if is_held => *stage = Stage::Aborting(cause),
            Stage::Wanted => self.conclude(ticket, Some(cause.into()), wakeups),
            _ => {}
        }
    }

    pub(in crate::driver) fn abort_all(
        &mut self,
        cause: Abort,
        is_held: bool,
        wakeups: &mut Wakeups,
    ) {
        // First, so that none is let into the queue as the one ahead of it leaves.
        if let Some(extras) = &mut self.extras {
            extras.first_waiter = None;
        }
        let held = self.active.filter(|_| is_held);
        for ticket in self.entries.all_tickets() {
            self.abort(ticket, cause, held == Some(ticket), wakeups);
        }
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(&mut self, ticket: u32, is_held: bool, wakeups: &mut Wakeups) {
        let is_held = is_held && self.active == Some(ticket);
        let entry = self.entries.member(ticket);
        entry.has_handler = false;
        if let Some(waker) = entry.waker.take() {
            wakeups.discard(waker);
        }
        if entry.stage == Stage::Accepted {
            entry.stage = Stage::Queued;
        } else if entry.stage == Stage::Done {
            let error = entry.error.take();
            self.note_untold_end(ticket, error);
            self.take(ticket, wakeups).discard(wakeups);
        } else if FINISHES_WRITES.with(std::cell::Cell::get) && entry.extent == Extent::All {
            entry.stage = Stage::Queued;
            self.queued += entry.queued();
        } else {
            entry.stage = Stage::Abandoned;
            if !is_held && entry.sent == 0 {
                self.conclude(ticket, None, wakeups);
            }
        }
        self.check();
    }
}

/// For the owner, which sends the entries.
impl<M: Content> Outbox<M> {
    /// Whether all its entries are done.
    #[inline]
    pub(in crate::driver) fn is_idle(&self) -> bool {
        self.active.is_none()
    }

    #[inline]
    pub(in crate::driver) fn active(&mut self) -> Option<&mut Entry<M>> {
        self.active.map(|ticket| self.entries.member(ticket))
    }

    /// The bytes that its entries have yet to send, whether they are queued or a write waits for them.
    pub(in crate::driver) fn unsent(&self) -> usize {
        let entries = self.active.into_iter().flat_map(|active| self.entries.iter_from(active));
        entries.filter_map(Entry::unsent).sum()
    }

    /// Up to `room` unsent bytes of the active entry and of those behind it, with the count of the
    /// entries that they come from.
    pub(in crate::driver) fn gather(
        &self,
        mut room: usize,
    ) -> (SmallVec<[IoSlice<'_>; 32]>, usize) {
        let (mut slices, mut count) = (SmallVec::new(), 0);
        let entries = self.active.into_iter().flat_map(|active| self.entries.iter_from(active));
        for entry in entries.filter(|entry| entry.stage != Stage::Done) {
            let Some(payload) = entry.message.payload().filter(|_| !entry.awaits_room()) else {
                break;
            };
            let before = slices.len();
            room -= payload.add_slices(&mut slices, entry.sent, room);
            if slices.len() == before || count > 0 && slices.len() > MOST_GATHERED {
                slices.truncate(before);
                break;
            }
            count += 1;
        }
        (slices, count)
    }

    /// Whether there is anything behind the active entry that `gather` could add to it.
    #[inline]
    pub(in crate::driver) fn has_several(&self) -> bool {
        self.active.is_some_and(|active| self.entries.next(active).is_some())
    }

    /// Shares out bytes that have been sent among the active entry and those behind it. None is done
    /// until it is concluded.
    pub(in crate::driver) fn count_sent(&mut self, mut count: usize, wakeups: &mut Wakeups) {
        let mut next = self.active;
        while let Some(ticket) = next.filter(|_| count > 0) {
            let entry = self.entries.member(ticket);
            if entry.stage != Stage::Done {
                let own = entry.unsent().map_or(count, |unsent| unsent.min(count));
                self.queued -= own.min(entry.queued());
                entry.sent += own;
                count -= own;
            }
            next = self.entries.next(ticket);
        }
        self.accept_waiters(wakeups);
    }

    /// The usual case of `count_sent` and `conclude_active`: the only entry is awaited, and has gone
    /// out whole in one call. Otherwise this does nothing.
    #[inline(always)]
    pub(in crate::driver) fn conclude_only(&mut self, count: usize, wakeups: &mut Wakeups) -> bool {
        let Some(entry) = self.entries.only().filter(|entry| {
            entry.stage == Stage::Wanted
                && entry.message.payload().is_some_and(|payload| payload.len() == count)
        }) else {
            return false;
        };
        entry.sent = count;
        entry.stage = Stage::Done;
        entry.wake(wakeups);
        self.active = None;
        wakeups.finish_work();
        true
    }

    /// Ends the active entry, which must not be held.
    pub(in crate::driver) fn conclude_active(
        &mut self,
        error: Option<io::Error>,
        wakeups: &mut Wakeups,
    ) {
        self.conclude(self.active.expect("an entry is active"), error, wakeups);
    }

    /// Gives up the entries that a cancel spares, even in the middle of a message. Returns whether
    /// that would include the held one, which is left to the owner.
    pub(in crate::driver) fn discard(&mut self, is_held: bool, wakeups: &mut Wakeups) -> bool {
        let is_spared = |entry: &Entry<M>| entry.is_queued() || entry.stage == Stage::Abandoned;
        // Chosen beforehand, since the room that they leave lets other messages into the queue.
        let mut tickets = self.entries.all_tickets();
        tickets.retain(|&ticket| self.entries.get(ticket).is_some_and(is_spared));
        let held = self.active.filter(|active| is_held && tickets.contains(active));
        for ticket in tickets.into_iter().filter(|&ticket| Some(ticket) != held) {
            self.conclude(ticket, None, wakeups);
        }
        held.is_some()
    }

    /// Keeps a failure for the next entry or offer, unless one is kept already.
    pub(in crate::driver) fn owe(&mut self, error: io::Error) {
        self.extras().owed_error.get_or_insert(error);
    }

    #[inline]
    pub(in crate::driver) fn take_owed_error(&mut self) -> Option<io::Error> {
        self.extras.as_mut()?.owed_error.take()
    }

    /// Whether a close has cut a message short, so that no other may follow it.
    pub(in crate::driver) fn is_torn(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.is_torn)
    }

    pub(in crate::driver) fn has_loss(&self) -> bool {
        self.extras.as_ref().is_some_and(|it| it.has_dropped_bytes || it.owed_error.is_some())
    }

    /// Why accepted bytes were not sent, if some were not and nobody has been told.
    pub(in crate::driver) fn take_loss(&mut self) -> Option<io::Error> {
        let extras = self.extras.as_mut()?;
        let was_closed = std::mem::take(&mut extras.has_dropped_bytes);
        extras.owed_error.take().or_else(|| was_closed.then(|| Abort::Closed.into()))
    }
}

impl<M: Content> Outbox<M> {
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    fn limit(&self) -> usize {
        self.extras.as_ref().and_then(|extras| extras.limit).unwrap_or(DEFAULT_QUEUE_LIMIT)
    }

    #[inline]
    fn first_waiter(&self) -> Option<u32> {
        self.extras.as_ref()?.first_waiter
    }

    #[inline]
    fn has_room_for(&self, len: usize) -> bool {
        self.queued == 0 || self.queued.saturating_add(len) <= self.limit()
    }

    /// Takes the messages that wait for room into the queue, in order, for as long as they fit.
    fn accept_waiters(&mut self, wakeups: &mut Wakeups) {
        while let Some(ticket) = self.first_waiter() {
            let entry = self.entries.member(ticket);
            if let Some(len) = entry.unsent().filter(|_| entry.awaits_room()) {
                // The bytes that fill the queue may be behind it, and then cannot go until it has.
                if !self.has_room_for(len) && self.active != Some(ticket) {
                    break;
                }
                self.queued += len;
                let entry = self.entries.member(ticket);
                entry.stage = Stage::Accepted;
                entry.has_handler = false;
                entry.wake(wakeups);
            }
            let awaits_room = |&next: &u32| self.entries.get(next).is_some_and(Entry::awaits_room);
            let next = self.entries.behind(ticket).find(awaits_room);
            self.extras().first_waiter = next;
        }
        self.check();
    }

    fn conclude(&mut self, ticket: u32, mut error: Option<io::Error>, wakeups: &mut Wakeups) {
        let Entry { stage, sent, .. } = *self.entries.member(ticket);
        if sent > 0 && error.as_ref().and_then(cancel_reason) == Some(CancelReason::Closed) {
            self.extras().is_torn = true;
        }
        let has_future = !matches!(stage, Stage::Abandoned | Stage::Queued);
        // A message that the queue has begun to send is not handed back.
        if !has_future || stage == Stage::Accepted && sent > 0 {
            self.note_untold_end(ticket, error.take());
        }
        if self.active == Some(ticket) {
            let is_open = |&next: &u32| {
                self.entries.get(next).is_some_and(|entry| entry.stage != Stage::Done)
            };
            let next = self.entries.behind(ticket).find(is_open);
            self.active = next;
        }
        let entry = self.entries.member(ticket);
        self.queued -= entry.queued();
        entry.stage = Stage::Done;
        entry.error = error;
        entry.wake(wakeups);
        wakeups.finish_work();
        self.accept_waiters(wakeups);
        if !has_future {
            self.take(ticket, wakeups).discard(wakeups);
        }
    }

    /// Sees that a failure which no future will report is not lost.
    fn note_untold_end(&mut self, ticket: u32, error: Option<io::Error>) {
        let Some(error) = error else { return };
        let entry = self.entries.member(ticket);
        let was_accepted = entry.sent > 0 || entry.is_queued();
        let is_scopes_deadline =
            error.kind() == io::ErrorKind::TimedOut && error.get_ref().is_none();
        if cancel_reason(&error) == Some(CancelReason::Closed) {
            // Even if it counts as sent: a layer's last piece does so while it is still on its way.
            if was_accepted {
                self.extras().has_dropped_bytes = true;
            }
        } else if error.raw_os_error().is_some()
            || was_accepted && !is_cancelled(&error) && !is_scopes_deadline
        {
            self.owe(error);
        }
    }

    /// Whether a result may be taken. Successes reach their handlers in the order of the queue,
    /// however the threads that wake them race.
    #[inline]
    fn is_deliverable(&self, ticket: u32) -> bool {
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
    fn take(&mut self, ticket: u32, wakeups: &mut Wakeups) -> Entry<M> {
        let next = self.entries.next(ticket).map(|next| self.entries.member(next));
        if let Some(next) = next.filter(|next| next.stage == Stage::Done) {
            next.wake(wakeups);
        }
        let entry = self.entries.remove(ticket);
        // Ordinary writes may soon overlap again, and a steady load of them must not allocate.
        let is_ordinary = entry.extent != Extent::Queued && entry.message.payload().is_some();
        self.entries.shrink_if_empty(if is_ordinary { MOST_KEPT } else { 0 });
        if self.entries.is_empty() {
            self.extras.take_if(|it| {
                it.limit.is_none()
                    && it.owed_error.is_none()
                    && !it.has_dropped_bytes
                    && !it.is_torn
            });
        }
        entry
    }

    #[inline]
    fn check(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let tickets = || std::iter::successors(self.entries.first(), |&it| self.entries.next(it));
        if tickets().nth(MOST_CHECKED).is_some() {
            return;
        }
        let entries = || tickets().filter_map(|it| Some((it, self.entries.get(it)?)));
        let queued: usize = entries().map(|(_, entry)| entry.queued()).sum();
        assert_eq!(self.queued, queued, "the quota is the unsent bytes of the queued entries");
        let first_open = entries().find(|(_, entry)| entry.stage != Stage::Done);
        assert_eq!(self.active, first_open.map(|(ticket, _)| ticket), "the first is active");
        let has_waiter = entries().any(|(ticket, _)| Some(ticket) == self.first_waiter());
        assert_eq!(has_waiter, self.first_waiter().is_some(), "the first waiter is an entry");
    }
}
