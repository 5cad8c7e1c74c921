//! Asks for memory ahead of its use.
//!
//! The kernel's work between two batches evicts the connections' state from the cache, and each
//! miss would otherwise be waited out at the atomic instruction that meets it.
#![allow(unsafe_code)]

const LINE: usize = 64;

/// A hint only: the address need not be valid.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch(address: usize, bytes: usize) {
    for offset in (0..bytes + LINE).step_by(LINE) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address.wrapping_add(offset)));
        }
    }
}
