//! The items that a connection's streams have made, on their way to its task.
//!
//! A stream pauses for two reasons. It has used up the credit that its reader gave it, so one slow
//! reader holds up no other call. Or it has had its turn, and the connection has yet to find room
//! for what it made, so a client that reads nothing costs little memory.

use crate::frame::STREAM_WINDOW;
use rustc_hash::FxHashMap;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

/// A stream's turn ends with the item that takes it to this many bytes.
const TURN_BYTES: usize = 32 << 10;

/// With this much that the connection has yet to take, no stream's handler runs.
const UNTAKEN_BYTES: usize = 1 << 20;

pub(super) struct Outbox {
    state: Mutex<State>,
    max_streams: usize,
}

#[derive(Default)]
struct State {
    frames: Vec<u8>,
    streams: FxHashMap<u32, Flow>,
    /// Whether any stream has used part of its turn.
    is_turn_begun: bool,
    ignores_credit: bool,
}

#[derive(Default)]
struct Flow {
    credit: i64,
    turn_bytes: usize,
    waker: Option<Waker>,
    /// The error reply that must end the stream.
    failure: Option<Vec<u8>>,
}

impl Outbox {
    pub(super) fn new(max_streams: usize) -> Self {
        Self { state: Mutex::default(), max_streams }
    }

    /// Starts a stream, or says why not.
    pub(super) fn open(&self, call_id: u32) -> Result<(), String> {
        let streams = &mut self.lock().streams;
        if streams.len() >= self.max_streams {
            return Err(format!("a connection may have {} streams open", self.max_streams));
        }
        if streams.contains_key(&call_id) {
            return Err(format!("a stream with call id {call_id} is still open"));
        }
        streams.insert(call_id, Flow { credit: STREAM_WINDOW as i64, ..Flow::default() });
        Ok(())
    }

    pub(super) fn close(&self, call_id: u32) {
        // Named, so that its waker is dropped after the lock is released.
        let _flow = self.lock().streams.remove(&call_id);
    }

    /// Ready once the stream may make another item.
    pub(super) fn poll_ready(&self, call_id: u32, waker: &Waker) -> Poll<()> {
        let mut state = self.lock();
        let ignores_credit = state.ignores_credit;
        let flow = state.flow(call_id);
        let has_credit = ignores_credit || flow.credit > 0;
        if has_credit && flow.turn_bytes < TURN_BYTES && flow.failure.is_none() {
            return Poll::Ready(());
        }
        let replaced = flow.waker.replace(waker.clone());
        drop(state);
        drop(replaced);
        Poll::Pending
    }

    pub(super) fn push(&self, call_id: u32, frame: Vec<u8>) {
        let mut state = self.lock();
        let flow = state.flow(call_id);
        flow.credit -= frame.len() as i64;
        flow.turn_bytes += frame.len();
        state.is_turn_begun = true;
        if state.frames.is_empty() {
            state.frames = frame;
        } else {
            state.frames.extend_from_slice(&frame);
        }
    }

    pub(super) fn fail(&self, call_id: u32, error_reply: Vec<u8>) {
        self.lock().flow(call_id).failure = Some(error_reply);
    }

    pub(super) fn take_failure(&self, call_id: u32) -> Option<Vec<u8>> {
        self.lock().streams.get_mut(&call_id)?.failure.take()
    }

    pub(super) fn is_full(&self) -> bool {
        self.lock().frames.len() >= UNTAKEN_BYTES
    }

    pub(super) fn take_frames(&self) -> Vec<u8> {
        mem::take(&mut self.lock().frames)
    }

    /// Gives every stream a new turn.
    pub(super) fn next_turn(&self) {
        self.wake(|state| {
            if !mem::take(&mut state.is_turn_begun) {
                return Vec::new();
            }
            let flows = state.streams.values_mut();
            flows
                .filter_map(|flow| {
                    (mem::take(&mut flow.turn_bytes) > 0).then(|| flow.waker.take())?
                })
                .collect()
        });
    }

    pub(super) fn add_credit(&self, call_id: u32, bytes: u64) {
        self.wake(|state| {
            let flow = state.streams.get_mut(&call_id)?;
            flow.credit = flow.credit.saturating_add_unsigned(bytes);
            flow.waker.take()
        });
    }

    /// For when no more credit can come, because the client has finished sending.
    pub(super) fn ignore_credit(&self) {
        self.wake(|state| {
            state.ignores_credit = true;
            Vec::from_iter(state.streams.values_mut().filter_map(|flow| flow.waker.take()))
        });
    }

    /// Makes a change, and wakes the streams that it returns once the lock is released.
    fn wake<W: IntoIterator<Item = Waker>>(&self, change: impl FnOnce(&mut State) -> W) {
        let wakers = change(&mut self.lock());
        for waker in wakers {
            waker.wake();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn flow(&mut self, call_id: u32) -> &mut Flow {
        self.streams.get_mut(&call_id).expect("a stream is open while its sender lives")
    }
}
