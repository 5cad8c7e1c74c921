//! The context that belongs to one thread.

use std::io;
use std::ops::Deref;
use std::time::{Duration, Instant};

use super::Builder;
use super::owner::{Owner, run_family};
use crate::executor::{Handle, LocalHandle};
use crate::scheduler::Limits;

/// An event loop that only the thread that made it runs: the fastest kind, and one that takes work
/// that is not `Send`. It derefs to its [`LocalHandle`], and so to its [`Handle`].
///
/// Other threads may still post to it and use its objects. It is dropped as an
/// [`IoContext`](crate::IoContext) is.
///
/// ```
/// use std::rc::Rc;
///
/// let ctx = otus::LocalContext::new()?;
/// let shared = Rc::new(7);
/// let task = ctx.spawn_local(async move { *shared * 6 });
/// assert_eq!(ctx.block_on(task)??, 42);
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct LocalContext {
    owner: Owner,
    local: LocalHandle,
}

impl LocalContext {
    /// A context with the default settings.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// A handle with which tasks can start more work that is not `Send`.
    pub fn local_handle(&self) -> LocalHandle {
        self.local.clone()
    }

    /// A descriptor for an outer epoll or GLib loop to watch. From this call on, it turns readable
    /// whenever [`poll`](Self::poll) has something to do: I/O, a posted job or a timer. Do not read it.
    ///
    /// Hold a [`WorkGuard`](crate::WorkGuard), or the context stops when it first has no work. Fails
    /// on [`Backend::Poll`](crate::Backend::Poll), which has no such descriptor.
    #[cfg(unix)]
    pub fn host_descriptor(&self) -> io::Result<std::os::fd::BorrowedFd<'_>> {
        crate::driver::Driver::host_descriptor(&self.core)
    }
}

impl Builder<LocalContext> {
    /// Makes the context, for the calling thread.
    pub fn build(self) -> io::Result<LocalContext> {
        let owner = self.open(true)?;
        Ok(LocalContext { local: LocalHandle::new(owner.0.clone()), owner })
    }
}

run_family!(LocalContext);

impl Deref for LocalContext {
    type Target = LocalHandle;

    #[inline]
    fn deref(&self) -> &LocalHandle {
        &self.local
    }
}
