//! What happens around each entry of a thread into a context.

use std::io;

use crate::executor::Handle;
use crate::scheduler::task::box_if_large;

/// What a thread enters a context for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// It does not wait.
    Brief,
    /// It waits for one future, and runs no job.
    Wait,
    /// It runs jobs, and waits for more.
    Run,
}

impl Handle {
    /// Blocks this thread until `future` ends. Meanwhile it serves the context's I/O and timers but
    /// runs none of its jobs, so it turns any operation into a synchronous call, whether or not
    /// anyone is running the context.
    ///
    /// Only its own thread can serve a [`LocalContext`](crate::LocalContext); from any other, this
    /// waits for that thread to run it.
    ///
    /// ```
    /// use otus::{IoContext, time};
    /// use std::time::Duration;
    ///
    /// let ctx = IoContext::new()?;
    /// ctx.wait_for(time::sleep(&ctx, Duration::from_millis(1)))??;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn wait_for<F: Future>(&self, future: F) -> io::Result<F::Output> {
        box_if_large!(future: F => self.enter(Entry::Wait, || self.core.wait_for(future)))
    }

    #[cfg(not(feature = "tokio"))]
    #[inline]
    pub(super) fn enter<R>(&self, _: Entry, body: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
        crate::base::ambient::without_tokio_budget(body)
    }

    #[cfg(feature = "tokio")]
    pub(super) fn enter<R>(
        &self,
        entry: Entry,
        body: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        // Passed as a `dyn`, so that the loop is compiled once and not for each way in.
        let (mut body, mut result) = (Some(body), None);
        super::bridge::enter(self, entry, &mut || result = body.take().map(|body| body()))?;
        result.expect("an entry that succeeds has run its body")
    }
}
