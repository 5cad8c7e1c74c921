//! Noticing that a thread has begun to exit, before any of its thread-locals is destroyed.
//!
//! Windows calls the destructors of fiber-local storage first. This one sets a raw thread-local
//! slot, which has no destructor and so lasts as long as the thread.

use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

use windows_sys::Win32::System::Threading::{
    FlsAlloc, FlsSetValue, TlsAlloc, TlsGetValue, TlsSetValue,
};

// SAFETY: neither call has a condition. If one fails, its index is one that the others refuse.
static INDICES: LazyLock<(u32, u32)> =
    LazyLock::new(|| unsafe { (FlsAlloc(Some(on_exit)), TlsAlloc()) });

extern "system" fn on_exit(_: *const c_void) {
    // SAFETY: the value is never followed.
    unsafe { TlsSetValue(INDICES.1, ptr::dangling()) };
}

/// Has this thread's exit noticed from now on.
pub(crate) fn watch() {
    // SAFETY: the value is never followed.
    unsafe { FlsSetValue(INDICES.0, ptr::dangling()) };
}

pub(crate) fn has_begun() -> bool {
    // SAFETY: it only reads the slot.
    !unsafe { TlsGetValue(INDICES.1) }.is_null()
}
