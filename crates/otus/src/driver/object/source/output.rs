//! The writing side: sends the outbox's messages in order, and decides what a failure, a cancel or a
//! drop does to them.
//!
//! A cancelled write stops where it is, and reports its count. A dropped one is withdrawn if it has
//! sent nothing. Otherwise it is finished within the context's linger, so that half a message is
//! never left in front of the next, and its failure is owed to the next write.
//!
//! Queued writes are finished too, but their linger starts only when the last user has gone. While the
//! output is *corked*, it sends nothing, so that all that one batch of jobs writes shares a call.

use std::io::{self, ErrorKind};
use std::mem;

use super::message::Message;
use super::outbox::{Entry, Outbox, Stage};
use super::transport::{CALLS_IN_A_ROW, Phase, RETRY_PAUSE, Transport};
use crate::base::error::{Abort, is_cancelled};
use crate::driver::backend::{Alarm, Driver, RequestKind, Side, Wakeups};
use crate::driver::object::quota::{FULL_BATCH, Offer, Refusal};
use crate::driver::os::{self, Kind};
use crate::scheduler::Count;

#[derive(Default)]
pub(super) struct Output {
    pub(super) outbox: Outbox,
    /// Boxed, since an ordinary connection never needs any of it.
    extras: Option<Box<Extras>>,
}

#[derive(Default)]
struct Extras {
    /// Holds back the next call, which no event will ask for.
    pause: Option<Alarm>,
    /// Limits the life of the active entry, if that is abandoned.
    linger: Option<Alarm>,
    /// The failure of an abandoned entry.
    owed_error: Option<io::Error>,
    /// The active entry is to go no further than its request takes it.
    is_discarded: bool,
}

impl Output {
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outbox.active.is_none()
    }

    /// Whether bytes were lost and nobody has been told. A broken pipe loses none that the peer
    /// could still have had.
    pub(super) fn has_untold_loss(&self) -> bool {
        let owed_error = self.extras.as_ref().and_then(|extras| extras.owed_error.as_ref());
        owed_error.is_some_and(|error| error.kind() != ErrorKind::BrokenPipe)
    }

    /// Whether a new message for a stream socket would have nothing ahead of it or in its way.
    #[inline(always)]
    pub(super) fn is_clear(&self, transport: &Transport<'_>) -> bool {
        transport.endpoint.kind.is_stream_socket() && self.has_nothing_ahead(transport)
    }

    /// Like `is_clear`, for any kind of descriptor.
    #[inline(always)]
    pub(super) fn has_nothing_ahead(&self, transport: &Transport<'_>) -> bool {
        self.outbox.entries.is_empty()
            && transport.endpoint.output.ready
            && transport.is_open()
            && self.extras.as_ref().is_none_or(|extras| extras.owed_error.is_none())
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        if let Some(ticket) = self.outbox.active
            && !transport.endpoint.is_corked
            && (transport.endpoint.output.in_flight.is_none()
                || self.outbox.entries.member(ticket).stage != Stage::Wanted)
        {
            self.send(transport, transport.status.phase != Phase::Closing, wakeups);
        }
    }

    /// Sends bytes that cannot join the outbox. If there is no room, the write that follows with
    /// a copy of them finds that out too, and waits.
    pub(super) fn send_lent(
        &self,
        transport: &mut Transport<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> io::Result<usize> {
        if !self.is_clear(transport) || transport.core.origin.is_inherited() {
            return Ok(0);
        }
        transport.core.count(Count::SystemCalls);
        transport.descriptor().send_vectored(slices).or_else(|error| {
            if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
                return Ok(0);
            } else if let Some(code) = error.raw_os_error()
                && transport.descriptor().is_broken_by(&error)
            {
                transport.note_failure(code);
            }
            Err(error)
        })
    }

    /// Sends what a cork has held back, by plain calls, so that the system has it on return.
    pub(super) fn uncork(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        if mem::take(&mut transport.endpoint.is_corked) {
            self.send(transport, false, wakeups);
        }
    }

    /// Adds the entry of a future, sends what can be sent, and gives the ticket.
    pub(super) fn push(
        &mut self,
        transport: &mut Transport<'_>,
        entry: Entry,
        wakeups: &mut Wakeups,
    ) -> u32 {
        transport.core.work_started();
        let ticket = self.outbox.push(entry, wakeups);
        // A task that waits for this message will write no more meanwhile.
        let entry = self.outbox.entries.member(ticket);
        transport.endpoint.is_corked &= entry.has_handler || entry.is_queued();
        self.advance(transport, wakeups);
        ticket
    }

    /// Takes a message into the queue, unless it would have to wait.
    #[inline]
    pub(super) fn offer(
        &mut self,
        transport: &mut Transport<'_>,
        offer: Offer<'_>,
        wakeups: &mut Wakeups,
    ) -> Result<(), Refusal> {
        if !transport.is_open() {
            let is_inherited = transport.core.origin.is_inherited();
            let cause = if is_inherited { Abort::Inherited } else { Abort::Closed };
            return Err(Refusal::Failed(cause.into()));
        } else if let Some(error) = self.take_owed_error() {
            return Err(Refusal::Failed(error));
        } else if offer.len() == 0 {
            // As an entry it would take memory that no limit counts.
            return Ok(());
        }
        let was_idle = self.is_idle();
        let in_flight = transport.endpoint.output.in_flight.and(self.outbox.active);
        if self.outbox.enqueue(offer, !transport.endpoint.kind.keeps_boundaries(), in_flight)? {
            transport.core.work_started();
        }
        if was_idle {
            transport.cork();
        }
        if self.outbox.queued() >= FULL_BATCH {
            self.uncork(transport, wakeups);
        }
        Ok(())
    }

    #[inline]
    fn take_owed_error(&mut self) -> Option<io::Error> {
        self.extras.as_mut()?.owed_error.take()
    }

    /// Works through the entries, until one has to wait for something that will update the source.
    /// With `may_request`, the back end may be given what a plain call could send.
    #[inline(never)]
    fn send(&mut self, transport: &mut Transport<'_>, may_request: bool, wakeups: &mut Wakeups) {
        let mut calls = 0;
        while let Some(ticket) = self.outbox.active {
            let unwanted = self.why_unwanted(transport, ticket, wakeups);
            if transport.endpoint.output.in_flight.is_some() {
                return unwanted.into_iter().for_each(|_| transport.cancel(Side::Output));
            }
            if let Some(error) = unwanted.map(io::Error::from).or_else(|| self.take_owed_error()) {
                self.conclude(transport, ticket, Some(error), wakeups);
                continue;
            } else if calls == CALLS_IN_A_ROW {
                return transport.leave_to_runner();
            }
            calls += 1;
            if self.send_gathered(transport, ticket, wakeups) {
                continue;
            }
            let Entry { message, sent, .. } = self.outbox.entries.member(ticket);
            let (endpoint, kind) = (&*transport.endpoint, transport.endpoint.kind);
            if let Message::File(file_send) = message {
                let Err(error) = file_send.step(transport, *sent, wakeups) else { return };
                self.record(transport, 0, Some(error), wakeups);
                continue;
            } else if !(endpoint.output.ready || message.needs_no_room())
                || may_request
                    && Driver::prefers_request(transport.core, endpoint, message.interest(*sent))
            {
                return transport.start(message.interest(*sent));
            } else if self
                .extras
                .as_mut()
                .is_some_and(|extras| transport.is_paused(&mut extras.pause))
            {
                return;
            }
            transport.core.count(Count::SystemCalls);
            match message.call(endpoint.descriptor(), kind, *sent) {
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock && !message.is_announced(kind) =>
                {
                    self.extras().pause = Some(transport.alarm(RETRY_PAUSE));
                }
                Ok(_) if kind == Kind::Pipe && matches!(message, Message::Shutdown) => {
                    self.conclude(transport, ticket, None, wakeups);
                    self.close(transport, wakeups);
                }
                Ok(count) => self.record(transport, count, None, wakeups),
                Err(error) => self.record(transport, 0, Some(error), wakeups),
            }
        }
    }

    /// Makes one call for several entries if that is possible, and gives each its share of the count.
    #[inline]
    fn send_gathered(
        &mut self,
        transport: &mut Transport<'_>,
        active: u32,
        wakeups: &mut Wakeups,
    ) -> bool {
        let may_gather =
            transport.endpoint.output.ready && transport.endpoint.kind.is_stream_socket();
        let gathered = may_gather.then(|| self.outbox.gather(active)).flatten();
        let Some(result) = gathered.map(|slices| transport.descriptor().send_gathered(&slices))
        else {
            return false;
        };
        transport.core.count(Count::SystemCalls);
        let mut left = *result.as_ref().unwrap_or(&0);
        if left == 0 {
            self.record_any(transport, 0, result.err(), wakeups);
        }
        while let Some(ticket) = self.outbox.active.filter(|_| left > 0) {
            let own =
                self.outbox.entries.member(ticket).unsent().map_or(left, |unsent| unsent.min(left));
            left -= own;
            self.record_any(transport, own, None, wakeups);
        }
        true
    }

    /// Why the active entry is to go no further, if it is not.
    fn why_unwanted(
        &mut self,
        transport: &mut Transport<'_>,
        ticket: u32,
        wakeups: &mut Wakeups,
    ) -> Option<Abort> {
        let (entry, half) = (self.outbox.entries.member(ticket), transport.endpoint.output);
        let has_begun = entry.sent > 0 || half.has_request(RequestKind::IrrevocableSend);
        let is_paused = self.extras.as_ref().is_some_and(|extras| extras.pause.is_some());
        let is_given_up = match entry.stage {
            Stage::Aborting(cause) => return Some(cause),
            _ if self.extras.as_ref().is_some_and(|it| it.is_discarded) => {
                return Some(Abort::Cancelled);
            }
            Stage::Abandoned => !has_begun || self.has_linger_expired(transport, wakeups),
            // Even after a close, queued bytes go out for as long as they need not wait.
            Stage::Accepted | Stage::Queued => {
                !transport.is_open()
                    && self.has_linger_expired(transport, wakeups)
                    && (!half.ready || half.in_flight.is_some() || is_paused)
            }
            Stage::Wanted | Stage::Done => false,
        };
        is_given_up.then_some(Abort::Closed)
    }

    /// Whether an entry that has no future must be given up, and the source with it.
    #[cold]
    fn has_linger_expired(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) -> bool {
        // A port or a pipe has no reset, and its user may still want it once it takes bytes again.
        let may_expire = !transport.is_open() || transport.endpoint.kind.is_connection();
        let start = || transport.alarm(transport.core.poller.linger());
        if may_expire
            && transport.status.phase != Phase::Closing
            && transport.is_due(self.extras().linger.get_or_insert_with(start))
        {
            self.close(transport, wakeups);
        }
        transport.status.phase == Phase::Closing
    }

    /// The source aborts the readers when it sees the new phase.
    fn close(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        transport.status.phase = Phase::Closing;
        self.abort_all(transport, Abort::Closed, wakeups);
    }

    /// Takes the result of a call or a request for the active entry: a count, then perhaps a failure.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        transport: &mut Transport<'_>,
        count: usize,
        error: Option<io::Error>,
        wakeups: &mut Wakeups,
    ) {
        // Most often a lone write has gone out whole.
        if error.is_none()
            && let Some(entry) = self.outbox.entries.only()
            && entry.stage == Stage::Wanted
            && entry.message.payload().is_some_and(|payload| payload.len() == count)
        {
            (entry.sent, entry.stage, self.outbox.active) = (count, Stage::Done, None);
            entry.wake(wakeups);
            return wakeups.finish_work();
        }
        self.record_any(transport, count, error, wakeups);
    }

    #[inline(never)]
    fn record_any(
        &mut self,
        transport: &mut Transport<'_>,
        count: usize,
        error: Option<io::Error>,
        wakeups: &mut Wakeups,
    ) {
        let ticket = self.outbox.active.expect("an entry stays active while the system has it");
        self.outbox.count_sent(ticket, count, wakeups);
        let entry = self.outbox.entries.member(ticket);
        let error = match error {
            None if entry.is_complete() => None,
            None if count == 0 => Some(ErrorKind::WriteZero.into()),
            None => return,
            Some(error) if error.kind() == ErrorKind::WouldBlock => {
                return transport.endpoint.output.ready = false;
            }
            Some(error) if error.kind() == ErrorKind::Interrupted => return,
            Some(error) => {
                note_failure(transport, entry, &error);
                Some(error)
            }
        };
        self.conclude(transport, ticket, error, wakeups);
    }

    #[inline]
    fn conclude(
        &mut self,
        transport: &mut Transport<'_>,
        ticket: u32,
        mut error: Option<io::Error>,
        wakeups: &mut Wakeups,
    ) {
        if let Some(extras) = self.extras.as_mut().filter(|_| self.outbox.active == Some(ticket)) {
            (extras.pause, extras.is_discarded) = (None, false);
            // Once the last user has gone, one linger covers all that is left.
            extras.linger.take_if(|_| transport.is_open());
        }
        let Entry { stage, sent, .. } = *self.outbox.entries.member(ticket);
        if error.is_some() && sent > 0 && transport.status.phase == Phase::Closing {
            // No queued bytes may follow half a message.
            transport.endpoint.output.ready = false;
        }
        let has_future = !matches!(stage, Stage::Abandoned | Stage::Queued);
        // A message that the queue has begun to send is not handed back.
        if !has_future || stage == Stage::Accepted && sent > 0 {
            self.note_untold_end(transport, ticket, error.take());
        }
        self.outbox.finish(ticket, error, wakeups);
        if !has_future {
            let entry = self.outbox.take(ticket, wakeups);
            entry.discard(wakeups);
        }
    }

    /// Sees that a failure which no future will report is not lost.
    fn note_untold_end(
        &mut self,
        transport: &Transport<'_>,
        ticket: u32,
        error: Option<io::Error>,
    ) {
        let entry = self.outbox.entries.member(ticket);
        let is_cut = (entry.sent > 0 || entry.is_queued()) && !entry.is_complete();
        let is_owed = |error: &io::Error| {
            error.raw_os_error().is_some() || entry.is_queued() && !is_cancelled(error)
        };
        if let Some(error) = error.filter(is_owed) {
            self.extras().owed_error = Some(error);
        }
        if let Some(descriptor) = &transport.endpoint.descriptor
            && (is_cut && transport.status.phase == Phase::Closing
                || descriptor.check_whole().is_err())
        {
            // A clean end would pass half a message off as all there was.
            descriptor.reset_on_close();
        }
    }

    /// Whether the system may be using this entry, or may have sent more of it than is known.
    fn is_in_flight(&self, transport: &Transport<'_>, ticket: u32) -> bool {
        self.outbox.active == Some(ticket) && transport.endpoint.output.in_flight.is_some()
    }

    /// Spares an entry that has no future, since nobody could be told how far it had got.
    pub(super) fn abort(
        &mut self,
        transport: &mut Transport<'_>,
        ticket: u32,
        cause: Abort,
        wakeups: &mut Wakeups,
    ) {
        match (self.is_in_flight(transport, ticket), &mut self.outbox.entries.member(ticket).stage)
        {
            (true, stage @ Stage::Wanted) => *stage = Stage::Aborting(cause),
            (false, Stage::Wanted) => self.conclude(transport, ticket, Some(cause.into()), wakeups),
            _ => {}
        }
    }

    pub(super) fn abort_all(
        &mut self,
        transport: &mut Transport<'_>,
        cause: Abort,
        wakeups: &mut Wakeups,
    ) {
        self.outbox.quota.iter_mut().for_each(|quota| quota.forget_waiters());
        for ticket in self.outbox.entries.all_tickets() {
            self.abort(transport, ticket, cause, wakeups);
        }
    }

    /// Gives up the entries that a cancel spares, even in the middle of a message.
    pub(super) fn discard(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        let entries = &self.outbox.entries;
        let is_spared = |it: &Entry| it.is_queued() || it.stage == Stage::Abandoned;
        // Chosen beforehand, since the room that they leave lets other messages into the queue.
        let mut tickets = Vec::from_iter(entries.all_tickets());
        tickets.retain(|&ticket| entries.get(ticket).is_some_and(is_spared));
        for ticket in tickets {
            if self.is_in_flight(transport, ticket) {
                self.extras().is_discarded = true;
            } else {
                self.conclude(transport, ticket, None, wakeups);
            }
        }
        // The system's own buffer is emptied too, and a terminal raises no event for that room.
        transport.endpoint.output.ready = true;
        if transport.endpoint.output.has_request(RequestKind::Poll) {
            transport.cancel(Side::Output);
        }
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(
        &mut self,
        transport: &mut Transport<'_>,
        ticket: u32,
        wakeups: &mut Wakeups,
    ) {
        let is_in_flight = self.is_in_flight(transport, ticket);
        let entry = self.outbox.entries.member(ticket);
        entry.has_handler = false;
        entry.waker.take().into_iter().for_each(|waker| wakeups.discard(waker));
        if entry.stage == Stage::Accepted {
            return entry.stage = Stage::Queued;
        } else if entry.stage == Stage::Done {
            let error = entry.error.take();
            self.note_untold_end(transport, ticket, error);
            return self.outbox.take(ticket, wakeups).discard(wakeups);
        }
        entry.stage = Stage::Abandoned;
        if !is_in_flight && entry.sent == 0 {
            self.conclude(transport, ticket, None, wakeups);
        }
    }
}

/// Keeps a write's failure for the reads, if it is that of the whole connection.
#[cold]
fn note_failure(transport: &mut Transport<'_>, entry: &Entry, error: &io::Error) {
    let kind = transport.endpoint.kind;
    let has_begun = entry.sent > 0;
    if let Some(code) = error
        .raw_os_error()
        .filter(|_| kind.is_connection() && transport.descriptor().is_broken_by(error))
    {
        transport.note_failure(code);
    } else if has_begun
        && entry.message.payload().is_none()
        && error.kind() == ErrorKind::BrokenPipe
    {
        // A `sendfile` or `splice` that has moved some bytes gives their count, and drops the reset
        // that it met.
        transport.note_failure(os::CONNECTION_RESET);
    } else if has_begun && matches!(entry.message, Message::File(_)) {
        // The file has failed, and no later message may pass for the rest of it.
        _ = transport.descriptor().shutdown(kind);
    }
}
