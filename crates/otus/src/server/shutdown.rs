//! A future of the user's that asks for a shutdown.

use std::future::pending;
use std::pin::Pin;

use crate::base::mutex::Mutex;

type Signal = Pin<Box<dyn Future<Output = ()> + Send>>;

/// By default it never comes. The mutex is never locked: it only keeps the owner `Sync`.
#[derive(Default)]
pub(crate) struct ShutdownSignal(Mutex<Option<Signal>>);

impl ShutdownSignal {
    pub(crate) fn new(signal: impl Future + Send + 'static) -> Self {
        Self(Mutex::new(Some(Box::pin(async { _ = signal.await }))))
    }

    pub(crate) async fn wait(self) {
        match self.0.into_inner() {
            Some(signal) => signal.await,
            None => pending().await,
        }
    }
}

/// Waits until what the system has received by now has reached the other futures of this task.
#[cfg(feature = "hyper")]
pub(crate) async fn let_arrivals_in(handle: &crate::executor::Handle) -> std::io::Result<()> {
    use std::task::Poll;

    // A clock that only a test moves must not hold a shutdown up.
    if !handle.core.clock.is_manual() {
        crate::time::sleep(handle, std::time::Duration::from_millis(20)).await?;
    }
    // Some of it may have come together with the end of that sleep.
    let mut has_yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(Ok(()));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
