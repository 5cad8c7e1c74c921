//! Frees a context's addresses before its drop returns.
//!
//! A request whose thread has exited is ended by a kernel worker. If it holds the last reference to
//! its socket, the socket stays bound for a tick after the completion. So teardown keeps a reference
//! of its own, and drops that last.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::driver::backend::{Core, Event, Wakeups};
use crate::driver::os::Kind::{Listener, LocalDatagram, Udp};

pub(super) struct Ports {
    core: Arc<Core>,
    sockets: Vec<OwnedFd>,
}

impl Ports {
    pub(super) fn hold(core: &Arc<Core>) -> Self {
        let (mut sockets, mut wakeups) = (Vec::new(), Wakeups::default());
        for object in core.poller.registry.all() {
            object.report(&mut wakeups, &mut |endpoint| {
                if matches!(endpoint.kind, Listener | Udp | LocalDatagram)
                    && endpoint.input.in_flight.is_some()
                {
                    sockets.extend(endpoint.descriptor.as_ref().and_then(|it| it.try_clone().ok()));
                }
                Event::Nothing
            });
        }
        wakeups.deliver(core);
        Self { core: core.clone(), sockets }
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        if !self.sockets.is_empty() {
            // A submission waits for the ring's lock, which the worker holds until it has let go.
            self.core.lanes().for_each(|lane| lane.ring().interrupt());
        }
    }
}
