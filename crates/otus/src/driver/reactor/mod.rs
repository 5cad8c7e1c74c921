//! The proactor emulated on readiness.
//!
//! There are no flights. A descriptor tries its call first, and an event only marks a channel as
//! ready, which makes the descriptor try again. The scheduler's watcher is the leader, waiting in
//! the selector; it performs the calls, queues the woken jobs on its own lane, and promotes a
//! follower before it runs them.
//!
//! An event may reach a later holder of its key. That costs one call, which would block.

mod edge;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use super::contract::{Contract, NeedsRunner};
use super::descriptor::{Descriptor, Kind, Side, State};
use super::{Backend, Core, Lane};
use crate::scheduler::Bell;
use edge::Selector;

pub(super) struct Reactor {
    backend: Backend,
    selector: Selector,
    /// Held by the one thread that is selecting.
    leader: Mutex<Leader>,
}

struct Leader {
    waiter: edge::Waiter,
    events: Vec<Event>,
    descriptors: Vec<Option<Arc<Descriptor>>>,
}

struct Event {
    key: u32,
    readable: bool,
    writable: bool,
    /// An end or an error is waiting behind any data, and no further event will announce it.
    hung_up: bool,
}

impl Reactor {
    pub(super) fn supports(backend: Backend) -> bool {
        backend == edge::BACKEND
    }

    pub(super) fn new(backend: Backend) -> io::Result<Self> {
        let (selector, waiter) = Selector::new()?;
        Ok(Self {
            backend,
            selector,
            leader: Mutex::new(Leader { waiter, events: Vec::new(), descriptors: Vec::new() }),
        })
    }

    pub(super) fn backend(&self) -> Backend {
        self.backend
    }
}

fn dispatch(mut leader: MutexGuard<'_, Leader>, core: &Core, lane: &Lane) -> bool {
    if leader.events.is_empty() {
        return false;
    }
    lane.delivering(core, move |wakeups| {
        let Leader { events, descriptors, .. } = &mut *leader;
        let registry = core.poller.registry.lock();
        descriptors.extend(
            events.iter().map(|event| registry.descriptors.get(event.key as usize).cloned()),
        );
        drop(registry);
        for (event, descriptor) in events.drain(..).zip(descriptors.drain(..)) {
            let Some(descriptor) = descriptor else { continue };
            descriptor.update_into(wakeups, |state, _| {
                state.input.channel.ready |= event.readable || event.hung_up;
                state.output.channel.ready |= event.writable || event.hung_up;
                state.input.short_read_drains &= !event.hung_up;
            });
        }
    });
    true
}

impl Contract for Reactor {
    fn attach(&self, state: &mut State) -> io::Result<()> {
        state.input.channel.ready = true;
        state.output.channel.ready = true;
        state.input.short_read_drains = state.kind == Kind::TcpStream;
        self.selector.add(state.raw(), state.key)
    }

    #[inline]
    fn start(&self, _: &Arc<Descriptor>, _: &mut State, _: Side) -> Result<(), NeedsRunner> {
        Ok(())
    }

    fn detach(&self, _: &Core, state: &mut State) -> bool {
        // Closing is not enough: a duplicate would keep the registration alive.
        self.selector.remove(state.raw());
        true
    }

    fn turn(&self, core: &Core, lane: &Lane) -> io::Result<bool> {
        let mut leader = match self.leader.try_lock() {
            Ok(leader) => leader,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return Ok(false),
        };
        let Leader { waiter, events, .. } = &mut *leader;
        waiter.select(events, Some(Duration::ZERO))?;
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
        let Leader { waiter, events, .. } = &mut *leader;
        let selected =
            waiter.select(events, if bell.arm() { timeout } else { Some(Duration::ZERO) });
        bell.disarm();
        dispatch(leader, core, lane);
        selected
    }

    fn interrupt(&self, _: &Lane) {
        self.selector.interrupt();
    }
}
