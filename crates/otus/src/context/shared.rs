//! The context that any thread may run.

use std::io;
use std::ops::Deref;
use std::time::{Duration, Instant};

use super::Builder;
use super::owner::{Owner, run_family};
use crate::executor::Handle;
use crate::scheduler::Limits;

/// An event loop that any number of your threads may enter and leave. It derefs to its [`Handle`].
///
/// While a handler holds one thread up, the others take over its I/O, timers and queued jobs.
/// Dropping the context closes its objects, waits for the system to let go of their buffers, and
/// drops its tasks and queued handlers unrun.
///
/// ```
/// use otus::{Executor, IoContext};
///
/// let ctx = IoContext::new()?;
/// ctx.post(|| println!("hello"));
/// assert_eq!(ctx.run()?, 1);
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct IoContext {
    owner: Owner,
}

impl IoContext {
    /// A context with the default settings.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl Builder<IoContext> {
    /// Makes the context.
    pub fn build(self) -> io::Result<IoContext> {
        Ok(IoContext { owner: self.open(false)? })
    }
}

run_family!(IoContext);

impl Deref for IoContext {
    type Target = Handle;

    #[inline]
    fn deref(&self) -> &Handle {
        &self.owner.0
    }
}
