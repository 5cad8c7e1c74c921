//! The reading side: fills the inbox for as long as the first reader is waiting.

use std::io;
use std::num::NonZeroI32;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use socket2::{SockAddr, Socket};

use super::overdue::Overdue;
use super::turns::Turns;
use super::{CALLS_IN_A_ROW, Channel, Descriptor, Inbox, Item, Kind, Phase, Side, State, has_rung};
use crate::base::error::Abort;
use crate::buf::BLOCK;
use crate::driver::wakeups::Wakeups;
use crate::driver::{Alarm, sys, with_pool};
use crate::scheduler::Count;

/// After a failed accept, such as for want of descriptors, or a receive that lacked memory.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(in crate::driver) struct Input {
    pub(in crate::driver) channel: Channel,
    /// The back end will report more input after a short read, so no call is needed to find out.
    pub(in crate::driver) short_read_drains: bool,
    /// A receive has met the end, but a send that is in flight may have taken a failure before it.
    end_is_in_doubt: bool,
    /// The connection's failure, if a write has taken it. The system shows reads a clean end then.
    pub(super) failure: Option<NonZeroI32>,
    #[cfg(io_uring)]
    pub(in crate::driver) membership: crate::driver::uring::Membership,
    /// The thread that started the input flight.
    #[cfg(io_uring)]
    pub(in crate::driver) submitter: u16,
    pub(super) overdue: Option<Box<Overdue>>,
    pub(super) inbox: Inbox,
    pub(super) readers: Turns<Reader>,
}

pub(super) struct Reader {
    /// While there is one, the reader counts as work.
    pub(super) waker: Option<Waker>,
    /// Bytes that must be waiting before a wake is of use.
    pub(super) need: u32,
    pub(super) aborted: Option<Abort>,
    /// Something had arrived before the abort, so the reader may still take it.
    pub(super) was_served: bool,
}

impl Reader {
    #[inline]
    pub(super) fn new(waker: Option<Waker>) -> Self {
        Self { waker, need: 1, aborted: None, was_served: false }
    }

    /// Whether it is about to be polled, and still wants input.
    #[inline]
    pub(super) fn is_woken(&mut self) -> bool {
        self.waker.is_none() && self.aborted.is_none()
    }

    #[inline]
    fn wake(&mut self, wakeups: &mut Wakeups) {
        if let Some(waker) = self.waker.take() {
            wakeups.wake(waker);
            wakeups.finish_work();
        }
    }
}

impl Input {
    #[inline]
    pub(super) fn leave(&mut self, ticket: u32, wakeups: &mut Wakeups) {
        if let Some(waker) = self.readers.remove(ticket).waker {
            wakeups.discard(waker);
            wakeups.finish_work();
        }
    }
}

impl State {
    pub(super) fn abort_readers(
        &mut self,
        descriptor: &Descriptor,
        cause: Abort,
        wakeups: &mut Wakeups,
    ) {
        let was_woken = self.input.readers.front_mut().is_some_and(Reader::is_woken);
        if was_woken && self.reader_can_help_itself() && !self.input.inbox.satisfies(1) {
            self.try_receive(descriptor);
        }
        let input = &mut self.input;
        for ticket in input.readers.all_tickets() {
            let served = input.readers.is_front(ticket) && input.inbox.satisfies(1);
            let reader = input.readers.member(ticket);
            if reader.aborted.is_none() {
                (reader.aborted, reader.was_served) = (Some(cause), served);
                reader.wake(wakeups);
            }
        }
    }

    /// If so, the call is left to the reader's own job, which then finds the bytes and the socket
    /// still in the cache.
    #[inline]
    fn reader_can_help_itself(&self) -> bool {
        self.input.channel.ready
            && self.input.channel.flight.is_none()
            && self.kind == Kind::TcpStream
            && self.rare.is_none()
    }

    /// Whether a read has the descriptor to itself, and is either new or woken and still wanted.
    #[inline(always)]
    pub(super) fn has_lone_reader(&mut self, is_queued: bool) -> bool {
        let readers = &mut self.input.readers;
        (if is_queued { readers.only().is_some_and(Reader::is_woken) } else { readers.is_empty() })
            && self.phase == Phase::Open
            // These have a flight to withdraw when their last reader leaves.
            && !(cfg!(windows) && matches!(self.kind, Kind::Shared | Kind::Watched))
    }

    /// Returns whether the inbox has anything, after one call if that may help.
    #[inline(always)]
    pub(super) fn help_lone_reader(&mut self, descriptor: &Descriptor) -> bool {
        self.input.inbox.satisfies(1)
            || self.reader_can_help_itself() && {
                descriptor.core.count(Count::SystemCalls);
                self.try_receive(descriptor);
                self.input.inbox.satisfies(1)
            }
    }

    /// Whether the back end will report more input without being asked again.
    #[inline(always)]
    pub(super) fn expects_input(&self, descriptor: &Descriptor) -> bool {
        let Channel { ready, flight, .. } = self.input.channel;
        !ready && (flight.is_some() || descriptor.core.poller.engine.watches_unasked())
    }

    #[inline(always)]
    pub(super) fn advance_input(&mut self, descriptor: &Arc<Descriptor>, wakeups: &mut Wakeups) {
        let has_landed = self.stock_has_landed();
        if let Some(reader) = self.input.readers.front_mut()
            && reader.waker.is_some()
        {
            let need = reader.need as usize;
            if (has_landed
                || need == 1 && self.reader_can_help_itself()
                || self.fill(descriptor, need))
                && let Some(reader) = self.input.readers.front_mut()
            {
                reader.wake(wakeups);
            }
        }
        if let Some(spent) = self.input.inbox.take_spent() {
            wakeups.discard(spent);
        }
        #[cfg(windows)]
        self.withdraw_idle_errand(descriptor);
        // On Windows a flight delivers once, so none can overrun the inbox.
        if cfg!(unix) && self.input.inbox.is_overfull() && self.input.channel.flight.is_some() {
            self.fall_back_to_calls(descriptor);
        }
    }

    /// Ends the input flight. Plain calls take over, one for each read that needs it, until one
    /// finds nothing more.
    pub(in crate::driver) fn fall_back_to_calls(&mut self, descriptor: &Arc<Descriptor>) {
        self.input.channel.ready = true;
        self.cancel_flight(descriptor, Side::Input);
    }

    /// Returns whether the inbox satisfies `need`. If not, the descriptor will be updated again.
    #[inline]
    pub(super) fn fill(&mut self, descriptor: &Arc<Descriptor>, need: usize) -> bool {
        let channel = &self.input.channel;
        let may_fetch = channel.flight.is_none() || channel.is_standing && channel.ready;
        self.input.inbox.satisfies(need) || may_fetch && self.fetch(descriptor, need)
    }

    #[inline(never)]
    fn fetch(&mut self, descriptor: &Arc<Descriptor>, need: usize) -> bool {
        if self.input.end_is_in_doubt {
            self.input.end_is_in_doubt = self.output.channel.flight.is_some();
            if !self.input.end_is_in_doubt {
                self.input.inbox.finish(self.input.failure.map(i32::from));
            }
            return !self.input.end_is_in_doubt;
        }
        for _ in 0..CALLS_IN_A_ROW {
            if let Some(rare) = &mut self.rare {
                rare.pause.take_if(|pause| has_rung(pause, descriptor));
                if rare.pause.is_some() {
                    return false;
                }
            }
            if !self.input.channel.ready {
                if self.input.channel.flight.is_none() {
                    self.start(descriptor, Side::Input);
                }
                if !self.input.channel.ready {
                    return false;
                }
            }
            if !self.make_input_call(descriptor) {
                return false;
            } else if self.input.inbox.satisfies(need) {
                return true;
            }
        }
        self.leave_to_runner(descriptor);
        false
    }

    /// Returns false if the next call must wait for the pause, which will update the descriptor.
    pub(super) fn make_input_call(&mut self, descriptor: &Arc<Descriptor>) -> bool {
        descriptor.core.count(Count::SystemCalls);
        match self.kind {
            Kind::TcpStream | Kind::LocalStream => self.try_receive(descriptor),
            Kind::Listener => self.accepted(descriptor, sys::accept(self.raw())),
            Kind::Udp => self.try_receive_udp(descriptor),
            #[cfg(unix)]
            Kind::LocalDatagram => self.try_receive_local_datagram(descriptor),
            #[cfg(unix)]
            Kind::Seqpacket | Kind::RawDatagram => self.try_receive_message(descriptor),
            #[cfg(unix)]
            Kind::Courier => self.try_receive_with_descriptors(descriptor),
            #[cfg(unix)]
            Kind::Watched => self.check_readiness(),
            #[cfg(unix)]
            Kind::Pipe | Kind::Device | Kind::Shared | Kind::Unwatched => {
                return self.try_read(descriptor);
            }
            #[cfg(windows)]
            _ => unreachable!("a handle is never ready: each of its calls is a flight"),
        }
        true
    }

    fn try_receive(&mut self, descriptor: &Descriptor) {
        let received = with_pool(&descriptor.core, |pool| {
            let block = pool.room(BLOCK / 2);
            let room = block.capacity();
            let count = sys::receive(self.raw(), block)?;
            self.input.channel.ready = count == room || !self.input.short_read_drains;
            Ok(block.split().freeze())
        });
        match received {
            Err(error) if sys::is_shortage(&error) => self.pause(descriptor),
            received => self.received(received),
        }
    }

    #[cold]
    pub(super) fn pause(&mut self, descriptor: &Descriptor) {
        let core = &descriptor.core;
        self.rare().pause = Some(Alarm::background(core, core.clock.after(PAUSE)));
    }

    /// Reports the result of a read from a stream. No bytes are its end.
    #[inline(always)]
    pub(in crate::driver) fn received(&mut self, result: io::Result<Bytes>) {
        match result {
            Ok(bytes) if !bytes.is_empty() => self.input.inbox.push(bytes),
            nothing => self.received_nothing(nothing.err()),
        }
    }

    #[inline(never)]
    fn received_nothing(&mut self, error: Option<io::Error>) {
        let code = match error.as_ref().map(|error| (error.kind(), error.raw_os_error())) {
            Some((io::ErrorKind::WouldBlock, _)) => {
                return self.input.channel.ready = self.was_stopped_at_urgent_data();
            }
            Some((io::ErrorKind::Interrupted, _)) => return,
            Some((_, code)) => Some(code.unwrap_or(sys::CONNECTION_RESET)),
            None if self.send_may_hold_failure() => {
                (self.input.end_is_in_doubt, self.input.channel.ready) = (true, false);
                return;
            }
            None => self.input.failure.map(i32::from),
        };
        // A shared stream may be a connection too.
        if self.kind.is_connection() || self.kind == Kind::Shared && code.is_some() {
            self.input.inbox.finish(code);
        } else {
            self.input.inbox.finish_for_now(code);
        }
    }

    /// Linux refuses to read past TCP's urgent mark while the thread has a signal pending, and no
    /// new event follows.
    fn was_stopped_at_urgent_data(&self) -> bool {
        cfg_select! {
            target_os = "linux" => {
                let has_met_exception = self.kind == Kind::TcpStream && !self.input.short_read_drains;
                has_met_exception && sys::device::check_readable(self.raw()).is_ok()
            }
            _ => false,
        }
    }

    /// Whether the end that a receive has met must wait for the result of the output flight, which
    /// another thread may be about to report. On a dead connection that result is sure to come.
    fn send_may_hold_failure(&self) -> bool {
        cfg_select! {
            unix => {
                self.kind.is_connection()
                    && self.output.channel.flight.is_some()
                    && sys::device::is_hung_up(self.raw())
            }
            // Windows reports a failure to every call.
            _ => false,
        }
    }

    /// Reports the result of an accept.
    pub(in crate::driver) fn accepted(
        &mut self,
        descriptor: &Descriptor,
        result: io::Result<(Socket, SockAddr)>,
    ) {
        match result {
            Ok((socket, peer)) => self.input.inbox.push_item(Item::Connection(socket, peer)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.input.channel.ready = false
            }
            Err(error) if sys::died_in_backlog(&error) => {}
            Err(error) => {
                self.input.inbox.push_item(Item::Failure(error));
                self.pause(descriptor);
            }
        }
    }
}
