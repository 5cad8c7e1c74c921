//! What a back end that performs every call itself needs of a descriptor.

use super::output::Status;
use super::{Message, State};
use crate::driver::sys;

impl State {
    /// A descriptor may be closed ahead of the end of its input flight.
    pub(in crate::driver) fn raw_if_open(&self) -> Option<&sys::Raw> {
        self.raw.as_ref()
    }

    /// The message that the output channel is working on, and how much of it has been sent.
    pub(in crate::driver) fn active_message(&self) -> (&Message, usize) {
        let entry = self.output.active.and_then(|ticket| self.output.entries.get(ticket));
        entry.map(|entry| (&entry.message, entry.sent)).expect("output has a message to work on")
    }

    /// Whether the future of that message was dropped.
    pub(in crate::driver) fn is_sending_for_nobody(&self) -> bool {
        let entry = self.output.active.and_then(|ticket| self.output.entries.get(ticket));
        entry.is_some_and(|entry| entry.status == Status::Orphaned)
    }
}
