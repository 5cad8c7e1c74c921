//! A file's requests: whose turn it is, what a cancel or a drop does, and when the file is released.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, SeekFrom};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use bytes::Bytes;

use super::flight::{Carrier, Flight};
use super::{Action, Raw, Request, Shared};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::wakeups::Wakeups;

/// No system has larger offsets, and to some a larger one means something else.
const LAST_OFFSET: u64 = i64::MAX as u64;

#[derive(Default)]
pub(super) struct State {
    /// `None` once released.
    pub(super) raw: Option<Arc<Raw>>,
    pub(super) is_open: bool,
    /// The place in the registry, until the release.
    pub(super) key: Option<usize>,
    entries: BTreeMap<u64, Entry>,
    next_ticket: u64,
    /// The entries that hold up the release.
    unfinished: usize,
    /// The entries that have or await the turn.
    queue: BTreeSet<u64>,
    /// The entries that await the release.
    mourners: BTreeSet<u64>,
    /// Where the next streamed operation starts, after `unread`.
    position: u64,
    unread: Bytes,
    /// The failure of a dropped write or sync, owed to the next one.
    orphaned_error: Option<io::Error>,
}

/// Counts as work until it is done.
struct Entry {
    /// `None` while a flight has it.
    request: Option<Box<Request>>,
    status: Status,
    waker: Option<Waker>,
    aborted: Option<Abort>,
    is_write: bool,
    /// Its future is gone.
    is_orphan: bool,
    /// It will keep the turn until its result is taken.
    keeps_turn: bool,
    /// What a read was given of `unread`.
    borrowed: Bytes,
}

enum Status {
    Queued,
    /// Its next call can only be made by a runner.
    Parked,
    Flying(Carrier),
    Mourning,
    Done,
}

impl State {
    pub(super) fn new(raw: Option<Raw>, position: u64) -> Self {
        Self { raw: raw.map(Arc::new), position, ..Self::default() }
    }

    fn entry(&mut self, ticket: u64) -> &mut Entry {
        self.entries.get_mut(&ticket).expect("the ticket is an entry's")
    }

    fn request(&mut self, ticket: u64) -> &mut Request {
        self.entry(ticket).request.as_mut().expect("the entry is not in flight")
    }

    /// Takes on a request, and gives its ticket. A read that may be cached comes straight back as a
    /// flight, for the caller to try outside the lock.
    pub(super) fn admit(
        &mut self,
        request: Box<Request>,
        file: &Arc<Shared>,
        wakeups: &mut Wakeups,
    ) -> (u64, Option<Flight>) {
        let (ticket, is_queued) = (self.next_ticket, request.is_queued);
        let (is_read, is_mourner) =
            (matches!(request.action, Action::Read), matches!(request.action, Action::Mourn));
        let entry = Entry {
            status: if is_mourner { Status::Mourning } else { Status::Queued },
            waker: None,
            aborted: None,
            is_write: matches!(request.action, Action::Write),
            is_orphan: false,
            // Handlers then run in order, however the threads that wake them race.
            keeps_turn: ambient::has_handler(),
            borrowed: Bytes::new(),
            request: Some(request),
        };
        self.next_ticket += 1;
        self.entries.insert(ticket, entry);
        file.core.work_started();
        if is_mourner {
            self.mourners.insert(ticket);
            return (ticket, None);
        }
        self.unfinished += 1;
        if is_queued && self.queue.insert(ticket) && self.queue.len() > 1 {
            return (ticket, None);
        }
        self.begin(ticket);
        let reads_cache = self.raw.as_ref().is_some_and(|raw| raw.reads_cache.load(Relaxed));
        if is_read && reads_cache && !self.request(ticket).is_over() {
            self.fly(ticket, Carrier::Caller);
            return (ticket, Some(self.flight(ticket, file)));
        }
        self.step(ticket, file, wakeups);
        (ticket, None)
    }

    /// Gives a request what it could not have before its turn.
    fn begin(&mut self, ticket: u64) {
        let appends = self.raw.as_ref().is_some_and(|raw| raw.appends);
        let entry = self.entries.get_mut(&ticket).expect("the ticket is an entry's");
        let request = entry.request.as_mut().expect("the entry is not in flight");
        let invalid = |reason| Some(io::Error::new(io::ErrorKind::InvalidInput, reason));
        let apparent_position = self.position.saturating_sub(self.unread.len() as u64);
        entry.status = Status::Parked;
        match request.action {
            Action::Read if request.is_queued => {
                entry.keeps_turn = true;
                entry.borrowed = self.unread.split_to(request.most.min(self.unread.len()));
                request.supply(&entry.borrowed);
                request.offset = self.position;
            }
            Action::Write if request.is_queued => request.offset = apparent_position,
            Action::Write if appends => {
                request.error = invalid("a file that appends cannot be written at an offset")
            }
            Action::Seek(from) => {
                entry.keeps_turn = true;
                let target = match from {
                    SeekFrom::Start(offset) => Some(offset),
                    SeekFrom::Current(step) => apparent_position.checked_add_signed(step),
                    SeekFrom::End(_) => return,
                };
                match target {
                    Some(offset) => request.offset = offset,
                    None => request.error = invalid("the position would be before the start"),
                }
                request.record(Ok(0));
            }
            Action::Flush => request.record(Ok(0)),
            // These must follow the earlier writes, but need not hold up the later ones.
            Action::Sync { .. } | Action::Metadata(_) => _ = self.queue.remove(&ticket),
            _ => {}
        }
        if request.offset > LAST_OFFSET {
            request.error = invalid("the offset is larger than any file");
        }
        if answers_for_writes(request) && request.error.is_none() {
            request.error = self.orphaned_error.take();
        }
    }

    /// Whether a request that is not over should make another call.
    pub(super) fn is_wanted(&mut self, ticket: u64, request: &Request) -> bool {
        let entry = self.entry(ticket);
        if entry.is_orphan { entry.is_write && request.moved > 0 } else { entry.aborted.is_none() }
    }

    /// Finishes a request that is not in flight, or makes its next call.
    fn step(&mut self, ticket: u64, file: &Arc<Shared>, wakeups: &mut Wakeups) {
        let mut flight = self.flight(ticket, file);
        let is_wanted = self.is_wanted(ticket, &flight.request);
        if is_wanted && !flight.request.is_over() {
            match flight.launch(wakeups) {
                Ok(carrier) => return self.fly(ticket, carrier),
                Err(grounded) => flight = grounded,
            }
        }
        let (goes_on, entry) = (is_wanted && !flight.request.is_over(), self.entry(ticket));
        (entry.request, entry.status) = (Some(flight.request), Status::Parked);
        if goes_on { leave_to_runner(file, ticket) } else { self.finish(ticket, wakeups) }
    }

    fn flight(&mut self, ticket: u64, file: &Arc<Shared>) -> Flight {
        let request = self.entry(ticket).request.take().expect("the entry is not in flight");
        Flight { file: file.clone(), ticket, raw: self.raw.clone(), request }
    }

    pub(super) fn fly(&mut self, ticket: u64, carrier: Carrier) {
        self.entry(ticket).status = Status::Flying(carrier);
    }

    pub(super) fn land(
        &mut self,
        ticket: u64,
        request: Box<Request>,
        file: &Arc<Shared>,
        wakeups: &mut Wakeups,
    ) {
        self.entry(ticket).request = Some(request);
        self.step(ticket, file, wakeups);
    }

    /// Does, on a runner, what was left to one.
    pub(super) fn resume(&mut self, ticket: u64, file: &Arc<Shared>, wakeups: &mut Wakeups) {
        match self.entries.get(&ticket) {
            Some(Entry { status: Status::Parked, .. }) => self.step(ticket, file, wakeups),
            Some(Entry { aborted: Some(_), .. }) => self.hurry(ticket, file, wakeups),
            _ => {}
        }
    }

    fn finish(&mut self, ticket: u64, wakeups: &mut Wakeups) {
        let appends = self.raw.as_ref().is_some_and(|raw| raw.appends);
        let entry = self.entries.get_mut(&ticket).expect("the ticket is an entry's");
        let request = entry.request.as_mut().expect("the entry is not in flight");
        let status = mem::replace(&mut entry.status, Status::Done);
        if !request.is_over() || matches!(status, Status::Queued) {
            request.error = entry.aborted.map(io::Error::from);
        }
        if entry.is_write && request.is_queued && request.moved > 0 && !appends {
            self.position = request.offset;
            discard_bytes(wakeups, mem::take(&mut self.unread));
        }
        if !entry.keeps_turn || matches!(status, Status::Queued) {
            self.queue.remove(&ticket);
        }
        match status {
            Status::Mourning => _ = self.mourners.remove(&ticket),
            _ => self.unfinished -= 1,
        }
        entry.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
        wakeups.finish_work();
        if entry.is_orphan {
            self.bury(ticket, wakeups);
        }
    }

    /// Takes the request if it is done, and otherwise has `waker` woken when it is.
    pub(super) fn collect(
        &mut self,
        ticket: u64,
        waker: &Waker,
        wakeups: &mut Wakeups,
    ) -> Option<Box<Request>> {
        let entry = self.entry(ticket);
        if !matches!(entry.status, Status::Done) {
            wakeups.register(&mut entry.waker, waker);
            return None;
        }
        let Entry { request, borrowed, .. } = self.entries.remove(&ticket)?;
        let request = request?;
        discard_bytes(wakeups, borrowed);
        if self.queue.remove(&ticket) {
            match request.action {
                Action::Read => self.position = request.offset,
                Action::Seek(_) if request.error.is_none() => {
                    self.position = request.offset;
                    discard_bytes(wakeups, mem::take(&mut self.unread));
                }
                _ => {}
            }
        }
        Some(request)
    }

    pub(super) fn abort(
        &mut self,
        ticket: u64,
        cause: Abort,
        file: &Arc<Shared>,
        wakeups: &mut Wakeups,
    ) {
        let entry = self.entry(ticket);
        if entry.aborted.is_none() {
            entry.aborted = Some(cause);
            self.hurry(ticket, file, wakeups);
        }
    }

    fn hurry(&mut self, ticket: u64, file: &Arc<Shared>, wakeups: &mut Wakeups) {
        match &self.entry(ticket).status {
            Status::Queued | Status::Mourning => self.finish(ticket, wakeups),
            Status::Parked => self.step(ticket, file, wakeups),
            Status::Flying(carrier) => {
                if carrier.cancel(&file.core, wakeups).is_err() {
                    leave_to_runner(file, ticket);
                }
            }
            Status::Done => {}
        }
    }

    pub(super) fn abort_all(&mut self, cause: Abort, file: &Arc<Shared>, wakeups: &mut Wakeups) {
        file.epoch.fetch_add(1, Relaxed);
        let awaited = |entry: &Entry| !entry.is_orphan && !matches!(entry.status, Status::Mourning);
        let awaited = self.entries.iter().filter(|(_, entry)| awaited(entry));
        for ticket in awaited.map(|(&ticket, _)| ticket).collect::<Vec<_>>() {
            self.abort(ticket, cause, file, wakeups);
        }
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(&mut self, ticket: u64, file: &Arc<Shared>, wakeups: &mut Wakeups) {
        let entry = self.entry(ticket);
        entry.is_orphan = true;
        entry.waker.take().into_iter().for_each(|waker| wakeups.discard(waker));
        let is_done = matches!(entry.status, Status::Done);
        let borrowed = mem::take(&mut entry.borrowed);
        self.unread(borrowed, wakeups);
        if is_done {
            self.bury(ticket, wakeups);
        } else {
            self.abort(ticket, Abort::Cancelled, file, wakeups);
        }
    }

    /// Removes an entry that is done and that nobody will ask about.
    fn bury(&mut self, ticket: u64, wakeups: &mut Wakeups) {
        self.queue.remove(&ticket);
        let request = self.request(ticket);
        if answers_for_writes(request)
            && let Some(error) = request.error.take_if(|error| error.raw_os_error().is_some())
        {
            self.orphaned_error.get_or_insert(error);
        }
        wakeups.discard(self.entries.remove(&ticket));
    }

    pub(super) fn unread(&mut self, bytes: Bytes, wakeups: &mut Wakeups) {
        if self.unread.is_empty() {
            discard_bytes(wakeups, mem::replace(&mut self.unread, bytes));
        } else if !bytes.is_empty() {
            let joined = [&bytes[..], &self.unread[..]].concat().into();
            wakeups.discard((mem::replace(&mut self.unread, joined), bytes));
        }
    }

    /// Passes the turn on, and releases a closed file once its last request is done.
    pub(super) fn advance(&mut self, file: &Arc<Shared>, wakeups: &mut Wakeups) {
        while let Some(&ticket) = self.queue.first()
            && matches!(self.entry(ticket).status, Status::Queued)
        {
            self.begin(ticket);
            self.step(ticket, file, wakeups);
        }
        if !self.is_open && self.unfinished == 0 {
            self.raw = None;
            if let Some(key) = self.key.take() {
                file.core.poller.files.0.lock().open.remove(key);
            }
            for ticket in mem::take(&mut self.mourners) {
                self.finish(ticket, wakeups);
            }
        }
    }
}

/// Whether a request's failure may mean that written bytes were lost.
fn answers_for_writes(request: &Request) -> bool {
    matches!(request.action, Action::Write | Action::Sync { .. } | Action::Flush)
}

fn leave_to_runner(file: &Arc<Shared>, ticket: u64) {
    file.core.poller.files.0.lock().mailbox.push((file.clone(), ticket));
    file.core.request_turn();
}

/// Dropping bytes can run their owner's code, but there are rarely any.
fn discard_bytes(wakeups: &mut Wakeups, bytes: Bytes) {
    if !bytes.is_empty() {
        wakeups.discard(bytes);
    }
}
