//! A limit on how many may do something at once.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::{fmt, io};

use smallvec::SmallVec;

use super::gate::AnyContextGate;
use crate::base::lock::Lock;
use crate::base::named::operation;
use crate::base::unwind::for_all;
use crate::base::wait_list::{Key, WaitList};

/// A number of permits. Clones are the same semaphore.
///
/// It is fair: a permit that comes back goes to the oldest wait, and no newcomer can take it.
#[derive(Clone)]
pub struct Semaphore(Arc<Lock<Permits>>);

struct Permits {
    /// Zero while any wait is linked.
    available: usize,
    /// A wait that is unlinked has been given its permit.
    waits: WaitList<Option<Waker>>,
}

impl Semaphore {
    /// A semaphore with `permits` permits available.
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Lock::new(Permits { available: permits, waits: WaitList::default() })))
    }

    /// Waits for a permit. It fails only if a scope cancels it, and takes no permit then or if it is
    /// dropped.
    pub fn acquire(&self) -> Acquire {
        Acquire { place: Place { semaphore: self.clone(), key: None }, gate: Default::default() }
    }

    /// Takes a permit if one is available.
    pub fn try_acquire(&self) -> Option<Permit> {
        let mut permits = self.0.lock();
        permits.available = permits.available.checked_sub(1)?;
        Some(Permit(Some(self.clone())))
    }

    /// Makes `count` more permits available, up to `usize::MAX` in all.
    pub fn add_permits(&self, mut count: usize) {
        let mut wakers = SmallVec::<[Waker; 1]>::new();
        let mut permits = self.0.lock();
        while count > 0
            && let Some(waker) = permits.waits.unlink_oldest()
        {
            wakers.extend(waker.take());
            count -= 1;
        }
        permits.available = permits.available.saturating_add(count);
        drop(permits);
        for_all(wakers, Waker::wake);
    }

    /// How many permits could be taken now.
    pub fn available(&self) -> usize {
        self.0.lock().available
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available", &self.available()).finish()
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
        if let Some(semaphore) = &self.0 {
            semaphore.add_permits(1);
        }
    }
}

/// The operation of [`Semaphore::acquire`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Acquire {
    place: Place,
    gate: AnyContextGate,
}

operation!(Acquire => io::Result<Permit>, |this, cx| this.gate.poll(cx, |verdict| {
    verdict.inspect_err(|_| this.place.leave())?;
    this.place.poll(cx.waker()).map(Ok)
}));

/// A place among a semaphore's waits.
struct Place {
    semaphore: Semaphore,
    key: Option<Key>,
}

impl Place {
    fn poll(&mut self, waker: &Waker) -> Poll<Permit> {
        let mut permits = self.semaphore.0.lock();
        match self.key {
            None if permits.available > 0 => permits.available -= 1,
            None => {
                self.key = Some(permits.waits.push(Some(waker.clone())));
                return Poll::Pending;
            }
            Some(key) if permits.waits.is_linked(key) => {
                let replaced = permits.waits.get(key).replace(waker.clone());
                drop((permits, replaced));
                return Poll::Pending;
            }
            Some(key) => {
                permits.waits.remove(key);
                self.key = None;
            }
        }
        Poll::Ready(Permit(Some(self.semaphore.clone())))
    }

    /// Passes its permit on, if it has been given one.
    fn leave(&mut self) {
        if let Some(key) = self.key.take() {
            let (_waker, was_waiting) = self.semaphore.0.lock().waits.remove(key);
            if !was_waiting {
                self.semaphore.add_permits(1);
            }
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}
