//! Getting input from the system into the inbox, and deciding what a failure or an end means.

use std::time::Duration;
use std::{io, mem};

use super::overdue::Overdue;
use super::transport::{CALLS_IN_A_ROW, RETRY_PAUSE, Transport};
use crate::driver::backend::{Alarm, Core, Driver, Interest, RequestKind, Side, Wakeups};
use crate::driver::os::{self, Descriptor, Input, Item, Kind};
use crate::driver::stream::Inbox;
use crate::scheduler::Count;

/// After a failed accept, such as for want of descriptors, or a receive that lacked memory.
const FAILURE_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Receiver {
    pub(super) inbox: Inbox,
    /// Boxed, since an ordinary connection never needs any of it.
    extras: Option<Box<Extras>>,
}

#[derive(Default)]
struct Extras {
    /// Holds back the next call.
    pause: Option<Alarm>,
    /// A receive has met the end, but a send that is in flight may have taken a failure before it.
    end_is_in_doubt: bool,
    overdue: Overdue,
    passed: PassedDescriptors,
}

/// The descriptors that have come with a Unix stream's bytes.
#[derive(Default)]
pub(super) struct PassedDescriptors {
    pub(super) waiting: Vec<Descriptor>,
    /// `None` until the user asks to keep any.
    pub(super) most: Option<usize>,
    pub(super) some_were_lost: bool,
}

impl PassedDescriptors {
    #[cold]
    fn add(&mut self, core: &Core, list: Vec<Descriptor>, was_cut: bool) {
        if self.most.is_none() && !self.some_were_lost {
            let cause = "descriptors came on a Unix stream before `keep_descriptors` was called, \
                         and were closed";
            Driver::report(core, io::Error::new(io::ErrorKind::QuotaExceeded, cause), false);
        }
        let most = self.most.unwrap_or(0);
        self.waiting.extend(list);
        self.some_were_lost |= was_cut || self.waiting.len() > most;
        self.waiting.truncate(most);
    }
}

impl Receiver {
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(super) fn passed_descriptors(&mut self) -> &mut PassedDescriptors {
        &mut self.extras().passed
    }

    /// Whether the next call has to wait for something other than the descriptor.
    #[inline]
    pub(super) fn is_held_back(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.pause.is_some() || extras.end_is_in_doubt)
    }

    /// Frees what a closed source still holds.
    pub(super) fn clear(&mut self, wakeups: &mut Wakeups) {
        if self.inbox.is_holding() || self.extras.is_some() {
            wakeups.discard(mem::take(self));
        }
    }

    /// Returns whether the inbox satisfies `need`. If not, the source will be updated again.
    #[inline]
    pub(super) fn fill(&mut self, transport: &mut Transport<'_>, need: usize) -> bool {
        let half = transport.endpoint.input;
        let may_fetch =
            half.in_flight.is_none() || half.ready && half.has_request(RequestKind::MultishotPoll);
        self.inbox.satisfies(need) || may_fetch && self.fetch(transport, need)
    }

    #[inline(never)]
    fn fetch(&mut self, transport: &mut Transport<'_>, need: usize) -> bool {
        for _ in 0..CALLS_IN_A_ROW {
            if let Some(extras) = &mut self.extras {
                if extras.end_is_in_doubt && transport.endpoint.output.in_flight.is_none() {
                    extras.end_is_in_doubt = false;
                    self.inbox.finish(transport.failure(), true);
                    return true;
                } else if extras.end_is_in_doubt || transport.is_paused(&mut extras.pause) {
                    return false;
                }
            }
            if !transport.endpoint.input.ready && transport.endpoint.input.in_flight.is_none() {
                transport.start(Interest::Input);
            }
            if !transport.endpoint.input.ready {
                return false;
            }
            self.call(transport);
            if self.inbox.satisfies(need) {
                return true;
            }
        }
        transport.leave_to_runner();
        false
    }

    /// Called each time that a read is polled after its deadline.
    pub(super) fn measure_overdue(
        &mut self,
        transport: &mut Transport<'_>,
        deadline: u64,
    ) -> &mut Overdue {
        let (in_inbox, overdue) = (self.inbox.len(), &mut self.extras().overdue);
        overdue.measure(transport, in_inbox, deadline);
        overdue
    }

    /// Returns whether a request that overdue reads were waiting for has just ended.
    #[inline]
    pub(super) fn notice_end_of_request(&mut self, transport: &mut Transport<'_>) -> bool {
        self.extras.as_mut().is_some_and(|extras| extras.overdue.notice_end_of_request(transport))
    }

    /// Like `fill`, but only with what `measure_overdue` found, and with no later update if it fails.
    pub(super) fn fill_overdue(&mut self, transport: &mut Transport<'_>, need: usize) -> bool {
        let before = self.inbox.len();
        while !self.inbox.satisfies(need) {
            if !self.extras().overdue.allows_call(transport) {
                return self.inbox.len() > before;
            }
            let had = self.inbox.len();
            transport.endpoint.input.ready = true;
            self.call(transport);
            let brought = self.inbox.len() - had;
            let is_drained =
                brought == 0 && (!transport.endpoint.input.ready || self.is_held_back());
            self.extras().overdue.count_call(brought, is_drained);
        }
        true
    }

    /// Like `fill`, for a reader that would rather make its own `call`. Also returns true if that
    /// has moved anything.
    pub(super) fn call_instead(
        &mut self,
        transport: &mut Transport<'_>,
        call: impl FnOnce(&Descriptor) -> io::Result<usize>,
    ) -> bool {
        transport.endpoint.expect_bulk();
        let half = transport.endpoint.input;
        if half.has_request(RequestKind::MultishotReceive) {
            transport.endpoint.input.ready = true;
            transport.cancel(Side::Input);
        } else if half.ready && half.in_flight.is_none() && !self.is_held_back() {
            transport.core.count(Count::SystemCalls);
            match call(transport.descriptor()) {
                Ok(0) => {}
                Ok(_) => {
                    transport.note_traffic();
                    return true;
                }
                Err(error) => self.fail(transport, error),
            }
        }
        self.fill(transport, 1)
    }

    /// Makes one plain call.
    #[inline]
    pub(super) fn call(&mut self, transport: &mut Transport<'_>) {
        transport.core.count(Count::SystemCalls);
        let (endpoint, mut has_ended) = (&mut *transport.endpoint, false);
        let result = Driver::with_pool(transport.core, |pool| {
            endpoint.descriptor().read_input(endpoint.kind, pool, |input| {
                has_ended = !self.store(transport.core, input)
            })
        });
        let has_input = result.is_ok();
        match result {
            Ok(_) if has_ended => self.end(transport, None),
            Ok(true) if endpoint.bulk_reads_left > 0 => endpoint.expect_bulk(),
            Ok(may_have_more) => {
                endpoint.input.ready = may_have_more || !endpoint.short_read_drains;
                endpoint.bulk_reads_left = endpoint.bulk_reads_left.saturating_sub(1);
            }
            Err(error) => self.fail(transport, error),
        }
        if has_input {
            transport.note_traffic();
        }
    }

    /// Takes the result of a back end's request.
    #[inline(always)]
    pub(super) fn record(&mut self, transport: &mut Transport<'_>, result: io::Result<Input>) {
        match result.map(|input| self.store(transport.core, input)) {
            Ok(true) => transport.note_traffic(),
            Ok(false) => self.end(transport, None),
            Err(error) => self.fail(transport, error),
        }
    }

    /// Returns false if `input` is the end of the stream.
    #[inline(always)]
    fn store(&mut self, core: &Core, input: Input) -> bool {
        match input {
            Input::Bytes(bytes) if bytes.is_empty() => return false,
            Input::Bytes(bytes) => self.inbox.push(bytes),
            Input::Item(item) => self.inbox.push_item(item),
            Input::Descriptors(list, was_cut) => self.passed_descriptors().add(core, list, was_cut),
        }
        true
    }

    #[inline(never)]
    fn fail(&mut self, transport: &mut Transport<'_>, error: io::Error) {
        let (endpoint, kind) = (&*transport.endpoint, transport.endpoint.kind);
        let pause = match error.kind() {
            io::ErrorKind::Interrupted => return,
            io::ErrorKind::WouldBlock if kind == Kind::Unwatched => RETRY_PAUSE,
            io::ErrorKind::WouldBlock => {
                // Urgent data is among the events that clear this hint.
                let may_be_stopped = kind == Kind::TcpStream && !endpoint.short_read_drains;
                transport.endpoint.input.ready =
                    may_be_stopped && endpoint.descriptor().is_stopped_at_urgent_data();
                return;
            }
            _ if kind.delivers_items() => {
                self.inbox.push_item(Item::Failure(error));
                if kind != Kind::Listener {
                    return;
                }
                FAILURE_PAUSE
            }
            _ if os::is_shortage(&error) => FAILURE_PAUSE,
            _ => {
                return self
                    .end(transport, Some(error.raw_os_error().unwrap_or(os::CONNECTION_RESET)));
            }
        };
        self.extras().pause = Some(transport.alarm(pause));
    }

    #[inline(never)]
    fn end(&mut self, transport: &mut Transport<'_>, code: Option<i32>) {
        let (endpoint, kind) = (&*transport.endpoint, transport.endpoint.kind);
        // Another thread may be about to report that the output request took the connection's
        // failure. On a dead connection that report is sure to come.
        let may_be_told_later = || {
            kind.is_connection()
                && endpoint.output.in_flight.is_some()
                && endpoint.descriptor().is_hung_up()
        };
        if code.is_none() && may_be_told_later() {
            self.extras().end_is_in_doubt = true;
            transport.endpoint.input.ready = false;
        } else {
            // A shared stream may be a connection too.
            let is_final = kind.is_connection() || kind == Kind::Shared && code.is_some();
            self.inbox.finish(code.or(transport.failure()), is_final);
        }
    }
}
