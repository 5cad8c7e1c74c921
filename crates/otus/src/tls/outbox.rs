//! A stream's writes, queued messages, flushes and shutdowns, in the order of their first polls.
//!
//! An entry stays until it is done and its future, if it has one, has taken the result. Bytes are
//! first *sealed*, which means encrypted into numbered records, and then *sent*, which means that the
//! transport has taken those records. What is sealed cannot be taken back, because a record that is
//! left out makes every later one unreadable. Nothing here does I/O: the `Sender` does.

use std::io::{self, IoSlice};
use std::task::Waker;

use smallvec::SmallVec;

use super::session::Session;
use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::wait_queue::WaitQueue;
use crate::buf::Payload;
use crate::driver::quota::{Offer, Quota, Refusal};

/// The most plaintext that is encrypted ahead of the transport.
const PIECE: usize = 64 * 1024;

pub(super) enum Message {
    Write(Payload),
    /// Like `Write`, but its future ends as soon as the queue has room for it.
    Queued(Payload),
    Flush,
    Shutdown,
}

impl Message {
    fn payload(&self) -> Option<&Payload> {
        match self {
            Self::Write(payload) | Self::Queued(payload) => Some(payload),
            Self::Flush | Self::Shutdown => None,
        }
    }

    pub(super) fn into_payload(self) -> Payload {
        match self {
            Self::Write(payload) | Self::Queued(payload) => payload,
            Self::Flush | Self::Shutdown => unreachable!("only a write asks for its payload"),
        }
    }
}

/// A message, back from the outbox.
pub(super) struct Outcome {
    pub(super) message: Message,
    pub(super) count: usize,
    pub(super) result: io::Result<()>,
}

struct Entry {
    message: Message,
    sealed: usize,
    sent: usize,
    stage: Stage,
    has_future: bool,
    /// It was started by `submit`, so it will be polled when it is woken.
    has_handler: bool,
    waker: Option<Waker>,
}

enum Stage {
    AwaitingRoom,
    Sending,
    Done(io::Result<()>),
}

impl Entry {
    fn new(message: Message, stage: Stage, has_future: bool) -> Self {
        let has_handler =
            ambient::has_handler() && has_future && !matches!(message, Message::Queued(_));
        Self { message, sealed: 0, sent: 0, stage, has_future, has_handler, waker: None }
    }

    fn len(&self) -> usize {
        self.message.payload().map_or(0, Payload::len)
    }

    fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done(_))
    }

    /// Whether the queue has taken it, so that it counts against the limit.
    fn is_queued(&self) -> bool {
        matches!((&self.message, &self.stage), (Message::Queued(_), Stage::Sending))
    }

    /// Whether its future is waiting for a result that it does not have yet.
    fn is_awaited(&self) -> bool {
        self.has_future && !self.is_done() && !self.is_queued()
    }
}

/// Wakes, and drops of users' values, which wait until the outbox's lock is released.
#[derive(Default)]
pub(super) struct Deferred {
    /// Kept apart so that one wake allocates nothing.
    first: Option<Waker>,
    replaced: Option<Waker>,
    more: Option<Box<(Vec<Waker>, Vec<Message>)>>,
}

impl Deferred {
    #[inline]
    fn wake(&mut self, waker: Option<Waker>) {
        match (&self.first, waker) {
            (_, None) => {}
            (None, waker) => self.first = waker,
            (Some(_), Some(waker)) => self.more.get_or_insert_default().0.push(waker),
        }
    }

    fn discard(&mut self, message: Message) {
        // A batch has no owner of a user's.
        if !matches!(message, Message::Queued(Payload::Vec(_))) {
            self.more.get_or_insert_default().1.push(message);
        }
    }

    #[inline]
    pub(super) fn run(self) {
        self.first.into_iter().for_each(Waker::wake);
        if let Some(more) = self.more {
            more.0.into_iter().for_each(Waker::wake);
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// The closing alert is sealed, and the transport is to be shut down once that is sent.
    Closing,
    Closed,
}

#[derive(Default)]
pub(super) struct Outbox {
    entries: WaitQueue<Entry>,
    /// The first entry that is not done.
    active: Option<u32>,
    quota: Quota,
    pub(super) phase: Phase,
    /// Why nothing more can be sent.
    failure: Option<(io::ErrorKind, String)>,
    /// The transport has an operation of ours, or the protocol has records of its own for one.
    pub(super) has_backlog: bool,
    /// The senders have been woken since the last step began.
    pub(super) is_step_due: bool,
    /// Counts the entries that have ended, so that a linger can tell that it is a new one.
    pub(super) finished: u32,
    /// That of the task which sends what no future is waiting for.
    pub(super) task_waker: Option<Waker>,
}

/// For futures.
impl Outbox {
    /// Takes a message into the queue, unless it would have to wait.
    pub(super) fn offer(&mut self, offer: Offer<'_>) -> Result<(), Refusal> {
        if let Some(error) = self.refusal() {
            return Err(Refusal::Failed(error));
        }
        self.quota.reserve(offer.len())?;
        // Sealing copies, so a batch may grow even while its start is being sent.
        if let Some(last) = self.entries.back()
            && let Entry { message: Message::Queued(batch), has_future: false, .. } =
                self.entries.member(last)
            && offer.append_to(batch)
        {
            return Ok(());
        }
        let entry = Entry::new(Message::Queued(offer.into_payload(true)), Stage::Sending, false);
        let ticket = self.entries.push(entry);
        self.active.get_or_insert(ticket);
        Ok(())
    }

    /// Adds the message of a future, and gives its ticket.
    pub(super) fn push(&mut self, message: Message, deferred: &mut Deferred) -> u32 {
        let is_for_queue = matches!(message, Message::Queued(_));
        let stage = if is_for_queue { Stage::AwaitingRoom } else { Stage::Sending };
        let ticket = self.entries.push(Entry::new(message, stage, true));
        self.active.get_or_insert(ticket);
        if let Some(error) = if is_for_queue { self.refusal() } else { self.earlier_failure() } {
            self.finish(ticket, Err(error), deferred);
        } else if is_for_queue {
            self.quota.first_waiter.get_or_insert(ticket);
            self.accept_waiters(deferred);
        }
        ticket
    }

    /// Whether a future may have its result. Successes reach their handlers in order, however the
    /// threads that wake them race.
    fn is_deliverable(&self, ticket: u32) -> bool {
        let has_handler = |ticket| self.entries.get(ticket).is_some_and(|entry| entry.has_handler);
        self.entries.get(ticket).is_some_and(|entry| match entry.stage {
            Stage::Done(Ok(())) if entry.has_handler => {
                !self.entries.before(ticket).is_some_and(has_handler)
            }
            _ => !entry.is_awaited(),
        })
    }

    pub(super) fn collect(&mut self, ticket: u32, deferred: &mut Deferred) -> Option<Outcome> {
        if !self.is_deliverable(ticket) {
            return None;
        } else if let entry = self.entries.member(ticket)
            && entry.is_queued()
        {
            // The message stays, and nobody asks for it back after a success.
            entry.has_future = false;
            return Some(Outcome { message: Message::Flush, count: 0, result: Ok(()) });
        }
        let Entry { message, sealed, stage, .. } = self.remove(ticket, deferred);
        let Stage::Done(result) = stage else { unreachable!("it is neither awaited nor queued") };
        Some(Outcome { message, count: sealed, result })
    }

    /// Whether the future has its result, or can do nothing to get it sooner.
    pub(super) fn is_settled(&self, ticket: u32) -> bool {
        !self.entries.get(ticket).is_some_and(Entry::is_awaited)
    }

    /// Has `waker` woken when there is a result or a step to take, which may be so already.
    pub(super) fn register(&mut self, ticket: u32, waker: Waker, deferred: &mut Deferred) {
        if self.is_deliverable(ticket) || self.is_step_due && !self.is_settled(ticket) {
            deferred.wake(Some(waker));
        } else {
            deferred.replaced = self.entries.member(ticket).waker.replace(waker);
        }
    }

    /// Stops a future's message where it is. What the queue has taken is spared.
    pub(super) fn abort(&mut self, ticket: u32, cause: Abort, deferred: &mut Deferred) {
        if !self.is_settled(ticket) {
            self.finish(ticket, Err(cause.into()), deferred);
        }
    }

    pub(super) fn cancel_all(&mut self, deferred: &mut Deferred) {
        // From the back, or a message could be given the room that an earlier one was waiting for.
        for ticket in self.entries.all_tickets().into_iter().rev() {
            self.abort(ticket, Abort::Cancelled, deferred);
        }
    }

    /// Called when a future is dropped. Its message is withdrawn unless it has begun.
    pub(super) fn abandon(&mut self, ticket: u32, deferred: &mut Deferred) {
        let entry = self.entries.member(ticket);
        (entry.has_future, entry.has_handler, deferred.replaced) =
            (false, false, entry.waker.take());
        if entry.is_done() {
            let message = self.remove(ticket, deferred).message;
            deferred.discard(message);
        } else if entry.sealed == 0 && !entry.is_queued() {
            self.finish(ticket, Ok(()), deferred);
        }
    }

    pub(super) fn queued(&self) -> usize {
        self.quota.queued
    }

    pub(super) fn set_limit(&mut self, limit: usize, deferred: &mut Deferred) {
        self.quota.limit = limit;
        self.accept_waiters(deferred);
    }

    fn earlier_failure(&self) -> Option<io::Error> {
        let (kind, cause) = self.failure.as_ref()?;
        Some(io::Error::new(*kind, format!("TLS: an earlier write failed: {cause}")))
    }

    /// Why no more bytes are taken, if they are not.
    fn refusal(&self) -> Option<io::Error> {
        self.earlier_failure().or_else(|| (self.phase != Phase::Open).then(after_shutdown))
    }

    /// Takes the messages that wait for room into the queue, in order, for as long as they fit.
    fn accept_waiters(&mut self, deferred: &mut Deferred) {
        let awaits_room = |entry: &Entry| matches!(entry.stage, Stage::AwaitingRoom);
        while let Some(ticket) = self.quota.first_waiter {
            let entry = self.entries.member(ticket);
            if awaits_room(entry) {
                if !self.quota.has_room_for(entry.len()) {
                    return;
                }
                self.quota.queued += entry.len();
                entry.stage = Stage::Sending;
                deferred.wake(entry.waker.take());
            }
            let is_next = |&next: &u32| self.entries.get(next).is_some_and(awaits_room);
            self.quota.first_waiter = self.entries.behind(ticket).find(is_next);
        }
    }

    fn finish(&mut self, ticket: u32, result: io::Result<()>, deferred: &mut Deferred) {
        if self.active == Some(ticket) {
            let is_open = |&next: &u32| self.entries.get(next).is_some_and(|it| !it.is_done());
            self.active = self.entries.behind(ticket).find(is_open);
            self.finished = self.finished.wrapping_add(1);
        }
        let entry = self.entries.member(ticket);
        if entry.is_queued() {
            self.quota.queued -= entry.len() - entry.sent;
        }
        entry.stage = Stage::Done(result);
        deferred.wake(entry.waker.take());
        let has_future = entry.has_future;
        self.accept_waiters(deferred);
        if !has_future {
            let message = self.remove(ticket, deferred).message;
            deferred.discard(message);
        }
    }

    /// Also wakes the next entry, if that was waiting only for this one.
    fn remove(&mut self, ticket: u32, deferred: &mut Deferred) -> Entry {
        let next = self.entries.behind(ticket).next();
        if let Some(next) = next.map(|next| self.entries.member(next)).filter(|it| it.is_done()) {
            deferred.wake(next.waker.take());
        }
        let mut entry = self.entries.remove(ticket);
        deferred.wake(entry.waker.take());
        self.entries.shrink_if_empty(0);
        entry
    }
}

/// For the sender.
impl Outbox {
    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// The active entry and those behind it that are not done.
    fn open_entries(&self) -> impl Iterator<Item = (u32, &Entry)> {
        let tickets =
            self.active.into_iter().flat_map(|it| [it].into_iter().chain(self.entries.behind(it)));
        let entries = tickets.filter_map(|ticket| Some((ticket, self.entries.get(ticket)?)));
        entries.filter(|(_, entry)| !entry.is_done())
    }

    /// Whether there is something to send that no future can be relied on to send.
    pub(super) fn needs_task(&self) -> bool {
        let active = self.active.and_then(|ticket| self.entries.get(ticket));
        self.quota.queued > 0 || active.map_or(self.has_backlog, |entry| !entry.is_awaited())
    }

    /// Whether all that holds the stream up is a dropped or cancelled write, or the protocol.
    pub(super) fn is_unattended(&self) -> bool {
        !self.open_entries().next().is_some_and(|(_, entry)| entry.is_queued())
            && !self.open_entries().any(|(_, entry)| entry.is_awaited())
    }

    /// Wakes those who can take the sender's next step: the first waiting future, and the task.
    pub(super) fn wake_senders(&mut self, deferred: &mut Deferred) {
        self.is_step_due = true;
        let first = self.open_entries().find(|(_, entry)| entry.waker.is_some()).map(|(it, _)| it);
        deferred.wake(first.and_then(|ticket| self.entries.member(ticket).waker.take()));
        deferred.wake(self.task_waker.take());
    }

    /// Notes that all that has been sealed is sent, and finishes the entries that waited for it.
    pub(super) fn note_sent(&mut self, deferred: &mut Deferred) {
        while let Some(ticket) = self.active {
            let entry = self.entries.member(ticket);
            if entry.is_queued() {
                self.quota.queued -= entry.sealed - entry.sent;
            }
            entry.sent = entry.sealed;
            let result = match (&entry.message, self.phase) {
                _ if matches!(entry.stage, Stage::AwaitingRoom) => break,
                (Message::Shutdown, Phase::Open) | (_, Phase::Closing) => break,
                _ if entry.sent == entry.len() => Ok(()),
                (_, Phase::Open) => break,
                (Message::Queued(_), Phase::Closed) => {
                    return self.fail(after_shutdown(), deferred);
                }
                (_, Phase::Closed) => Err(after_shutdown()),
            };
            self.finish(ticket, result, deferred);
        }
        self.accept_waiters(deferred);
    }

    /// Encrypts the next piece, in which messages share records, and gives its length. Call it
    /// after `note_sent`.
    pub(super) fn seal(&mut self, session: &mut Session) -> io::Result<usize> {
        let (Some(active), Phase::Open) = (self.active, self.phase) else { return Ok(0) };
        if matches!(self.entries.member(active).message, Message::Shutdown) {
            session.protocol.send_close_notify();
            self.phase = Phase::Closing;
            return Ok(0);
        }
        let (mut slices, mut room) = (SmallVec::<[IoSlice<'_>; 8]>::new(), PIECE);
        for (_, entry) in self.open_entries() {
            let (Some(payload), Stage::Sending, 1..) =
                (entry.message.payload(), &entry.stage, room)
            else {
                break;
            };
            slices.extend_from_slice(&payload.slices(entry.sealed, room));
            room -= room.min(payload.len() - entry.sealed);
        }
        let sealed = if slices.is_empty() { 0 } else { session.seal(&slices)? };
        drop(slices);
        let (mut next, mut left) = (Some(active), sealed);
        while let Some(ticket) = next.filter(|_| left > 0) {
            let entry = self.entries.member(ticket);
            let share = if entry.is_done() { 0 } else { left.min(entry.len() - entry.sealed) };
            (entry.sealed, left) = (entry.sealed + share, left - share);
            next = self.entries.behind(ticket).next();
        }
        Ok(sealed)
    }

    /// Fails every entry and every later one. The first future that waits gets `error` itself.
    pub(super) fn fail(&mut self, error: io::Error, deferred: &mut Deferred) {
        self.failure = Some((error.kind(), error.to_string()));
        (self.has_backlog, self.quota.first_waiter) = (false, None);
        let mut original = Some(error);
        while let Some(ticket) = self.active {
            let entry = self.entries.member(ticket);
            entry.sealed = entry.sent;
            let error = original.take_if(|_| entry.has_future).or_else(|| self.earlier_failure());
            self.finish(ticket, error.map_or(Ok(()), Err), deferred);
        }
    }
}

fn after_shutdown() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "TLS: a write after shutdown")
}
