//! A limit on how many may do something at once.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::gate::Waiter;
use crate::base::broadcast::Broadcast;
use crate::base::named::operation;

/// A number of permits. Clones are the same semaphore.
///
/// Waits are woken oldest first, but a newcomer may take a permit ahead of them.
#[derive(Clone, Debug)]
pub struct Semaphore {
    available: Broadcast<AtomicUsize>,
}

impl Semaphore {
    /// A semaphore with `permits` permits available.
    pub fn new(permits: usize) -> Self {
        Self { available: Broadcast::new(permits.into()) }
    }

    /// Waits for a permit. It fails only if a scope cancels it, and takes no permit then or if it is
    /// dropped.
    pub fn acquire(&self) -> Acquire {
        Acquire { semaphore: self.clone(), waiter: Waiter::default() }
    }

    /// Takes a permit if one is available.
    pub fn try_acquire(&self) -> Option<Permit> {
        self.available.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).ok()?;
        Some(Permit(Some(self.clone())))
    }

    /// Makes `count` more permits available, up to `usize::MAX` in all.
    pub fn add_permits(&self, count: usize) {
        _ = self.available.fetch_update(SeqCst, SeqCst, |had| Some(had.saturating_add(count)));
        self.available.notify(count);
    }

    /// How many permits could be taken now.
    pub fn available(&self) -> usize {
        self.available.load(SeqCst)
    }
}

/// One permit of a [`Semaphore`], which goes back when this is dropped.
#[derive(Debug)]
#[must_use = "the permit is released when it is dropped"]
pub struct Permit(Option<Semaphore>);

impl Permit {
    /// Uses the permit up, so that it never goes back.
    pub fn forget(mut self) {
        self.0 = None;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.iter().for_each(|semaphore| semaphore.add_permits(1));
    }
}

/// The operation of [`Semaphore::acquire`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Acquire {
    semaphore: Semaphore,
    waiter: Waiter<AtomicUsize>,
}

operation!(Acquire => io::Result<Permit>, |this, cx| {
    this.waiter.poll(cx, &this.semaphore.available, || this.semaphore.try_acquire())
});
