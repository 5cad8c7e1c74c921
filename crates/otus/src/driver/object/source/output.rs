//! The writing side: makes the calls that send the outbox's messages, in order.
//!
//! An entry that has no future is sent within the context's [`Linger`]. For a dropped write that
//! starts at once, and for queued bytes when the last user has gone. While the output is *corked*,
//! it sends nothing, so that all that one batch of jobs queues shares a call.

use std::io::{self, ErrorKind};
use std::mem;

use super::message::Message;
use super::transport::{CALLS_IN_A_ROW, Phase, RETRY_PAUSE, Transport};
use crate::base::error::{Abort, after_shutdown};
use crate::driver::backend::{Alarm, Driver, RequestKind, Side, Wakeups};
use crate::driver::os::{self, Kind};
use crate::driver::stream::{
    Content, Entry, FULL_BATCH, Linger, Offer, Outbox, QUIET, Refusal, Stage,
};
use crate::scheduler::Count;

#[derive(Default)]
pub(super) struct Output {
    pub(super) outbox: Outbox<Message>,
    /// Boxed, since an ordinary connection never needs any of it.
    extras: Option<Box<Extras>>,
}

#[derive(Default)]
struct Extras {
    /// Holds back the next call, which no event will ask for.
    pause: Option<Alarm>,
    linger: Option<Linger>,
    /// Ends when the peer of a closing connection has sent nothing for [`QUIET`].
    quiet: Option<Alarm>,
    /// The active entry is to go no further than its request takes it.
    is_discarded: bool,
}

impl Output {
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Whether a new message for a stream socket would have nothing ahead of it or in its way.
    #[inline(always)]
    pub(super) fn is_clear(&self, transport: &Transport<'_>) -> bool {
        transport.endpoint.kind.is_stream_socket() && self.has_nothing_ahead(transport)
    }

    /// Like `is_clear`, for any kind of descriptor.
    #[inline(always)]
    pub(super) fn has_nothing_ahead(&self, transport: &Transport<'_>) -> bool {
        self.outbox.is_clear()
            && transport.endpoint.output.ready
            && transport.is_open()
            && !transport.status.is_shut_down
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        debug_assert!(!transport.endpoint.is_corked || transport.is_open());
        if let Some(entry) = self.outbox.active()
            && !transport.endpoint.is_corked
            && (!transport.is_sending() || entry.stage != Stage::Wanted)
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
        let result = match slices {
            [bytes] => transport.descriptor().send(&bytes[..bytes.len().min(os::MOST_PER_CALL)]),
            _ => transport.descriptor().send_vectored(slices),
        };
        match result {
            Ok(count) => transport.note_sent(count),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return Ok(0);
            }
            Err(ref error) => _ = transport.note_if_broken(error),
        }
        result
    }

    /// Sends what a cork has held back, by plain calls, so that the system has it on return.
    pub(super) fn uncork(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        if mem::take(&mut transport.endpoint.is_corked) {
            self.send(transport, false, wakeups);
        }
    }

    /// Takes a message into the queue, unless it would have to wait.
    #[inline]
    pub(super) fn offer(
        &mut self,
        transport: &mut Transport<'_>,
        offer: Offer<'_>,
        wakeups: &mut Wakeups,
    ) -> Result<(), Refusal> {
        if let Some(error) = transport.refusal_of_bytes() {
            return Err(Refusal::Failed(error));
        }
        let was_idle = self.outbox.is_idle();
        let may_merge = !transport.endpoint.kind.keeps_boundaries();
        self.outbox.offer(transport.core, offer, may_merge, transport.is_sending())?;
        if was_idle && !self.outbox.is_idle() {
            transport.cork();
        }
        if self.outbox.queued() >= FULL_BATCH {
            self.uncork(transport, wakeups);
        }
        Ok(())
    }

    /// Works through the entries, until one has to wait for something that will update the source.
    /// With `may_request`, the back end may be given what a plain call could send.
    #[inline(never)]
    fn send(&mut self, transport: &mut Transport<'_>, may_request: bool, wakeups: &mut Wakeups) {
        let mut calls = 0;
        while !self.outbox.is_idle() {
            let unwanted = self.why_unwanted(transport, wakeups);
            if transport.is_sending() {
                if unwanted.is_some() {
                    transport.cancel(Side::Output);
                }
                return;
            }
            let error = unwanted.map(io::Error::from).or_else(|| self.refusal(transport));
            if error.is_some() {
                transport.status.ends_with_reset |= self.is_torn_untold(transport);
                self.conclude(error, wakeups);
                continue;
            } else if calls == CALLS_IN_A_ROW {
                return transport.leave_to_runner();
            }
            calls += 1;
            if self.send_gathered(transport, wakeups) {
                continue;
            }
            let Some(Entry { message, sent, .. }) = self.outbox.active() else { break };
            let (endpoint, kind) = (&*transport.endpoint, transport.endpoint.kind);
            if let Message::File(file_send) = message {
                let Err(error) = file_send.step(transport, *sent, wakeups) else { return };
                self.record(transport, 0, Some(error), wakeups);
                continue;
            }
            let interest = message.interest(*sent);
            let must_wait = !endpoint.output.ready && !message.needs_no_room();
            if must_wait
                || may_request && Driver::prefers_request(transport.core, endpoint, interest)
            {
                return transport.start(interest);
            } else if self.extras.as_mut().is_some_and(|it| transport.is_paused(&mut it.pause)) {
                return;
            }
            transport.core.count(Count::SystemCalls);
            match message.call(endpoint.descriptor(), kind, *sent) {
                Err(error)
                    if error.kind() == ErrorKind::WouldBlock && !message.is_announced(kind) =>
                {
                    self.extras().pause = Some(transport.alarm(RETRY_PAUSE));
                }
                Ok(_) if matches!(message, Message::Shutdown) => {
                    transport.status.is_shut_down = kind.is_connection() || kind == Kind::Pipe;
                    self.conclude(None, wakeups);
                    if kind == Kind::Pipe {
                        self.close(transport, wakeups);
                    }
                }
                Ok(count) => self.record(transport, count, None, wakeups),
                Err(error) => self.record(transport, 0, Some(error), wakeups),
            }
        }
        if transport.is_open() {
            self.extras = None;
        }
    }

    /// Why the active entry must fail unsent: an earlier one has, or the output has been shut down.
    fn refusal(&mut self, transport: &Transport<'_>) -> Option<io::Error> {
        let is_too_late = transport.status.is_shut_down
            && self.outbox.active().is_some_and(|entry| entry.message.payload().is_some());
        self.outbox.take_owed_error().or_else(|| is_too_late.then(after_shutdown))
    }

    /// Windows may have sent a part of the active entry that is not counted, with no future left to
    /// say so.
    fn is_torn_untold(&mut self, transport: &Transport<'_>) -> bool {
        self.outbox.active().is_some_and(|entry| entry.stage == Stage::Abandoned)
            && transport.endpoint.descriptor.as_ref().is_some_and(|it| it.check_whole().is_err())
    }

    /// Makes one call for several entries, if that is possible.
    #[inline]
    fn send_gathered(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) -> bool {
        let endpoint = &*transport.endpoint;
        if !(self.outbox.has_several() && endpoint.output.ready && endpoint.kind.is_stream_socket())
        {
            return false;
        }
        let (slices, 2..) = self.outbox.gather(os::MOST_PER_CALL) else { return false };
        let result = transport.descriptor().send_gathered(&slices);
        drop(slices);
        transport.core.count(Count::SystemCalls);
        let mut left = *result.as_ref().unwrap_or(&0);
        if left == 0 {
            self.record_any(transport, 0, result.err(), wakeups);
        }
        while let Some(entry) = self.outbox.active().filter(|_| left > 0) {
            let own = entry.unsent().map_or(left, |unsent| unsent.min(left));
            left -= own;
            self.record(transport, own, None, wakeups);
        }
        true
    }

    /// Why the active entry is to go no further, if it is not.
    fn why_unwanted(
        &mut self,
        transport: &mut Transport<'_>,
        wakeups: &mut Wakeups,
    ) -> Option<Abort> {
        let (entry, half) = (self.outbox.active()?, transport.endpoint.output);
        let has_begun = entry.sent > 0 || half.has_request(RequestKind::IrrevocableSend);
        let is_paused = self.extras.as_ref().is_some_and(|extras| extras.pause.is_some());
        let must_wait = !half.ready || half.in_flight.is_some() || is_paused;
        let is_given_up = match entry.stage {
            Stage::Aborting(cause) => return Some(cause),
            _ if self.extras.as_ref().is_some_and(|it| it.is_discarded) => {
                return Some(Abort::Cancelled);
            }
            Stage::Abandoned if !has_begun => true,
            // A port or a pipe has no reset, and its user may still want it once it takes bytes again.
            Stage::Abandoned if transport.is_open() && !transport.endpoint.kind.is_connection() => {
                false
            }
            Stage::Abandoned => self.has_linger_expired(transport, wakeups),
            // Even after a close, queued bytes go out for as long as they need not wait.
            Stage::Accepted | Stage::Queued if !transport.is_open() => {
                self.outbox.is_torn() || must_wait && self.has_linger_expired(transport, wakeups)
            }
            Stage::Accepted | Stage::Queued | Stage::Wanted | Stage::Done => false,
        };
        is_given_up.then_some(Abort::Closed)
    }

    /// Whether an entry that has no future must be given up, and the source with it.
    #[cold]
    fn has_linger_expired(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) -> bool {
        if transport.status.phase != Phase::Closing && self.is_reader_silent(transport) {
            self.outbox.owe(Linger::error(transport.core));
            self.close(transport, wakeups);
        }
        transport.status.phase == Phase::Closing
    }

    /// Starts the linger unless it is running, and says whether it has run out. If not, the source
    /// will be updated again.
    pub(super) fn is_reader_silent(&mut self, transport: &Transport<'_>) -> bool {
        let (core, sent) = (transport.core, transport.status.sent);
        let linger = self.extras().linger.get_or_insert_with(|| Linger::new(core, sent));
        linger.has_expired(&transport.waker(), sent, || transport.unsent())
    }

    /// Whether the peer has stopped sending. If not, the source will be updated again.
    pub(super) fn is_peer_quiet(&mut self, transport: &Transport<'_>, has_sent: bool) -> bool {
        let quiet = &mut self.extras().quiet;
        if has_sent || quiet.is_none() {
            *quiet = Some(transport.alarm(QUIET));
        }
        !transport.is_paused(quiet)
    }

    /// The source aborts the readers when it sees the new phase.
    fn close(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        transport.status.phase = Phase::Closing;
        self.outbox.abort_all(Abort::Closed, transport.is_sending(), wakeups);
    }

    /// Drops the alarms of a source that has been released.
    pub(super) fn clear(&mut self) {
        self.extras = None;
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
        transport.note_sent(count);
        if error.is_some() || !self.outbox.conclude_only(count, wakeups) {
            self.record_any(transport, count, error, wakeups);
        }
    }

    #[inline(never)]
    fn record_any(
        &mut self,
        transport: &mut Transport<'_>,
        count: usize,
        error: Option<io::Error>,
        wakeups: &mut Wakeups,
    ) {
        self.outbox.count_sent(count, wakeups);
        let entry = self.outbox.active().expect("an entry stays active while the system has it");
        let error = match error {
            None if entry.is_complete() => None,
            None if count == 0 => Some(ErrorKind::WriteZero.into()),
            None => return,
            Some(error) if error.kind() == ErrorKind::WouldBlock => {
                transport.endpoint.output.ready = false;
                return;
            }
            Some(error) if error.kind() == ErrorKind::Interrupted => return,
            Some(error) => {
                note_failure(transport, entry, &error);
                Some(error)
            }
        };
        self.conclude(error, wakeups);
    }

    #[inline]
    fn conclude(&mut self, error: Option<io::Error>, wakeups: &mut Wakeups) {
        if let Some(extras) = &mut self.extras {
            extras.pause = None;
            extras.is_discarded = false;
        }
        self.outbox.conclude_active(error, wakeups);
    }

    /// Gives up the entries that a cancel spares, even in the middle of a message.
    pub(super) fn discard(&mut self, transport: &mut Transport<'_>, wakeups: &mut Wakeups) {
        if self.outbox.discard(transport.is_sending(), wakeups) {
            self.extras().is_discarded = true;
        }
        // The system's own buffer is emptied too, and a terminal raises no event for that room.
        transport.endpoint.output.ready = true;
        if transport.endpoint.output.has_request(RequestKind::Poll) {
            transport.cancel(Side::Output);
        }
    }
}

/// Keeps a write's failure for the reads, if it is that of the whole connection.
#[cold]
fn note_failure(transport: &mut Transport<'_>, entry: &Entry<Message>, error: &io::Error) {
    if transport.note_if_broken(error) || entry.sent == 0 {
        return;
    }
    if entry.message.payload().is_none() && error.kind() == ErrorKind::BrokenPipe {
        // A `sendfile` or `splice` that has moved some bytes gives their count, and drops the reset
        // that it met.
        transport.note_failure(os::CONNECTION_RESET);
    } else if matches!(entry.message, Message::File(_)) {
        // The file has failed, and no later message may pass for the rest of it.
        _ = transport.descriptor().shutdown(transport.endpoint.kind);
    }
}
