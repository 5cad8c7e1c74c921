//! Giving memory back to the system.
#![allow(unsafe_code)]

use bytes::BytesMut;

/// Frees empty blocks and their pages. The allocator alone would keep those among live memory.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(in crate::driver) fn release_pages(blocks: Vec<BytesMut>) {
    #[cfg(target_os = "linux")]
    for mut block in blocks {
        let (memory, page) = (block.spare_capacity_mut(), rustix::param::page_size());
        let skipped = memory.as_ptr().align_offset(page).min(memory.len());
        let pages = &mut memory[skipped..];
        let (start, len) = (pages.as_mut_ptr().cast(), pages.len() / page * page);
        // SAFETY: the pages are the block's alone, and hold nothing. A failure leaves them as is.
        _ = unsafe { rustix::mm::madvise(start, len, rustix::mm::Advice::LinuxDontNeed) };
    }
}
