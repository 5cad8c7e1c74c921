//! A limit on how many may do something at once.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::waiter::Waiter;
use super::waitlist::Waitlist;
use crate::base::named::operation;

/// A number of permits. Clones are the same semaphore.
///
/// Waits are woken oldest first, but a newcomer may take a permit ahead of them.
#[derive(Clone, Debug)]
pub struct Semaphore(Arc<Permits>);

#[derive(Debug)]
struct Permits {
    available: AtomicUsize,
    released: Waitlist,
}

impl Semaphore {
    /// A semaphore with `permits` permits available.
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Permits {
            available: AtomicUsize::new(permits),
            released: Waitlist::default(),
        }))
    }

    /// Waits for a permit. It fails only if a scope cancels it, and takes no permit then or if it is
    /// dropped.
    pub fn acquire(&self) -> Acquire {
        Acquire { semaphore: self.clone(), waiter: Waiter::default() }
    }

    /// Takes a permit if one is available.
    pub fn try_acquire(&self) -> Option<Permit> {
        self.0.available.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).ok()?;
        Some(Permit(Some(self.clone())))
    }

    /// Makes `count` more permits available, up to `usize::MAX` in all.
    pub fn add_permits(&self, count: usize) {
        _ = self.0.available.fetch_update(SeqCst, SeqCst, |had| Some(had.saturating_add(count)));
        self.0.released.notify(count);
    }

    /// How many permits could be taken now.
    pub fn available(&self) -> usize {
        self.0.available.load(SeqCst)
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
    waiter: Waiter,
}

operation!(Acquire => io::Result<Permit>, |this, cx| {
    this.waiter.poll(cx, &this.semaphore.0.released, || this.semaphore.try_acquire())
});
