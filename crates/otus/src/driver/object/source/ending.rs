//! The end of a source's life: finishing its output, closing its descriptor, and telling of a loss.
//!
//! The system resets a TCP connection that gets input after its close, and so destroys whatever the
//! peer has not yet acknowledged. A dropped connection therefore closes in stages. It sends its
//! outbox and its end, and stays open until the peer has those. Meanwhile it discards input, since a
//! peer may not read until it has finished writing. Only Linux tells what is unacknowledged, so
//! elsewhere the connection stays open until the peer closes or its input pauses.

use std::io;
use std::sync::Arc;

use super::standard;
use super::state::State;
use super::transport::{Phase, Unacknowledged};
use crate::base::error::is_cancelled;
use crate::driver::backend::{Core, Driver, RequestKind, Side, Wakeups, is_peers_doing};
use crate::driver::object::release_signal::Loss;
use crate::driver::os::Kind;

impl State {
    #[cold]
    pub(super) fn advance_to_release(&mut self, core: &Arc<Core>, wakeups: &mut Wakeups) {
        if self.status.phase == Phase::Draining && self.is_still_delivering(core) {
            // The system has everything, so to its users it is as good as closed.
            if self.status.is_parting {
                self.release_signal.raise(wakeups);
            }
            return;
        }
        // A `Release` takes the inbox itself, together with the descriptor.
        let is_ending = matches!(self.status.phase, Phase::Draining | Phase::Closing)
            || self.endpoint.descriptor.is_none();
        if self.status.is_standard_input && is_ending && self.input.readers.is_empty() {
            standard::keep_unread_input(&mut self.input.receiver.inbox);
        }
        if self.status.phase != Phase::Released {
            let is_leaving = self.status.phase == Phase::Leaving;
            Driver::cancel(core, &mut self.endpoint, Side::Input);
            let request = self.endpoint.input.in_flight;
            // Once the input request's cancel is submitted, the descriptor may be closed without
            // waiting for its completion. A `Release` must wait, because that completion may carry
            // bytes that it has to return. A multishot poll does not name the descriptor at all.
            let may_detach = self.output.outbox.is_idle()
                && request.is_none_or(|it| {
                    (it.is_cancelling || it.kind == RequestKind::MultishotPoll) && !is_leaving
                });
            let is_attached = self.endpoint.descriptor.is_some();
            if may_detach && is_attached && Driver::detach(core, &mut self.endpoint) && !is_leaving
            {
                self.close_descriptor(core, wakeups);
            }
            if !may_detach || request.is_some() {
                return;
            }
            self.status.phase = Phase::Released;
            self.output.clear();
            core.poller.registry.remove(self.endpoint.key);
            self.release_signal.raise(wakeups);
        }
        // A reader that was served before the close may still come for its input.
        if self.endpoint.descriptor.is_none() && self.input.readers.is_empty() {
            self.input.receiver.clear(wakeups);
        }
    }

    /// Takes the next step of a close in stages, and says whether any are left.
    fn is_still_delivering(&mut self, core: &Arc<Core>) -> bool {
        let (mut transport, input, output) = self.parts(core);
        let kind = transport.endpoint.kind;
        // With a duplicate about, the connection lives on, and its input and its end are not ours.
        if !kind.is_stream_socket() || transport.status.has_duplicate {
            return false;
        }
        if output.outbox.is_idle() && !transport.status.is_parting {
            let end = input.receiver.inbox.end();
            let is_safe = end.is_some() && !transport.status.ends_with_reset;
            let is_at_risk = || transport.unacknowledged() != Unacknowledged::None;
            if is_safe || kind != Kind::TcpStream || !is_at_risk() {
                transport.status.phase = Phase::Closing;
                return false;
            }
            transport.status.is_parting = true;
            if !transport.status.ends_with_reset && !output.outbox.has_loss() {
                transport.status.is_shut_down = transport.descriptor().shutdown(kind).is_ok();
            }
        }
        let has_discarded = input.readers.is_empty() && input.discard_all(&mut transport);
        if !transport.status.is_parting {
            return true;
        }
        let can_be_reset = match input.receiver.inbox.end() {
            None => true,
            Some(end) => end.is_ok() && transport.status.ends_with_reset,
        };
        // A silent reader loses nothing by this close, since the system goes on trying.
        let must_wait = can_be_reset
            && match transport.unacknowledged() {
                Unacknowledged::None => false,
                Unacknowledged::Some => true,
                Unacknowledged::Unknown => !output.is_peer_quiet(&transport, has_discarded),
            }
            && !output.is_reader_silent(&transport);
        if !must_wait {
            transport.status.phase = Phase::Closing;
        }
        must_wait
    }

    pub(super) fn close_descriptor(&mut self, core: &Arc<Core>, wakeups: &mut Wakeups) {
        let Some(descriptor) = self.endpoint.descriptor.take() else { return };
        let (kind, loss) = (self.endpoint.kind, self.output.outbox.take_loss());
        // A broken pipe loses nothing that the peer could still have had.
        let is_cut = loss.as_ref().is_some_and(|error| error.kind() != io::ErrorKind::BrokenPipe);
        if is_cut || self.status.ends_with_reset {
            // A clean end would tell the peer that it has had everything.
            descriptor.reset_on_close();
        }
        // A program that reads the peer's reset may close before any write has failed.
        let has_peer_left =
            |error| is_peers_doing(error) || is_cancelled(error) && descriptor.is_hung_up();
        let is_known_to_peer = kind.is_connection()
            && !self.status.is_shut_down
            && loss.as_ref().is_some_and(has_peer_left);
        descriptor.close(kind);
        let Some(error) = loss else { return };
        if is_known_to_peer || kind == Kind::TcpStream && is_cancelled(&error) {
            return;
        }
        let loss = Loss::new(core, error, kind.is_connection());
        if kind == Kind::TcpStream {
            wakeups.discard(loss);
        } else {
            self.release_signal.note_loss(loss, wakeups);
        }
    }
}
