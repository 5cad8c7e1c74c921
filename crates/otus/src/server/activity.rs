//! How long a connection has been idle.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::driver::Object;
use crate::executor::Handle;
use crate::io::{Native, WriteStream};
use crate::time;

/// A socket notes the time of its own traffic. The one timer here is moved on when it fires.
#[derive(Debug)]
pub(super) struct Activity {
    pub(super) handle: Handle,
    pub(super) opened: Instant,
    timeout: Option<Duration>,
    /// By the context's clock, for all but the socket's traffic.
    last_use: AtomicU64,
    busy: AtomicUsize,
}

impl Activity {
    pub(super) fn new(handle: &Handle, timeout: Option<Duration>) -> Arc<Self> {
        let now = handle.core.clock.now();
        Arc::new(Self {
            handle: handle.clone(),
            opened: handle.core.clock.instant(now),
            timeout,
            last_use: AtomicU64::new(now),
            busy: AtomicUsize::new(0),
        })
    }

    pub(super) fn note_use(&self) {
        self.last_use.fetch_max(self.handle.core.clock.now(), Relaxed);
    }

    /// Ends when the connection has been idle for too long, or its context is dropped. It must be
    /// polled in the connection's own task.
    pub(super) async fn timed_out(&self, stream: &impl WriteStream) -> io::Error {
        let Some(timeout) = self.timeout else { return std::future::pending().await };
        let source = stream.native_output().and_then(|Native(target)| target.source());
        loop {
            if self.busy.load(Acquire) > 0 {
                self.note_use();
            }
            let since_use =
                self.handle.core.clock.now().saturating_sub(self.last_use.load(Relaxed));
            let mut idle = Duration::from_nanos(since_use);
            idle = source.map_or(idle, |source| idle.min(source.since_last_traffic()));
            if idle >= timeout {
                // To a slow reader, a write can take longer than the timeout and never stand still.
                idle = source.and_then(Object::since_last_delivery).unwrap_or(idle);
            }
            if idle >= timeout {
                return idleness(format!("the connection was idle for {timeout:?}"));
            }
            let (mut sleep, mut is_first_poll) = (time::sleep(&self.handle, timeout - idle), true);
            let slept = poll_fn(|cx| {
                let poll = Pin::new(&mut sleep).poll(cx);
                // A stream of the user's shows its traffic only by waking the task.
                if !std::mem::take(&mut is_first_poll) && poll.is_pending() && source.is_none() {
                    self.note_use();
                }
                poll
            });
            if let Err(error) = slept.await {
                return error;
            }
        }
    }
}

#[derive(Debug)]
struct Idle(String);

impl fmt::Display for Idle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Idle {}

/// The error for a client that has only been silent, which by default is not reported.
pub(crate) fn idleness(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, Idle(message))
}

pub(super) fn is_idleness(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Idle>())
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
        if self.0.timeout.is_some() {
            self.0.note_use();
        }
        self.0.busy.fetch_sub(1, Release);
    }
}
