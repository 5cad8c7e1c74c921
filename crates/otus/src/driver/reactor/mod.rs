//! The proactor emulated on readiness.
//!
//! There are no flights. A descriptor tries its call first, and an event only marks a channel as
//! ready, which makes the descriptor try again. The scheduler's watcher is the leader, waiting in
//! the selector; it performs the calls, queues the woken jobs on its own lane, and promotes a
//! follower before it runs them.
//!
//! An event may reach a later holder of its key. That costs one call, which would block.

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
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use super::contract::{Contract, NeedsRunner, Whereabouts};
use super::descriptor::{Descriptor, Kind, Side, State};
use super::{Backend, Core, Lane};
use crate::scheduler::Bell;
use level::Level;
use selector::{Event, Selector};

/// Some systems refuse a longer timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Reactor {
    backend: Backend,
    selector: Box<dyn Selector>,
    /// Held by the one thread that is selecting.
    leader: Mutex<Leader>,
    /// The last turn may have left events behind.
    is_behind: AtomicBool,
}

#[derive(Default)]
struct Leader {
    events: Vec<Event>,
    descriptors: Vec<Option<Arc<Descriptor>>>,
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

    pub(super) fn backend(&self) -> Backend {
        self.backend
    }

    /// A descriptor that is readable while a turn would find something.
    pub(super) fn host_descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        self.selector.host_descriptor()
    }

    /// Makes that descriptor readable after `timeout`.
    pub(super) fn set_host_timer(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.selector.set_host_timer(timeout)
    }
}

fn dispatch(mut leader: MutexGuard<'_, Leader>, core: &Core, lane: &Lane) -> bool {
    if leader.events.is_empty() {
        return false;
    }
    lane.delivering(core, move |wakeups| {
        let Leader { events, descriptors } = &mut *leader;
        let registry = core.poller.registry.lock();
        descriptors.extend(
            events.iter().map(|event| registry.descriptors.get(event.key as usize).cloned()),
        );
        drop(registry);
        for (event, descriptor) in events.drain(..).zip(descriptors.drain(..)) {
            let Some(descriptor) = descriptor else { continue };
            descriptor.update_into(wakeups, |state, _| {
                state.input.channel.ready |= event.readable || event.exceptional;
                state.output.channel.ready |= event.writable || event.exceptional;
                state.input.short_read_drains &= !event.exceptional;
            });
        }
    });
    true
}

impl Contract for Reactor {
    fn attach(&self, state: &mut State) -> io::Result<()> {
        state.input.channel.ready = true;
        state.output.channel.ready = true;
        state.input.short_read_drains =
            state.kind == Kind::TcpStream && self.selector.short_read_drains();
        self.selector.add(state.raw(), state.key)
    }

    #[inline]
    fn watches_unasked(&self) -> bool {
        self.backend != Backend::Poll
    }

    #[inline]
    fn start(&self, _: &Arc<Descriptor>, state: &mut State, side: Side) -> Result<(), NeedsRunner> {
        self.selector.want(state.raw(), state.key, side);
        Ok(())
    }

    fn detach(&self, _: &Core, state: &mut State) -> bool {
        self.selector.remove(state.raw());
        true
    }

    fn locate_input(&self, _: &Core, _: &State) -> Whereabouts {
        Whereabouts::System
    }

    fn is_behind(&self, _: &Lane) -> bool {
        self.is_behind.load(Relaxed)
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        let mut leader = match self.leader.try_lock() {
            Ok(leader) => leader,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                self.is_behind.store(false, Relaxed);
                return Ok(false);
            }
        };
        let is_behind = self.selector.select(&mut leader.events, Some(Duration::ZERO))?;
        self.is_behind.store(is_behind, Relaxed);
        Ok(dispatch(leader, core, lane))
    }

    fn wait(
        &self,
        core: &Core,
        lane: &Lane,
        bell: &Bell,
        _watcher: bool,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let mut leader = self.leader.lock().unwrap_or_else(PoisonError::into_inner);
        let selected = self
            .selector
            .select(&mut leader.events, if bell.arm() { timeout } else { Some(Duration::ZERO) });
        bell.disarm();
        dispatch(leader, core, lane);
        selected.map(drop)
    }

    fn interrupt(&self, _: &Lane) {
        self.selector.interrupt();
    }
}
