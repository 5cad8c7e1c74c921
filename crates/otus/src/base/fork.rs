//! Telling what this process made from what it inherited through `fork`.
//!
//! A child shares its parent's sockets and epoll sets, but has neither its rings' memory nor its
//! other threads. So it must leave an inherited context alone, and fail what is asked of it.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The number of forks between the first process that used Otus and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made. Unlike a process id, it costs no system call to check.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin(u32);

impl Origin {
    pub(crate) fn this_process() -> Self {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Relaxed);
            }
            static HANDLER: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only changes an atomic, which a child may do after any fork.
            HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        }
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_inherited(self) -> bool {
        cfg!(unix) && self.0 != FORKS.load(Relaxed)
    }
}
