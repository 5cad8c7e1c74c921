//! Keeping the receive pools no larger than the present load needs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytes::BytesMut;

use super::{Core, sys};

/// So many more pinned blocks than before are worth a look for the cause.
const PINNED_STEP: usize = 16;
/// Nanoseconds between two looks, for each descriptor. A look then takes a small share of the time.
const PAUSE_PER_DESCRIPTOR: u64 = 2_000;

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
    pub(super) fn check(&self, core: &Core) {
        let (pinned, baseline) = (core.poller.meter().pinned_blocks(), self.baseline.load(Relaxed));
        if pinned < baseline {
            self.baseline.store(pinned, Relaxed);
        } else if pinned >= baseline + PINNED_STEP {
            self.unpin(core, pinned);
        }
    }

    #[cold]
    fn unpin(&self, core: &Core, pinned: usize) {
        let now = core.clock.real_now();
        if now >= self.not_before.load(Relaxed) {
            self.baseline.store(pinned, Relaxed);
            let descriptors = core.poller.descriptors();
            self.not_before.store(now + PAUSE_PER_DESCRIPTOR * descriptors.len() as u64, Relaxed);
            descriptors.iter().for_each(|descriptor| descriptor.unpin_input());
        }
    }
}

/// Frees blocks and their pages. The allocator alone would keep those that lie among live memory.
pub(super) fn release(blocks: Vec<BytesMut>) {
    blocks.into_iter().for_each(|mut block| sys::release_pages(block.spare_capacity_mut()));
}
