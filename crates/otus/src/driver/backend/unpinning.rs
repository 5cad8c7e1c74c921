//! Keeping input that nobody has read yet from pinning the pool's blocks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::registry::Registry;
use crate::buf::Meter;
use crate::scheduler::Clock;

/// So many more pinned blocks than before are worth a look for the cause.
const PINNED_STEP: usize = 16;
/// Nanoseconds between two looks, for each object. A look then takes a small share of the time.
const PAUSE_PER_OBJECT: u64 = 2_000;

/// One unread byte pins the whole block that it arrived in. When pinned blocks pile up, this has
/// every inbox copy its small chunks out of them. Copying on arrival would cost most reads an
/// allocation, since most input is taken moments later.
#[derive(Default)]
pub(super) struct Unpinner {
    /// The fewest blocks that have been pinned since the last look.
    baseline: AtomicUsize,
    /// In real time.
    not_before: AtomicU64,
}

impl Unpinner {
    /// Called between batches, when the readers that were woken have had their turns.
    #[inline]
    pub(super) fn check(&self, meter: &Meter, registry: &Registry, clock: &Clock) {
        let (pinned, baseline) = (meter.pinned_blocks(), self.baseline.load(Relaxed));
        if pinned < baseline {
            self.baseline.store(pinned, Relaxed);
        } else if pinned >= baseline + PINNED_STEP {
            self.unpin(registry, clock.real_now(), pinned);
        }
    }

    #[cold]
    fn unpin(&self, registry: &Registry, now: u64, pinned: usize) {
        if now >= self.not_before.load(Relaxed) {
            self.baseline.store(pinned, Relaxed);
            let objects = registry.all();
            self.not_before.store(now + PAUSE_PER_OBJECT * objects.len() as u64, Relaxed);
            objects.iter().for_each(|object| object.unpin_input());
        }
    }
}
