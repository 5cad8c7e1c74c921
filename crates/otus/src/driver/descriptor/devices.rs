//! Reading and writing Unix descriptors that are not sockets.

use std::io;
use std::sync::Arc;

use super::output::MOST_PER_CALL;
use super::{Descriptor, Item, Kind, RETRY_PAUSE, State, has_rung};
use crate::buf::{BLOCK, Payload};
use crate::driver::sys::device;
use crate::driver::{Alarm, Core, with_pool};

impl State {
    /// Gives the descriptor to the back end, or else carries on without events if it can.
    pub(super) fn attach_or_forgo_events(&mut self, core: &Core) -> io::Result<()> {
        // `poll` and io_uring call a device without events ready for ever, and so would spin.
        let checked = match self.kind {
            Kind::Device => device::check_for_events(self.raw()),
            _ => Ok(()),
        };
        let Err(refusal) = checked.and_then(|()| core.poller.engine.attach(self)) else {
            return Ok(());
        };
        match self.kind {
            _ if !device::has_no_events(&refusal) => return Err(refusal),
            Kind::Device | Kind::Shared => self.kind = Kind::Unwatched,
            Kind::Unwatched => {}
            // Nobody will wait for what polls as ready, but on macOS a device may not.
            Kind::Watched if device::check_readable(self.raw()).is_ok() => {}
            _ => return Err(refusal),
        }
        (self.input.channel.ready, self.output.channel.ready) = (true, true);
        Ok(())
    }

    /// Returns false if the next call must wait for the pause, which will update the descriptor.
    pub(super) fn try_read(&mut self, descriptor: &Arc<Descriptor>) -> bool {
        let core = &descriptor.core;
        let received = with_pool(core, |pool| {
            if matches!(self.kind, Kind::Shared | Kind::Unwatched) {
                device::check_readable(self.raw())?;
            }
            let block = pool.room(BLOCK / 2);
            device::read(self.raw(), block)?;
            Ok(block.split().freeze())
        });
        if self.kind == Kind::Unwatched
            && received
                .as_ref()
                .is_err_and(|error: &io::Error| error.kind() == io::ErrorKind::WouldBlock)
        {
            let pause = Alarm::background(core, core.clock.after(RETRY_PAUSE));
            return has_rung(self.rare().pause.insert(pause), descriptor);
        }
        self.received(received);
        true
    }

    pub(super) fn check_readiness(&mut self) {
        let checked = device::check_readable(self.raw());
        let checked = checked.map(|()| self.input.inbox.push_item(Item::Ready));
        self.received_items(checked.map(|()| true));
    }

    pub(super) fn try_write(&self, payload: &Payload, sent: usize) -> io::Result<usize> {
        let most = if self.kind == Kind::Shared {
            device::check_writable(self.raw())?;
            device::SURE_TO_FIT
        } else {
            MOST_PER_CALL
        };
        device::write(self.raw(), &payload.slices(sent, most))
    }
}
