//! A user's hold on a layer. When the last is gone, the layer finishes sending and lets go of the
//! stream beneath.

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::parts::{Encoder, Inlet, Outlet};
use super::sender::{Beneath, Ending, PIECE, Phase, Sender};
use crate::base::error::Abort;
use crate::base::lock::Lock;
use crate::base::mutex::Mutex;
use crate::base::waits;
use crate::driver::backend::{Core, Driver, Gate, Registered, Wakeups, is_peers_doing};
use crate::driver::object::WaitClosed;
use crate::driver::object::source::Message;
use crate::driver::stream::{
    Admission, FULL_BATCH, Intake, Offer, Outbox, Refusal, Sink, Supplier,
};
use crate::scheduler::CancelCount;

#[derive(Clone)]
pub(crate) struct Layer(Arc<Hold>);

struct Hold {
    sender: Arc<Sender>,
    cancels: CancelCount,
    inlet: Mutex<Box<dyn Inlet>>,
}

impl Layer {
    /// A layer whose context has been dropped is closed from the start.
    pub(crate) fn new(
        core: &Arc<Core>,
        inlet: impl Inlet + 'static,
        encoder: Arc<dyn Encoder>,
        outlet: impl Outlet + 'static,
        beneath: Option<Box<dyn Beneath>>,
    ) -> Self {
        let sender = Arc::new(Sender {
            core: core.clone(),
            state: Lock::default(),
            intake: Intake::new(core),
            encoder,
            beneath,
            outlet: Mutex::new(Box::new(outlet)),
        });
        let mut state = sender.state.lock();
        match core.poller.register(sender.clone()) {
            Ok(key) => state.key = key,
            Err(_) => {
                state.phase = Phase::Released;
                sender.intake.abort_all(Abort::Closed);
            }
        }
        drop(state);
        Self(Arc::new(Hold {
            sender,
            cancels: CancelCount::default(),
            inlet: Mutex::new(Box::new(inlet)),
        }))
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.sender.core
    }

    #[inline]
    pub(in crate::driver) fn supplier(&self) -> Arc<dyn Supplier> {
        self.0.clone()
    }

    pub(in crate::driver) fn beneath(&self) -> Option<&dyn Beneath> {
        self.0.sender.beneath.as_deref()
    }

    pub(in crate::driver) fn height(&self) -> u8 {
        self.0.sender.height()
    }

    pub(crate) fn intake(&self) -> &Arc<Intake> {
        &self.0.sender.intake
    }

    pub(crate) fn cancel(&self) {
        self.cancels().add_one();
        self.intake().abort_all(Abort::Cancelled);
        self.0.sender.update(|state, wakeups| {
            state.outbox.abort_all(Abort::Cancelled, false, wakeups);
        });
    }

    pub(crate) fn close(&self) {
        // After a `reset` it is closed to every user already, and what it has left is still owed.
        if self.0.sender.state.lock().ending != Some(Ending::Reset) {
            self.0.sender.clone().close();
        }
    }

    /// Closes once the outbox has been delivered, with no clean end.
    pub(crate) fn reset(&self) {
        self.0.sender.begin_ending(Phase::Draining, Some(Ending::Reset));
    }

    pub(in crate::driver) fn cut(&self) {
        self.0.sender.begin_ending(Phase::Closing, Some(Ending::Reset));
    }

    /// Gives the stream beneath what was held back to share a piece.
    #[cfg(feature = "_tls")]
    pub(crate) fn uncork(&self) {
        self.0.sender.update(|state, _| {
            state.may_lend |= std::mem::take(&mut state.is_corked);
        });
    }

    pub(in crate::driver) fn is_open(&self) -> bool {
        self.0.sender.state.lock().phase == Phase::Open
    }

    pub(crate) fn wait_closed(&self) -> WaitClosed {
        let mut state = self.0.sender.state.lock();
        let is_released = state.phase == Phase::Released;
        state.release_signal.subscribe(self.core(), is_released)
    }

    #[inline]
    pub(in crate::driver) fn offer(
        &self,
        gate: Option<&Gate>,
        offer: Offer<'_>,
    ) -> Result<(), Refusal> {
        let (sender, core) = (&self.0.sender, self.core());
        let mut state = sender.state.lock();
        if gate.is_some_and(|gate| !gate.lets_through(core, self.cancels())) {
            return Err(Refusal::NotNow);
        } else if state.is_corked && state.outbox.extend_lone_batch(&offer) {
            return Ok(());
        } else if let Some(error) = state.refusal_of_bytes() {
            return Err(Refusal::Failed(error));
        }
        let was_idle = state.outbox.is_idle();
        // Encoding copies, so a batch may grow even while its start is being sent.
        state.outbox.offer(core, offer, true, false)?;
        if state.outbox.queued() >= FULL_BATCH {
            drop(state);
            sender.update(|state, _| state.is_corked = false);
        } else if was_idle && !state.outbox.is_idle() {
            state.is_corked = true;
            Driver::resume_after_batch(core, state.key);
        }
        Ok(())
    }

    /// Encodes the start of `slices` if nothing is ahead of it, and gives the count, which may be 0.
    pub(in crate::driver) fn send_lent(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let sender = &self.0.sender;
        sender.update(|state, _| {
            if let Some(error) = state.refusal_of_bytes() {
                return Err(error);
            } else if !state.outbox.is_clear() || state.is_busy() {
                return Ok(0);
            }
            let mut room = PIECE;
            let piece = slices.iter().map(|slice| {
                let part = &slice[..slice.len().min(room)];
                room -= part.len();
                IoSlice::new(part)
            });
            state.may_lend = true;
            sender.encoder.encode(&piece.collect::<smallvec::SmallVec<[_; 8]>>())
        })
    }

    /// Whether all that is queued waits only for the end of the present batch of jobs.
    pub(in crate::driver) fn is_only_corked(&self) -> bool {
        let state = self.0.sender.state.lock();
        state.is_corked && !state.is_busy()
    }

    /// The pieces that have been sent. It wraps around.
    pub(in crate::driver) fn pieces_sent(&self) -> u64 {
        self.0.sender.state.lock().pieces
    }

    pub(in crate::driver) fn queued(&self) -> usize {
        self.0.sender.state.lock().outbox.queued()
    }

    pub(in crate::driver) fn set_queue_limit(&self, limit: usize) {
        self.0.sender.update(|state, wakeups| state.outbox.set_limit(limit, wakeups));
    }

    pub(in crate::driver) fn unread(&self, bytes: Bytes) {
        self.intake().unread(bytes);
    }
}

impl Sink for Layer {
    type Message = Message;

    fn core(&self) -> &Arc<Core> {
        self.core()
    }

    #[inline]
    fn cancels(&self) -> &CancelCount {
        &self.0.cancels
    }

    fn note_wait(&self) {
        waits::note_object(&*self.0.sender);
    }

    fn update_outbox<R>(
        &self,
        message: Option<Message>,
        change: impl FnOnce(&mut Outbox<Message>, Option<Admission<Message>>, bool, &mut Wakeups) -> R,
    ) -> R {
        self.0.sender.update(|state, wakeups| {
            let admission = message.map(|message| {
                let refusal = match message {
                    Message::Bytes(_) => state.refusal_of_bytes(),
                    _ => (state.phase != Phase::Open).then(|| Abort::Closed.into()),
                };
                match refusal {
                    Some(error) => Admission::Answered(message, Err(error)),
                    None => Admission::Admitted(message),
                }
            });
            let result = change(&mut state.outbox, admission, false, wakeups);
            // A task that waits for a message to be sent will write no more meanwhile.
            state.is_corked &= state.outbox.ends_with_queued();
            result
        })
    }
}

impl Supplier for Hold {
    #[inline]
    fn intake(&self) -> &Arc<Intake> {
        &self.sender.intake
    }

    #[inline]
    fn cancels(&self) -> &CancelCount {
        &self.cancels
    }

    fn poll_supply(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = self.inlet.lock().poll_supply(self.intake(), cx);
        if matches!(&poll, Poll::Ready(Err(error)) if is_peers_doing(error)) {
            self.sender.state.lock().has_peer_left = true;
        }
        // The protocol may have an answer of its own to what has come.
        if poll.is_ready() && self.sender.encoder.has_output() {
            self.sender.update(|_, _| {});
        }
        poll
    }

    fn stop_supplying(&self) {
        self.inlet.lock().stop();
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.sender.clone().let_go();
    }
}
