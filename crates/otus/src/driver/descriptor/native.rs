//! What a back end that performs every call itself needs of a descriptor.

use std::io;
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

    /// Reports the failure of a flight that only waited for a socket to have input.
    pub(in crate::driver) fn wait_failed(&mut self, descriptor: &Descriptor, error: io::Error) {
        if sys::is_shortage(&error) {
            self.pause(descriptor);
        } else if self.kind == Kind::Udp {
            // The peek may have left the failure queued, where every later peek would find it.
            self.try_receive_udp(descriptor);
            if !self.input.inbox.satisfies(1)
                && let Some(error) = sys::udp_failure(self.raw(), error)
            {
                self.deliver(Item::Failure(error));
            }
        } else {
            self.received(Err(sys::as_on_unix(error)));
        }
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
