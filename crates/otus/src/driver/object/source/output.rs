//! The writing side: sends the outbox's messages in order, and decides what a failure, a cancel or a
//! drop does to them.
//!
//! A cancelled write stops where it is, and reports its count. A dropped one is withdrawn if it has
//! sent nothing. Otherwise it is finished within the context's linger, so that half a message is
//! never left in front of the next, and its failure is owed to the next write.

use std::io::{self, ErrorKind};

use super::message::Message;
use super::outbox::{Entry, Outbox, Stage};
use super::transport::{CALLS_IN_A_ROW, Phase, RETRY_PAUSE, Transport};
use crate::base::error::Abort;
use crate::driver::backend::{Alarm, Driver, RequestKind, Side, Wakeups};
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
}

impl Output {
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.outbox.active.is_none()
    }

    /// Whether a new message for a stream socket would have nothing ahead of it or in its way.
    #[inline(always)]
    pub(super) fn is_clear(&self, transport: &Transport<'_>) -> bool {
        self.outbox.entries.is_empty()
            && transport.endpoint.output.ready
            && transport.is_open()
            && transport.endpoint.kind.is_stream_socket()
            && self.extras.as_ref().is_none_or(|extras| extras.owed_error.is_none())
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        if let Some(ticket) = self.outbox.active
            && (transport.endpoint.output.in_flight.is_none()
                || self.outbox.entries.member(ticket).stage != Stage::Wanted)
        {
            self.send(transport, wakeups);
        }
    }

    /// Works through the entries, until one has to wait for something that will update the source.
    #[inline(never)]
    fn send(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        let mut calls = 0;
        while let Some(ticket) = self.outbox.active {
            let unwanted = self.why_unwanted(transport, ticket, wakeups);
            if transport.endpoint.output.in_flight.is_some() {
                return unwanted.into_iter().for_each(|_| transport.cancel(Side::Output));
            }
            if let Some(error) =
                unwanted.map(io::Error::from).or_else(|| self.extras.as_mut()?.owed_error.take())
            {
                self.conclude(transport, ticket, Some(error), wakeups);
                continue;
            }
            let Entry { message, sent, .. } = self.outbox.entries.member(ticket);
            let (endpoint, kind) = (&*transport.endpoint, transport.endpoint.kind);
            if let Message::File(file_send) = message {
                let Err(error) = file_send.step(transport, *sent, wakeups) else { return };
                self.record(transport, 0, Some(error), wakeups);
                continue;
            } else if !(endpoint.output.ready || message.needs_no_room())
                || Driver::prefers_request(transport.core, endpoint, message.interest(*sent))
            {
                return transport.start(message.interest(*sent));
            } else if calls == CALLS_IN_A_ROW {
                return transport.leave_to_runner();
            } else if self
                .extras
                .as_mut()
                .is_some_and(|extras| transport.is_paused(&mut extras.pause))
            {
                return;
            }
            calls += 1;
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

    /// Why the active entry is to go no further, if it is not.
    fn why_unwanted(
        &mut self,
        transport: &mut Transport<'_>,
        ticket: u32,
        wakeups: &mut Wakeups,
    ) -> Option<Abort> {
        let entry = self.outbox.entries.member(ticket);
        let has_begun =
            entry.sent > 0 || transport.endpoint.output.has_request(RequestKind::IrrevocableSend);
        match entry.stage {
            Stage::Aborting(cause) => Some(cause),
            Stage::Abandoned => (!has_begun || self.has_linger_expired(transport, wakeups))
                .then_some(Abort::Cancelled),
            Stage::Wanted | Stage::Done => None,
        }
    }

    /// Whether an abandoned entry that has begun must be given up, and the source with it.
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
        let entry = self.outbox.entries.member(ticket);
        entry.sent += count;
        let error = match error {
            None if entry.message.is_completed_by(entry.sent) => None,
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
        transport: &Transport<'_>,
        ticket: u32,
        error: Option<io::Error>,
        wakeups: &mut Wakeups,
    ) {
        let is_abandoned = self.outbox.entries.member(ticket).stage == Stage::Abandoned;
        if let Some(extras) = self.extras.as_mut().filter(|_| self.outbox.active == Some(ticket)) {
            (extras.pause, extras.linger) = (None, None);
        }
        self.outbox.finish(ticket, error, wakeups);
        if is_abandoned {
            self.remove_abandoned(transport, ticket, wakeups);
        }
    }

    /// Removes an entry that is done and that nobody will ask about.
    #[cold]
    fn remove_abandoned(&mut self, transport: &Transport<'_>, ticket: u32, wakeups: &mut Wakeups) {
        let mut entry = self.outbox.take(ticket, wakeups);
        let is_cut = entry.sent > 0 && !entry.message.is_completed_by(entry.sent);
        if let Some(error) = entry.error.take_if(|error| error.raw_os_error().is_some()) {
            self.extras().owed_error = Some(error);
        } else if let Some(descriptor) = &transport.endpoint.descriptor
            && (is_cut && transport.status.phase == Phase::Closing
                || descriptor.check_whole().is_err())
        {
            // A clean end would pass half a message off as all there was.
            descriptor.reset_on_close();
        }
        wakeups.discard(entry);
    }

    /// Whether the system may be using this entry, or may have sent more of it than is known.
    fn is_in_flight(&self, transport: &Transport<'_>, ticket: u32) -> bool {
        self.outbox.active == Some(ticket) && transport.endpoint.output.in_flight.is_some()
    }

    /// Spares an abandoned entry, since half of it would be left in front of the next message.
    pub(super) fn abort(
        &mut self,
        transport: &Transport<'_>,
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
        transport: &Transport<'_>,
        cause: Abort,
        wakeups: &mut Wakeups,
    ) {
        for ticket in self.outbox.entries.all_tickets() {
            self.abort(transport, ticket, cause, wakeups);
        }
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(
        &mut self,
        transport: &Transport<'_>,
        ticket: u32,
        wakeups: &mut Wakeups,
    ) {
        let is_in_flight = self.is_in_flight(transport, ticket);
        let entry = self.outbox.entries.member(ticket);
        entry.has_handler = false;
        entry.waker.take().into_iter().for_each(|waker| wakeups.discard(waker));
        if entry.stage == Stage::Done {
            return self.remove_abandoned(transport, ticket, wakeups);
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
    let is_within_file = matches!(entry.message, Message::File(_)) && entry.sent > 0;
    if let Some(code) = error
        .raw_os_error()
        .filter(|_| kind.is_connection() && transport.descriptor().is_broken_by(error))
    {
        transport.note_failure(code);
    } else if is_within_file && error.kind() == ErrorKind::BrokenPipe {
        // A `sendfile` that has moved some bytes gives their count, and drops the reset that it met.
        transport.note_failure(os::CONNECTION_RESET);
    } else if is_within_file {
        // The file has failed, and no later message may pass for the rest of it.
        _ = transport.descriptor().shutdown(kind);
    }
}
