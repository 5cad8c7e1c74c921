//! A file's requests: whose turn it is, and what a cancel or a drop does to each.
//!
//! Streamed requests take turns, and positioned ones run side by side. Nothing here makes a call.
//! A request that needs one is listed as *due*, and comes back through `after_call`.
//!
//! A queued write is a streamed request that outlives its future. No cancel reaches it.

use std::collections::VecDeque;
use std::io::{self, SeekFrom};
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use slab::Slab;

use super::backlog::Unwritten;
use super::position::Position;
use crate::base::ambient;
use crate::base::error::Abort;
use crate::base::wait_queue::WaitQueue;
use crate::driver::backend::{Backlog, Receipt, SharedBacklog, Wakeups};
use crate::driver::object::quota::{FULL_BATCH, Offer, Quota, Refusal};
use crate::driver::os::file::{Action, File, Request};

/// No system has larger offsets, and to some a larger one means something else.
const LAST_OFFSET: u64 = i64::MAX as u64;

/// A file that is idle keeps room for this many requests.
const KEPT_CAPACITY: usize = 256;

pub(super) struct Requests {
    pub(super) position: Position,
    entries: Slab<Entry>,
    /// The entries that have or await the turn.
    turns: WaitQueue<usize>,
    /// The entries whose next call is to be made.
    due: VecDeque<usize>,
    /// The entries whose calls are to be cancelled. An id may have passed to another since.
    pub(super) to_cancel: Vec<usize>,
    unfinished: usize,
    /// A streamed request follows those that began before it.
    positioned_writes: Backlog,
    context_backlog: SharedBacklog,
    pub(super) quota: Quota,
    /// The turn is held back until the present batch of jobs ends, so that records share a call.
    pub(super) is_corked: bool,
    /// The failure of a dropped write or sync, owed to the next one.
    owed_error: Option<io::Error>,
}

/// Counts as work until it is done.
struct Entry {
    /// `None` while a call has it.
    request: Option<Box<Request>>,
    is_write: bool,
    stage: Stage,
    /// Its ticket in `turns`.
    turn: Option<u32>,
    /// In `positioned_writes`: the number of such a write, or the mark that a streamed request awaits.
    number: u64,
    /// It is a write that is queued or dropped.
    unwritten: Option<Unwritten>,
    waker: Option<Waker>,
    aborted: Option<Abort>,
    /// Its future is gone.
    is_abandoned: bool,
    /// How many of the quota's bytes are its own, once the queue has taken it.
    queued: Option<usize>,
    /// It will keep the turn until its result is taken.
    keeps_turn: bool,
    /// What a read was given of the bytes that were put back.
    borrowed: Bytes,
}

enum Stage {
    AwaitingTurn,
    Due,
    /// There is no receipt while the polling thread reads from the cache.
    InFlight(Option<Receipt>),
    Done,
}

impl Entry {
    /// The length of a write that waits for room in the queue.
    fn awaited_room(&self) -> Option<usize> {
        let request = self.request.as_ref().filter(|request| request.is_queued)?;
        (self.queued.is_none() && self.aborted.is_none()).then_some(request.most)
    }

    /// Whether a request that is not over should make another call.
    fn is_wanted(&self) -> bool {
        // A dropped write that has begun is finished, so that it leaves no half of a record.
        let has_begun_write =
            |request: &Request| matches!(request.action, Action::Write) && request.moved > 0;
        self.aborted.is_none()
            || self.is_abandoned && self.request.as_deref().is_some_and(has_begun_write)
    }
}

impl Requests {
    pub(super) fn new(offset: u64, context_backlog: SharedBacklog) -> Self {
        Self {
            position: Position { offset, ..Position::default() },
            entries: Slab::new(),
            turns: WaitQueue::default(),
            due: VecDeque::new(),
            to_cancel: Vec::new(),
            unfinished: 0,
            positioned_writes: Backlog::default(),
            context_backlog,
            quota: Quota::default(),
            is_corked: false,
            owed_error: None,
        }
    }

    /// Frees the tables that a burst has made large, once it is over.
    pub(super) fn trim(&mut self) {
        if self.entries.is_empty() && self.entries.capacity() > KEPT_CAPACITY {
            self.entries = Slab::new();
            self.turns = WaitQueue::default();
            self.due = VecDeque::new();
        }
    }

    pub(super) fn are_finished(&self) -> bool {
        self.unfinished == 0
    }

    /// Takes on the request of a future, and gives its id.
    pub(super) fn admit(&mut self, request: Box<Request>, wakeups: &mut Wakeups) -> usize {
        let awaits_room = request.is_queued;
        self.is_corked &= !request.is_streamed;
        let id = self.insert(request);
        let turn = self.entries[id].turn;
        if awaits_room {
            self.quota.first_waiter = self.quota.first_waiter.or(turn);
            self.accept_waiters(wakeups);
        }
        if turn.is_none() {
            self.begin(id);
        }
        id
    }

    fn insert(&mut self, request: Box<Request>) -> usize {
        self.unfinished += 1;
        let id = self.entries.vacant_key();
        self.entries.insert(Entry {
            turn: request.is_streamed.then(|| self.turns.push(id)),
            number: match is_positioned_write(&request) {
                true => self.positioned_writes.begin(),
                false => self.positioned_writes.mark(),
            },
            unwritten: None,
            // Handlers then run in order, however the threads that wake them race.
            keeps_turn: ambient::has_handler() && !request.is_queued,
            is_write: matches!(request.action, Action::Write),
            request: Some(request),
            stage: Stage::AwaitingTurn,
            waker: None,
            aborted: None,
            is_abandoned: false,
            queued: None,
            borrowed: Bytes::new(),
        })
    }

    /// Takes a message into the queue, unless it would have to wait. Returns whether it became an
    /// entry of its own.
    pub(super) fn enqueue(
        &mut self,
        offer: Offer<'_>,
        file: &Option<Arc<File>>,
    ) -> Result<bool, Refusal> {
        self.owed_error.take().map_or(Ok(()), |error| Err(Refusal::Failed(error)))?;
        let len = offer.len();
        self.quota.reserve(len)?;
        self.is_corked =
            (self.is_corked || self.turns.is_empty()) && self.quota.queued < FULL_BATCH;
        let last = self.turns.back().map(|turn| &mut self.entries[*self.turns.member(turn)]);
        if let Some(Entry {
            request: Some(batch),
            stage: Stage::AwaitingTurn,
            is_abandoned: true,
            queued: Some(queued),
            ..
        }) = last
            && offer.append_to(&mut batch.buffer)
        {
            (batch.most, *queued) = (batch.most + len, *queued + len);
            return Ok(false);
        }
        let mut request = Request::queued_write(offer.into_payload(true));
        request.file = file.clone();
        let id = self.insert(request);
        let entry = &mut self.entries[id];
        entry.queued = Some(len);
        entry.is_abandoned = true;
        entry.unwritten = Some(Unwritten::new(&self.context_backlog));
        Ok(true)
    }

    /// Takes the writes that wait for room into the queue, in order, for as long as they fit.
    pub(super) fn accept_waiters(&mut self, wakeups: &mut Wakeups) {
        while let Some(turn) = self.quota.first_waiter {
            let entry = &mut self.entries[*self.turns.member(turn)];
            if let Some(len) = entry.awaited_room() {
                if !self.quota.has_room_for(len) {
                    return;
                }
                self.quota.queued += len;
                entry.queued = Some(len);
                entry.unwritten = Some(Unwritten::new(&self.context_backlog));
                entry.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
            }
            let awaits_room = |&next: &u32| {
                self.turns.get(next).is_some_and(|&id| self.entries[id].awaited_room().is_some())
            };
            self.quota.first_waiter = self.turns.behind(turn).find(awaits_room);
        }
    }

    /// Gives a request what it could not have before its turn, and makes it due.
    fn begin(&mut self, id: usize) {
        let entry = &mut self.entries[id];
        let request = entry.request.as_mut().expect("no call has it");
        let invalid = |reason| Some(io::Error::new(io::ErrorKind::InvalidInput, reason));
        let position = &mut self.position;
        match request.action {
            Action::Read if request.is_streamed => {
                entry.keeps_turn = true;
                entry.borrowed = position.unread.split_to(request.most.min(position.unread.len()));
                request.supply(&entry.borrowed);
                request.offset = position.offset;
            }
            Action::Write if request.is_streamed => request.offset = position.apparent(),
            Action::Write if request.appends() => {
                request.error = invalid("a file that appends cannot be written at an offset")
            }
            Action::Seek(SeekFrom::End(_)) => entry.keeps_turn = true,
            Action::Seek(SeekFrom::Start(offset)) => {
                (entry.keeps_turn, request.offset) = (true, offset);
                request.record(Ok(0));
            }
            Action::Seek(SeekFrom::Current(step)) => {
                entry.keeps_turn = true;
                match position.apparent().checked_add_signed(step) {
                    Some(offset) => request.offset = offset,
                    None => request.error = invalid("the position would be before the start"),
                }
                request.record(Ok(0));
            }
            Action::Flush => request.record(Ok(0)),
            // These must follow the earlier writes, but need not hold up the later ones.
            Action::Sync { .. } | Action::Metadata(_) | Action::Stat(_) => {
                _ = entry.turn.take().map(|turn| self.turns.remove(turn))
            }
            _ => {}
        }
        if request.offset > LAST_OFFSET {
            request.error = invalid("the offset is larger than any file");
        }
        if answers_for_writes(request) && request.error.is_none() {
            request.error = self.owed_error.take();
        }
        entry.stage = Stage::Due;
        self.due.push_back(id);
    }

    /// The next request that needs a call. It finishes those that are over, and passes the turn on.
    pub(super) fn next_call(&mut self, wakeups: &mut Wakeups) -> Option<(usize, Box<Request>)> {
        loop {
            if let Some(&id) = self.turns.front().filter(|_| !self.is_corked)
                && matches!(self.entries[id].stage, Stage::AwaitingTurn)
                && self.positioned_writes.has_passed(self.entries[id].number)
            {
                self.begin(id);
            }
            let id = self.due.pop_front()?;
            let entry = &mut self.entries[id];
            let is_wanted = entry.is_wanted();
            if let Some(request) = entry.request.take_if(|request| is_wanted && !request.is_over())
            {
                entry.stage = Stage::InFlight(None);
                return Some((id, request));
            }
            self.finish(id, wakeups);
        }
    }

    pub(super) fn set_receipt(&mut self, id: usize, receipt: Receipt) {
        self.entries[id].stage = Stage::InFlight(Some(receipt));
    }

    /// The receipt of an aborted entry's call, if it has one.
    pub(super) fn unwanted_call(&self, id: usize) -> Option<&Receipt> {
        let entry = self.entries.get(id).filter(|entry| entry.aborted.is_some())?;
        if let Stage::InFlight(receipt) = &entry.stage { receipt.as_ref() } else { None }
    }

    /// Takes back a request that `next_call` gave, whether or not the call was made.
    pub(super) fn after_call(&mut self, id: usize, request: Box<Request>) {
        let entry = &mut self.entries[id];
        (entry.request, entry.stage) = (Some(request), Stage::Due);
        self.due.push_back(id);
    }

    fn finish(&mut self, id: usize, wakeups: &mut Wakeups) {
        // First, while the entry still has its place among the turns.
        self.quota.queued -= self.entries[id].queued.unwrap_or(0);
        self.accept_waiters(wakeups);
        let entry = &mut self.entries[id];
        let request = entry.request.as_mut().expect("no call has it");
        let had_no_turn =
            matches!(mem::replace(&mut entry.stage, Stage::Done), Stage::AwaitingTurn);
        if !request.is_over() || had_no_turn {
            request.error = entry.aborted.map(io::Error::from);
        }
        if matches!(request.action, Action::Write) && request.is_streamed && request.moved > 0 {
            self.position.jump(request.offset, wakeups);
        }
        if is_positioned_write(request) {
            self.positioned_writes.end(entry.number);
        }
        if let Some(unwritten) = entry.unwritten.take() {
            wakeups.discard(unwritten);
        }
        request.file = None;
        // A message that the queue has begun to write is not handed back.
        if entry.queued.is_some() && (entry.is_abandoned || request.moved > 0) {
            self.owed_error = self.owed_error.take().or(request.error.take());
        }
        if let Some(turn) = entry.turn.take_if(|_| !entry.keeps_turn || had_no_turn) {
            self.turns.remove(turn);
        }
        self.unfinished -= 1;
        entry.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
        wakeups.finish_work();
        if entry.is_abandoned {
            self.remove_abandoned(id, wakeups);
        }
    }

    /// Takes the request if it is done, and otherwise has `waker` woken when it is.
    pub(super) fn collect(
        &mut self,
        id: usize,
        waker: &Waker,
        wakeups: &mut Wakeups,
    ) -> Option<Box<Request>> {
        let entry = &mut self.entries[id];
        if !matches!(entry.stage, Stage::Done) {
            // The message stays, and nobody asks for it back after a success.
            entry.is_abandoned = entry.queued.is_some();
            if !entry.is_abandoned {
                wakeups.register(&mut entry.waker, waker);
            }
            return entry.is_abandoned.then(|| Request::new(Action::Flush));
        }
        let Entry { request, borrowed, turn, .. } = self.entries.remove(id);
        let request = request?;
        wakeups.discard_bytes(borrowed);
        match (turn.map(|turn| self.turns.remove(turn)), &request.action) {
            (Some(_), Action::Read) => self.position.offset = request.offset,
            (Some(_), Action::Seek(_)) if request.error.is_none() => {
                self.position.jump(request.offset, wakeups)
            }
            _ => {}
        }
        Some(request)
    }

    pub(super) fn abort(&mut self, id: usize, cause: Abort, wakeups: &mut Wakeups) {
        let entry = &mut self.entries[id];
        if entry.aborted.is_none() && entry.queued.is_none() {
            entry.aborted = Some(cause);
            match entry.stage {
                Stage::AwaitingTurn => self.finish(id, wakeups),
                Stage::InFlight(_) => self.to_cancel.push(id),
                Stage::Due | Stage::Done => {}
            }
        }
    }

    pub(super) fn abort_all(&mut self, cause: Abort, wakeups: &mut Wakeups) {
        self.quota.forget_waiters();
        for id in self.entries.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.abort(id, cause, wakeups);
        }
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(&mut self, id: usize, wakeups: &mut Wakeups) {
        let entry = &mut self.entries[id];
        entry.is_abandoned = true;
        entry.waker.take().into_iter().for_each(|waker| wakeups.discard(waker));
        self.position.put_back(mem::take(&mut entry.borrowed), wakeups);
        if matches!(entry.stage, Stage::Done) {
            return self.remove_abandoned(id, wakeups);
        } else if entry.is_write && entry.unwritten.is_none() {
            entry.unwritten = Some(Unwritten::new(&self.context_backlog));
        }
        self.abort(id, Abort::Cancelled, wakeups);
    }

    /// Removes an entry that is done and that nobody will ask about.
    fn remove_abandoned(&mut self, id: usize, wakeups: &mut Wakeups) {
        let mut entry = self.entries.remove(id);
        entry.turn.into_iter().for_each(|turn| _ = self.turns.remove(turn));
        let request = entry.request.as_mut().filter(|request| answers_for_writes(request));
        if let Some(error) =
            request.and_then(|it| it.error.take_if(|error| error.raw_os_error().is_some()))
        {
            self.owed_error.get_or_insert(error);
        }
        wakeups.discard(entry);
    }
}

fn is_positioned_write(request: &Request) -> bool {
    matches!(request.action, Action::Write) && !request.is_streamed
}

/// Whether a request's failure may mean that written bytes were lost.
fn answers_for_writes(request: &Request) -> bool {
    matches!(request.action, Action::Write | Action::Sync { .. } | Action::Flush)
}
