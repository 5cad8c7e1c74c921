//! A flag that can be waited for.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::waiter::Waiter;
use super::waitlist::Waitlist;
use crate::base::named::operation;

/// A flag that ends every wait while it is set. Clones are the same event.
#[derive(Clone, Debug, Default)]
pub struct Event(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    /// Counts the changes, so it is odd while the event is set.
    changes: AtomicU64,
    was_set: Waitlist,
}

impl Event {
    /// An event that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the event. Every wait made before this ends, however soon the event is reset.
    pub fn set(&self) {
        self.0.changes.fetch_or(1, SeqCst);
        self.0.was_set.notify(usize::MAX);
    }

    /// Makes later waits wait again.
    pub fn reset(&self) {
        _ = self.0.changes.fetch_update(SeqCst, SeqCst, |changes| Some(changes + changes % 2));
    }

    /// Whether the event is set.
    pub fn is_set(&self) -> bool {
        self.0.changes.load(SeqCst) % 2 == 1
    }

    /// Waits until the event is set, or has been since this call. It fails only if a scope cancels
    /// it. Neither that nor a drop affects the event.
    pub fn wait(&self) -> EventWait {
        let until = self.0.changes.load(SeqCst) | 1;
        EventWait { flag: self.0.clone(), until, waiter: Waiter::default() }
    }
}

/// The operation of [`Event::wait`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct EventWait {
    flag: Arc<Flag>,
    until: u64,
    waiter: Waiter,
}

operation!(EventWait => io::Result<()>, |this, cx| {
    let has_been_set = || (this.flag.changes.load(SeqCst) >= this.until).then_some(());
    this.waiter.poll(cx, &this.flag.was_set, has_been_set)
});
