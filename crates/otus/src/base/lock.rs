//! A one-byte lock for short sections that run no user code.
//!
//! Unlocking is a plain store, so a section costs one atomic instruction where a futex mutex costs
//! two. In exchange a waiter is never told: it spins, then yields, then naps.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{hint, thread};

#[derive(Default)]
pub(crate) struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `held` gives one thread at a time access to the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        (!self.held.swap(true, Acquire)).then(|| Guard { held: &self.held, value: &self.value })
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        let mut tries = 0u32;
        loop {
            match tries {
                0..7 => (0..1 << tries).for_each(|_| hint::spin_loop()),
                7..24 => thread::yield_now(),
                // Only a sleep lets a holder of lower priority run.
                _ => thread::sleep(Duration::from_micros(50)),
            }
            tries = tries.saturating_add(1);
            if !self.held.load(Relaxed)
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
        }
    }
}

/// It refers to the two cells and not to the whole lock, because the next holder may free the lock
/// before this one's `drop` has returned. Rust allows that only for references to cells.
pub(crate) struct Guard<'a, T> {
    held: &'a AtomicBool,
    value: &'a UnsafeCell<T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the lock's only guard.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the lock's only guard.
        unsafe { &mut *self.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.held.store(false, Release);
    }
}
