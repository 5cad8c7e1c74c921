//! Moves the outbox's messages through the session and into the transport.
//!
//! The work is done in steps, by whoever is there to take one: a future that waits for its message,
//! the end of the batch of jobs in which a message was queued, or else a task. Each of them hands
//! over to the others when it leaves. The transport is given a waker that is none of theirs, so it
//! does not matter which of them polled it last.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::{io, mem};

use bytes::Bytes;
use scopeguard::ScopeGuard;

use super::collector::LEAST_POOLED;
use super::outbox::{Deferred, Outbox, Phase};
use super::session::Session;
use crate::base::ambient;
use crate::buf::Chain;
use crate::driver::Driver;
use crate::driver::quota::{FULL_BATCH, Offer, Refusal};
use crate::executor::{Executor, Handle};
use crate::io::WriteStream;
use crate::io::traits::Lent;
use crate::scheduler::fair_step;
use crate::time;

/// How many steps are taken outside any job's fair share, before the task is left to go on.
const STEPS_IN_A_ROW: usize = 8;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Sender<S: WriteStream> {
    pub(super) transport: S,
    pub(super) handle: Handle,
    /// Locked after the state, if both are. Neither is held while a user's code can run.
    pub(super) session: Mutex<Session>,
    state: Arc<Shared>,
    /// The state, as the transport's waker.
    waker: Waker,
    /// Locked only during a step, so never waited for.
    in_flight: Mutex<Option<InFlight<S>>>,
}

/// The operation that the transport has.
enum InFlight<S: WriteStream> {
    Records(S::WriteAll<Bytes>),
    Pieces(S::WriteAll<Chain>),
    Shutdown(S::Shutdown),
    /// A send that ended within its call, with its failure if it had one.
    Ended(Option<io::Error>),
}

impl<S: WriteStream> InFlight<S> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(match self {
            Self::Records(write) => ready!(Pin::new(write).poll(cx)).map(drop).map_err(Into::into),
            Self::Pieces(write) => ready!(Pin::new(write).poll(cx)).map(drop).map_err(Into::into),
            Self::Ended(failure) => failure.take().map_or(Ok(()), Err),
            Self::Shutdown(shutdown) => match ready!(Pin::new(shutdown).poll(cx)) {
                // A peer that had closed answers the alert with a reset.
                Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
                result => result,
            },
        })
    }
}

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    outbox: Outbox,
    is_stepping: bool,
    /// Somebody came to take a step during the present one, and left it to its taker.
    must_step_again: bool,
    /// A step is due when the present batch of jobs ends.
    is_corked: bool,
    has_task: bool,
    /// The last handle and operation are gone.
    is_released: bool,
}

impl Deref for State {
    type Target = Outbox;

    fn deref(&self) -> &Outbox {
        &self.outbox
    }
}

impl DerefMut for State {
    fn deref_mut(&mut self) -> &mut Outbox {
        &mut self.outbox
    }
}

impl Shared {
    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut State, &mut Deferred) -> R) -> R {
        let mut deferred = Deferred::default();
        let result = change(&mut lock(&self.0), &mut deferred);
        deferred.run();
        result
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.update(|state, deferred| state.wake_senders(deferred));
    }
}

impl<S: WriteStream> Sender<S> {
    pub(super) fn new(handle: Handle, transport: S, session: Session) -> Arc<Self> {
        let state = Arc::<Shared>::default();
        let (waker, session) = (state.clone().into(), Mutex::new(session));
        Arc::new(Self { transport, handle, session, state, waker, in_flight: Mutex::new(None) })
    }

    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State, &mut Deferred) -> R) -> R {
        self.state.update(change)
    }

    pub(super) fn is_settled(&self, ticket: u32) -> bool {
        lock(&self.state.0).is_settled(ticket)
    }

    /// Like `update`, for a caller that will take no further step. Sees that somebody else does.
    pub(super) fn hand_over<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut State, &mut Deferred) -> R,
    ) -> R {
        let (result, must_spawn) = self.update(|state, deferred| {
            let result = change(state, deferred);
            state.wake_senders(deferred);
            let needs_task = !state.is_corked && state.needs_task();
            (result, needs_task && !mem::replace(&mut state.has_task, true))
        });
        if must_spawn {
            self.handle.spawn(self.clone().send_in_background());
        }
        result
    }

    /// Starts the linger for all that is left.
    pub(super) fn release(self: &Arc<Self>) {
        self.hand_over(|state, _| state.is_released = true);
    }

    /// Takes a message into the queue, unless it would have to wait or `is_clear` says no.
    pub(super) fn offer(
        self: &Arc<Self>,
        offer: Offer<'_>,
        is_clear: impl FnOnce() -> bool,
    ) -> Result<(), Refusal> {
        let mut state = lock(&self.state.0);
        if !is_clear() {
            return Err(Refusal::NotNow);
        }
        state.offer(offer)?;
        let must_send = state.queued() >= FULL_BATCH && !state.has_backlog;
        // The task goes on to this message when the transport has finished.
        let is_awaited = state.has_task && state.has_backlog;
        let must_cork = !must_send && !is_awaited && !mem::replace(&mut state.is_corked, true);
        drop(state);
        if must_send {
            self.send_now();
        } else if must_cork {
            let sender = self.clone();
            let uncork = move || {
                lock(&sender.state.0).is_corked = false;
                sender.send_now();
            };
            if !Driver::call_after_batch(&self.handle.core, uncork) {
                self.hand_over(|state, _| state.is_corked = false);
            }
        }
        Ok(())
    }

    fn send_now(self: &Arc<Self>) {
        ambient::isolated(|| (0..STEPS_IN_A_ROW).all(|_| self.step()));
        self.hand_over(|_, _| {});
    }

    /// Gets one operation of the transport as far as it will go, and starts one if there is none.
    /// Returns whether another step is worth taking now.
    pub(super) fn step(&self) -> bool {
        let mut state = lock(&self.state.0);
        if state.has_failed() {
            return false;
        } else if mem::replace(&mut state.is_stepping, true) {
            (state.must_step_again, state.is_step_due) = (true, false);
            return false;
        }
        state.is_step_due = false;
        drop(state);
        let unwinding = scopeguard::guard((), |()| {
            self.hand_over_failure(io::Error::other("the transport or a waker panicked"));
        });
        let mut in_flight = lock(&self.in_flight);
        if in_flight.is_none() {
            *in_flight = self.start_next();
        }
        // No cancel scope may cut records short.
        let cx = &mut Context::from_waker(&self.waker);
        let poll = in_flight.as_mut().map(|operation| ambient::shielded(|| operation.poll(cx)));
        let ended = in_flight.take_if(|_| matches!(poll, Some(Poll::Ready(_))));
        let was_shutdown = matches!({ ended }, Some(InFlight::Shutdown(_)));
        drop(in_flight);
        ScopeGuard::into_inner(unwinding);
        self.update(|state, deferred| {
            state.is_stepping = false;
            let must_step_again = mem::take(&mut state.must_step_again);
            match poll {
                None | Some(Poll::Pending) => return must_step_again,
                Some(Poll::Ready(Err(error))) => state.fail(error, deferred),
                Some(Poll::Ready(Ok(()))) => {
                    if was_shutdown {
                        state.phase = Phase::Closed;
                    }
                    state.has_backlog =
                        state.phase == Phase::Closing || lock(&self.session).protocol.wants_write();
                    state.note_sent(deferred);
                }
            }
            true
        })
    }

    fn hand_over_failure(&self, error: io::Error) {
        self.update(|state, deferred| {
            state.fail(error, deferred);
            state.wake_senders(deferred);
        });
    }

    fn start_next(&self) -> Option<InFlight<S>> {
        let (sealed, phase) = self.update(|state, deferred| {
            state.note_sent(deferred);
            let mut session = lock(&self.session);
            let sealed = state.seal(&mut session);
            let has_records = session.protocol.wants_write() && state.phase != Phase::Closed;
            state.has_backlog = has_records || state.phase == Phase::Closing;
            // If the protocol has failed, its alert goes first, and the next step fails again.
            let sealed = sealed.unwrap_or_else(|error| {
                if !has_records {
                    state.fail(error, deferred);
                }
                0
            });
            (has_records.then_some(sealed), state.phase)
        });
        let Some(sealed) = sealed else {
            return (phase == Phase::Closing)
                .then(|| InFlight::Shutdown(self.transport.shutdown()));
        };
        let mut session = lock(&self.session);
        // A small write gains more by sharing a system call with others than by saving a copy.
        if sealed >= LEAST_POOLED
            && let Err(error) =
                session.lend_records(|slices| self.transport.__send_lent(Lent(slices)))
        {
            return Some(InFlight::Ended(Some(error)));
        }
        let mut records = session.take_records(&self.handle.core);
        drop(session);
        Some(match records.len() {
            0 => InFlight::Ended(None),
            1 => InFlight::Records(self.transport.write_all(records.remove(0))),
            _ => InFlight::Pieces(self.transport.write_all(Chain::from_iter(records))),
        })
    }

    async fn send_in_background(self: Arc<Self>) {
        // With it, the count of finished entries for which it was started.
        let mut linger: Option<(Option<u32>, time::Sleep)> = None;
        poll_fn(|cx| {
            loop {
                let waker = cx.waker().clone();
                drop(self.update(|state, _| state.task_waker.replace(waker)));
                while ready!(fair_step(cx, |_| Poll::Ready(self.step()))) {}
                let mut state = lock(&self.state.0);
                if !state.needs_task() {
                    state.has_task = false;
                    let own_waker = state.task_waker.take();
                    drop((state, own_waker));
                    self.hand_over(|_, _| {});
                    return Poll::Ready(());
                } else if !state.has_backlog && !state.is_stepping {
                    // A message has been queued since the last step.
                    continue;
                }
                // Once the last user has gone, one linger covers all that is left.
                let subject = (!state.is_released).then_some(state.finished);
                let is_limited = state.is_released || state.is_unattended();
                drop(state);
                linger.take_if(|(started_for, _)| !is_limited || *started_for != subject);
                if !is_limited {
                    return Poll::Pending;
                }
                let start =
                    || (subject, time::sleep(&self.handle, self.handle.core.poller.linger()));
                _ = ready!(Pin::new(&mut linger.get_or_insert_with(start).1).poll(cx));
                self.give_up();
            }
        })
        .await;
    }

    fn give_up(&self) {
        let cause = "the peer did not take the rest of it in time";
        self.hand_over_failure(io::Error::new(io::ErrorKind::TimedOut, cause));
        // If another thread is taking a step, the operation goes with the stream instead.
        drop(self.in_flight.try_lock().map(|mut in_flight| in_flight.take()));
    }
}
