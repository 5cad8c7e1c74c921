//! A file's streamed operations, which share one position and so take turns.
//!
//! Reads wait in an [`Intake`], and all others in an [`Outbox`], as those of any stream do. What makes
//! one order of the two is that each run of the outbox's entries has a *place* among the readers. The
//! run begins once the reads before that place are over, and holds up those behind it until it ends.
//!
//! The position is kept here and not in the kernel. It is `offset`, less what the intake has not handed
//! over, so a run begins by discarding those bytes and going back by as many.

use std::io::{self, SeekFrom};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use std::task::Waker;

use super::backlog::Unwritten;
use super::requests::{Hold, Owner, Requests};
use crate::base::error::{Abort, is_cancelled};
use crate::buf::{BLOCK, Payload};
use crate::driver::backend::{Core, Driver, Wakeups};
use crate::driver::os::file::{Action, File, Request};
use crate::driver::stream::{Content, Entry, Extent, Intake, Outbox, Stage};

/// An entry of a file's outbox.
pub(crate) enum Message {
    /// With no bytes, it is a flush.
    Bytes(Payload),
    /// The same, while a request is writing them.
    Lent(Arc<Payload>),
    /// A seek or a change of length, or else `Action::Flush`. It is `None` while its call is made.
    Request(Option<Box<Request>>),
    /// Begins a run, which has this place among the readers.
    AfterReads(u32),
    /// Waits for the positioned writes up to this mark.
    AfterPositionedWrites(u64),
    /// Lets a positioned operation begin, once the entries before it are done.
    Release(Hold),
    /// The same for a socket that is to send from the file: it sets the flag, and wakes.
    Tell(Arc<AtomicBool>, Waker),
    /// Lets calls on paths go on, once the entries before it are done.
    Written(#[expect(dead_code, reason = "its drop is what counts")] Unwritten),
}

impl Content for Message {
    fn from_payload(payload: Payload) -> Self {
        Self::Bytes(payload)
    }

    fn payload(&self) -> Option<&Payload> {
        match self {
            Self::Bytes(payload) => Some(payload),
            Self::Lent(payload) => Some(payload),
            _ => None,
        }
    }

    fn payload_mut(&mut self) -> Option<&mut Payload> {
        if let Self::Bytes(payload) = self { Some(payload) } else { None }
    }

    fn is_completed_by(&self, sent: usize, extent: Extent) -> bool {
        self.payload().is_none_or(|it| sent == it.len() || sent > 0 && extent == Extent::Some)
    }
}

impl Message {
    pub(in crate::driver) fn into_payload(self) -> Payload {
        let Self::Bytes(payload) = self else { unreachable!("a write gets back what it gave") };
        payload
    }

    fn affects_reads(&self) -> bool {
        match self {
            Self::Request(Some(request)) => !matches!(request.action, Action::Flush),
            _ => self.payload().is_some_and(|payload| payload.len() > 0),
        }
    }
}

pub(super) struct Streamed {
    intake: Arc<Intake>,
    pub(super) outbox: Outbox<Message>,
    /// Where the next byte for the intake is read from.
    pub(super) offset: u64,
    pub(super) fill: Fill,
    /// The request that serves the outbox's active entry.
    call: Option<usize>,
    /// The place of the run that has the turn, and of the newest one.
    held_place: Option<u32>,
    last_place: Option<u32>,
    /// Writes are held back until the present batch of jobs ends, so that records share a call.
    pub(super) is_corked: bool,
    /// Something outside is using the position. See [`Streamed::lend`].
    is_lent: bool,
    /// Stands for the queued and dropped writes that no `Message::Written` follows yet.
    unwritten: Option<Unwritten>,
}

/// The read that brings the intake more.
pub(super) enum Fill {
    Idle,
    /// The polling thread is reading from the cache, outside the lock.
    Cached,
    Requested(usize),
    Failed(io::Error),
}

/// The rest of a file's state, as the streamed side needs it.
pub(super) struct Surroundings<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) key: u32,
    pub(super) file: &'a Arc<File>,
    pub(super) requests: &'a mut Requests,
}

/// For the file's futures and calls.
impl Streamed {
    pub(super) fn new(intake: Arc<Intake>, offset: u64) -> Self {
        Self {
            intake,
            outbox: Outbox::default(),
            offset,
            fill: Fill::Idle,
            call: None,
            held_place: None,
            last_place: None,
            is_corked: false,
            is_lent: false,
            unwritten: None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outbox.is_idle() && !self.is_lent && !self.is_filling()
    }

    fn is_filling(&self) -> bool {
        matches!(self.fill, Fill::Cached | Fill::Requested(_))
    }

    pub(super) fn may_fill(&self) -> bool {
        self.held_place.is_none() && !self.is_filling()
    }

    /// Whether the outbox's active entry is being served by a request.
    pub(super) fn is_held(&self) -> bool {
        self.call.is_some()
    }

    /// Makes the outbox's next entry follow the reads that have begun, and precede later ones.
    pub(super) fn follow_reads(&mut self, core: &Core) {
        if let Some(place) = self.intake.reserve_place(self.last_place) {
            self.last_place = Some(place);
            self.push_step(core, Message::AfterReads(place));
        }
    }

    /// Called before the message of a future joins the outbox.
    pub(super) fn prepare_for(&mut self, message: &Message, core: &Core, requests: &Requests) {
        self.is_corked = false;
        if !requests.positioned_writes.is_empty() {
            let mark = requests.positioned_writes.mark();
            self.push_step(core, Message::AfterPositionedWrites(mark));
        }
        if message.affects_reads() {
            self.follow_reads(core);
        }
    }

    /// Whether the file may have queued or dropped writes left, a dropped copy's among them. No future
    /// waits for those, so the program cannot put a positioned operation after them, and the file has to.
    pub(super) fn has_unawaited_writes(&self, requests: &Requests) -> bool {
        self.unwritten.is_some() || self.is_lent || requests.dropped_writes().is_some()
    }

    /// Adds a step that is taken once those writes are done.
    pub(super) fn follow_unawaited_writes(
        &mut self,
        step: Message,
        core: &Core,
        requests: &Requests,
    ) {
        self.is_corked = false;
        if let Some(mark) = requests.dropped_writes() {
            self.push_step(core, Message::AfterPositionedWrites(mark));
        }
        self.push_step(core, step);
    }

    /// Admits the request of an `Operation`, and gives its id.
    pub(super) fn admit(
        &mut self,
        request: Box<Request>,
        core: &Core,
        requests: &mut Requests,
    ) -> usize {
        let must_wait = request.is_transfer() && self.has_unawaited_writes(requests);
        let id = requests.admit(core, request, Owner::Future);
        if must_wait {
            self.follow_unawaited_writes(Message::Release(requests.hold_last()), core, requests);
        }
        id
    }

    /// Adds an entry that has no future, and that therefore no cancel reaches.
    fn push_step(&mut self, core: &Core, message: Message) {
        let mut entry = Entry::new(message, Extent::All, None);
        entry.stage = Stage::Abandoned;
        self.outbox.push_plain(core, entry);
    }

    /// Gives the position, and holds up every streamed operation until `give_back`. It refuses if
    /// any has begun, or if bytes have been read ahead.
    pub(super) fn lend(&mut self) -> Option<u64> {
        if !self.is_idle() || !self.outbox.is_clear() {
            return None;
        }
        self.held_place = Some(self.intake.take_turn_if_unused()?);
        self.is_lent = true;
        Some(self.offset)
    }

    pub(super) fn give_back(&mut self, offset: u64) {
        debug_assert!(self.is_lent);
        self.offset = offset;
        self.is_lent = false;
    }

    /// Gives the intake what a read at `offset` has brought.
    pub(super) fn finish_fill(&mut self, request: Request, wakeups: &mut Wakeups) {
        let Request { buffer, offset, error, .. } = request;
        if let Some(error) = error {
            self.fill = Fill::Failed(error);
            return wakeups.wake(self.intake.clone().into());
        }
        self.fill = Fill::Idle;
        self.offset = offset;
        let mut bytes: bytes::Bytes = match buffer {
            Payload::Vec(bytes) => bytes.into_boxed_slice().into(),
            Payload::BytesMut(bytes) => bytes.freeze(),
            _ => unreachable!("no other buffer can be read into"),
        };
        // The file may grow, so its end is not final.
        let end = bytes.is_empty().then_some(false);
        let next_chunk = || match bytes.len() {
            0 => None,
            1..=BLOCK => Some(mem::take(&mut bytes)),
            _ => Some(bytes.split_to(BLOCK)),
        };
        self.intake.supply_into(std::iter::from_fn(next_chunk), end, wakeups);
    }
}

/// The steps that follow each change.
impl Streamed {
    pub(super) fn advance(&mut self, around: &mut Surroundings<'_>, wakeups: &mut Wakeups) {
        if let Some(error) = around.requests.untold_error.take() {
            self.outbox.owe(error);
        }
        if let Fill::Requested(id) = self.fill
            && let Some(request) = around.requests.take(id)
        {
            self.finish_fill(*request, wakeups);
        }
        while !self.is_lent && self.step(around, wakeups) {}

        let is_dropped_write = |it: &mut Entry<Message>| {
            it.stage == Stage::Abandoned && it.message.payload().is_some()
        };
        if self.outbox.queued() > 0 || self.outbox.active().is_some_and(is_dropped_write) {
            self.unwritten.get_or_insert_with(|| Unwritten::new(around.core));
        } else if let Some(unwritten) = self.unwritten.take() {
            wakeups.discard(unwritten);
        }
    }

    /// Serves the outbox's active entry, and returns whether there may be more to do.
    fn step(&mut self, around: &mut Surroundings<'_>, wakeups: &mut Wakeups) -> bool {
        if let Some(id) = self.call {
            return self.follow_call(id, around.requests, wakeups);
        }
        let Some(entry) = self.outbox.active() else {
            self.end_run(wakeups);
            return false;
        };
        match &mut entry.message {
            &mut Message::AfterReads(place) => return self.begin_run(place, around, wakeups),
            Message::AfterPositionedWrites(mark)
                if !around.requests.positioned_writes.has_passed(*mark) =>
            {
                return false;
            }
            Message::AfterPositionedWrites(_) | Message::Written(_) => {
                self.outbox.conclude_active(None, wakeups)
            }
            Message::Tell(are_done, waker) => {
                are_done.store(true, Release);
                wakeups.wake(waker.clone());
                self.outbox.conclude_active(None, wakeups);
            }
            &mut Message::Release(hold) => {
                around.requests.release(hold, || self.outbox.take_owed_error());
                self.outbox.conclude_active(None, wakeups);
            }
            Message::Request(request) => {
                let request = request.take().expect("its call has not begun");
                self.begin_request(request, around, wakeups);
            }
            Message::Bytes(_) | Message::Lent(_) if self.is_corked => return false,
            Message::Bytes(_) | Message::Lent(_) => self.begin_write(around, wakeups),
        }
        true
    }

    fn begin_run(&mut self, place: u32, around: &Surroundings<'_>, wakeups: &mut Wakeups) -> bool {
        self.end_run(wakeups);
        let waker = || -> Waker { Driver::waker(around.core, around.key) };
        if !self.is_filling()
            && let Some(read_ahead) = self.intake.take_turn(place, waker, wakeups)
        {
            self.offset = self.offset.saturating_sub(read_ahead as u64);
            self.fill = Fill::Idle;
            self.held_place = Some(place);
            self.outbox.conclude_active(None, wakeups);
        }
        self.held_place.is_some()
    }

    fn end_run(&mut self, wakeups: &mut Wakeups) {
        if let Some(place) = self.held_place.take() {
            self.last_place.take_if(|last| *last == place);
            self.intake.leave_place(place, wakeups);
        }
    }

    fn begin_request(
        &mut self,
        mut request: Box<Request>,
        around: &mut Surroundings<'_>,
        wakeups: &mut Wakeups,
    ) {
        request.begin(around.file.clone());
        match request.action {
            _ if request.is_over() => {}
            Action::Seek(SeekFrom::Start(offset)) => request.end_at(Some(offset)),
            Action::Seek(SeekFrom::Current(step)) => {
                request.end_at(self.offset.checked_add_signed(step))
            }
            Action::Flush => request.record(Ok(0)),
            _ => return self.launch(request, around),
        }
        self.finish_request(request, wakeups);
    }

    fn finish_request(&mut self, mut request: Box<Request>, wakeups: &mut Wakeups) {
        request.file = None;
        let entry = self.outbox.active().expect("it stays until it is concluded");
        let is_awaited = entry.stage != Stage::Abandoned;
        if matches!(request.action, Action::Seek(_)) && request.error.is_none() && is_awaited {
            self.offset = request.offset;
        }
        let error = match entry.stage {
            Stage::Aborting(cause) if request.error.is_some() => Some(cause.into()),
            _ => None,
        };
        entry.message = Message::Request(Some(request));
        self.outbox.conclude_active(error, wakeups);
    }

    fn begin_write(&mut self, around: &mut Surroundings<'_>, wakeups: &mut Wakeups) {
        // Nothing is written past a gap that nobody has been told of.
        let error = self.outbox.take_owed_error();
        let entry = self.outbox.active().expect("the caller has seen it");
        if error.is_some() || entry.is_complete() {
            return self.outbox.conclude_active(error, wakeups);
        }
        let payload =
            Arc::new(mem::replace(&mut entry.message, Message::Request(None)).into_payload());
        entry.message = Message::Lent(payload.clone());
        let mut request = Request::streamed_write(payload, entry.sent, self.offset);
        request.begin(around.file.clone());
        self.launch(request, around);
        if let Some(unwritten) = self.unwritten.take() {
            self.push_step(around.core, Message::Written(unwritten));
        }
    }

    fn finish_write(&mut self, request: Request, wakeups: &mut Wakeups) {
        let Request { moved, offset, error, lent, .. } = request;
        drop(lent);
        if moved > 0 {
            self.offset = offset;
        }
        self.outbox.count_sent(moved, wakeups);
        let entry = self.outbox.active().expect("it stays until it is concluded");
        if let Message::Lent(payload) = mem::replace(&mut entry.message, Message::Request(None)) {
            entry.message = Message::Bytes(Arc::into_inner(payload).expect("the call has ended"));
        }
        match (error.filter(|error| !is_cancelled(error)), entry.stage) {
            (Some(error), _) => self.outbox.conclude_active(Some(error), wakeups),
            _ if entry.is_complete() => self.outbox.conclude_active(None, wakeups),
            (_, Stage::Aborting(cause)) => self.outbox.conclude_active(Some(cause.into()), wakeups),
            (_, Stage::Abandoned) if entry.sent == 0 => self.outbox.conclude_active(None, wakeups),
            _ => {}
        }
    }

    fn launch(&mut self, request: Box<Request>, around: &mut Surroundings<'_>) {
        self.call = Some(around.requests.admit(around.core, request, Owner::Streamed));
    }

    /// Takes the result of the active entry's request, or cancels it if that is no longer wanted.
    fn follow_call(&mut self, id: usize, requests: &mut Requests, wakeups: &mut Wakeups) -> bool {
        let Some(request) = requests.take(id) else {
            let entry = self.outbox.active().expect("it stays until it is concluded");
            let is_withdrawn = entry.stage == Stage::Abandoned && entry.sent == 0;
            if is_withdrawn || matches!(entry.stage, Stage::Aborting(_)) {
                requests.abort(id, Abort::Cancelled);
            }
            return false;
        };
        self.call = None;
        match request.action {
            Action::Write => self.finish_write(*request, wakeups),
            _ => self.finish_request(request, wakeups),
        }
        true
    }
}
