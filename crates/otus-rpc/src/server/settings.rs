//! A service with its limits, ready for connections.

use super::connection::{Dispatch, Limits, serve};
use super::request::{Deferred, Request};
use super::session::Session;
use super::workers::Workers;
use crate::frame::DEFAULT_BODY_LIMIT;
use crate::link::DEFAULT_FRAME_TIMEOUT;
use otus::io::Stream;
use otus::server::Connection;
use otus::{Executor, Handle};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tracing::Instrument;

/// Answers a service's calls, on connections whose state is a `T`. It is made by the `into_server`
/// of the trait that [`service!`](crate::service) declares. Clones share the service.
#[must_use = "a server does nothing until it is given connections"]
pub struct Server<T> {
    dispatch: Arc<Dispatch<T>>,
    handle: Handle,
    workers: Workers,
    body_limit: u32,
    limits: Limits,
}

/// A server whose calls go to `dispatch`.
pub fn server<T>(
    handle: &Handle,
    dispatch: impl Fn(&mut Request<'_, T>) -> Option<Deferred> + Send + Sync + 'static,
) -> Server<T> {
    Server {
        dispatch: Arc::new(dispatch),
        handle: handle.clone(),
        workers: Workers::default(),
        body_limit: DEFAULT_BODY_LIMIT,
        limits: Limits {
            reply: DEFAULT_BODY_LIMIT,
            calls: 128,
            frame_time: DEFAULT_FRAME_TIMEOUT,
            write_time: DEFAULT_FRAME_TIMEOUT,
        },
    }
}

impl<T: Send + Sync + 'static> Server<T> {
    /// The longest body of a call, until a handler [changes it](Session::set_body_limit) for its
    /// connection: 16 MiB by default. A longer one is refused, and ends the connection.
    pub fn body_limit(mut self, bytes: u32) -> Self {
        self.body_limit = bytes;
        self
    }

    /// The longest body of a reply: 16 MiB by default. An error reply is sent for a longer one.
    pub fn reply_limit(mut self, bytes: u32) -> Self {
        self.limits.reply = bytes;
        self
    }

    /// How many `async` and `blocking` calls of one connection may be unanswered before its later
    /// calls wait: 128 by default, and at least 1. It may have as many streams open besides, and
    /// further ones are refused.
    pub fn max_calls_in_flight(mut self, count: usize) -> Self {
        self.limits.calls = count.max(1);
        self
    }

    /// How long a frame may take to arrive once it has begun: 60 s by default. A connection that is
    /// closing, other than for a shutdown, has as long to answer its last calls.
    pub fn frame_timeout(mut self, timeout: Duration) -> Self {
        self.limits.frame_time = timeout;
        self
    }

    /// How long a client may take nothing of its replies: 60 s by default, and `Duration::MAX` is for
    /// ever. Then the connection ends.
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.limits.write_time = timeout;
        self
    }

    /// Runs `blocking` handlers on `executor`, which is given at most `max_jobs` at a time. The
    /// default is one job for each core, on the threads of [`Handle::spawn_blocking`].
    pub fn workers(mut self, executor: impl Executor, max_jobs: usize) -> Self {
        self.workers = Workers::new(executor, max_jobs);
        self
    }

    /// Answers the calls on `stream` until the client leaves, or until `connection` is draining and
    /// the calls in flight are answered. Handlers see `state` in their [`Session`].
    ///
    /// An error is logged, and is also the result. A cancel or a drop drops the connection's
    /// unfinished `async` handlers, and leaves the replies that have been made to the stream's queue.
    pub fn serve<S, P>(
        &self,
        stream: S,
        connection: Connection<P>,
        state: T,
    ) -> impl Future<Output = io::Result<()>> + Send + use<T, S, P>
    where
        S: Stream,
        P: fmt::Debug + Send + Sync + 'static,
    {
        // At this level the span is on whenever any of its events is.
        let span = tracing::error_span!("rpc", peer = ?connection.peer());
        let (handle, workers) = (self.handle.clone(), self.workers.clone());
        let session = Session::new(state, handle, workers, self.body_limit, self.limits.calls);
        serve(stream, connection, session, self.dispatch.clone(), self.limits).instrument(span)
    }
}

impl<T> Clone for Server<T> {
    fn clone(&self) -> Self {
        let (dispatch, handle) = (self.dispatch.clone(), self.handle.clone());
        Self { dispatch, handle, workers: self.workers.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Server<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("body_limit", &self.body_limit)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
