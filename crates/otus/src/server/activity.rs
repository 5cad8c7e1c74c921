//! How long a connection has been idle.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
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
    /// One of the three values below.
    poll: AtomicU8,
    busy: AtomicUsize,
}

// While the connection's own task is being polled, a use is only marked, and the clock is read once
// at the end. That poll may answer many requests, and a reading costs as much as each of them.
const NOT_POLLED: u8 = 0;
const POLLED: u8 = 1;
const POLLED_AND_USED: u8 = 2;

impl Activity {
    pub(super) fn new(handle: &Handle, timeout: Option<Duration>) -> Arc<Self> {
        Arc::new(Self {
            handle: handle.clone(),
            opened: time::now(handle),
            timeout,
            nanos_at_last_use: AtomicU64::new(0),
            poll: AtomicU8::new(NOT_POLLED),
            busy: AtomicUsize::new(0),
        })
    }

    fn age(&self) -> Duration {
        time::now(&self.handle) - self.opened
    }

    #[inline]
    pub(super) fn note_use(&self) {
        let mark = |poll| (poll == POLLED).then_some(POLLED_AND_USED);
        if self.timeout.is_some() && self.poll.try_update(Relaxed, Relaxed, mark) == Err(NOT_POLLED)
        {
            self.note_time();
        }
    }

    fn note_time(&self) {
        self.nanos_at_last_use.fetch_max(self.age().as_nanos() as u64, Relaxed);
    }

    /// Runs `poll`, which polls the connection's own task.
    #[inline]
    pub(super) fn around_poll<R>(&self, poll: impl FnOnce() -> R) -> R {
        if self.timeout.is_none() {
            return poll();
        }
        self.poll.store(POLLED, Relaxed);
        let result = poll();
        if self.poll.swap(NOT_POLLED, Relaxed) == POLLED_AND_USED {
            self.note_time();
        }
        result
    }

    /// Ends when the connection has been idle for too long, or its context is dropped.
    pub(super) async fn timed_out(&self, socket: Option<&TcpStream>) -> io::Error {
        let Some(timeout) = self.timeout else { return std::future::pending().await };
        loop {
            if self.busy.load(Acquire) > 0 || self.poll.load(Relaxed) == POLLED_AND_USED {
                self.note_time();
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
