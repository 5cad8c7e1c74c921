//! Staying awake for a moment, where that has lately been cheaper than a sleep.
//!
//! A short call, such as a write to the page cache, takes less time than the two sleeps that hand it to a
//! thread and back. So each side first looks for the other's answer. That is wasted on a slow call, or
//! while both share a core, so after failures most waits sleep at once.

use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::mutex::Mutex;

/// About what a sleep and its wake cost.
const LONGEST_SPIN: Duration = Duration::from_micros(12);

/// One thread's record of how its spins have gone.
#[derive(Default)]
pub(crate) struct Spin(Backoff);

impl Spin {
    /// Whether this wait should begin with a call of `until`.
    pub(crate) fn is_due(&self) -> bool {
        self.0.is_due()
    }

    /// Returns whether `is_ready` became true in time.
    pub(crate) fn until(&self, mut is_ready: impl FnMut() -> bool) -> bool {
        let end = Instant::now() + LONGEST_SPIN;
        let mut has_succeeded = is_ready();
        while !has_succeeded && Instant::now() < end {
            std::hint::spin_loop();
            has_succeeded = is_ready();
        }
        self.0.record(has_succeeded);
        has_succeeded
    }
}

/// Lets one idle thread of a pool spin for the next job. It is changed only under the pool's lock.
#[derive(Default)]
pub(crate) struct Lookout(AtomicBool);

impl Lookout {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// For a thread that has found the queue empty. It may release the lock, so look again afterwards.
    pub(crate) fn watch<'a, T>(
        &self,
        spin: &Spin,
        mutex: &'a Mutex<T>,
        guard: MutexGuard<'a, T>,
    ) -> MutexGuard<'a, T> {
        if !spin.is_due() || self.0.swap(true, Relaxed) {
            return guard;
        }
        drop(guard);
        spin.until(|| !self.0.load(Relaxed));
        let guard = mutex.lock();
        self.0.store(false, Relaxed);
        guard
    }

    /// Announces a job. Returns whether a thread was watching, which then needs no wake to find it.
    pub(crate) fn alert(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

#[cfg(all(test, not(otus_loom)))]
mod tests {
    use super::*;

    /// How many of `waits` begin with a spin, if none of those finds anything.
    fn failed_spins(spin: &Spin, waits: usize) -> usize {
        (0..waits).filter(|_| spin.is_due() && !spin.until(|| false)).count()
    }

    #[test]
    fn spins_that_keep_failing_become_rare_and_never_stop() {
        let spin = Spin::default();
        assert_eq!(failed_spins(&spin, 511), 9);
        assert_eq!(failed_spins(&spin, 10 * 256), 10);
    }

    #[test]
    fn a_spin_that_succeeds_is_followed_by_another() {
        let spin = Spin::default();
        failed_spins(&spin, 511);
        assert!((0..1000).all(|_| spin.is_due() && spin.until(|| true)));
    }
}
