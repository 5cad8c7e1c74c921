//! The calls of one connection, shared by their futures and the task that does its I/O.
//!
//! An entry belongs to its future, which removes it on taking the last reply or on being dropped. Ids are
//! not reused until they wrap, so a late reply finds no entry. Wakers are woken and dropped only
//! after the lock is released.

use crate::frame::{Control, Frame, HEADER_LEN, Header, STREAM_WINDOW, is_item};
use futures_util::task::AtomicWaker;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Instant;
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
    /// Calls that await their reply. Streams last long, and do not count.
    in_flight: usize,
    /// For the driver to send.
    controls: Vec<Control>,
    last_id: u32,
    ended: Option<Arc<io::Error>>,
}

pub(super) struct NewCall {
    pub(super) message_id: u16,
    pub(super) body: Vec<u8>,
    /// What the server is to be told.
    pub(super) deadline: Option<Instant>,
    pub(super) is_stream: bool,
}

struct Entry {
    message_id: u16,
    stage: Stage,
    waker: Option<Waker>,
    stream: Option<Box<Unread>>,
}

/// A stream's items that have arrived, and the account of its credit.
#[derive(Default)]
struct Unread {
    items: VecDeque<Frame>,
    /// The bytes of items, read or not, for which the server has had no credit back.
    owed: usize,
    /// The part of those that has been read.
    read: usize,
}

impl Unread {
    fn push(&mut self, item: &Frame) -> io::Result<()> {
        if self.owed >= STREAM_WINDOW {
            let cause = "the server sent an item for which it had no credit";
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        self.owed += HEADER_LEN + item.body.len();
        self.items.push_back(item.to_kept());
        Ok(())
    }

    /// The next item, and the credit to give for it, which is saved up to half a window.
    fn pop(&mut self) -> Option<(Frame, usize)> {
        let item = self.items.pop_front()?;
        self.read += HEADER_LEN + item.body.len();
        let credit = if self.read >= STREAM_WINDOW / 2 { mem::take(&mut self.read) } else { 0 };
        self.owed -= credit;
        Some((item, credit))
    }
}

enum Stage {
    Unsent(Vec<u8>, Option<Instant>),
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

    pub(super) fn add(&self, call: NewCall, waker: Option<Waker>) -> io::Result<u32> {
        let NewCall { message_id, body, deadline, is_stream } = call;
        let stream = is_stream.then(Box::default);
        let entry = Entry { message_id, stage: Stage::Unsent(body, deadline), waker, stream };
        let mut state = self.lock();
        state.check()?;
        let id = loop {
            // Id 0 belongs to control frames.
            let id = state.last_id.wrapping_add(1).max(1);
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

    /// Once this gives anything but a stream's item, the entry is gone.
    pub(super) fn poll_reply(&self, id: u32, waker: &Waker) -> Poll<io::Result<Frame>> {
        let mut state = self.lock();
        let is_open = state.ended.is_none();
        let Occupied(mut entry) = state.calls.entry(id) else {
            unreachable!("only its future removes an entry")
        };
        if let Some((item, credit)) =
            entry.get_mut().stream.as_mut().and_then(|unread| unread.pop())
        {
            if credit > 0 && matches!(entry.get().stage, Stage::Sent) {
                state.controls.push(Control::Credit(id, credit as u64));
                drop(state);
                self.driver.wake();
            }
            return Poll::Ready(Ok(item));
        }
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
        let State { calls, unsent, in_flight, controls, .. } = &mut *state;
        let entry = calls.remove(&id);
        let was_sent = matches!(entry, Some(Entry { stage: Stage::Sent, .. }));
        if was_sent {
            *in_flight -= usize::from(matches!(entry, Some(Entry { stream: None, .. })));
            controls.push(Control::Cancel(id));
        }
        // Calls that time out behind a stalled write must not pile up.
        if unsent.len() > 2 * calls.len() {
            unsent.retain(|id| calls.contains_key(id));
        }
        drop(state);
        if was_sent {
            self.driver.wake();
        }
    }

    /// Appends the cancels and credits that are due.
    pub(super) fn write_controls(&self, out: &mut Vec<u8>) {
        let controls = mem::take(&mut self.lock().controls);
        for control in controls {
            control.encode(out);
        }
    }

    /// The next call to send and its deadline, if another may be in flight.
    pub(super) fn next_unsent(&self) -> Option<(Header, Vec<u8>, Option<Instant>)> {
        let state = &mut *self.lock();
        while state.in_flight < self.max_in_flight {
            let id = state.unsent.pop_front()?;
            if let Some(entry) = state.calls.get_mut(&id)
                && let Stage::Unsent(body, deadline) = &mut entry.stage
            {
                let call = (Header::call(entry.message_id, id), mem::take(body), *deadline);
                entry.stage = Stage::Sent;
                state.in_flight += usize::from(entry.stream.is_none());
                return Some(call);
            }
        }
        None
    }

    /// Gives a reply to its call, if that is still waiting.
    pub(super) fn deliver(&self, reply: Frame) -> io::Result<()> {
        let mut state = self.lock();
        let State { calls, in_flight, .. } = &mut *state;
        let Some(entry @ Entry { stage: Stage::Sent, .. }) = calls.get_mut(&reply.header.call_id)
        else {
            return Ok(());
        };
        match &mut entry.stream {
            Some(unread) if is_item(&reply) => unread.push(&reply)?,
            stream => {
                *in_flight -= usize::from(stream.is_none());
                entry.stage = Stage::Answered(reply);
            }
        }
        let waker = entry.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
        Ok(())
    }

    /// Has the driver cancel every unanswered call.
    pub(super) fn cancel_all(&self) {
        let State { calls, controls, .. } = &mut *self.lock();
        let sent = calls.iter().filter(|(_, call)| matches!(call.stage, Stage::Sent));
        controls.extend(sent.map(|(id, _)| Control::Cancel(*id)));
    }

    /// Fails every unanswered call, and all later ones. The first cause stands.
    pub(super) fn end(&self, cause: io::Error) {
        let mut state = self.lock();
        state.ended.get_or_insert_with(|| Arc::new(cause));
        let wakers: Vec<_> =
            state.calls.values_mut().filter_map(|call| call.waker.take()).collect();
        drop(state);
        for waker in wakers {
            waker.wake();
        }
        self.driver.wake();
    }
}

/// Ends the connection, with this cause, when it is dropped.
pub(super) struct Keeper(pub(super) Arc<Table>, pub(super) &'static str);

impl Keeper {
    pub(super) fn end(&self) {
        self.0.cancel_all();
        self.0.end(io::Error::new(io::ErrorKind::NotConnected, self.1));
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.end();
    }
}
