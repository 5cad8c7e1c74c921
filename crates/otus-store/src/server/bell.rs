//! Waking the committer once for all the writes that have arrived together.
//!
//! If the first of them woke it, that one would have a commit to itself, and the others would wait
//! for that to end.

use otus::sync::{Event, EventWait};
use otus::{Executor, Handle};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub(super) struct Bell {
    clients: Handle,
    is_posted: AtomicBool,
    rung: Event,
}

impl Bell {
    /// For writes whose handlers run on `clients`.
    pub(super) fn new(clients: Handle) -> Arc<Self> {
        Arc::new(Self { clients, is_posted: AtomicBool::new(false), rung: Event::new() })
    }

    /// Ends at the first ring after this call.
    pub(super) fn wait(&self) -> EventWait {
        self.rung.wait()
    }

    pub(super) fn ring(&self) {
        self.rung.pulse();
    }

    /// Rings once the handlers that are ready now have run.
    pub(super) fn ring_soon(self: &Arc<Self>) {
        if !self.is_posted.swap(true, SeqCst) {
            let this = self.clone();
            self.clients.post(move || {
                this.is_posted.store(false, SeqCst);
                this.ring();
            });
        }
    }
}
