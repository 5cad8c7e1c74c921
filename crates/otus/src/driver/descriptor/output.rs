//! The writing side: a queue of messages, sent one at a time and in order.
//!
//! An entry stays until its future takes the result. If the future is dropped, an entry that has
//! sent nothing is withdrawn, and one that has begun is *orphaned*: it is finished for nobody.

use std::io;
use std::num::NonZeroI32;
use std::sync::Arc;
use std::task::Waker;

use socket2::SockAddr;

use super::turns::Turns;
use super::{
    CALLS_IN_A_ROW, Channel, Descriptor, Kind, Phase, RETRY_PAUSE, Side, State, Transfer, has_rung,
};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::buf::Payload;
use crate::driver::wakeups::Wakeups;
use crate::driver::{Alarm, sys};
use crate::scheduler::Count;

/// The most that one call is given, so that it cannot hold a thread for long.
pub(super) const MOST_PER_CALL: usize = 1024 * 1024;

pub(crate) enum Message {
    /// As many bytes as one call takes.
    Some(Payload),
    All(Payload),
    Shutdown,
    /// The end of a connection attempt that `sys::begin_connect` has prepared.
    Connect(#[cfg_attr(unix, expect(dead_code))] Box<SockAddr>),
    Custom(Box<dyn Transfer>),
}

#[derive(Default)]
pub(in crate::driver) struct Output {
    pub(in crate::driver) channel: Channel,
    /// The first entry that is not done.
    pub(super) active: Option<u32>,
    pub(super) entries: Turns<Entry>,
}

pub(super) struct Entry {
    pub(super) message: Message,
    pub(super) sent: usize,
    pub(super) error: Option<io::Error>,
    pub(super) waker: Option<Waker>,
    pub(super) status: Status,
    /// It was started by `submit`, so it will be polled when it is woken.
    pub(super) has_handler: bool,
}

/// An entry counts as work until it is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Wanted,
    /// It will fail when its flight ends, unless that completes it.
    Aborting(Abort),
    Orphaned,
    Done,
}

impl Message {
    #[inline]
    fn payload(&self) -> Option<&Payload> {
        match self {
            Self::Some(payload) | Self::All(payload) => Some(payload),
            _ => None,
        }
    }

    /// The bytes of a plain buffer that one call can take.
    #[inline(always)]
    pub(super) fn plain_bytes(&self) -> Option<&[u8]> {
        self.payload()?.contiguous().filter(|bytes| (1..=MOST_PER_CALL).contains(&bytes.len()))
    }

    #[inline]
    pub(super) fn is_completed_by(&self, sent: usize) -> bool {
        match self {
            Self::All(payload) => sent == payload.len(),
            Self::Some(payload) => sent > 0 || payload.len() == 0,
            Self::Custom(transfer) => transfer.is_complete(),
            _ => true,
        }
    }

    #[inline(always)]
    pub(crate) fn into_payload(self) -> Payload {
        match self {
            Self::Some(payload) | Self::All(payload) => payload,
            _ => unreachable!("only a write asks for its payload"),
        }
    }
}

impl Entry {
    #[inline(always)]
    pub(super) fn new(message: Message, waker: Option<Waker>) -> Self {
        let has_handler = ambient::has_handler();
        Self { message, sent: 0, error: None, waker, status: Status::Wanted, has_handler }
    }

    #[inline]
    fn is_complete(&self) -> bool {
        self.message.is_completed_by(self.sent)
    }
}

impl Output {
    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry) -> u32 {
        let ticket = self.entries.push(entry);
        self.active.get_or_insert(ticket);
        ticket
    }

    #[inline(always)]
    pub(super) fn push_only(&mut self, entry: Entry) -> u32 {
        *self.active.insert(self.entries.push_only(entry))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.active.is_none()
    }

    /// The bytes for the next call, if the first message is a plain buffer. They stay where they
    /// are until the channel's flight has ended.
    #[inline]
    #[cfg_attr(not(io_uring), allow(dead_code))]
    pub(in crate::driver) fn unsent(&self) -> Option<&[u8]> {
        let entry = self.entries.get(self.active?)?;
        let rest = &entry.message.payload()?.contiguous()?[entry.sent..];
        Some(&rest[..rest.len().min(MOST_PER_CALL)]).filter(|rest| !rest.is_empty())
    }

    /// Whether the system may be using this entry, or may have sent more of it than is known.
    fn is_in_flight(&self, ticket: u32) -> bool {
        self.active == Some(ticket) && self.channel.flight.is_some()
    }

    fn is_sending(&self, ticket: u32) -> bool {
        let carries_bytes = |entry: &Entry| !matches!(entry.message, Message::Connect(_));
        self.is_in_flight(ticket) && self.entries.get(ticket).is_some_and(carries_bytes)
    }

    /// Marks an entry that is not in flight as done.
    #[inline]
    fn finish(&mut self, ticket: u32, error: Option<io::Error>, wakeups: &mut Wakeups) {
        if self.active == Some(ticket) {
            let is_open = |&ticket: &u32| {
                self.entries.get(ticket).is_some_and(|entry| entry.status != Status::Done)
            };
            let next = self.entries.behind(ticket).find(is_open);
            self.active = next;
        }
        let entry = self.entries.member(ticket);
        (entry.status, entry.error) = (Status::Done, error);
        entry.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
        wakeups.finish_work();
    }

    pub(super) fn abort(&mut self, ticket: u32, cause: Abort, wakeups: &mut Wakeups) {
        if self.entries.member(ticket).status != Status::Wanted {
        } else if self.is_in_flight(ticket) {
            self.entries.member(ticket).status = Status::Aborting(cause);
        } else {
            self.finish(ticket, Some(cause.into()), wakeups);
        }
    }

    /// Spares an orphan, since half of it would be left in front of the next message.
    pub(super) fn abort_all(&mut self, cause: Abort, wakeups: &mut Wakeups) {
        for ticket in self.entries.all_tickets() {
            self.abort(ticket, cause, wakeups);
        }
    }

    /// Whether a result may be taken. Successes reach their handlers in the order of the queue,
    /// however the threads that wake them race.
    #[inline]
    pub(super) fn is_deliverable(&self, ticket: u32) -> bool {
        let has_handler = |ticket| self.entries.get(ticket).is_some_and(|entry| entry.has_handler);
        self.entries.get(ticket).is_some_and(|entry| {
            entry.status == Status::Done
                && (!entry.has_handler
                    || entry.error.is_some()
                    || !self.entries.before(ticket).is_some_and(has_handler))
        })
    }

    /// Removes an entry that is done.
    #[inline]
    pub(super) fn take(&mut self, ticket: u32, wakeups: &mut Wakeups) -> Entry {
        let next = self.entries.behind(ticket).next();
        if let Some(next) =
            next.map(|next| self.entries.member(next)).filter(|next| next.status == Status::Done)
        {
            next.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
        }
        self.entries.remove(ticket)
    }
}

impl State {
    #[inline(always)]
    pub(super) fn advance_output(&mut self, descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) {
        if let Some(ticket) = self.output.active
            && (self.output.channel.flight.is_none()
                || self.output.entries.member(ticket).status != Status::Wanted)
        {
            self.pump(descriptor, wakeups);
        }
    }

    /// Whether a message for this stream socket would have nothing ahead of it or in its way.
    #[inline(always)]
    pub(super) fn is_clear_to_send(&self) -> bool {
        self.output.entries.is_empty()
            && self.output.channel.ready
            && self.phase == Phase::Open
            && self.kind.is_stream_socket()
            && self.rare.is_none()
    }

    #[inline(never)]
    fn pump(&mut self, descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) {
        let mut calls = 0;
        while let Some(ticket) = self.output.active {
            let Entry { status, sent, .. } = *self.output.entries.member(ticket);
            // Windows cannot take a send back, so one that it holds has begun.
            let has_begun = sent > 0 || cfg!(windows) && self.output.is_sending(ticket);
            let unwanted = match status {
                Status::Aborting(cause) => Some(cause),
                Status::Orphaned if !has_begun || self.has_outstayed(descriptor, wakeups) => {
                    Some(Abort::Cancelled)
                }
                _ => None,
            };
            if self.output.channel.flight.is_some() {
                if unwanted.is_some() {
                    self.cancel_flight(descriptor, Side::Output);
                }
                return;
            }
            if let Some(error) =
                unwanted.map(io::Error::from).or_else(|| self.rare.as_mut()?.orphaned_error.take())
            {
                self.conclude(ticket, Some(error), wakeups);
            } else if !self.may_try(ticket)
                || self.kind.is_stream_socket()
                    && self.output.unsent().is_some()
                    && descriptor.core.poller.engine.performs_sends(&descriptor.core)
            {
                return self.start(descriptor, Side::Output);
            } else if calls == CALLS_IN_A_ROW {
                return self.leave_to_runner(descriptor);
            } else if self.rare.is_some() && self.awaits_retry(descriptor) {
                return;
            } else {
                calls += 1;
                descriptor.core.count(Count::SystemCalls);
                match self.try_send(ticket) {
                    Err(error)
                        if error.kind() == io::ErrorKind::WouldBlock
                            && !self.is_announced(ticket) =>
                    {
                        let core = &descriptor.core;
                        self.rare().retry =
                            Some(Alarm::background(core, core.clock.after(RETRY_PAUSE)));
                    }
                    Ok(_)
                        if self.kind == Kind::Pipe
                            && matches!(
                                self.output.entries.member(ticket).message,
                                Message::Shutdown
                            ) =>
                    {
                        self.conclude(ticket, None, wakeups);
                        self.begin_closing(descriptor, wakeups);
                    }
                    result => self.sent(result, wakeups),
                }
            }
        }
    }

    /// Whether an event will say when a message that would block can get on.
    fn is_announced(&mut self, ticket: u32) -> bool {
        match &self.output.entries.member(ticket).message {
            Message::Custom(transfer) => transfer.is_announced(),
            _ => self.kind != Kind::Unwatched,
        }
    }

    #[cold]
    fn awaits_retry(&mut self, descriptor: &Arc<Descriptor>) -> bool {
        let retry = &mut self.rare().retry;
        retry.take_if(|retry| has_rung(retry, descriptor));
        retry.is_some()
    }

    fn may_try(&mut self, ticket: u32) -> bool {
        self.output.channel.ready
            || match &self.output.entries.member(ticket).message {
                Message::Some(payload) | Message::All(payload) => payload.len() == 0,
                Message::Shutdown => true,
                Message::Connect(_) | Message::Custom(_) => false,
            }
    }

    fn try_send(&mut self, ticket: u32) -> io::Result<usize> {
        let entry = self.output.entries.get(ticket).expect("the active entry is queued");
        match &entry.message {
            Message::Some(payload) | Message::All(payload) => match self.output.unsent() {
                #[cfg(unix)]
                _ if !self.kind.is_stream_socket() && payload.len() > 0 => {
                    self.try_write(payload, entry.sent)
                }
                Some(bytes) => sys::send(self.raw(), bytes),
                None if payload.len() == 0 => Ok(0),
                None => sys::send_vectored(self.raw(), &payload.slices(entry.sent, MOST_PER_CALL)),
            },
            Message::Shutdown if !self.kind.is_connection() => Ok(0),
            Message::Shutdown => sys::shutdown(self.raw()).map(|()| 0),
            Message::Connect(_) => sys::connect_result(self.raw()).map(|()| 0),
            Message::Custom(_) => {
                match (&mut self.output.entries.member(ticket).message, &self.raw) {
                    (Message::Custom(transfer), Some(raw)) => transfer.attempt(raw),
                    _ => unreachable!("the descriptor is open"),
                }
            }
        }
    }

    /// Reports the result of a call for the first message, whose flight has ended.
    #[inline(always)]
    pub(in crate::driver) fn sent(&mut self, result: io::Result<usize>, wakeups: &mut Wakeups) {
        if let Ok(count) = result
            && let Some(entry) = self.output.entries.only()
            && entry.status == Status::Wanted
            && entry.message.payload().is_some_and(|payload| payload.len() == count)
        {
            (entry.sent, entry.status, self.output.active) = (count, Status::Done, None);
            entry.waker.take().into_iter().for_each(|waker| wakeups.wake(waker));
            return wakeups.finish_work();
        }
        self.sent_in_turn(result, wakeups);
    }

    #[inline(never)]
    fn sent_in_turn(&mut self, result: io::Result<usize>, wakeups: &mut Wakeups) {
        let ticket = self.output.active.expect("a message stays active during its flight");
        let entry = self.output.entries.member(ticket);
        match result {
            Ok(count) => {
                entry.sent += count;
                if entry.is_complete() {
                    self.conclude(ticket, None, wakeups);
                } else if count == 0 {
                    self.conclude(ticket, Some(io::ErrorKind::WriteZero.into()), wakeups);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.output.channel.ready = false
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => {
                if self.kind.is_connection() && sys::has_broken_connection(self.raw(), &error) {
                    let code = error.raw_os_error().and_then(NonZeroI32::new);
                    self.input.failure = self.input.failure.or(code);
                }
                self.conclude(ticket, Some(error), wakeups);
            }
        }
    }

    #[inline]
    fn conclude(&mut self, ticket: u32, error: Option<io::Error>, wakeups: &mut Wakeups) {
        let is_orphan = self.output.entries.member(ticket).status == Status::Orphaned;
        self.output.finish(ticket, error, wakeups);
        if is_orphan {
            self.rare.iter_mut().for_each(|rare| rare.linger = None);
            self.bury(ticket, wakeups);
        }
    }

    /// Removes an entry that is done and that nobody will ask about.
    #[cold]
    fn bury(&mut self, ticket: u32, wakeups: &mut Wakeups) {
        let mut entry = self.output.take(ticket, wakeups);
        let is_ours = |error: &io::Error| error.raw_os_error().is_none();
        if let Some(error) = entry.error.take_if(|error| !is_ours(error)) {
            self.rare().orphaned_error = Some(error);
        } else if entry.sent > 0 && !entry.is_complete() && self.is_closing() {
            // A clean end would pass half a message off as all there was.
            self.raw.iter().for_each(sys::reset_on_close);
        }
        wakeups.discard(entry);
    }

    /// Called when an entry's future is dropped.
    pub(super) fn abandon(&mut self, ticket: u32, wakeups: &mut Wakeups) {
        let in_flight = self.output.is_in_flight(ticket);
        let entry = self.output.entries.member(ticket);
        entry.has_handler = false;
        entry.waker.take().into_iter().for_each(|waker| wakeups.discard(waker));
        if entry.status == Status::Done {
            return self.bury(ticket, wakeups);
        }
        entry.status = Status::Orphaned;
        if !in_flight && entry.sent == 0 {
            self.conclude(ticket, None, wakeups);
        }
    }

    /// Whether an orphan that has begun must be given up, and the connection with it.
    #[cold]
    fn has_outstayed(&mut self, descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) -> bool {
        // A port or a pipe has no reset, and its user may still want it once it takes bytes again.
        if self.phase == Phase::Open && !self.kind.is_connection() {
            return false;
        }
        let core = &descriptor.core;
        let start = || Alarm::background(core, core.clock.after(core.poller.config.linger));
        if !self.is_closing() && has_rung(self.rare().linger.get_or_insert_with(start), descriptor)
        {
            self.begin_closing(descriptor, wakeups);
        }
        self.is_closing()
    }
}
