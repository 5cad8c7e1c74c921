//! The ring of buffers that the kernel receives into.
//!
//! The spare capacity of each block in `lent` is the kernel's, and a completion moves some of it
//! into a chunk. A spent block goes back into the ring once its chunks are gone. New blocks are added
//! only when the ring runs dry, since the kernel cycles through all of them and more than the load
//! needs only waste cache. The kernel cannot be asked for a block back, so the way to shrink is to
//! unregister the whole ring and start again.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Release;
use std::{io, mem};

use bytes::{Bytes, BytesMut};
use io_uring::types::BufRingEntry;
use io_uring::{IoUring, cqueue};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};

use slab::Slab;

use crate::buf::Pool;
use crate::driver::backend::Config;
use crate::driver::os;

/// `IOU_PBUF_RING_INC`: many small receives share a buffer.
const INCREMENTAL: u16 = 2;
/// Blocks that the ring always has.
const LEAST: usize = 2;

pub(super) struct Buffers {
    entries: NonNull<BufRingEntry>,
    slots: u16,
    tail: u16,
    /// By buffer id.
    lent: Slab<BytesMut>,
    most: u16,
    /// Receives that found the ring empty.
    misses: usize,
    /// Blocks filled since the last restock, and the most between two since the last trim.
    filled: usize,
    most_filled: usize,
    flags: u16,
    is_registered: bool,
    pool: Pool,
}

// SAFETY: the mapping belongs to this value alone.
unsafe impl Send for Buffers {}

impl Buffers {
    /// Older kernels, 6.1 among them, keep their place in a group below 64 when its ring is unregistered.
    /// After `start_afresh` they would take stale entries, and receive into blocks that have been freed.
    pub(super) const GROUP: u16 = 64;

    /// # Safety
    /// The result must not be dropped while `uring` has a receive in flight or may be given one.
    pub(super) unsafe fn register(
        uring: &IoUring,
        config: &Config,
        incremental: bool,
    ) -> io::Result<Self> {
        let slots = config.pool_blocks.next_power_of_two();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping overlaps nothing.
        let address = unsafe {
            mm::mmap_anonymous(ptr::null_mut(), Self::bytes(slots), access, MapFlags::PRIVATE)?
        };
        let entries = NonNull::new(address.cast()).expect("a mapping is not null");
        let mut buffers = Self {
            entries,
            slots,
            tail: 0,
            lent: Slab::new(),
            most: config.pool_blocks,
            misses: 0,
            filled: 0,
            most_filled: 0,
            flags: if incremental { INCREMENTAL } else { 0 },
            is_registered: false,
            pool: config.pool(),
        };
        // SAFETY: the caller keeps the buffers while they are in use, and there are no completions.
        unsafe { buffers.start_afresh(uring) }?;
        Ok(buffers)
    }

    /// Frees every block that it can, and registers a ring that has the fewest.
    ///
    /// # Safety
    /// The ring must not be registered, and every completion that names one of its blocks must have
    /// been taken. What `register` demands must hold too.
    pub(super) unsafe fn start_afresh(&mut self, uring: &IoUring) -> io::Result<()> {
        mem::take(&mut self.lent).drain().for_each(|block| self.pool.retire(block));
        os::release_pages(self.pool.clear());
        (self.tail, self.misses) = (0, 0);
        self.publish_tail();
        let address = self.entries.as_ptr().expose_provenance() as u64;
        // SAFETY: the mapping has `slots` entries, and the caller keeps it while it is in use.
        unsafe {
            let submitter = uring.submitter();
            submitter.register_buf_ring_with_flags(address, self.slots, Self::GROUP, self.flags)
        }?;
        self.is_registered = true;
        self.restock();
        Ok(())
    }

    /// Frees the spare blocks that went unused since the last call. If the ring itself holds far
    /// more than was needed, this unregisters it and returns true: `start_afresh` must follow.
    pub(super) fn trim(&mut self, uring: &IoUring) -> bool {
        os::release_pages(self.pool.trim());
        self.restock();
        let is_too_large = self.stock() > 4 * mem::take(&mut self.most_filled) + 2 * LEAST;
        let unregisters =
            is_too_large && uring.submitter().unregister_buf_ring(Self::GROUP).is_ok();
        self.is_registered &= !unregisters;
        unregisters
    }

    /// Whether a trim could find anything to free.
    pub(super) fn has_surplus(&self) -> bool {
        self.pool.has_surplus()
    }

    fn bytes(slots: u16) -> usize {
        usize::from(slots) * size_of::<BufRingEntry>()
    }

    fn provide(&mut self, block: BytesMut) {
        let id = self.lent.insert(block);
        let room = self.lent[id].spare_capacity_mut();
        // SAFETY: the slot is within the mapping, and free, since there are no more blocks than
        // slots. The writes leave out the last two bytes, which in the first slot are the tail.
        unsafe {
            let slot =
                self.entries.as_ptr().add(usize::from(self.tail & (self.slots - 1))).cast::<u8>();
            slot.cast::<u64>().write(room.as_mut_ptr().expose_provenance() as u64);
            slot.add(8).cast::<u32>().write(room.len() as u32);
            slot.add(12).cast::<u16>().write(id as u16);
        }
        self.tail = self.tail.wrapping_add(1);
    }

    /// Takes the bytes of a completion, if it has any. Completions must come in their order.
    #[inline]
    pub(super) fn take(&mut self, entry: &cqueue::Entry) -> Option<Bytes> {
        self.misses += usize::from(entry.result() == -Errno::NOBUFS.raw_os_error());
        let id = cqueue::buffer_select(entry.flags())?;
        let block = &mut self.lent[usize::from(id)];
        let count = usize::try_from(entry.result()).unwrap_or(0);
        assert!(count <= block.capacity(), "the kernel reported more than the buffer holds");
        // SAFETY: the kernel has written `count` bytes at the start of what was left of the block.
        unsafe { block.set_len(count) };
        let bytes = block.split().freeze();
        if !cqueue::buffer_more(entry.flags()) {
            self.pool.retire(self.lent.remove(id.into()));
            self.filled += 1;
        }
        Some(bytes)
    }

    /// Gives the kernel the blocks that have come free, and new ones if it is short of them.
    #[inline]
    pub(super) fn restock(&mut self) {
        let tail = self.tail;
        self.most_filled = self.most_filled.max(mem::take(&mut self.filled));
        // At most doubled, since one block may serve many of the receives that found none.
        let mut missing = mem::take(&mut self.misses).min(self.pool.blocks().max(self.stock()));
        while self.is_registered && self.stock() < self.most.into() {
            let block = match self.pool.take_free() {
                Some(block) => block,
                None if missing == 0 && self.stock() >= LEAST => break,
                None => {
                    missing = missing.saturating_sub(1);
                    self.pool.allocate()
                }
            };
            self.provide(block);
        }
        if self.tail != tail {
            self.publish_tail();
        }
    }

    #[inline]
    fn publish_tail(&self) {
        // SAFETY: the tail is within the mapping, and the kernel only reads it.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries.as_ptr()).cast_mut()) }
            .store(self.tail, Release);
    }

    /// Whether a receive that found the ring empty makes the next `restock` add a new block. That
    /// happens only so often, so a receive that tries again meanwhile cannot starve.
    pub(super) fn can_grow(&self) -> bool {
        self.is_registered && self.pool.blocks() + self.stock() < self.most.into()
    }

    fn stock(&self) -> usize {
        self.lent.len()
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: nothing here refers to the mapping any more, and the kernel pins its own pages.
        _ = unsafe { mm::munmap(self.entries.as_ptr().cast(), Self::bytes(self.slots)) };
    }
}
