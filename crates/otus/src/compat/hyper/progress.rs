//! Whose turn it is on a connection, which decides whether its silence is idleness.
//!
//! A request is *working* while its handler, or its response's body, has not yet come up with
//! something to send. The silence is the server's own doing if more requests are working than are
//! waiting for the client to send their bodies, and the client is taking what it is sent.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::framing::Framing;

/// Shared by a connection's task, its stream and its requests. It is kept only for a connection
/// that has an idle timeout.
#[derive(Clone)]
pub(super) struct Progress(Arc<Mutex<State>>);

pub(super) struct State {
    pub(super) framing: Framing,
    /// Whether hyper had to wait for a read, or for a write, when it was last polled.
    pub(super) is_reading: bool,
    pub(super) is_writing: bool,
    /// How many requests there have been.
    pub(super) requests: u64,
    /// The working requests, by their `Role`.
    working: [usize; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The client is expected to finish its request.
    Reply,
    /// A gRPC response under way. Its client may keep its own half of the call open and silent.
    Subscription,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            framing: Framing::new(),
            is_reading: false,
            is_writing: false,
            requests: 0,
            working: [0; 2],
        })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a new request, with the length of its body if that is known. It starts out working.
    pub(super) fn begin_request(&self, body_len: Option<u64>) -> Working {
        let mut state = self.lock();
        state.requests += 1;
        state.framing.begin_request(body_len);
        drop(state);
        self.working(Role::Reply)
    }

    pub(super) fn working(&self, role: Role) -> Working {
        self.lock().working[role as usize] += 1;
        Working { progress: self.clone(), role }
    }

    /// Whether the next move is the server's. Call it once after each poll of hyper's connection.
    pub(super) fn take_is_servers_turn(&self) -> bool {
        let mut state = self.lock();
        let [replies, subscriptions] = state.working;
        let is_servers_turn = !state.is_writing
            && (subscriptions > 0
                || replies > 0 && replies > state.framing.awaited_bodies(state.is_reading));
        (state.is_reading, state.is_writing) = (false, false);
        is_servers_turn
    }
}

/// Counts a request as working until it is dropped.
pub(super) struct Working {
    progress: Progress,
    role: Role,
}

impl Drop for Working {
    fn drop(&mut self) {
        self.progress.lock().working[self.role as usize] -= 1;
    }
}
