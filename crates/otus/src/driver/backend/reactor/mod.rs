//! The proactor emulated on readiness.
//!
//! There are no requests. An object tries its call first, and an event only marks a half as ready,
//! which makes the object try again. The scheduler's monitor is the leader, waiting in
//! the selector; it performs the calls, queues the woken jobs on its own lane, and promotes a
//! follower before it runs them.
//!
//! An event may reach a later holder of its key. That costs one call, which would block.
//!
//! A descriptor that the selector refuses, such as `/dev/null`, is simply tried, and tried again every 2 ms
//! while it would block. On epoll, a TCP read that does not fill its buffer waits for the next event at
//! once. On kqueue it takes one more call, since no portable filter tells that a read has stopped at
//! urgent data.

#[cfg(any(
    target_os = "linux",
    target_vendor = "apple",
    target_os = "freebsd",
    target_os = "netbsd",
    target_os = "openbsd",
    target_os = "dragonfly"
))]
mod edge;
mod level;
mod selector;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::contract::{Config, Contract, NeedsRunner};
use super::driver::{Core, Lane};
use super::endpoint::{self, Endpoint, Interest};
use super::name::Backend;
use crate::base::mutex::Mutex;
use crate::driver::os::Kind;
use crate::scheduler::{AlsoWakeFor, WakeFlag};
use level::Level;
use selector::{Event, Selector};

/// Some systems refuse a longer timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Reactor {
    backend: Backend,
    selector: Box<dyn Selector>,
    /// Room for events, held by the one thread that is selecting.
    leader: Mutex<Vec<Event>>,
    /// The last turn may have left events behind.
    is_behind: AtomicBool,
}

impl Reactor {
    /// `None` if this system has no such selector.
    pub(super) fn new(backend: Backend) -> Option<io::Result<Self>> {
        let selector = match backend {
            Backend::Poll => Level::new().map(|level| Box::new(level) as Box<dyn Selector>),
            #[cfg(any(
                target_os = "linux",
                target_vendor = "apple",
                target_os = "freebsd",
                target_os = "netbsd",
                target_os = "openbsd",
                target_os = "dragonfly"
            ))]
            edge::BACKEND => edge::Edge::new().map(|edge| Box::new(edge) as Box<dyn Selector>),
            _ => return None,
        };
        Some(selector.map(|selector| Self {
            backend,
            selector,
            leader: Mutex::default(),
            is_behind: false.into(),
        }))
    }
}

fn dispatch(mut events: MutexGuard<'_, Vec<Event>>, core: &Core, lane: &Lane) -> bool {
    if events.is_empty() {
        return false;
    }
    lane.delivering(core, move |wakeups| {
        core.poller.registry.route(
            events.drain(..),
            |event| Some(event.key),
            |event, object| {
                let Some(object) = object else { return };
                object.report(wakeups, &mut |endpoint| {
                    endpoint.input.ready |= event.readable || event.exceptional;
                    endpoint.output.ready |= event.writable || event.exceptional;
                    endpoint.short_read_drains &= !event.exceptional;
                    endpoint::Event::Nothing
                });
            },
        );
    });
    true
}

impl Contract for Reactor {
    fn name(&self) -> Backend {
        self.backend
    }

    fn attach(&self, endpoint: &mut Endpoint) -> io::Result<()> {
        (endpoint.input.ready, endpoint.output.ready) = (true, true);
        endpoint.is_always_watched = self.backend != Backend::Poll;
        endpoint.short_read_drains = endpoint.kind == Kind::Udp
            || endpoint.kind == Kind::TcpStream && self.selector.short_read_drains();
        self.selector.add(endpoint.descriptor(), endpoint.key)
    }

    fn start(
        &self,
        _: &Core,
        endpoint: &mut Endpoint,
        interest: Interest<'_>,
    ) -> Result<(), NeedsRunner> {
        self.selector.want(endpoint.descriptor(), endpoint.key, interest.side());
        Ok(())
    }

    fn detach(&self, _: &Core, endpoint: &mut Endpoint) -> bool {
        self.selector.remove(endpoint.descriptor());
        true
    }

    fn host_descriptor(&self, _: &Config) -> io::Result<BorrowedFd<'_>> {
        self.selector.host_descriptor()
    }

    fn set_host_timer(&self, _: &Lane, timeout: Option<Duration>) -> io::Result<()> {
        self.selector.set_host_timer(timeout)
    }

    fn is_behind(&self, _: &Lane) -> bool {
        self.is_behind.load(Relaxed)
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        let Some(mut leader) = self.leader.try_lock() else {
            self.is_behind.store(false, Relaxed);
            return Ok(false);
        };
        let is_behind = self.selector.select(&mut leader, Some(Duration::ZERO))?;
        self.is_behind.store(is_behind, Relaxed);
        Ok(dispatch(leader, core, lane))
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        wake_flag: &WakeFlag,
        _: AlsoWakeFor,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut leader = self.leader.lock();
        let selected = self
            .selector
            .select(&mut leader, if wake_flag.arm() { timeout } else { Some(Duration::ZERO) });
        wake_flag.disarm();
        dispatch(leader, core, lane);
        selected.map(drop)
    }

    fn interrupt(&self, _: &Lane) {
        self.selector.interrupt();
    }
}
