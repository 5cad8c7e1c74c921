//! How long a connection has been idle.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::executor::Handle;
use crate::net::TcpStream;
use crate::time;

/// Traffic only notes the time. The one timer is moved on when it fires.
#[derive(Debug)]
pub(super) struct Activity {
    handle: Handle,
    pub(super) opened: Instant,
    pub(super) timeout: Option<Duration>,
    nanos_at_last_use: AtomicU64,
    busy: AtomicUsize,
}

impl Activity {
    pub(super) fn new(handle: &Handle, timeout: Option<Duration>) -> Arc<Self> {
        Arc::new(Self {
            handle: handle.clone(),
            opened: time::now(handle),
            timeout,
            nanos_at_last_use: AtomicU64::new(0),
            busy: AtomicUsize::new(0),
        })
    }

    fn age(&self) -> Duration {
        time::now(&self.handle) - self.opened
    }

    #[inline]
    pub(super) fn note_use(&self) {
        if self.timeout.is_some() {
            self.nanos_at_last_use.fetch_max(self.age().as_nanos() as u64, Relaxed);
        }
    }

    /// Ends when the connection has been idle for too long, or its context is dropped.
    pub(super) async fn timed_out(&self, socket: Option<&TcpStream>) -> io::Error {
        let Some(timeout) = self.timeout else { return std::future::pending().await };
        loop {
            if self.busy.load(Acquire) > 0 {
                self.note_use();
            }
            let last_use = Duration::from_nanos(self.nanos_at_last_use.load(Relaxed));
            let mut idle = self.age().saturating_sub(last_use);
            if idle >= timeout {
                // To a slow reader, a write can take longer than the timeout and never stand still.
                idle = socket.and_then(TcpStream::since_last_delivery).unwrap_or(idle);
            }
            if idle >= timeout {
                let cause = format!("the connection was idle for {timeout:?}");
                return io::Error::new(io::ErrorKind::TimedOut, cause);
            }
            if let Err(error) = time::sleep(&self.handle, timeout - idle).await {
                return error;
            }
        }
    }
}

/// Holds off a connection's idle timeout, which starts afresh when this is dropped.
#[derive(Debug)]
#[must_use = "the connection is busy only until this is dropped"]
pub struct Busy(Arc<Activity>);

impl Busy {
    pub(super) fn new(activity: &Arc<Activity>) -> Self {
        activity.busy.fetch_add(1, Relaxed);
        Self(activity.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.note_use();
        self.0.busy.fetch_sub(1, Release);
    }
}
