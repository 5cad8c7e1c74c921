//! Reads whose deadline has passed.
//!
//! Input that came in time must not be reported as late, however long the thread was held up. The
//! system does not say when input came, so the first read that finds a deadline passed takes stock
//! of what there is. That read, and later ones under the same deadline, may have that much and no
//! more. They wait for nothing new, so a peer that keeps sending cannot keep a deadline at bay.

use std::sync::Arc;

use super::{Descriptor, Phase, Side, State};
use crate::driver::contract::Whereabouts;
use crate::driver::sys;

#[derive(Default)]
pub(super) struct Overdue {
    /// Stock has been taken for every deadline before this time.
    checked_until: u64,
    /// The input flight may hold some of the stock, and has been asked to end.
    awaits_flight: bool,
    /// How many bytes plain calls may still bring. A call that brings none counts as one.
    allowance: usize,
}

impl State {
    /// Called each time that a read is polled after its deadline.
    pub(super) fn take_stock(&mut self, descriptor: &Arc<Descriptor>, deadline: u64) {
        let core = &descriptor.core;
        if self.phase != Phase::Open || deadline < self.overdue().checked_until {
            return;
        }
        *self.overdue() = Overdue { checked_until: core.clock.now() + 1, ..Overdue::default() };
        match core.poller.engine.locate_input(core, self) {
            Whereabouts::System => self.grant_allowance(),
            Whereabouts::Flight => {
                self.overdue().awaits_flight = true;
                self.cancel_flight(descriptor, Side::Input);
            }
            // Or it could refill the inbox as fast as the reads empty it.
            Whereabouts::Nowhere
                if self.kind.is_stream_socket() && self.input.inbox.has_bytes() =>
            {
                self.cancel_flight(descriptor, Side::Input)
            }
            Whereabouts::Nowhere => {}
        }
    }

    fn overdue(&mut self) -> &mut Overdue {
        self.input.overdue.get_or_insert_default()
    }

    fn grant_allowance(&mut self) {
        // One more call finds an end, an error, or input that is not counted in bytes.
        self.overdue().allowance = sys::bytes_waiting(self.raw()) + 1;
        self.input.channel.ready = true;
    }

    /// Whether an overdue read must wait for the input flight to end.
    pub(super) fn stock_is_in_flight(&self) -> bool {
        self.input.overdue.as_ref().is_some_and(|overdue| overdue.awaits_flight)
    }

    /// Returns whether the input flight that held stock has just ended.
    #[inline]
    pub(super) fn stock_has_landed(&mut self) -> bool {
        let has_landed = self.stock_is_in_flight() && self.input.channel.flight.is_none();
        if has_landed {
            self.overdue().awaits_flight = false;
            if self.phase == Phase::Open {
                self.grant_allowance();
            }
        }
        has_landed
    }

    /// Like `fill`, but within the allowance, and with no later update if it returns false.
    pub(super) fn fill_from_stock(&mut self, descriptor: &Arc<Descriptor>, need: usize) -> bool {
        let before = self.input.inbox.len();
        while !self.input.inbox.satisfies(need) {
            // A flight that was started since has a claim on the next bytes.
            let core = &descriptor.core;
            let may_call = self.overdue().allowance > 0
                && matches!(core.poller.engine.locate_input(core, self), Whereabouts::System);
            if !may_call {
                return self.input.inbox.len() > before;
            }
            let had = self.input.inbox.len();
            self.input.channel.ready = true;
            let may_go_on = self.make_input_call(descriptor);
            let brought = self.input.inbox.len() - had;
            let allowance = &mut self.overdue().allowance;
            *allowance = if may_go_on { allowance.saturating_sub(brought.max(1)) } else { 0 };
            if brought == 0 && !self.input.channel.ready {
                self.overdue().allowance = 0;
            }
        }
        true
    }
}
