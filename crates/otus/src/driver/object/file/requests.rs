//! A file's requests, and what a cancel or a drop does to each.
//!
//! Nothing here makes a call. A request that needs one is listed as *due*, and comes back through
//! `after_call`.

use std::collections::VecDeque;
use std::io;
use std::task::Waker;

use slab::Slab;

use super::backlog::Unwritten;
use crate::base::error::Abort;
use crate::driver::backend::{Backlog, Core, Receipt, Wakeups};
use crate::driver::os::file::{Action, Request};

/// A file that is idle keeps room for this many requests.
const KEPT_CAPACITY: usize = 256;

#[derive(Default)]
pub(super) struct Requests {
    entries: Slab<Entry>,
    /// The entries whose next call is to be made.
    due: VecDeque<usize>,
    /// The entries whose calls are to be cancelled. An id may have passed to another since.
    pub(super) to_cancel: Vec<usize>,
    unfinished: usize,
    /// The mark among the `positioned_writes` that covers all that were dropped.
    dropped_mark: u64,
    next_hold: u64,
    pub(super) positioned_writes: Backlog,
    /// The failure of a write or a sync whose future was dropped.
    pub(super) untold_error: Option<io::Error>,
}

/// Counts as work until it is done.
struct Entry {
    /// `None` while a call has it.
    request: Option<Box<Request>>,
    stage: Stage,
    owner: Owner,
    waker: Option<Waker>,
    aborted: Option<Abort>,
    /// Its number among the `positioned_writes`, if it is one.
    write_number: Option<u64>,
    /// It is a positioned write that was dropped.
    unwritten: Option<Unwritten>,
}

/// Who takes a request's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Future,
    Streamed,
    /// Its future was dropped.
    Nobody,
}

/// Keeps a request from beginning until it is given to `release`. An id may pass to another entry
/// after an abort, so it has a number as well.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    id: usize,
    number: u64,
}

enum Stage {
    Held(u64),
    Due,
    /// It has its receipt as soon as the call has been launched.
    InFlight(Option<Receipt>),
    Done,
}

impl Entry {
    /// Whether a request that is not over should make another call.
    fn is_wanted(&self) -> bool {
        // A dropped write that has begun is finished, so that it leaves no half of a record.
        let has_begun = self.request.as_ref().is_some_and(|request| request.moved > 0);
        self.aborted.is_none() || self.unwritten.is_some() && has_begun
    }
}

impl Requests {
    pub(super) fn are_finished(&self) -> bool {
        self.unfinished == 0
    }

    /// A mark that stands for the positioned writes that were dropped, unless they have all ended.
    pub(super) fn dropped_writes(&self) -> Option<u64> {
        Some(self.dropped_mark).filter(|&mark| !self.positioned_writes.has_passed(mark))
    }

    pub(super) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Takes on a request, and gives its id.
    pub(super) fn admit(&mut self, core: &Core, mut request: Box<Request>, owner: Owner) -> usize {
        core.work_started();
        if self.unfinished == 0 {
            request.note_alone();
        }
        self.unfinished += 1;
        let is_positioned_write = owner == Owner::Future && matches!(request.action, Action::Write);
        let id = self.entries.insert(Entry {
            request: Some(request),
            stage: Stage::Due,
            owner,
            waker: None,
            aborted: None,
            write_number: is_positioned_write.then(|| self.positioned_writes.begin()),
            unwritten: None,
        });
        self.due.push_back(id);
        id
    }

    /// Holds back the request that was admitted last.
    pub(super) fn hold_last(&mut self) -> Hold {
        let id = self.due.pop_back().expect("it has just been admitted");
        self.next_hold += 1;
        self.entries[id].stage = Stage::Held(self.next_hold);
        Hold { id, number: self.next_hold }
    }

    /// A write fails instead if an earlier one has, whose error `take_owed` gives.
    pub(super) fn release(
        &mut self,
        Hold { id, number }: Hold,
        take_owed: impl FnOnce() -> Option<io::Error>,
    ) {
        if let Some(entry) = self.entries.get_mut(id)
            && matches!(entry.stage, Stage::Held(held) if held == number)
        {
            if let Some(request) = entry.request.as_mut().filter(|it| it.answers_for_writes()) {
                request.error = request.error.take().or_else(take_owed);
            }
            entry.stage = Stage::Due;
            self.due.push_back(id);
        }
    }

    /// The next request that needs a call. It finishes those that are over.
    pub(super) fn next_call(&mut self, wakeups: &mut Wakeups) -> Option<(usize, Box<Request>)> {
        loop {
            let id = self.due.pop_front()?;
            let entry = &mut self.entries[id];
            let is_wanted = entry.is_wanted();
            if let Some(request) = entry.request.take_if(|it| is_wanted && !it.is_over()) {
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
        debug_assert!(matches!(entry.stage, Stage::InFlight(_)));
        entry.request = Some(request);
        entry.stage = Stage::Due;
        self.due.push_back(id);
    }

    fn finish(&mut self, id: usize, wakeups: &mut Wakeups) {
        let entry = &mut self.entries[id];
        let request = entry.request.as_mut().expect("no call has it");
        if !request.is_over() {
            request.error = entry.aborted.map(io::Error::from);
        }
        request.file = None;
        entry.stage = Stage::Done;
        if let Some(number) = entry.write_number {
            self.positioned_writes.end(number);
        }
        if let Some(waker) = entry.waker.take() {
            wakeups.wake(waker);
        }
        self.unfinished -= 1;
        wakeups.finish_work();
        if entry.owner == Owner::Nobody {
            self.discard(id, wakeups);
        }
    }

    /// Takes the request if it is done.
    pub(super) fn take(&mut self, id: usize) -> Option<Box<Request>> {
        if !matches!(self.entries[id].stage, Stage::Done) {
            return None;
        }
        self.remove(id).request
    }

    /// Like `take`, and otherwise has `waker` woken when it is done.
    pub(super) fn collect(
        &mut self,
        id: usize,
        waker: &Waker,
        wakeups: &mut Wakeups,
    ) -> Option<Box<Request>> {
        let request = self.take(id);
        if request.is_none() {
            wakeups.register(&mut self.entries[id].waker, waker);
        }
        request
    }

    pub(super) fn abort(&mut self, id: usize, cause: Abort) {
        let entry = &mut self.entries[id];
        if entry.aborted.is_none() {
            entry.aborted = Some(cause);
            match entry.stage {
                Stage::Held(number) => self.release(Hold { id, number }, || None),
                Stage::InFlight(_) => self.to_cancel.push(id),
                Stage::Due | Stage::Done => {}
            }
        }
    }

    /// Aborts the requests of futures.
    pub(super) fn abort_all(&mut self, cause: Abort) {
        let of_futures = self.entries.iter().filter(|(_, entry)| entry.owner == Owner::Future);
        for id in Vec::from_iter(of_futures.map(|(id, _)| id)) {
            self.abort(id, cause);
        }
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(&mut self, core: &Core, id: usize, wakeups: &mut Wakeups) {
        let entry = &mut self.entries[id];
        entry.owner = Owner::Nobody;
        if let Some(waker) = entry.waker.take() {
            wakeups.discard(waker);
        }
        if matches!(entry.stage, Stage::Done) {
            return self.discard(id, wakeups);
        } else if let Some(number) = entry.write_number {
            entry.unwritten = Some(Unwritten::new(core));
            self.dropped_mark = self.dropped_mark.max(number + 1);
        }
        self.abort(id, Abort::Cancelled);
    }

    /// Removes an entry that is done and that nobody will ask about.
    fn discard(&mut self, id: usize, wakeups: &mut Wakeups) {
        let mut entry = self.remove(id);
        if let Some(request) = entry.request.as_mut().filter(|it| it.answers_for_writes())
            && let Some(error) = request.error.take_if(|error| is_from_system(error))
        {
            self.untold_error.get_or_insert(error);
        }
        wakeups.discard(entry);
    }

    fn remove(&mut self, id: usize) -> Entry {
        let entry = self.entries.remove(id);
        if self.entries.is_empty() && self.entries.capacity() > KEPT_CAPACITY {
            self.entries = Slab::new();
            self.due = VecDeque::new();
        }
        entry
    }
}

/// Whether it is neither a cancel nor a deadline.
fn is_from_system(error: &io::Error) -> bool {
    let is_deadline = error.kind() == io::ErrorKind::TimedOut && error.raw_os_error().is_none();
    !is_deadline && !crate::base::error::is_cancelled(error)
}
