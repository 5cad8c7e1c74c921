//! A connection as its handlers see it.

use super::outbox::Outbox;
use super::workers::Workers;
use otus::Handle;
use otus::sync::Event;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::Poll;
use std::{fmt, io};

/// One connection's state, a `T` that it derefs to, and its controls. Clones are the same session.
///
/// A connection's handlers can overlap, so what they change needs a lock or an atomic.
pub struct Session<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: T,
    handle: Handle,
    workers: Workers,
    body_limit: AtomicU32,
    closing: Event,
    /// Unlike `closing`, not set when the client has merely finished sending.
    refuses_calls: AtomicBool,
    writable: Event,
    /// Unset while the connection polls none of its handlers.
    unpaused: Event,
    outbox: Arc<Outbox>,
}

/// What the replies that the client has yet to read leave for its handlers.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Room {
    pub(super) is_writable: bool,
    pub(super) is_paused: bool,
}

impl Room {
    pub(super) const AMPLE: Self = Self { is_writable: true, is_paused: false };
}

impl<T> Session<T> {
    pub(super) fn new(
        state: T,
        handle: Handle,
        workers: Workers,
        body_limit: u32,
        max_streams: usize,
    ) -> Self {
        let session = Self(Arc::new(Shared {
            state,
            handle,
            workers,
            body_limit: body_limit.into(),
            closing: Event::new(),
            refuses_calls: AtomicBool::new(false),
            writable: Event::new(),
            unpaused: Event::new(),
            outbox: Arc::new(Outbox::new(max_streams)),
        }));
        session.set_room(Room::AMPLE);
        session
    }

    pub(super) fn outbox(&self) -> &Arc<Outbox> {
        &self.0.outbox
    }

    /// No more calls will be read, though those that have been are still to run.
    pub(super) fn end_input(&self) {
        self.0.closing.set();
        self.0.outbox.ignore_credit();
    }

    pub(super) fn refuses_calls(&self) -> bool {
        self.0.refuses_calls.load(Relaxed)
    }

    pub(super) fn set_room(&self, Room { is_writable, is_paused }: Room) {
        assign(&self.0.writable, is_writable);
        assign(&self.0.unpaused, !is_paused);
    }

    /// The server's context, for timers and I/O.
    pub fn handle(&self) -> Handle {
        self.0.handle.clone()
    }

    /// The longest body that this connection's calls may have.
    pub fn body_limit(&self) -> u32 {
        self.0.body_limit.load(Relaxed)
    }

    /// Changes the limit, as after a login. It holds for any call that is sent after the reply to
    /// this one has been read.
    pub fn set_body_limit(&self, bytes: u32) {
        self.0.body_limit.store(bytes, Relaxed);
    }

    /// Refuses further calls, and ends the connection once those in flight are answered.
    pub fn close(&self) {
        self.0.refuses_calls.store(true, Relaxed);
        self.0.closing.set();
    }

    /// Whether the connection takes no more calls: the server is shutting down, the client has
    /// left, or a handler called [`close`](Self::close).
    pub fn is_closing(&self) -> bool {
        self.0.closing.is_set()
    }

    /// Waits until [`is_closing`](Self::is_closing), which is when a long poll should answer. It
    /// cannot fail, so a cancel scope or a group drops it, which changes nothing.
    pub async fn closing(&self) {
        until_set(&self.0.closing).await;
    }

    /// Waits while replies are piling up because the client is not reading them. A handler with a
    /// large reply can wait for this before making it. It cannot fail, so a cancel scope or a group
    /// drops it, which changes nothing.
    pub async fn writable(&self) {
        until_set(&self.0.writable).await;
    }

    /// Runs `work` on the server's [workers](super::Server::workers), once their queue has room. It
    /// fails if `work` panics or the workers are gone.
    ///
    /// A drop withdraws work that is waiting for room, and leaves the rest to run. Cancel scopes do
    /// not reach it.
    pub async fn on_worker<R: Send + 'static>(
        &self,
        work: impl FnOnce() -> R + Send + 'static,
    ) -> io::Result<R> {
        self.0.workers.run(&self.0.handle, &self.0.unpaused, work).await
    }
}

impl<T> Deref for Session<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.state
    }
}

impl<T> Clone for Session<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Session<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("state", &self.0.state).finish_non_exhaustive()
    }
}

fn assign(event: &Event, is_set: bool) {
    if is_set { event.set() } else { event.reset() }
}

/// Waits for `event`, and is deaf to cancel scopes. A shield would make them wait for it.
async fn until_set(event: &Event) {
    let mut wait = event.wait();
    poll_fn(|cx| match Pin::new(&mut wait).poll(cx) {
        Poll::Ready(Ok(())) => Poll::Ready(()),
        _ => Poll::Pending,
    })
    .await;
}
