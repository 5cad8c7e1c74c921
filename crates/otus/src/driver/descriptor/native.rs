//! What a back end that performs every call itself needs of a descriptor.

use std::sync::Arc;

use super::output::Status;
use super::{Descriptor, Item, Kind, Message, Side, State};
use crate::driver::sys;

impl State {
    pub(in crate::driver) fn deliver(&mut self, item: Item) {
        self.input.inbox.push_item(item);
    }

    pub(in crate::driver) fn replace_raw(&mut self, raw: sys::Raw) -> sys::Raw {
        self.raw.replace(raw).expect("the descriptor is open")
    }

    /// A read or a wait that nobody wants any more would take what is meant for others.
    #[inline]
    pub(super) fn withdraw_idle_errand(&mut self, descriptor: &Arc<Descriptor>) {
        if matches!(self.kind, Kind::Shared | Kind::Watched)
            && self.input.readers.front_mut().is_none()
        {
            self.cancel_flight(descriptor, Side::Input);
        }
    }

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
