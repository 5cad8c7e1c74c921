//! The calls of one connection, shared by their futures and the task that does its I/O.
//!
//! An entry belongs to its future, which removes it on taking the reply or on being dropped. Ids are
//! not reused until they wrap, so a late reply finds no entry. Wakers are woken and dropped only
//! after the lock is released.

use crate::frame::{Frame, Header};
use futures_util::task::AtomicWaker;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::{io, mem};

pub(super) struct Table {
    state: Mutex<State>,
    pub(super) driver: AtomicWaker,
    max_in_flight: usize,
}

#[derive(Default)]
struct State {
    calls: FxHashMap<u32, Entry>,
    /// In the order made. Some may have been withdrawn since.
    unsent: VecDeque<u32>,
    in_flight: usize,
    last_id: u32,
    ended: Option<Arc<io::Error>>,
}

struct Entry {
    message_id: u16,
    stage: Stage,
    waker: Option<Waker>,
}

enum Stage {
    Unsent(Vec<u8>),
    Sent,
    Answered(Frame),
}

impl State {
    fn check(&self) -> io::Result<()> {
        self.ended.as_ref().map_or(Ok(()), |cause| Err(io::Error::new(cause.kind(), cause.clone())))
    }
}

impl Table {
    pub(super) fn new(max_in_flight: usize) -> Self {
        Self { state: Mutex::default(), driver: AtomicWaker::new(), max_in_flight }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails once the connection has ended.
    pub(super) fn check(&self) -> io::Result<()> {
        self.lock().check()
    }

    pub(super) fn has_calls_in_flight(&self) -> bool {
        self.lock().in_flight > 0
    }

    pub(super) fn add(&self, message_id: u16, body: Vec<u8>, waker: &Waker) -> io::Result<u32> {
        let entry = Entry { message_id, stage: Stage::Unsent(body), waker: Some(waker.clone()) };
        let mut state = self.lock();
        state.check()?;
        let id = loop {
            let id = state.last_id.wrapping_add(1);
            state.last_id = id;
            if let Vacant(place) = state.calls.entry(id) {
                place.insert(entry);
                break id;
            }
        };
        state.unsent.push_back(id);
        let is_first = state.unsent.len() == 1;
        drop(state);
        if is_first {
            self.driver.wake();
        }
        Ok(id)
    }

    /// Once this is ready, the entry is gone.
    pub(super) fn poll_reply(&self, id: u32, waker: &Waker) -> Poll<io::Result<Frame>> {
        let mut state = self.lock();
        let is_open = state.ended.is_none();
        let Occupied(mut entry) = state.calls.entry(id) else {
            unreachable!("only its future removes an entry")
        };
        if is_open && !matches!(entry.get().stage, Stage::Answered(_)) {
            let replaced = entry.get_mut().waker.replace(waker.clone());
            drop(state);
            drop(replaced);
            return Poll::Pending;
        }
        Poll::Ready(match entry.remove().stage {
            Stage::Answered(frame) => Ok(frame),
            _ => Err(state.check().expect_err("the connection has ended")),
        })
    }

    pub(super) fn withdraw(&self, id: u32) {
        let mut state = self.lock();
        let State { calls, unsent, in_flight, .. } = &mut *state;
        let entry = calls.remove(&id);
        let was_sent = matches!(entry, Some(Entry { stage: Stage::Sent, .. }));
        *in_flight -= usize::from(was_sent);
        // Calls that time out behind a stalled write must not pile up.
        if unsent.len() > 2 * calls.len() {
            unsent.retain(|id| calls.contains_key(id));
        }
        let made_room = was_sent && !unsent.is_empty();
        drop(state);
        if made_room {
            self.driver.wake();
        }
    }

    /// The next call to send, if another may be in flight.
    pub(super) fn next_unsent(&self) -> Option<(Header, Vec<u8>)> {
        let state = &mut *self.lock();
        while state.in_flight < self.max_in_flight {
            let id = state.unsent.pop_front()?;
            if let Some(entry) = state.calls.get_mut(&id)
                && let Stage::Unsent(body) = &mut entry.stage
            {
                let body = mem::take(body);
                entry.stage = Stage::Sent;
                state.in_flight += 1;
                return Some((Header::call(entry.message_id, id), body));
            }
        }
        None
    }

    /// Gives a reply to its call, if that is still waiting.
    pub(super) fn deliver(&self, reply: Frame) {
        let mut state = self.lock();
        let Some(entry @ Entry { stage: Stage::Sent, .. }) =
            state.calls.get_mut(&reply.header.call_id)
        else {
            return;
        };
        entry.stage = Stage::Answered(reply);
        let waker = entry.waker.take();
        state.in_flight -= 1;
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Fails every unanswered call, and all later ones. The first cause stands.
    pub(super) fn end(&self, cause: io::Error) {
        let mut state = self.lock();
        state.ended.get_or_insert_with(|| Arc::new(cause));
        let wakers: Vec<_> =
            state.calls.values_mut().filter_map(|call| call.waker.take()).collect();
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        self.driver.wake();
    }
}

/// Ends the connection, with this cause, when it is dropped.
pub(super) struct Keeper(pub(super) Arc<Table>, pub(super) &'static str);

impl Keeper {
    pub(super) fn end(&self) {
        self.0.end(io::Error::new(io::ErrorKind::NotConnected, self.1));
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.end();
    }
}
