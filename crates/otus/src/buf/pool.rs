//! The blocks that receives fill.
//!
//! A block is a `BytesMut` from whose front chunks are split. The pool keeps the spent handle, and
//! reuses the block once the last chunk is gone. It allocates when none is free, so users who keep
//! chunks cost memory but starve nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::BytesMut;

pub(crate) const BLOCK: usize = 64 * 1024;

pub(crate) struct Pool {
    /// The block that plain reads are filling.
    current: Option<BytesMut>,
    /// Spent blocks that chunks may still point into, oldest first.
    lent: VecDeque<BytesMut>,
    /// A stack, so that a light load keeps to a few warm blocks.
    free: Vec<BytesMut>,
    most_kept: usize,
    /// The blocks of all a context's pools, including those taken and not yet retired.
    gauge: Arc<AtomicUsize>,
}

impl Pool {
    pub(crate) fn new(most_kept: usize, gauge: Arc<AtomicUsize>) -> Self {
        Self { current: None, lent: VecDeque::new(), free: Vec::new(), most_kept, gauge }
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

    pub(crate) fn allocate(&self) -> BytesMut {
        self.gauge.fetch_add(1, Relaxed);
        BytesMut::with_capacity(BLOCK)
    }

    /// Like `take`, but allocates nothing.
    #[inline]
    pub(crate) fn take_free(&mut self) -> Option<BytesMut> {
        while let Some(block) = self.lent.front_mut() {
            if !block.try_reclaim(BLOCK) {
                // To the back, or one long-lived chunk would hide every block behind it.
                self.lent.rotate_left(1);
                break;
            }
            self.free.extend(self.lent.pop_front());
        }
        self.free.pop()
    }

    /// The blocks that have been retired and not taken again.
    pub(crate) fn blocks(&self) -> usize {
        self.lent.len() + self.free.len()
    }

    /// Takes back a block that has no more use but to its chunks.
    pub(crate) fn retire(&mut self, block: BytesMut) {
        self.lent.push_back(block);
        if self.blocks() > self.most_kept {
            self.lent.pop_front();
            self.gauge.fetch_sub(1, Relaxed);
        }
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
