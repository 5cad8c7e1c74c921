//! The blocks that receives fill.
//!
//! A block is a `BytesMut` from whose front chunks are split. Once it is full, the pool keeps the
//! handle, and the block is *pinned* until its last chunk is gone. The pool allocates when no block
//! is free, so users who keep chunks cost memory but starve nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Bytes, BytesMut};

use crate::base::surplus::Surplus;

pub(crate) const BLOCK: usize = 64 * 1024;
/// What a light load cycles through. A pool with more than this has a surplus.
const FEW_BLOCKS: usize = 4;
/// Pinned blocks that one search passes over. Each long-lived chunk would otherwise make the pool
/// allocate, though blocks behind it are free.
const MOST_SKIPPED: usize = 8;

/// The sums of all a context's pools.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    blocks: AtomicUsize,
    pinned: AtomicUsize,
    pub(crate) surplus: Surplus,
}

impl Meter {
    pub(crate) fn bytes(&self) -> usize {
        self.blocks.load(Relaxed) * BLOCK
    }

    /// This includes blocks whose last chunks have gone since their pool last looked.
    #[inline]
    pub(crate) fn pinned_blocks(&self) -> usize {
        self.pinned.load(Relaxed)
    }
}

pub(crate) struct Pool {
    /// The block that plain reads are filling.
    current: Option<BytesMut>,
    /// Oldest first.
    pinned: VecDeque<BytesMut>,
    /// A stack, so that a light load keeps to a few warm blocks.
    free: Vec<BytesMut>,
    /// The fewest that were free at any time since the last trim.
    unused: usize,
    most_free: usize,
    /// All that it has allocated and not freed, including those that were taken and not retired.
    total: usize,
    meter: Arc<Meter>,
}

impl Pool {
    pub(crate) fn new(most_free: usize, meter: Arc<Meter>) -> Self {
        let (pinned, free) = Default::default();
        Self { current: None, pinned, free, unused: 0, most_free, total: 0, meter }
    }

    /// A block with at least `least` bytes of room, for a plain read to fill and split.
    #[inline]
    pub(crate) fn room(&mut self, least: usize) -> &mut BytesMut {
        let suffices = |block: &mut BytesMut| block.try_reclaim(BLOCK) || block.capacity() >= least;
        if !self.current.as_mut().is_some_and(suffices) {
            self.replace_current();
        }
        self.current.as_mut().expect("it was just replaced")
    }

    /// A chunk with a copy of `bytes`, in a block if they fit one.
    #[inline]
    pub(crate) fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if bytes.is_empty() || bytes.len() > BLOCK {
            return Bytes::copy_from_slice(bytes);
        }
        let block = self.room(bytes.len());
        block.extend_from_slice(bytes);
        block.split().freeze()
    }

    /// Room for exactly `len` bytes of a block, to be filled without the pool at hand.
    #[cfg(feature = "_tls")]
    pub(crate) fn lend(&mut self, len: usize) -> BytesMut {
        let block = self.room(len);
        let rest = block.split_off(len);
        std::mem::replace(block, rest)
    }

    #[inline(never)]
    fn replace_current(&mut self) {
        if let Some(spent) = self.current.take() {
            self.retire(spent);
        }
        self.current = Some(self.take());
    }

    /// A whole, empty block.
    pub(crate) fn take(&mut self) -> BytesMut {
        self.take_free().unwrap_or_else(|| self.allocate())
    }

    pub(crate) fn allocate(&mut self) -> BytesMut {
        self.total += 1;
        self.meter.blocks.fetch_add(1, Relaxed);
        self.note_surplus();
        BytesMut::with_capacity(BLOCK)
    }

    /// Like `take`, but allocates nothing.
    #[inline]
    pub(crate) fn take_free(&mut self) -> Option<BytesMut> {
        if !self.pinned.is_empty() {
            self.reclaim(MOST_SKIPPED);
        }
        let block = self.free.pop();
        self.unused = self.unused.min(self.free.len());
        block
    }

    /// Frees the pinned blocks whose chunks are gone, until it has met `most_skipped` others.
    fn reclaim(&mut self, mut most_skipped: usize) {
        let before = self.pinned.len();
        for _ in 0..before {
            let Some(mut block) = self.pinned.pop_front() else { break };
            if block.try_reclaim(BLOCK) {
                self.free.push(block);
                continue;
            }
            self.pinned.push_back(block);
            most_skipped -= 1;
            if most_skipped == 0 {
                break;
            }
        }
        if self.pinned.len() < before {
            self.meter.pinned.fetch_sub(before - self.pinned.len(), Relaxed);
            self.release(self.free.len().saturating_sub(self.most_free));
        }
    }

    /// The blocks that have been retired and not taken again.
    #[cfg_attr(not(io_uring), expect(dead_code))]
    pub(crate) fn blocks(&self) -> usize {
        self.pinned.len() + self.free.len()
    }

    /// Takes back a block that has no more use but to its chunks.
    pub(crate) fn retire(&mut self, block: BytesMut) {
        self.pinned.push_back(block);
        self.meter.pinned.fetch_add(1, Relaxed);
    }

    /// Gives up the free blocks that nothing has needed since the last call.
    pub(crate) fn trim(&mut self) -> Vec<BytesMut> {
        self.reclaim(usize::MAX);
        let released = self.release(self.unused.min(self.free.len()));
        self.unused = self.free.len();
        self.note_surplus();
        released
    }

    /// Gives up every block that is free.
    #[cfg_attr(not(io_uring), expect(dead_code))]
    pub(crate) fn clear(&mut self) -> Vec<BytesMut> {
        self.reclaim(usize::MAX);
        self.release(self.free.len())
    }

    /// Takes out the `count` coldest free blocks.
    fn release(&mut self, count: usize) -> Vec<BytesMut> {
        if count > 0 {
            self.total -= count;
            self.meter.blocks.fetch_sub(count, Relaxed);
        }
        self.free.drain(..count).collect()
    }

    pub(crate) fn has_surplus(&self) -> bool {
        self.total > FEW_BLOCKS
    }

    fn note_surplus(&self) {
        if self.has_surplus() {
            self.meter.surplus.note();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.meter.blocks.fetch_sub(self.total, Relaxed);
        self.meter.pinned.fetch_sub(self.pinned.len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_reused_only_after_its_last_chunk_is_gone() {
        let mut pool = Pool::new(4, Arc::default());
        let mut block = pool.take();
        let address = block.as_ptr();
        block.extend_from_slice(b"kept");
        let chunk = block.split().freeze();
        pool.retire(block);
        let other = pool.take();
        assert_ne!(other.as_ptr(), address);
        drop(chunk);
        assert_eq!(pool.take().as_ptr(), address);
    }
}
