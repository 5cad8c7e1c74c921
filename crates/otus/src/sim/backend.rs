//! The back end of a simulated host.
//!
//! Like a reactor, it reports readiness and leaves the calls to the objects. Like a ring, it sometimes
//! takes a send as a request and reports it later, so that cancels and drops meet sends in flight.
//! Owned operations wait here for as long as the disk takes, and a runner then performs them.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem};

use slab::Slab;

use super::contract::{Config, Contract, LaneState, NeedsRunner, Submission};
use super::driver::{Core, Lane};
use super::endpoint::{Endpoint, Event, InFlight, Interest, RequestKind};
use super::name::Backend;
use super::operation::OwnedOp;
use super::wakeups::Wakeups;
use crate::base::lock::Lock;
use crate::driver::os::Kind;
use crate::driver::os::file::Action;
use crate::driver::os::sim::Poller;
use crate::scheduler::{AlsoWakeFor, WakeFlag};
use crate::sim::current::{self, unsupported};
use crate::sim::kernel::pollers::News;

/// One send in this many is a request.
const SENDS_PER_REQUEST: u64 = 8;

pub(super) struct Simulated {
    poller: Poller,
    operations: Lock<Slab<Box<dyn OwnedOp>>>,
}

/// The thread that last waited on a lane. It starts as a number that no thread has.
type Sleeper = AtomicUsize;

fn sleeper(lane: &Lane) -> &Sleeper {
    lane.state.downcast_ref().expect("the lane is this back end's")
}

impl Simulated {
    pub(super) fn new() -> io::Result<Self> {
        let process = current::process().ok_or_else(|| {
            io::Error::new(io::ErrorKind::Unsupported, "this thread belongs to no simulated host")
        })?;
        Ok(Self { poller: Poller::new(process)?, operations: Lock::default() })
    }

    /// Returns whether there was anything to report.
    fn report(&self, core: &Core, lane: &Lane) -> bool {
        let mut next = self.poller.take_news();
        if next.is_none() {
            return false;
        }
        lane.delivering(core, |wakeups| {
            while let Some((news, has_more)) = next {
                self.report_one(core, news, wakeups);
                next = if has_more { self.poller.take_news() } else { None };
            }
        });
        true
    }

    fn report_one(&self, core: &Core, mut news: News, wakeups: &mut Wakeups) {
        let key = match news {
            News::Readable(key) | News::Writable(key) | News::Ended(key) | News::Sent(key, _) => {
                key
            }
            News::CallEnded(call) => {
                let Some(mut operation) = self.operations.lock().try_remove(call) else { return };
                // On any other thread, the calls would go to the real system.
                let result = self.poller.own_thread().and_then(|_| operation.perform());
                return operation.finish(result, wakeups);
            }
        };
        let Some(object) = core.poller.registry.get(key) else { return };
        object.report(wakeups, &mut |endpoint| {
            match &mut news {
                News::Readable(_) => endpoint.input.ready = true,
                News::Writable(_) => endpoint.output.ready = true,
                News::Sent(_, result) => {
                    endpoint.output.in_flight = None;
                    return result.take().map_or(Event::Nothing, Event::sent);
                }
                _ => {
                    (endpoint.input.ready, endpoint.output.ready) = (true, true);
                    endpoint.short_read_drains = false;
                }
            }
            Event::Nothing
        });
    }

    /// Ends whatever is in flight, with no effect, since the host or the context is going away.
    fn abandon_requests(&self, core: &Core) {
        let mut wakeups = Wakeups::default();
        for (_, operation) in mem::take(&mut *self.operations.lock()) {
            wakeups.defer(|wakeups| operation.finish(Err(gone()), wakeups));
        }
        for object in core.poller.registry.all() {
            object.report(&mut wakeups, &mut |endpoint| {
                endpoint.output.in_flight.take_if(|it| it.kind == RequestKind::Transfer);
                Event::Nothing
            });
        }
        wakeups.deliver(core);
    }
}

fn gone() -> io::Error {
    io::Error::other("the simulated host has crashed, or its context is gone")
}

impl Contract for Simulated {
    fn name(&self) -> Backend {
        Backend::Simulated
    }

    fn attach(&self, endpoint: &mut Endpoint) -> io::Result<()> {
        let socket = endpoint.descriptor().simulated();
        let socket = socket.ok_or_else(|| unsupported("real sockets, pipes or devices"))?;
        endpoint.short_read_drains = self.poller.watch(socket, endpoint.key)?;
        (endpoint.input.ready, endpoint.output.ready) = (true, true);
        endpoint.is_always_watched = true;
        Ok(())
    }

    fn prefers_request(&self, core: &Core, endpoint: &Endpoint, interest: Interest<'_>) -> bool {
        endpoint.kind == Kind::TcpStream
            && interest.plain_bytes().is_some()
            && core.with_own_lane(|lane| lane.is_some())
            && self.poller.one_in(SENDS_PER_REQUEST)
    }

    fn start(
        &self,
        _: &Core,
        endpoint: &mut Endpoint,
        interest: Interest<'_>,
    ) -> Result<(), NeedsRunner> {
        if let Some(bytes) = interest.plain_bytes().filter(|_| endpoint.output.ready) {
            // A request that has had no effect yet is one that a cancel is in time for. If there is
            // no cancel, the object starts it again.
            let result = self.poller.one_in(2).then(|| endpoint.descriptor().send(bytes));
            let has_effect = |result: &io::Result<usize>| {
                !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            };
            self.poller.announce(News::Sent(endpoint.key, result.filter(has_effect)));
            endpoint.output.in_flight = InFlight::new(RequestKind::Transfer, 0);
        }
        Ok(())
    }

    fn guard_teardown(&self, core: &Arc<Core>) -> Option<Box<dyn Any>> {
        // Teardown waits for no blocking call, and one that stayed here would keep the context alive.
        Some(Box::new(scopeguard::guard(core.clone(), |core| {
            let backend: &dyn Any = &*core.poller.backend;
            backend.downcast_ref::<Self>().inspect(|backend| backend.abandon_requests(&core));
        })))
    }

    fn submit(
        &self,
        _: &Core,
        mut operation: Box<dyn OwnedOp>,
        wakeups: &mut Wakeups,
    ) -> Submission {
        if self.poller.process.has_crashed() {
            wakeups.defer(|wakeups| operation.finish(Err(gone()), wakeups));
        } else if operation.can_be_simulated() {
            let is_sync =
                operation.native().is_some_and(|it| matches!(it.action, Action::Sync { .. }));
            self.poller.begin_call(self.operations.lock().insert(operation), is_sync);
        } else {
            wakeups.defer(|wakeups| operation.finish(Err(unsupported("this call")), wakeups));
        }
        Submission::Taken(0, 0)
    }

    fn open_lane(&self, _: &Config) -> io::Result<LaneState> {
        Ok(Box::new(Sleeper::new(usize::MAX)))
    }

    /// Any lane reports all news. This has each thread wait here, so that one which is blocked on
    /// the disk needs no other.
    fn lanes_are_separate(&self) -> bool {
        true
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        if !self.poller.process.has_crashed() && !std::thread::panicking() {
            // A thread that only polls must let time pass too.
            current::work(false);
        }
        Ok(self.report(core, lane))
    }

    fn is_behind(&self, _: &Lane) -> bool {
        false
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        flag: &WakeFlag,
        _: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        if self.poller.process.has_crashed() {
            self.abandon_requests(core);
            return Err(gone());
        }
        let thread = self.poller.own_thread()?;
        sleeper(lane).store(thread, Relaxed);
        let timeout = if flag.arm() { timeout } else { Some(Duration::ZERO) };
        let waited = self.poller.wait(thread, timeout, !core.running_in_this_thread());
        flag.disarm();
        self.report(core, lane);
        waited
    }

    fn interrupt(&self, lane: &Lane) {
        self.poller.process.wake(sleeper(lane).load(Relaxed));
    }

    #[cfg(unix)]
    fn host_descriptor(&self, _: &Config) -> io::Result<std::os::fd::BorrowedFd<'_>> {
        Err(unsupported("running inside another event loop"))
    }
}
