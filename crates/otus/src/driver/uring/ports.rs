//! Frees a context's addresses before its drop returns.
//!
//! A request whose thread has exited is ended by a kernel worker. If it holds the last reference to
//! its socket, the socket stays bound for a tick after the completion. So teardown keeps a reference
//! of its own, and drops that last.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::driver::descriptor::Descriptor;
use crate::driver::{Backend, Core};

pub(in crate::driver) struct Ports<'a> {
    core: &'a Core,
    sockets: Vec<OwnedFd>,
}

impl<'a> Ports<'a> {
    pub(in crate::driver) fn hold(core: &'a Core, open: &[Arc<Descriptor>]) -> Self {
        let is_shared_ring = core.poller.backend() == Backend::IoUring && !core.poller.config.local;
        let open = open.iter().filter(|_| is_shared_ring);
        Self { core, sockets: open.filter_map(|open| open.duplicate_if_bound()).collect() }
    }
}

impl Drop for Ports<'_> {
    fn drop(&mut self) {
        if !self.sockets.is_empty() {
            // A submission waits for the ring's lock, which the worker holds until it has let go.
            self.core.lanes().for_each(|lane| lane.ring().interrupt());
        }
    }
}
