//! A source's state, and the one way to change it.
//!
//! Whoever changes the state, a future or a back end, does so in [`Source::update`]. That then takes
//! every step that the new state allows: it sends, receives, and moves on towards the release. So
//! no caller has to know what its change sets off. The exceptions are the shortcuts of `Read` and
//! `Write`, whose conditions make sure that no step would follow.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::input::Input;
use super::output::Output;
use super::transport::{Phase, Status, Transport};
use crate::base::error::Abort;
use crate::base::lock::{Guard, Lock};
use crate::driver::backend::{Core, Endpoint, Event, Registered, Wakeups};
use crate::driver::object::release_signal::ReleaseSignal;
use crate::scheduler::CancelCount;

pub(super) struct Source {
    pub(super) core: Arc<Core>,
    /// Counts the `Object`s.
    pub(super) users: AtomicUsize,
    pub(super) cancels: CancelCount,
    state: Lock<State>,
}

pub(super) struct State {
    pub(super) endpoint: Endpoint,
    pub(super) status: Status,
    pub(super) input: Input,
    pub(super) output: Output,
    pub(super) release_signal: ReleaseSignal,
}

impl Source {
    pub(super) fn new(core: &Arc<Core>, endpoint: Endpoint) -> Self {
        let (status, input, output, release_signal) = Default::default();
        let state = Lock::new(State { endpoint, status, input, output, release_signal });
        Self { core: core.clone(), users: 1.into(), cancels: CancelCount::default(), state }
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, State> {
        let mut state = self.state.lock();
        if self.core.origin.is_inherited() {
            state.disown();
        }
        state
    }

    /// Changes the state, takes the steps that follow, and then wakes whom they concern.
    #[inline(always)]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State, &mut Wakeups) -> R) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.update_into(&mut wakeups, change);
        wakeups.deliver_last(&self.core);
        result
    }

    /// Like `update`, but leaves the wakes to the caller.
    #[inline(always)]
    fn update_into<R>(
        &self,
        wakeups: &mut Wakeups,
        change: impl FnOnce(&mut State, &mut Wakeups) -> R,
    ) -> R {
        let mut state = self.lock();
        if self.core.origin.is_inherited() {
            state.abort_all(&self.core, Abort::Inherited, wakeups);
        }
        let result = change(&mut state, wakeups);
        state.advance(&self.core, wakeups);
        result
    }
}

impl Registered for Source {
    fn name(&self) -> Option<String> {
        let Endpoint { descriptor, kind, .. } = &self.lock().endpoint;
        Some(descriptor.as_ref()?.name(*kind))
    }

    fn queued_bytes(&self) -> usize {
        self.lock().output.outbox.unsent()
    }

    fn close(self: Arc<Self>) {
        self.update(|state, wakeups| {
            // The future of a write that this cuts will be dropped without learning of it.
            let is_torn = state.output.outbox.active().is_some_and(|entry| entry.sent > 0);
            state.status.ends_with_reset |= is_torn && !state.endpoint.is_corked;
            state.close(&self.core, wakeups);
        });
    }

    fn let_go(self: Arc<Self>) {
        self.update(|state, wakeups| state.begin_draining(&self.core, wakeups));
    }

    fn is_delivering(&self) -> bool {
        let state = self.lock();
        state.status.phase == Phase::Draining || !state.output.outbox.is_idle()
    }

    fn resume(self: Arc<Self>, wakeups: &mut Wakeups) {
        self.update_into(wakeups, |state, _| {
            state.endpoint.awaits_runner = false;
            state.endpoint.is_corked = false;
        });
    }

    fn report(&self, wakeups: &mut Wakeups, change: &mut dyn FnMut(&mut Endpoint) -> Event) {
        self.update_into(wakeups, |state, wakeups| {
            let (mut transport, input, output) = state.parts(&self.core);
            match change(transport.endpoint) {
                Event::Nothing => {}
                Event::Input(result) => input.receiver.record(&mut transport, result),
                Event::Sent(count, error) => output.record(&mut transport, count, error, wakeups),
            }
        });
    }

    fn unpin_input(&self) {
        self.lock().input.unpin();
    }
}

impl State {
    #[inline(always)]
    pub(super) fn parts<'a>(
        &'a mut self,
        core: &'a Arc<Core>,
    ) -> (Transport<'a>, &'a mut Input, &'a mut Output) {
        let Self { endpoint, status, input, output, .. } = self;
        (Transport { core, endpoint, status }, input, output)
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.status.phase == Phase::Open
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, core: &Arc<Core>, wakeups: &mut Wakeups) {
        let (mut transport, input, output) = self.parts(core);
        output.advance(&mut transport, wakeups);
        // The output can end the source, by a pipe's shutdown or a linger that runs out.
        if transport.status.phase == Phase::Closing {
            input.abort_all(&mut transport, Abort::Closed, wakeups);
        }
        input.advance(&mut transport, wakeups);
        if !self.is_open() {
            self.advance_to_release(core, wakeups);
        }
    }

    pub(super) fn abort_all(&mut self, core: &Arc<Core>, cause: Abort, wakeups: &mut Wakeups) {
        let (mut transport, input, output) = self.parts(core);
        input.abort_all(&mut transport, cause, wakeups);
        // What was held back only to share a call would have gone out by now.
        output.uncork(&mut transport, wakeups);
        output.outbox.abort_all(cause, transport.is_sending(), wakeups);
    }

    /// Ends every operation, and closes once the outbox has been delivered.
    pub(super) fn begin_draining(&mut self, core: &Arc<Core>, wakeups: &mut Wakeups) {
        if self.is_open() {
            self.abort_all(core, Abort::Closed, wakeups);
            if self.is_open() {
                self.status.phase = Phase::Draining;
            }
        }
    }

    pub(super) fn close(&mut self, core: &Arc<Core>, wakeups: &mut Wakeups) {
        if self.status.phase != Phase::Released {
            let (mut transport, _, output) = self.parts(core);
            output.uncork(&mut transport, wakeups);
            // The outbox cannot know of the bytes that a dropped layer has yet to give it.
            self.status.ends_with_reset |= self.status.writers_above > 0;
            // Set before the aborts, so that no queued bytes follow a write that they cut.
            self.status.phase = Phase::Closing;
            self.abort_all(core, Abort::Closed, wakeups);
        }
    }

    /// In a forked child, closes this process's number and forgets the parent's requests. The
    /// socket's options and its place in an epoll set are shared with the parent, and stay.
    #[cold]
    fn disown(&mut self) {
        self.endpoint.descriptor = None;
        self.endpoint.is_corked = false;
        self.endpoint.input = Default::default();
        self.endpoint.output = Default::default();
        if self.status.phase != Phase::Released {
            self.status.phase = Phase::Closing;
        }
    }
}
