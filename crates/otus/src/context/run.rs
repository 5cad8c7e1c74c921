//! A whole `main` in one call.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::Poll;

use super::{Builder, ThreadPool};
use crate::executor::Handle;

/// Runs `main` with a [`ThreadPool`] that has a thread for each core, and returns its result. If
/// the pool fails, its error is converted into `main`'s. [`Builder::run`] takes other settings.
///
/// `main` itself runs on the calling thread, so it may borrow and need not be `Send`. When it ends,
/// any tasks that are unfinished are dropped. Then this delivers the bytes that streams have accepted,
/// for as long as their readers [keep taking them](Builder::linger), and waits for the functions that
/// were given to [`spawn_blocking`](Handle::spawn_blocking).
///
/// It fails if some of those bytes are lost, or if a file or a pipe lost some earlier and no call
/// reported that.
///
/// # Panics
/// With the panic of `main` or of a handler. A handler's panic drops `main` where it waits.
///
/// ```
/// use otus::Executor;
///
/// fn main() -> std::io::Result<()> {
///     otus::run(async |io| {
///         let task = io.spawn(async { 6 * 7 });
///         assert_eq!(task.await?, 42);
///         Ok(())
///     })
/// }
/// ```
pub fn run<T, E: From<io::Error>>(main: impl AsyncFnOnce(Handle) -> Result<T, E>) -> Result<T, E> {
    ThreadPool::builder().run(main)
}

impl Builder<ThreadPool> {
    /// Like [`run`](crate::run), with these settings.
    pub fn run<T, E: From<io::Error>>(
        self,
        main: impl AsyncFnOnce(Handle) -> Result<T, E>,
    ) -> Result<T, E> {
        // Declared first, so that it waits after the pool has been dropped.
        let _blocking_work;
        let pool = self.build()?;
        _blocking_work = pool.await_blocking_work();
        let outcome = pool.wait_for(async {
            // Called inside the context, since a closure may do work before it gives its future.
            let mut main = start(main, pool.handle());
            let failure = &pool.workers.failure;
            let listener = failure.listen();
            poll_fn(|cx| {
                listener.register(cx.waker());
                if failure.is_cancelled() {
                    return Poll::Ready(None);
                }
                main.as_mut().poll(cx).map(Some)
            })
            .await
        });
        pool.stop();
        // The failure of a thread may be the cause of `main`'s, so it goes first.
        pool.join()?;
        pool.finish_program()?;
        let errors = pool.core.poller.errors().clone();
        drop(pool);
        let output = outcome?.expect("`join` reports the failure that ended `main`")?;
        errors.take_loss().map_or(Ok(output), |loss| Err(loss.into()))
    }
}

/// A function of its own, so that a large future's copies leave the stack before its first poll.
fn start<T>(main: impl AsyncFnOnce(Handle) -> T, io: Handle) -> Pin<Box<impl Future<Output = T>>> {
    Box::pin(main(io))
}
