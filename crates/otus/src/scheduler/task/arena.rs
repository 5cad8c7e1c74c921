//! Memory for a burst of tasks, which would otherwise spend half its time in the allocator.
//!
//! Cells are cut from a block one after another, and the block is freed with the last of them, on
//! any thread. So one long-lived task keeps its whole block, which is why blocks are small and only
//! bursts use them.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::num::NonZeroU8;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;

type Word = u64;

const BLOCK_WORDS: usize = 1 << u8::BITS;
const MOST_CELL_WORDS: usize = BLOCK_WORDS / 8;

#[repr(C, align(8))]
struct Block {
    /// The words of the live cells, and those that an arena still holds, this one among them.
    held: AtomicUsize,
    cells: MaybeUninit<[Word; BLOCK_WORDS - 1]>,
}

/// How many words into its block a cell starts.
#[derive(Clone, Copy)]
pub(super) struct Offset(NonZeroU8);

pub(in crate::scheduler) struct Arena {
    block: Cell<Option<NonNull<Block>>>,
    /// The first word that is not given out. With no block, all are.
    next: Cell<usize>,
}

const fn words<T>() -> usize {
    size_of::<T>().div_ceil(size_of::<Word>())
}

impl Arena {
    pub(in crate::scheduler) fn new() -> Self {
        Self { block: Cell::new(None), next: Cell::new(BLOCK_WORDS) }
    }

    /// Room for a `T`, if it is small enough, until it is given to [`free`].
    #[inline]
    pub(super) fn allocate<T>(&self) -> Option<(NonNull<T>, Offset)> {
        if !(1..=MOST_CELL_WORDS).contains(&words::<T>()) || align_of::<T>() > align_of::<Block>() {
            return None;
        }
        if self.next.get() + words::<T>() > BLOCK_WORDS {
            self.start_block();
        }
        let (block, start) = (self.block.get()?, self.next.get());
        let offset = Offset(NonZeroU8::new(start as u8)?);
        self.next.set(start + words::<T>());
        // SAFETY: the cell ends within the block.
        Some((unsafe { block.cast::<Word>().add(start) }.cast(), offset))
    }

    #[inline(never)]
    fn start_block(&self) {
        self.retire_block();
        let block = Block { held: AtomicUsize::new(BLOCK_WORDS), cells: MaybeUninit::uninit() };
        self.block.set(Some(NonNull::from(Box::leak(Box::new(block)))));
        self.next.set(1);
    }

    fn retire_block(&self) {
        let unused = BLOCK_WORDS - self.next.replace(BLOCK_WORDS);
        drop(self.block.take().map(|block| Share { block, words: 1 + unused }));
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.retire_block();
    }
}

/// Drops a cell and frees its room.
///
/// # Safety
/// Both must come from one call of `allocate`, and the cell must hold a `T` that is not used again.
#[inline]
pub(super) unsafe fn free<T>(cell: NonNull<T>, offset: Offset) {
    // SAFETY: the offset leads back to the block, and the rest is the caller's promise.
    unsafe {
        let block = cell.cast::<Word>().sub(offset.0.get().into()).cast();
        let _room = Share { block, words: words::<T>() };
        cell.drop_in_place();
    }
}

/// Words of a block that are given up when this is dropped.
struct Share {
    block: NonNull<Block>,
    words: usize,
}

impl Drop for Share {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the share keeps the block, which is a box. The cells are not borrowed.
        unsafe {
            if (*self.block.as_ptr()).held.fetch_sub(self.words, AcqRel) == self.words {
                drop(Box::from_raw(self.block.as_ptr()));
            }
        }
    }
}
