//! A lane's place at a ring.
//!
//! Each lane has a ring of its own for as long as the limit on locked memory allows. Linux counts
//! that over all of a user's processes, so it may run out at any time. A lane that is opened then is
//! a *guest* at another's ring. It submits there and reaps there, but it sleeps outside the ring,
//! since only one thread can sleep inside.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

use super::ring::Ring;
use crate::driver::backend::driver::Lane;

pub(super) struct Seat {
    pub(super) ring: Arc<Ring>,
    /// What interrupts a guest's sleep. The ring's first lane has none.
    pub(super) guest_bell: Option<OwnedFd>,
}

impl Seat {
    pub(super) fn own(ring: Ring) -> Self {
        Self { ring: Arc::new(ring), guest_bell: None }
    }

    pub(super) fn guest(ring: Arc<Ring>) -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { ring, guest_bell: Some(bell) })
    }

    pub(super) fn interrupt(&self) {
        match &self.guest_bell {
            // It fails only once the 64-bit counter is full.
            Some(bell) => _ = rustix::io::write(bell, &1u64.to_ne_bytes()),
            None => self.ring.interrupt(),
        }
    }
}

impl Lane {
    #[inline]
    pub(super) fn seat(&self) -> &Seat {
        self.state.downcast_ref().expect("every lane of this back end has a seat")
    }

    #[inline]
    pub(super) fn ring(&self) -> &Ring {
        &self.seat().ring
    }
}
