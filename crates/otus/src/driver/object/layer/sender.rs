//! Moves a layer's messages through its encoder and into the stream beneath.
//!
//! A piece is first *encoded*, and from then on it counts as sent, since a protocol such as TLS cannot
//! leave it out. An entry is done once the outlet has taken all its pieces. The next piece is encoded
//! only after that, so a large message is never held twice.
//!
//! The outlet may run a user's code, so it is used outside the lock, by one thread at a time. That is
//! whichever thread has changed the state, or has woken the sender. No future has to be polled, and
//! no task has to live, for a message to go out.

use std::io;
use std::sync::{Arc, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};

use super::parts::{Encoder, Outlet};
use crate::base::ambient;
use crate::base::error::{Abort, after_shutdown, is_cancelled};
use crate::base::lock::Lock;
use crate::base::mutex::Mutex;
use crate::base::unwind::catch;
use crate::driver::backend::{Core, Driver, Registered, Wakeups, is_peers_doing};
use crate::driver::object::release_signal::{Loss, ReleaseSignal};
use crate::driver::object::source::Message;
use crate::driver::stream::{Intake, Linger, Outbox, Progress, Stage};

/// The most that is encoded ahead of the outlet.
pub(super) const PIECE: usize = 64 * 1024;
/// A smaller piece gains more by sharing a system call with others than by saving a copy.
const LEAST_LENT: usize = 8 * 1024;
/// Steps that one thread takes before it lets other jobs run.
const STEPS_IN_A_ROW: usize = 16;

/// A user's stream may hide any stack of layers, so it is taken to be higher than they are.
const HEIGHT_OF_FOREIGN: u8 = 128;

/// The stream beneath, if it is one of Otus's own.
pub(crate) trait Beneath: std::any::Any + Send + Sync {
    fn send_lent(&self, slices: &[io::IoSlice<'_>]) -> io::Result<usize>;
    fn progress(&self) -> Progress;
    fn count_writer_above(&self, step: i8);
    fn end(&self, ending: Ending);
    /// Its `Registered::height`.
    fn height(&self) -> u8;
    /// What a dump calls it.
    fn name(&self) -> Option<String>;
}

/// What a layer does to the stream beneath when it lets go of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Close,
    Reset,
    /// A close with a reset, since bytes have been lost.
    Cut,
}

pub(super) struct Sender {
    pub(super) core: Arc<Core>,
    pub(super) state: Lock<State>,
    pub(super) intake: Arc<Intake>,
    pub(super) encoder: Arc<dyn Encoder>,
    pub(super) beneath: Option<Box<dyn Beneath>>,
    /// Locked only by the thread that is sending, so never waited for.
    pub(super) outlet: Mutex<Box<dyn Outlet>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) outbox: Outbox<Message>,
    pub(super) key: u32,
    pub(super) phase: Phase,
    pub(super) end: End,
    pub(super) ending: Option<Ending>,
    /// Nothing is encoded until the present batch of jobs ends.
    pub(super) is_corked: bool,
    pub(super) release_signal: ReleaseSignal,
    /// The next piece is to be offered to the system at once, without a copy.
    pub(super) may_lend: bool,
    /// Why nothing more can be sent.
    failure: Option<(io::ErrorKind, String)>,
    /// That failure is only the program's own close.
    is_cut_by_close: bool,
    /// A read or a write has shown that the peer has left, which the peer knows.
    pub(super) has_peer_left: bool,
    flight: Flight,
    is_sending: bool,
    is_counted_above: bool,
    /// The program has ended, so the linger applies even though the layer is open.
    is_settling: bool,
    /// The pieces that the outlet has taken.
    pub(super) pieces: u64,
    linger: Option<Box<Linger>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Open,
    /// No operation may start, but accepted bytes are still being delivered.
    Draining,
    /// It sends only what need not wait.
    Closing,
    Released,
}

/// How far the end of the output has got.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum End {
    #[default]
    NotYet,
    /// It is encoded, and a shutdown of the stream beneath is to follow.
    Encoded,
    ShuttingDown,
    Done,
}

/// The outlet's operation.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Flight {
    #[default]
    None,
    Waiting,
    Woken,
}

/// What the sending thread is to do outside the lock.
enum Step {
    Write { may_lend: bool },
    Shutdown,
    Poll,
    Stop,
    Release,
}

impl State {
    /// Why no more bytes are taken, if none are.
    pub(super) fn refusal_of_bytes(&mut self) -> Option<io::Error> {
        let has_given_up = matches!(self.failure, Some((io::ErrorKind::TimedOut, _)));
        if self.phase != Phase::Open && !has_given_up {
            return Some(Abort::Closed.into());
        }
        self.take_failure().or_else(|| (self.end != End::NotYet).then(after_shutdown))
    }

    /// Whether the outlet has a piece, or is about to be given one.
    pub(super) fn is_busy(&self) -> bool {
        self.flight != Flight::None || self.is_sending
    }

    /// The first to ask gets the error itself.
    fn take_failure(&mut self) -> Option<io::Error> {
        let (kind, cause) = self.failure.as_ref()?;
        let repeated = || io::Error::new(*kind, format!("an earlier write failed: {cause}"));
        Some(self.outbox.take_owed_error().unwrap_or_else(repeated))
    }

    fn fail(&mut self, error: io::Error) {
        if self.failure.is_none() {
            self.failure = Some((error.kind(), error.to_string()));
            self.is_cut_by_close = is_cancelled(&error);
            // One with a message is a refusal by the stream beneath, as after the program shut it down.
            self.has_peer_left |= is_peers_doing(&error) && error.get_ref().is_none();
            self.outbox.owe(error);
        }
    }
}

impl Sender {
    /// Changes the state, and then sends what has become possible.
    pub(super) fn update<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State, &mut Wakeups) -> R,
    ) -> R {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let result = change(&mut state, &mut wakeups);
        let step = if state.is_sending { None } else { self.next_step(&mut state, &mut wakeups) };
        state.is_sending |= step.is_some();
        drop(state);
        // A waker may panic, and nobody else would take the step.
        let _send = scopeguard::guard(step, |step| {
            if let Some(step) = step {
                // Neither a scope nor a spent share may hold back what has been accepted.
                ambient::isolated(|| self.send(step));
            }
        });
        wakeups.deliver_last(&self.core);
        result
    }

    fn send(self: &Arc<Self>, mut step: Step) {
        let mut wakeups = Wakeups::default();
        for count in 1.. {
            let panicked = |_| Poll::Ready(Err(io::Error::other("the transport panicked")));
            let poll = catch(|| self.take_step(&step)).unwrap_or_else(panicked);
            let mut state = self.state.lock();
            if let Poll::Ready(result) = poll {
                state.flight = Flight::None;
                state.pieces += 1;
                match result {
                    // A peer that had closed answers the end with a reset.
                    Err(error) if state.end == End::ShuttingDown && is_peers_doing(&error) => {}
                    Err(error) => state.fail(error),
                    Ok(()) => {}
                }
            }
            let must_give_way = count >= STEPS_IN_A_ROW && state.phase != Phase::Closing;
            let next = if must_give_way && state.phase != Phase::Released {
                Driver::resume_after_batch(&self.core, state.key);
                None
            } else {
                self.next_step(&mut state, &mut wakeups)
            };
            let Some(next) = next else {
                state.is_sending = false;
                break;
            };
            step = next;
        }
        wakeups.deliver_last(&self.core);
    }

    fn take_step(self: &Arc<Self>, step: &Step) -> Poll<io::Result<()>> {
        let mut outlet = self.outlet.lock();
        match (step, &self.beneath) {
            (Step::Write { may_lend }, beneath) => {
                if let Some(beneath) = beneath.as_ref().filter(|_| *may_lend) {
                    self.encoder.lend_output(&|slices| beneath.send_lent(slices))?;
                }
                outlet.start_write(self.encoder.take_output());
            }
            (Step::Shutdown, _) => outlet.start_shutdown(),
            (Step::Poll, _) => {}
            (Step::Stop, _) => outlet.stop(),
            (Step::Release, _) => {
                self.release(outlet);
                return Poll::Ready(Ok(()));
            }
        }
        outlet.poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }

    /// Concludes the entries that are done, and chooses the outlet's next step if there is one.
    fn next_step(self: &Arc<Self>, state: &mut State, wakeups: &mut Wakeups) -> Option<Step> {
        if state.phase == Phase::Released {
            return None;
        } else if state.flight == Flight::Waiting && state.failure.is_none() {
            self.limit_wait(state, wakeups);
        }
        let step = match state.flight {
            _ if state.failure.is_some() => Self::step_after_failure(state, wakeups),
            Flight::Waiting => None,
            Flight::Woken => Some(Step::Poll),
            Flight::None => self.encode_next(state, wakeups),
        };
        match step {
            Some(_) => state.flight = Flight::Waiting,
            None if state.flight == Flight::None => state.linger = None,
            None => {}
        }
        step
    }

    fn step_after_failure(state: &mut State, wakeups: &mut Wakeups) -> Option<Step> {
        while !state.outbox.is_idle() {
            let error = state.take_failure();
            state.outbox.conclude_active(error, wakeups);
        }
        if state.flight != Flight::None {
            return Some(Step::Stop);
        }
        (state.phase != Phase::Open).then_some(Step::Release)
    }

    /// Gives up on an outlet that is waiting, after a close or when the linger has run out.
    fn limit_wait(&self, state: &mut State, wakeups: &mut Wakeups) {
        let is_attended = state.outbox.active().is_none_or(|it| it.stage != Stage::Abandoned);
        if state.phase == Phase::Open && is_attended && !state.is_settling {
            state.linger = None;
            return;
        }
        let error = if state.phase == Phase::Closing {
            Abort::Closed.into()
        } else if self.is_reader_silent(state) {
            Linger::error(&self.core)
        } else {
            return;
        };
        // A protocol's own last words are no loss.
        if state.phase == Phase::Open || !state.outbox.is_idle() || state.end == End::NotYet {
            state.fail(error);
        } else {
            state.failure = Some((error.kind(), error.to_string()));
        }
        state.ending = Some(Ending::Cut);
        if state.phase == Phase::Open {
            let intake = self.intake.clone();
            state.phase = Phase::Closing;
            wakeups.defer(move |_| intake.abort_all(Abort::Closed));
        }
    }

    fn is_reader_silent(&self, state: &mut State) -> bool {
        // Most waits are over long before the first look, so only that asks the stream beneath.
        let beneath = || {
            let progress = self.beneath.as_ref()?.progress();
            Some(progress.unsent.unwrap_or(0).wrapping_sub(progress.sent as usize))
        };
        let linger =
            state.linger.get_or_insert_with(|| Linger::new(&self.core, state.pieces).into());
        linger.has_expired(&Driver::waker(&self.core, state.key), state.pieces, beneath)
    }

    /// Called when the outlet has taken all that it was given.
    fn encode_next(self: &Arc<Self>, state: &mut State, wakeups: &mut Wakeups) -> Option<Step> {
        loop {
            if self.encoder.has_output() && state.end != End::ShuttingDown && state.end != End::Done
            {
                let may_lend = std::mem::take(&mut state.may_lend) || state.phase != Phase::Open;
                return Some(Step::Write { may_lend });
            }
            match state.end {
                End::Encoded if state.phase == Phase::Open || !state.outbox.is_idle() => {
                    state.end = End::ShuttingDown;
                    return Some(Step::Shutdown);
                }
                End::Encoded | End::ShuttingDown => state.end = End::Done,
                End::NotYet | End::Done => {}
            }
            let Some(entry) = state.outbox.active() else {
                if state.phase == Phase::Open {
                    return None;
                }
                let is_whole = !state.outbox.has_loss() && !state.outbox.is_torn();
                if state.end != End::NotYet || !is_whole || state.ending == Some(Ending::Reset) {
                    return Some(Step::Release);
                }
                self.encoder.encode_end();
                state.end = End::Encoded;
                continue;
            };
            let (is_shutdown, is_complete) =
                (matches!(entry.message, Message::Shutdown), entry.is_complete());
            if is_shutdown && state.end == End::NotYet {
                self.encoder.encode_end();
                state.end = End::Encoded;
            } else if is_complete {
                state.outbox.conclude_active(None, wakeups);
            } else if state.end != End::NotYet {
                state.outbox.conclude_active(Some(after_shutdown()), wakeups);
            } else if state.phase != Phase::Open && state.outbox.is_torn() {
                state.outbox.conclude_active(Some(Abort::Closed.into()), wakeups);
            } else if state.is_corked {
                return None;
            } else if let Err(error) = self.encode_piece(state, wakeups) {
                state.fail(error);
                return Self::step_after_failure(state, wakeups);
            }
        }
    }

    fn encode_piece(&self, state: &mut State, wakeups: &mut Wakeups) -> io::Result<()> {
        let count = self.encoder.encode(&state.outbox.gather(PIECE).0)?;
        state.outbox.count_sent(count, wakeups);
        state.may_lend |= count >= LEAST_LENT;
        Ok(())
    }

    /// Ends every operation. The layer then lets go of the stream beneath: when all has been
    /// delivered if it is draining, and otherwise as soon as it would have to wait.
    pub(super) fn begin_ending(self: &Arc<Self>, phase: Phase, ending: Option<Ending>) {
        self.intake.abort_all(Abort::Closed);
        self.update(|state, wakeups| {
            if state.phase == Phase::Open
                || state.phase == Phase::Draining && phase == Phase::Closing
            {
                state.phase = phase;
                state.ending = state.ending.or(ending);
                state.is_corked = false;
                state.outbox.abort_all(Abort::Closed, false, wakeups);
                if let Some(beneath) = self.beneath.as_ref().filter(|_| !state.is_counted_above) {
                    beneath.count_writer_above(1);
                    state.is_counted_above = true;
                }
            }
        });
    }

    fn release(&self, outlet: MutexGuard<'_, Box<dyn Outlet>>) {
        let mut state = self.state.lock();
        let loss = state.outbox.take_loss();
        let is_cut = loss.is_some() && state.ending.is_some();
        let ending = if is_cut { Some(Ending::Cut) } else { state.ending };
        let was_counted_above = state.is_counted_above;
        drop(state);
        if let Some(beneath) = &self.beneath {
            // A stream that is closed with a writer above it takes itself to be cut.
            beneath.count_writer_above(-i8::from(was_counted_above));
            if let Some(ending) = ending {
                beneath.end(ending);
            }
        } else if matches!(ending, Some(Ending::Reset | Ending::Cut)) {
            // The layer must be released even if the user's code panics.
            _ = catch(|| outlet.reset());
        }
        drop(outlet);
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let is_closed = state.is_cut_by_close || state.failure.is_none();
        let is_known_to_peer = state.has_peer_left || is_closed && self.encoder.marks_end();
        if let Some(error) = loss.filter(|_| !is_known_to_peer) {
            state.release_signal.note_loss(Loss::new(&self.core, error, true), &mut wakeups);
        }
        state.phase = Phase::Released;
        state.linger = None;
        state.release_signal.raise(&mut wakeups);
        self.core.poller.registry.remove(state.key);
        drop(state);
        wakeups.deliver(&self.core);
    }
}

impl Wake for Sender {
    fn wake(self: Arc<Self>) {
        let note_wake = |state: &mut State| {
            if state.flight == Flight::Waiting {
                state.flight = Flight::Woken;
            }
        };
        if self.beneath.is_some() {
            return self.update(|state, _| note_wake(state));
        }
        // A stream of the user's may wake under a lock that its own poll would take.
        let mut state = self.state.lock();
        note_wake(&mut state);
        Driver::resume_on_runner(&self.core, state.key);
    }
}

impl Registered for Sender {
    fn name(&self) -> Option<String> {
        let beneath = self.beneath.as_ref().and_then(|beneath| beneath.name());
        Some(format!("a layer over {}", beneath.as_deref().unwrap_or("a stream")))
    }

    fn queued_bytes(&self) -> usize {
        self.state.lock().outbox.unsent()
    }

    fn close(self: Arc<Self>) {
        self.begin_ending(Phase::Closing, Some(Ending::Close));
    }

    fn resume(self: Arc<Self>, _: &mut Wakeups) {
        self.update(|state, _| state.is_corked = false);
    }

    fn height(&self) -> u8 {
        self.beneath.as_ref().map_or(HEIGHT_OF_FOREIGN, |it| it.height()).saturating_add(1)
    }

    fn begin_settling(self: Arc<Self>) -> bool {
        let is_above_foreign = self.height() > HEIGHT_OF_FOREIGN;
        if is_above_foreign {
            self.update(|state, _| state.is_settling = true);
        }
        is_above_foreign
    }

    fn is_settled(&self) -> bool {
        let state = self.state.lock();
        state.phase == Phase::Released || state.outbox.is_idle() && !state.is_busy()
    }

    fn let_go(self: Arc<Self>) {
        self.begin_ending(Phase::Draining, None);
    }

    fn is_delivering(&self) -> bool {
        self.state.lock().phase != Phase::Released
    }
}
