//! Calls that have been read while the connection had no room to start them.
//!
//! Reading ahead is what lets a full connection see a cancel, or the end of the client's stream.

use crate::frame::Frame;
use std::collections::VecDeque;
use std::time::Instant;

/// With this much waiting, a connection is not read.
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Arrival {
    pub(super) frame: Frame,
    pub(super) deadline: Option<Instant>,
}

impl Arrival {
    fn size(&self) -> usize {
        size_of::<Self>() + self.frame.body.len()
    }
}

#[derive(Default)]
pub(super) struct Waiting {
    calls: VecDeque<Arrival>,
    bytes: usize,
}

impl Waiting {
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub(super) fn push(&mut self, call: Arrival) {
        self.bytes += call.size();
        self.calls.push_back(Arrival { frame: call.frame.to_kept(), ..call });
    }

    pub(super) fn pop(&mut self) -> Option<Arrival> {
        self.take(0)
    }

    pub(super) fn remove(&mut self, call_id: u32) -> Option<Arrival> {
        self.take(self.calls.iter().position(|call| call.frame.header.call_id == call_id)?)
    }

    fn take(&mut self, index: usize) -> Option<Arrival> {
        let call = self.calls.remove(index)?;
        self.bytes -= call.size();
        if self.calls.is_empty() {
            self.calls = VecDeque::new();
        }
        Some(call)
    }
}
