//! Noticing that this thread has begun to destroy its thread-locals.
//!
//! A coroutine may wait inside `LocalKey::with`, and so hold a reference that is good only until the
//! thread exits. If another thread-local owns that coroutine, its destructor may come too late.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(super) use system::Epoch;
