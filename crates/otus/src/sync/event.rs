//! A flag that can be waited for.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::gate::Waiter;
use crate::base::broadcast::Broadcast;
use crate::base::named::operation;

/// A flag that ends every wait while it is set. Clones are the same event.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// Counts the changes, so it is odd while the event is set.
    changes: Broadcast<AtomicU64>,
}

impl Event {
    /// An event that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the event. Every wait made before this ends, however soon the event is reset.
    pub fn set(&self) {
        self.changes.fetch_or(1, SeqCst);
        self.changes.notify_all();
    }

    /// Makes later waits wait again.
    pub fn reset(&self) {
        _ = self.changes.fetch_update(SeqCst, SeqCst, |changes| Some(changes + changes % 2));
    }

    /// Sets and resets the event in one step, so that it ends only the waits made before this. A
    /// waiter that loops would otherwise spin for as long as the caller took between the two.
    pub fn pulse(&self) {
        _ = self.changes.fetch_update(SeqCst, SeqCst, |changes| Some((changes | 1) + 1));
        self.changes.notify_all();
    }

    /// Whether the event is set.
    pub fn is_set(&self) -> bool {
        self.changes.load(SeqCst) % 2 == 1
    }

    /// Waits until the event is set, or has been since this call. It fails only if a scope cancels
    /// it. Neither that nor a drop affects the event.
    pub fn wait(&self) -> EventWait {
        let until = self.changes.load(SeqCst) | 1;
        EventWait { changes: self.changes.clone(), until, waiter: Waiter::default() }
    }
}

/// The operation of [`Event::wait`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct EventWait {
    changes: Broadcast<AtomicU64>,
    until: u64,
    waiter: Waiter<AtomicU64>,
}

operation!(EventWait => io::Result<()>, |this, cx| {
    let has_been_set = || (this.changes.load(SeqCst) >= this.until).then_some(());
    this.waiter.poll(cx, &this.changes, has_been_set)
});
