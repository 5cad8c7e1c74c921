//! A future of the user's that asks for a shutdown.

use std::future::pending;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};

type Signal = Pin<Box<dyn Future<Output = ()> + Send>>;

/// By default it never comes. The mutex is never locked: it only keeps the owner `Sync`.
#[derive(Default)]
pub(crate) struct ShutdownSignal(Mutex<Option<Signal>>);

impl ShutdownSignal {
    pub(crate) fn new(signal: impl Future + Send + 'static) -> Self {
        Self(Mutex::new(Some(Box::pin(async { _ = signal.await }))))
    }

    pub(crate) async fn wait(self) {
        match self.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(signal) => signal.await,
            None => pending().await,
        }
    }
}
